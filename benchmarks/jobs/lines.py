"""Lines of text to ids, with a vocabulary that is given: in padded batches beside tf.data, and ragged beside
Keras."""

import collections
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.results import Rows

BATCH_SIZE, KERAS_BATCH_SIZE = 64, 1024
MOST_TOKENS = 20_000
FRONT = "textfeed.tfds"
_WORD = re.compile(r"\w+")


def job(corpus: Corpus) -> Job:
    common = {"needs": ["tensorflow"], "setups": [list_words], "loopback_only": True}
    sides = [
        Side(FRONT, front, setups=[list_words]),
        Side("tf.data with TokenTextEncoder", tf_data, peer="tensorflow_datasets", **common),
        Side(OURS, ours, setups=[list_words]),
        Side("Keras TextVectorization", keras_side, peer="keras", **common),
    ]
    targets = [Ratio(sides[1].name, 50, ours=FRONT), Ratio(sides[3].name, 3, 10)]
    return Job("Text lines to ids", corpus.file("docs.txt"), "lines/s", sides, targets)


def list_words(run: Run) -> None:
    """Also a copy in plain ASCII spacing, since Keras splits only there, and tf.data drops any CR."""
    lines = [" ".join(line.split()) for line in run.file.read_bytes().decode("utf-8-sig").split("\n")]
    text = "".join(f"{line}\n" for line in lines if line)
    (run.kept / "lines.txt").write_text(text, "utf-8", newline="")
    (run.kept / "head.txt").write_text("".join(text.splitlines(keepends=True)[:100]), "utf-8", newline="")
    common = collections.Counter(_WORD.findall(text)).most_common(MOST_TOKENS)
    (run.kept / "words.txt").write_text(" ".join(word for word, _ in common), "utf-8")


def _words(run: Run) -> list[str]:
    return (run.kept / "words.txt").read_text("utf-8").split()


def _timed(run: Run, encode: Callable[[str], Any]) -> Any:
    encode(str(run.kept / "head.txt"))  # Loads the compiled code.
    run.start()
    result = encode(str(run.kept / "lines.txt"))
    run.stop()
    return result


def _figures(rows: Rows) -> dict[str, Any]:
    return {"amount": len(rows.lengths), "digest": rows.digest()}


def _unpadded(batches: list[Any]) -> Rows:
    lengths = np.concatenate([np.count_nonzero(batch, axis=1) for batch in batches])
    return Rows(np.concatenate([batch[batch != 0] for batch in batches]), lengths)


def front(run: Run) -> dict[str, Any]:
    from textfeed import tfds

    encoder = tfds.features.text.TokenTextEncoder(_words(run))

    def batches(path: str) -> list[Any]:
        return list(encoder.encode_dataset(tfds.TextLineDataset(path)).padded_batch(BATCH_SIZE))

    return _figures(_unpadded(_timed(run, batches)))


def tf_data(run: Run) -> dict[str, Any]:
    import tensorflow as tf
    import tensorflow_datasets as tfds

    encoder = tfds.deprecated.text.TokenTextEncoder(_words(run))

    def ids(line: Any) -> Any:
        return np.array(encoder.encode(line.numpy()), np.int64)

    def batches(path: str) -> list[Any]:
        encoded = tf.data.TextLineDataset(path).map(lambda line: tf.py_function(ids, [line], tf.int64))
        return list(encoded.padded_batch(BATCH_SIZE, [None]).as_numpy_iterator())

    return _figures(_unpadded(_timed(run, batches)))


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    text = textfeed.Text("split", vocab=["<pad>", "<unk>", *_words(run)])
    table = _timed(run, lambda path: textfeed.read(path).encode(text=text).to_arrow())
    return _figures(Rows.of_arrow(table["text"]))


def keras_side(run: Run) -> dict[str, Any]:
    import keras
    import tensorflow as tf

    layer = keras.layers.TextVectorization(standardize=None, vocabulary=_words(run), ragged=True)

    def batches(path: str) -> list[Any]:
        return list(tf.data.TextLineDataset(path).batch(KERAS_BATCH_SIZE).map(layer, tf.data.AUTOTUNE))

    ids = tf.concat(_timed(run, batches), 0)
    return _figures(Rows(ids.values.numpy(), ids.row_lengths().numpy()))


JOBS = {"lines": job}
