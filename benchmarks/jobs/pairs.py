"""Batches in which no two rows share a text. Our side also pads the ids; the peer only picks the rows."""

import itertools
import json
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import FLAT, OURS, Job, Limit, Ratio, Side
from benchmarks.jobs.nli import TEXTS, encoded

BATCH_SIZE, ROWS, REPEATS = 256, 100_000, 10
PEER, HASHED = "NoDuplicatesBatchSampler", "NoDuplicatesBatchSampler, precompute_hashes=True"
SMALL, LARGE = "textfeed, for memory", f"textfeed, for memory, {REPEATS} times the rows"


def _job(corpus: Corpus, title: str, unit: str, more: list[Side], limits: list[Limit]) -> Job:
    file = corpus.scratch / "pairs.jsonl"
    with corpus.file("nli.jsonl").open("rb") as lines:
        file.write_bytes(b"".join(itertools.islice(lines, ROWS)))
    sides = [Side(OURS, ours, setups=[save])] + [
        Side(name, sampler, {"hashed": name == HASHED}, "sentence_transformers", ["datasets"], [save_texts])
        for name in (PEER, HASHED)
    ]
    targets = [Ratio(PEER, 20, 100), Ratio(HASHED), *limits]
    title = f"{title} of {BATCH_SIZE} shuffled pairs without a text twice, from at most {ROWS:,} rows"
    return Job(title, file, unit, sides + more, targets, {"is_rate": unit != "s"})


def first_job(corpus: Corpus) -> Job:
    return _job(corpus, "to the first batch", "s", [], [])


def epoch_job(corpus: Corpus) -> Job:
    sides = [Side(name, memory, {"name": name}, setups=[save_for_memory]) for name in (SMALL, LARGE)]
    return _job(
        corpus, "one epoch in batches", "rows/s", sides, [Limit(LARGE, "memory MB", FLAT, relative_to=SMALL)]
    )


def save(run: Run) -> None:
    encoded(run.file).save(run.kept / OURS)


def save_for_memory(run: Run) -> None:
    for name, repeats in {SMALL: 3, LARGE: 3 * REPEATS}.items():
        (file := run.scratch / f"{repeats}.jsonl").write_bytes(run.file.read_bytes() * repeats)
        encoded(file).save(run.kept / name)


def _texts(run: Run) -> list[list[str]]:
    """Lower-cased and with single spaces, so that both sides take the same texts for equal."""
    rows = map(json.loads, run.file.read_bytes().splitlines())
    return [[" ".join(row[name].lower().split()) for name in TEXTS] for row in rows]


def save_texts(run: Run) -> None:
    import datasets

    columns = dict(zip(TEXTS, zip(*_texts(run), strict=True), strict=True))
    datasets.Dataset.from_dict(columns).save_to_disk(run.kept / "datasets")


def _checked(run: Run, batches: list[Any]) -> dict[str, Any]:
    """An epoch must have the same rows on both sides, and a first batch as many."""
    from benchmarks.results import digest

    texts = _texts(run)
    for batch in batches:
        found = [text for row in batch for text in set(texts[row])]
        if len(found) != len(set(found)):
            raise RuntimeError("a batch has a text twice")
    rows = sorted(row for batch in batches for row in batch)
    return {"amount": len(rows), "digest": digest([rows if run.options["is_rate"] else len(rows)])}


def _loader(dataset: Any) -> Any:
    import textfeed

    return textfeed.Loader(dataset, BATCH_SIZE, shuffle=True, task=textfeed.tasks.Pairs(*TEXTS))


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    dataset = textfeed.open(run.kept / OURS)
    if not run.options["is_rate"]:
        first = next(iter(_loader(dataset)))
        run.stop()
        return _checked(run, [first.rows.tolist()])
    list(_loader(textfeed.open(run.kept / OURS)[:2000]))  # Loads the kernels.
    run.start()
    sum(1 for _ in _loader(dataset))
    run.stop()
    return _checked(run, [batch.rows.tolist() for batch in _loader(dataset)])


def memory(run: Run, name: str) -> dict[str, Any]:
    import textfeed

    dataset = textfeed.open(run.kept / name)
    run.start()
    sum(1 for _ in _loader(dataset))
    run.stop()
    return {"amount": len(dataset)}


def sampler(run: Run, hashed: bool) -> dict[str, Any]:
    import datasets
    import torch
    from sentence_transformers.base.sampler import NoDuplicatesBatchSampler

    datasets.disable_caching()  # Or later runs would find the first one's hashes.
    dataset = datasets.load_from_disk(run.kept / "datasets")
    if run.options["is_rate"]:
        run.start()
    batches = NoDuplicatesBatchSampler(
        dataset, BATCH_SIZE, False, generator=torch.Generator(), precompute_hashes=hashed
    )
    taken = list(itertools.islice(batches, None if run.options["is_rate"] else 1))
    run.stop()
    return _checked(run, taken)


JOBS = {"pairs-first": first_job, "pairs-epoch": epoch_job}
