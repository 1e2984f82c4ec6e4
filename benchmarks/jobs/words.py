"""Prepare words, and reopen them: from sentence pairs to a vocabulary, ids and a first batch."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run, cores
from benchmarks.job import FLAT, OURS, PREPARING_MEMORY, Job, Limit, Ratio, Side
from benchmarks.jobs import nli
from benchmarks.jobs.nli import BATCH_SIZE, SPECIALS, TEXTS

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

TIMES_TORCHTEXT = {"split": (15, None), "basic_english": (15, 30), "spacy": (5, 20), "nltk": (2.5, 5)}


def prepare_job(corpus: Corpus, tokenizer: str) -> Job:
    needs = [tokenizer] if tokenizer in ("spacy", "nltk") else []
    sides = [
        Side(OURS, prepare_ours, needs=needs),
        Side("torchtext", prepare_torchtext, peer="torchtext", needs=["torch", *needs]),
    ]
    targets = [Ratio("torchtext", *TIMES_TORCHTEXT[tokenizer]), PREPARING_MEMORY]
    if tokenizer == "split":
        sides[1:1] = [
            Side("Polars by hand", prepare_polars, peer="polars", setups=[note_spacing]),
            Side("datasets", prepare_datasets, peer="datasets"),
        ]
        targets[:0] = [Ratio("Polars by hand", 2 if corpus.repeat >= 10 else 1, 2), Ratio("datasets", 6)]
    title = f"lower case, {tokenizer}, vocabulary and first batch, from an empty cache"
    return Job(title, corpus.file("nli.jsonl"), "s", sides, targets, {"tokenizer": tokenizer})


def reopen_job(corpus: Corpus) -> Job:
    larger = "textfeed, 10 repeats"
    sides = [
        Side(OURS, reopen_ours, setups=[fill_our_cache]),
        Side(larger, reopen_ours, setups=[fill_our_cache], file=corpus.file("nli.jsonl", repeat=10)),
        Side("datasets", reopen_datasets, peer="datasets", setups=[save_datasets]),
        Side("dill", reopen_dill, peer="dill", needs=["torchtext", "torch"], setups=[save_dill]),
    ]
    targets = [Ratio("datasets", 2, 4), Ratio("dill", 10), Limit(larger, "seconds", FLAT, relative_to=OURS)]
    title = "from a full cache to the first batch"
    return Job(title, corpus.file("nli.jsonl", repeat=1), "s", sides, targets, {"tokenizer": "split"})


def _result(tokens: list[str], texts: list[Any], labels: Any) -> dict[str, Any]:
    from benchmarks.results import digest

    return {"digest": digest([*(array for rows in texts for array in rows), labels], tokens)}


def _arrow_result(tokens: list[str], table: Any) -> dict[str, Any]:
    from benchmarks.results import Rows

    return _result(tokens, [Rows.of_arrow(table[name]) for name in TEXTS], table["label"].to_numpy())


def _random_rows(count: int) -> list[int]:
    """The peers' first batch is not bucketed, which spares them a sort."""
    import random

    return random.Random(0).sample(range(count), min(count, BATCH_SIZE))


# textfeed


def prepare_ours(run: Run, is_cached: bool = False) -> dict[str, Any]:
    dataset = nli.encoded(run.file, run.options["tokenizer"])
    next(iter(nli.loader(dataset)))
    run.stop()
    if dataset.report.hit != is_cached:
        raise RuntimeError("the cache was not as this job needs it")
    table = dataset.to_arrow()
    result = _arrow_result(dataset.features["premise"].vocab.tokens, table)
    return result | {"bytes per id": table["premise"].type.value_type.byte_width}


def fill_our_cache(run: Run) -> None:
    os.environ["TEXTFEED_HOME"] = str(run.kept / "textfeed")
    nli.encoded(run.file)


def reopen_ours(run: Run) -> dict[str, Any]:
    os.environ["TEXTFEED_HOME"] = str(run.kept / "textfeed")
    return prepare_ours(run, is_cached=True)


# Polars


def note_spacing(run: Run) -> None:
    """An expert knows the data, and splits at single spaces where that gives the same words."""
    import polars as pl

    is_odd = pl.col(TEXTS).str.contains(r"[^\S ]|[\x1c-\x1f]|  |^ | $|^$")
    if not pl.scan_ndjson(run.file).select(pl.any_horizontal(is_odd).any()).collect().item():
        (run.kept / "single spaces").touch()


def prepare_polars(run: Run) -> dict[str, Any]:
    """It hashes each word once, as a category, and renumbers in NumPy. It writes no cache.

    Counting with `group_by`, then a join, `replace_strict` or a cast to `Enum` takes twice as long or more.
    """
    import numpy as np
    import polars as pl

    from benchmarks.results import Rows

    categories = pl.Categories("words")
    word = pl.Categorical(categories)
    specials = pl.Series(SPECIALS, dtype=word)
    lowered = pl.col(TEXTS).str.to_lowercase()
    has_single_spaces = (run.kept / "single spaces").exists()
    words = lowered.str.split(" ") if has_single_spaces else lowered.str.extract_all(r"[^\s\x1c-\x1f]+")
    frame = (
        pl.scan_ndjson(run.file, schema=dict.fromkeys([*TEXTS, "label"], pl.String))
        .with_columns(words.cast(pl.List(word)).to_physical())
        .collect(engine="streaming")
    )
    codes = [frame[name].explode(empty_as_null=False).to_numpy() for name in TEXTS]
    tokens = categories.to_series()
    counts = sum(np.bincount(each, minlength=len(tokens)) for each in codes)
    counts[: len(specials)] = counts.max() + 1
    ranked = pl.DataFrame({"rarity": -counts, "token": tokens}).with_row_index().sort("rarity", "token")
    ids = np.empty(len(tokens), np.uint32)
    ids[ranked["index"].to_numpy()] = np.arange(len(tokens))
    texts = [
        Rows(ids.take(each), frame[name].list.len().to_numpy())
        for name, each in zip(TEXTS, codes, strict=True)
    ]
    labels = frame["label"].cast(pl.Enum(frame["label"].unique().sort())).to_physical().to_numpy()

    chosen = _random_rows(len(frame))
    columns = {"label": labels[chosen]}
    for name, rows in zip(TEXTS, texts, strict=True):
        ends = rows.lengths.cumsum()
        columns[name] = [rows.ids[ends[row] - rows.lengths[row] : ends[row]] for row in chosen]
    nli.collated(columns)
    run.stop()
    return _result(ranked["token"].to_list(), texts, labels)


# datasets


def _with_datasets(run: Run) -> tuple[list[str], Any]:
    """Two passes on all cores: one counts the words, and one looks them up."""
    from collections import Counter

    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    raw = datasets.Dataset.from_json(str(run.file))
    options = {"batched": True, "num_proc": cores(), "remove_columns": raw.column_names}

    def count(batch: dict[str, Any]) -> Any:
        counts: Counter[str] = Counter()
        for name in TEXTS:
            for start in range(0, len(batch[name]), 1000):
                counts.update(" ".join(batch[name][start : start + 1000]).lower().split())
        return pa.table({"word": list(counts), "count": list(counts.values())})

    counted = raw.map(count, batch_size=100_000, **options).data.table
    totals = counted.group_by("word").aggregate([("count", "sum")])
    ranked = totals.sort_by([("count_sum", "descending"), ("word", "ascending")])["word"].to_pylist()
    tokens = SPECIALS + [word for word in ranked if word not in SPECIALS]
    look_up = {token: number for number, token in enumerate(tokens)}.__getitem__
    names = sorted(raw.unique("label"))

    def encode(batch: dict[str, Any]) -> Any:
        texts = {name: [list(map(look_up, text.lower().split())) for text in batch[name]] for name in TEXTS}
        return pa.table(texts | {"label": list(map(names.index, batch["label"]))})

    # A given fingerprint spares it from hashing the vocabulary.
    return tokens, raw.map(encode, new_fingerprint="ids", **options)


def prepare_datasets(run: Run) -> dict[str, Any]:
    tokens, dataset = _with_datasets(run)
    nli.collated(dataset[_random_rows(len(dataset))])
    run.stop()
    return _arrow_result(tokens, dataset.data.table)


def save_datasets(run: Run) -> None:
    tokens, dataset = _with_datasets(run)
    dataset.save_to_disk(run.kept / "datasets")
    (run.kept / "tokens.txt").write_bytes("\n".join(tokens).encode())


def reopen_datasets(run: Run) -> dict[str, Any]:
    import datasets

    dataset = datasets.load_from_disk(run.kept / "datasets")
    nli.collated(dataset[_random_rows(len(dataset))])
    run.stop()
    return _arrow_result((run.kept / "tokens.txt").read_bytes().decode().split("\n"), dataset.data.table)


# torchtext


def _torchtext_tokenizer(name: str) -> Any:
    if name == "spacy":
        import spacy

        tokenizer = spacy.blank("en").tokenizer
        return lambda text: [token.text for token in tokenizer(text)]
    if name == "nltk":
        import nltk

        return lambda text: nltk.word_tokenize(text, preserve_line=True)
    return None if name == "split" else name


def _with_torchtext(run: Run) -> Any:
    from torchtext import data

    words = data.Field(
        tokenize=_torchtext_tokenizer(run.options["tokenizer"]), lower=True, include_lengths=True
    )
    label = data.LabelField()
    fields = {name: (name, words) for name in TEXTS} | {"label": ("label", label)}
    dataset = data.TabularDataset(str(run.file), "json", fields)
    words.build_vocab(dataset)
    label.build_vocab(dataset)
    return dataset


def _finish_torchtext(run: Run, dataset: Any) -> dict[str, Any]:
    next(iter(nli.torchtext_batches(dataset)))
    run.stop()
    from benchmarks.results import Rows

    # It has the two specials the other way round, and ranks labels by frequency.
    tokens = SPECIALS + dataset.fields["premise"].vocab.itos[2:]
    ids, names = {token: number for number, token in enumerate(tokens)}, sorted(set(dataset.label))
    texts = [Rows.of_lists([[ids[word] for word in row] for row in getattr(dataset, name)]) for name in TEXTS]
    return _result(tokens, texts, [names.index(label) for label in dataset.label])


def prepare_torchtext(run: Run) -> dict[str, Any]:
    return _finish_torchtext(run, _with_torchtext(run))


def save_dill(run: Run) -> None:
    import dill

    dataset = _with_torchtext(run)
    with (run.kept / "examples.dill").open("wb") as file:
        dill.dump((dataset.examples, dataset.fields), file)


def reopen_dill(run: Run) -> dict[str, Any]:
    import dill
    from torchtext import data

    with (run.kept / "examples.dill").open("rb") as file:  # Written by `save_dill` a moment ago.
        examples, fields = dill.load(file)
    return _finish_torchtext(run, data.Dataset(examples, fields))


JOBS = {
    "words": partial(prepare_job, tokenizer="split"),
    "basic-english": partial(prepare_job, tokenizer="basic_english"),
    "spacy": partial(prepare_job, tokenizer="spacy"),
    "nltk": partial(prepare_job, tokenizer="nltk"),
    "reopen": reopen_job,
}
