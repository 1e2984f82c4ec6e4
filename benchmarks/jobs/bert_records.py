"""Sentences to BERT's pretraining records, beside TF-NLP's `create_pretraining_data.py`."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus, MissingInputError
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Limit, Ratio, Side

PEER = "create_pretraining_data"
MODEL, MASK_ID = "google-bert/bert-base-uncased", 103
PREDICTIONS = {128: 20, 512: 76}
# The sides draw other random numbers, so their statistics need only be this close.
TOLERANCE = 0.03
STATISTICS = ("records", "mean length", "mask rate", "[MASK] share", "kept share", "random next share")


def job(corpus: Corpus, length: int) -> Job:
    from huggingface_hub import hf_hub_download

    try:
        vocab = hf_hub_download(MODEL, "vocab.txt")
    except OSError as error:
        raise MissingInputError(f"the vocabulary of {MODEL} could not be fetched: {error}") from None
    sides = [Side(OURS, ours), Side(PEER, theirs, peer="tf-models-official", loopback_only=True)]
    agreement = [
        Limit(OURS, name, 1 + sign * TOLERANCE, is_floor=sign < 0, relative_to=PEER)
        for name in STATISTICS
        for sign in (-1, 1)
    ]
    flags = {"vocab_file": vocab, "max_seq_length": length, "max_predictions_per_seq": PREDICTIONS[length]}
    targets = [Ratio(PEER, 30, 100), PREPARING_MEMORY, *agreement]
    title = f"BERT records of length {length}"
    return Job(title, corpus.file("docs.txt"), "MB/s", sides, targets, flags | {"dupe_factor": 1})


def _arguments(run: Run, text: Path) -> list[str]:
    flags = run.options | {"input_file": text, "output_file": run.scratch / "out.tfrecord"}
    return [f"--{name}={value}" for name, value in flags.items()]


def _figures(run: Run) -> dict[str, Any]:
    """The digest covers the features' names, types and sizes."""
    import numpy as np

    import textfeed

    table = textfeed.read(run.scratch / "out.tfrecord").to_arrow().combine_chunks()
    arrays = {name: table[name].chunk(0) for name in table.column_names}
    features = {
        name: np.asarray(array.flatten() if array.type.num_fields else array).reshape(len(table), -1)
        for name, array in arrays.items()
    }
    is_used, tokens = features["masked_lm_weights"] > 0, features["input_mask"].sum()
    shown = np.take_along_axis(features["input_ids"], features["masked_lm_positions"], 1)[is_used]
    values = (
        len(table), tokens / len(table), is_used.sum() / tokens, (shown == MASK_ID).mean(),
        (shown == features["masked_lm_ids"][is_used]).mean(), features["next_sentence_labels"].mean(),
    )  # fmt: skip
    shapes = repr({name: (array.dtype.name, array.shape[1]) for name, array in features.items()})
    figures = dict(zip(STATISTICS, map(float, values), strict=True))
    return figures | {"amount": run.file.stat().st_size / 1e6, "digest": shapes}


def ours(run: Run) -> dict[str, Any]:
    from textfeed.cli import main

    # Imports and compiled code are loaded beforehand. The timed command loads its own tokenizer.
    (nonsense := run.scratch / "nonsense.txt").write_text("xq zv\nqx vz\n\n" * 10)
    assert main(["create-pretraining-data", *_arguments(run, nonsense)]) == 0
    run.start()
    assert main(["create-pretraining-data", *_arguments(run, run.file)]) == 0
    run.stop()
    return _figures(run)


def theirs(run: Run) -> dict[str, Any]:
    from official.nlp.data import create_pretraining_data as script

    rest = script.FLAGS([PEER, *_arguments(run, run.file)])
    run.start()
    script.main(rest)
    run.stop()
    return _figures(run)


JOBS = {f"bert-records-{length}": partial(job, length=length) for length in PREDICTIONS}
