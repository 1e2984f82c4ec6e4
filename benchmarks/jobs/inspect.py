"""The figures of `textfeed inspect` for sentence pairs, beside a Polars script."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Ratio, Side
from benchmarks.jobs.nli import TEXTS

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

POLARS = "Polars by hand"
MIN_FREQ, MAX_LENGTH, KEPT_WORDS, LISTED = 2, 32, 100, 20


def job(corpus: Corpus, again: bool) -> Job:
    sides = [Side(OURS, ours, setups=[ours] * again), Side(POLARS, polars, peer="polars")]
    title = "lengths, vocabulary, unknown words, labels and duplicates; textfeed also plans two epochs"
    title += ", from its cache" * again
    return Job(
        title, corpus.file("nli.jsonl"), "s", sides, [Ratio(POLARS), PREPARING_MEMORY], {"again": again}
    )


def _figures(numbers: list[int], *counts: Any) -> dict[str, Any]:
    from benchmarks.results import digest

    return {"digest": digest([numbers], [f"{name} {count}" for each in counts for name, count in each])}


def ours(run: Run) -> dict[str, Any]:
    import textfeed
    from textfeed.inspection import inspect

    text = textfeed.Text(lower=True, min_freq=MIN_FREQ, max_length=MAX_LENGTH)
    features = dict.fromkeys(TEXTS, text) | {"label": textfeed.Label()}
    build = textfeed.Build(cache=run.kept / "home" if run.options["again"] else True)
    report = inspect({"all": run.file}, features, build=build)
    run.stop()

    numbers = []
    for own in (each.splits["all"] for each in report.texts):
        (cut,) = (cut for cut in own.cuts if cut.max_length == MAX_LENGTH)
        numbers += [own.tokens, own.empty, own.median, own.p99, own.longest, cut.rows, cut.tokens]
    (vocabulary,), duplicates = report.vocabularies, report.repeats.duplicates["all"]
    usage = vocabulary.splits["all"]
    covered = usage.covered[sum(size < KEPT_WORDS for size in vocabulary.sizes[:-1])]
    numbers += [usage.distinct, usage.unknown, covered, duplicates.rows, duplicates.conflicts]
    return _figures(numbers, usage.unknown_words, sorted(report.labels[0].splits["all"].counts.items()))


def polars(run: Run) -> dict[str, Any]:
    import polars as pl

    rows = pl.read_ndjson(run.file, schema=dict.fromkeys([*TEXTS, "label"], pl.String)).lazy()
    words = rows.select(pl.col(TEXTS).str.to_lowercase().str.extract_all(r"\S+")).collect().lazy()
    lengths = [words.group_by(length=pl.col(name).list.len()).len().sort("length") for name in TEXTS]
    counts = pl.concat([words.select(word=pl.col(name).explode()) for name in TEXTS]).drop_nulls()
    counts = counts.group_by("word").len().sort(["len", "word"], descending=[True, False])
    copies = rows.group_by(TEXTS).agg(extra=pl.len() - 1, conflict=pl.col("label").n_unique() > 1)
    copies = copies.select(pl.col("extra", "conflict").sum())
    labels = rows.group_by("label").len().sort("label")
    *lengths, counts, copies, labels = pl.collect_all([*lengths, counts, copies, labels], engine="streaming")

    numbers = []
    length, count = pl.col("length").cast(pl.Int64), pl.col("len").cast(pl.Int64)
    for table in lengths:
        percentiles = (length.filter(100 * count.cum_sum() >= p * count.sum()).min() for p in (50, 99))
        cuts = count.filter(length > MAX_LENGTH).sum(), (count * (length - MAX_LENGTH).clip(0)).sum()
        wanted = [(length * count).sum(), count.filter(length == 0).sum(), *percentiles, length.max(), *cuts]
        numbers += [table.select(each).item() for each in wanted]
    known, unknown = counts.filter(count >= MIN_FREQ), counts.filter(count < MIN_FREQ)
    numbers += [len(known), unknown["len"].sum(), known["len"][:KEPT_WORDS].sum(), *copies.row(0)]
    run.stop()
    return _figures(numbers, unknown.head(LISTED).rows(), labels.rows())


JOBS = {"inspect": partial(job, again=False), "inspect-again": partial(job, again=True)}
