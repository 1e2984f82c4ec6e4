"""One torchtext program, run through `textfeed.torchtext` and through torchtext itself.

The timing starts with the process, except for the epoch. As in tutorials, torch is imported first.
"""

from __future__ import annotations

import importlib
import os
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.nli import BATCH_SIZE, TEXTS

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

FRONT, ORIGINAL = {"package": "textfeed.torchtext"}, {"package": "torchtext"}
TIMES_TORCHTEXT = {"split": 10, "basic_english": 10, "spacy": 5, "nltk": 2.5}


def first_run_job(corpus: Corpus, tokenizer: str) -> Job:
    needs = ["torch", tokenizer] if tokenizer in ("spacy", "nltk") else ["torch"]
    sides = [
        Side(OURS, from_file, FRONT, needs=needs),
        Side("torchtext", from_file, ORIGINAL, peer="torchtext", needs=needs),
    ]
    title = f"a torchtext program with {tokenizer}, to its first batch, from an empty cache"
    targets = [Ratio("torchtext", TIMES_TORCHTEXT[tokenizer])]
    return Job(title, corpus.file("nli.jsonl"), "s", sides, targets, {"tokenizer": tokenizer})


def second_run_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, from_cache, needs=["torch"], setups=[fill_cache]),
        Side("dill", from_dill, peer="dill", needs=["torchtext", "torch"], setups=[save_dill]),
    ]
    title = "a torchtext program's second run, to its first batch"
    return Job(title, corpus.file("nli.jsonl"), "s", sides, [Ratio("dill", 10)], {"tokenizer": "split"})


def epoch_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, epoch, FRONT, needs=["torch"]),
        Side("torchtext", epoch, ORIGINAL, peer="torchtext", needs=["torch"]),
    ]
    title = "the first epoch of a BucketIterator with a lambda as its sort_key"
    return Job(title, corpus.file("nli.jsonl"), "s", sides, [Ratio("torchtext", 5)], {"tokenizer": "split"})


def _imports(package: str) -> Any:
    importlib.import_module("torch")
    return importlib.import_module(f"{package}.data")


def _tokenizer(name: str) -> Any:
    """spaCy and NLTK come as functions of the user's, since neither side may download a model."""
    if name == "spacy":
        nlp = importlib.import_module("spacy").blank("en")
        return lambda text: [token.text for token in nlp.tokenizer(text)]
    if name == "nltk":
        from nltk import word_tokenize

        return lambda text: word_tokenize(text, preserve_line=True)
    return None if name == "split" else name


def _dataset(run: Run, data: Any) -> Any:
    words = data.Field(tokenize=_tokenizer(run.options["tokenizer"]), lower=True, include_lengths=True)
    label = data.LabelField()
    fields = {name: (name, words) for name in TEXTS} | {"label": ("label", label)}
    dataset = data.TabularDataset(str(run.file), "json", fields)
    words.build_vocab(dataset)
    label.build_vocab(dataset)
    return dataset


def _batches(data: Any, dataset: Any) -> Any:
    """torchtext buckets only with `sort_within_batch`."""
    return data.BucketIterator(
        dataset, BATCH_SIZE, sort_key=lambda x: (len(x.premise), len(x.hypothesis)), sort_within_batch=True
    )


def _result(data: Any, dataset: Any) -> dict[str, Any]:
    from benchmarks.results import digest

    tensors = [
        tensor.flatten().numpy()
        for batch in data.Iterator(dataset, 8, shuffle=False)
        for tensor in (*batch.premise, *batch.hypothesis, batch.label)
    ]
    return {"digest": digest(tensors, dataset.fields["premise"].vocab.itos)}


def _first_batch(run: Run, data: Any, dataset: Any) -> dict[str, Any]:
    next(iter(_batches(data, dataset)))
    run.stop()
    return _result(data, dataset)


def from_file(run: Run, package: str) -> dict[str, Any]:
    importlib.import_module("torch")
    figures = {"until torch is imported s": run.elapsed()}
    data = _imports(package)
    return figures | _first_batch(run, data, _dataset(run, data))


def from_cache(run: Run) -> dict[str, Any]:
    os.environ["TEXTFEED_HOME"] = str(run.kept / "textfeed")
    return from_file(run, **FRONT)


def fill_cache(run: Run) -> None:
    os.environ["TEXTFEED_HOME"] = str(run.kept / "textfeed")
    _dataset(run, _imports(**FRONT))


def save_dill(run: Run) -> None:
    import dill

    dataset = _dataset(run, _imports(**ORIGINAL))
    with (run.kept / "examples.dill").open("wb") as file:
        dill.dump((dataset.examples, dataset.fields), file)


def from_dill(run: Run) -> dict[str, Any]:
    data = _imports(**ORIGINAL)
    import dill

    with (run.kept / "examples.dill").open("rb") as file:  # Written by `save_dill` a moment ago.
        return _first_batch(run, data, data.Dataset(*dill.load(file)))


def epoch(run: Run, package: str) -> dict[str, Any]:
    data = _imports(package)
    dataset = _dataset(run, data)
    run.start()
    for _ in _batches(data, dataset):
        pass
    run.stop()
    return _result(data, dataset)


JOBS = {
    "torchtext-words": partial(first_run_job, tokenizer="split"),
    "torchtext-basic-english": partial(first_run_job, tokenizer="basic_english"),
    "torchtext-spacy": partial(first_run_job, tokenizer="spacy"),
    "torchtext-nltk": partial(first_run_job, tokenizer="nltk"),
    "torchtext-again": second_run_job,
    "torchtext-epoch": epoch_job,
}
