"""The same code for real TFDS and for `textfeed.tensorflow_datasets`. `tests.real_tfds` runs it."""

import contextlib
import io
import os
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
import tensorflow_datasets as theirs
from tensorflow.python.ops import script_ops
from tensorflow_datasets.datasets.imdb_reviews import imdb_reviews_dataset_builder as imdb

import textfeed
import textfeed.tensorflow_datasets as ours
from textfeed.tfds.chains import view

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "tfds"
IMPORT = "from textfeed import tensorflow_datasets as tfds"


def described(value):
    if isinstance(value, tf.data.Dataset):
        return [repr(value.element_spec), int(value.cardinality()), list(map(described, value))]
    if isinstance(value, dict):
        return [[key, described(each)] for key, each in value.items()]
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(described, value)]
    if isinstance(value, tf.RaggedTensor):
        return repr([value.dtype, value.shape, value.to_list()])
    items = np.array(value).tolist() if np.ndim(value) else value
    return repr([type(value).__name__, getattr(value, "dtype", None), np.shape(value), items])


def builder_of(tfds):
    features = tfds.features

    class Shapes(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            described = {
                "text": features.Text(),
                "n": np.int32,
                "flag": np.bool_,
                "point": features.Tensor(shape=(2,), dtype=np.float32),
                "tall": features.Tensor(shape=(None, 2), dtype=np.uint8),
                "wide": features.Tensor(shape=(2, None), dtype=np.int64),
                "pair": features.Translation(["en", "de"]),
                "tags": features.Sequence(
                    {"word": features.Text(), "tag": features.ClassLabel(num_classes=2)}
                ),
                "nested": features.Sequence(features.Sequence(features.Sequence(np.int64))),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=features.FeaturesDict(described), supervised_keys=("text", "n")
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(96), "test": self._generate_examples(7)}

        def _generate_examples(self, count):
            for n in range(count):
                example = {
                    "text": "é\0" * (n % 4),
                    "n": n,
                    "flag": n % 2 == 0,
                    "pair": {"de": "ja", "en": f"{n}"},
                }
                example["point"] = np.array([n / 4, -n], np.float32)
                example["tall"] = np.arange(n % 3 * 2, dtype=np.uint8).reshape(-1, 2)
                example["wide"] = np.arange(2 + n % 2 * 4).reshape(2, -1)
                example["tags"] = [{"tag": k % 2, "word": f"w{k}"} for k in range(max(n % 5 - 2, 0))]
                example["nested"] = [[[n] * k for k in range(j + 1)] for j in range(1 + n % 3)]
                yield n, example

    builder = Shapes()
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    )
    return builder


def readings(tfds):
    builder = builder_of(tfds)
    tf.random.set_seed(1)
    only = tfds.decode.PartialDecoding
    dense = only({"text", "point", "tall", "wide", "pair", "tags"})

    def numbers(split, shuffle_files=False, **config):
        config = tfds.ReadConfig(**config)
        data = builder.as_dataset(
            split, shuffle_files=shuffle_files, decoders=only({"n"}), read_config=config
        )
        batches = data.take(96).batch(96)
        return [next(iter(batches))["n"].numpy().tolist() for _ in range(2)]

    pairs = builder.as_dataset("test", as_supervised=True)
    frame = tfds.as_dataframe(builder.as_dataset("test", decoders=only({"n", "pair"})), builder.info)
    return {
        "rows": described(builder.as_dataset("train[:32]")),
        "padded batches": described(builder.as_dataset("train[20:50]+test", batch_size=5, decoders=dense)),
        "fixed batches": described(
            builder.as_dataset("train[:32]", batch_size=6, as_supervised=True, decoders=only({"text", "n"}))
        ),
        "whole": described(tfds.as_numpy(builder.as_dataset(["test"], batch_size=-1, decoders=dense))),
        "as_numpy": [len(tfds.as_numpy(pairs)), described(list(tfds.as_numpy(pairs)))],
        "tables": [
            frame.to_string(),
            repr(tfds.as_dataframe(pairs, builder.info).sort_index(axis=1).values.tolist()),
        ],
        "shards": numbers("train"),
        "more pieces than places": numbers(
            "train[5:70]+test+train[:8]+train[90:]", interleave_cycle_length=3, interleave_block_length=4
        ),
        "shuffled shards": numbers("train[:90]+test[:6]", True, shuffle_seed=3),
        "one shuffled shard": numbers("train[:20]", True),
        "shuffled after its shards": described(
            builder.as_dataset("train[:7]", shuffle_files=True, decoders=only({"n"})).shuffle(7)
        ),
        "shards in turn": numbers("train[:90]+test[:6]", True, shuffle_seed=3, interleave_cycle_length=1),
        "repeated": numbers("train", repeat_filenames=True, interleave_cycle_length=2),
    }


def printed(program, tfds, work):
    code = program.read_text()
    assert code.count(IMPORT) == 1
    code = code.replace(IMPORT, f"import {tfds.__name__} as tfds")
    with contextlib.redirect_stdout(output := io.StringIO()):
        exec(code, {"__name__": "__main__"})
    return [line for line in output.getvalue().splitlines() if str(work) not in line]  # Not TFDS's progress.


def only_ours(work):
    builder = builder_of(ours)
    data = builder.as_dataset("train", decoders=ours.decode.PartialDecoding({"n", "tags"}))
    first, second = iter(data), iter(data)
    for _ in range(21):
        next(first)
    tf.train.Checkpoint(data=second).read(tf.train.Checkpoint(data=first).write(str(work / "iterator")))
    config = textfeed.tfds.ReadConfig(interleave_cycle_length=3, interleave_block_length=4)
    sharded = {"download_config": ours.download.DownloadConfig(num_shards=3, try_download_gcs=False)}
    chain = textfeed.tfds.load(
        "shapes",
        split="train[5:70]+test+train[:8]+train[90:]",
        read_config=config,
        download_and_prepare_kwargs=sharded,
    )

    def snapshot(split):
        # Each run of a program numbers its Python callbacks from the start.
        with mock.patch.object(script_ops._py_funcs, "_next_unique_token", lambda: "pyfunc_first"):
            numbers = builder.as_dataset(split, decoders=ours.decode.PartialDecoding({"n"}))
            return [int(each["n"]) for each in numbers.snapshot(str(work / "snapshots"))]

    return {
        "snapshots": [snapshot("train[:5]"), snapshot("train[5:10]")],
        "resumed": [[int(each["n"]) for each in rest] for rest in (first, second)],
        "chain": [type(chain).__name__, [int(each["n"]) for each in chain]],
        "source": repr(ours.data_source("shapes", split="test")[0]["pair"]["de"]),
        "timed": ours.benchmark(data.padded_batch(8), batch_size=8).stats["num_examples"].tolist(),
    }


def answers(work):
    # TFDS has dropped this config, but not the code that made it.
    text, files, prepare = theirs.deprecated.text, work / "files", textfeed.catalog.prepare
    subwords = text.TextEncoderConfig(encoder_cls=text.SubwordTextEncoder, vocab_size=2**13)
    imdb.Builder.BUILDER_CONFIGS.append(
        imdb.IMDBReviewsConfig(name="subwords8k", text_encoder_config=subwords)
    )
    theirs.download.DownloadManager.download = lambda *_: files / "aclImdb_v1.tar.gz"
    theirs.download.DownloadManager.download_and_extract = lambda *_: files
    view._MAX_ROWS = 10  # So that these few rows make many blocks.
    tf.keras.config.disable_interactive_logging()
    found = {}
    for name, tfds in {"theirs": theirs, "ours": ours}.items():
        os.environ["TFDS_DATA_DIR"] = str(work / name)  # Real TFDS keeps the value that it was imported with.
        found[name] = readings(tfds)
        with mock.patch(
            "textfeed.catalog.prepare", lambda entry, **rest: prepare(entry, **rest | {"manual_dir": files})
        ):
            found[name] |= {each.name: printed(each, tfds, work) for each in sorted(EXAMPLES.glob("*.py"))}
    return found | {"only ours": only_ours(work)}
