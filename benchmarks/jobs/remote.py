"""A saved dataset behind a web server on loopback, against the same folder on disk."""

import contextlib
import multiprocessing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.packed import ROWS, WIDTH, save
from benchmarks.jobs.subwords import GPT2
from benchmarks.range_server import RangeServer
from benchmarks.results import digest

DELAY = 0.02  # For each request, like an object store in the same region.
LOCAL, WARM = "textfeed, local folder", "textfeed, blocks already in the cache"


def _job(corpus: Corpus, title: str, unit: str, function: Any) -> Job:
    sides = [
        Side(name, function, {"where": where}, needs=["aiohttp"], setups=[save])
        for name, where in ((OURS, "remote"), (WARM, "cached"), (LOCAL, "local"))
    ]
    title += f" of {ROWS} x {WIDTH:,} shuffled ids, over HTTP with {DELAY * 1000:.0f} ms for each request"
    targets = [Ratio(LOCAL), Ratio(LOCAL, ours=WARM)]
    return Job(title, corpus.file("lm.jsonl"), unit, sides, targets, {"tokenizer": corpus.tokenizer(GPT2)})


def _serve(folder: Path, pipe: Any) -> None:
    with RangeServer(folder, DELAY).running() as server:
        pipe.send(server.url)
        pipe.recv()


def _loader(place: Any) -> Any:
    import textfeed

    task = textfeed.tasks.CausalLM("text", WIDTH, ids_only=True)
    return textfeed.Loader(textfeed.open(place), ROWS, shuffle=True, task=task)


@contextlib.contextmanager
def _place(run: Run, where: str) -> Iterator[Any]:
    """With kernels and libraries loaded. The server has a process of its own, so as not to share the GIL."""
    import fsspec.implementations.http  # noqa: F401

    list(_loader(run.kept / "textfeed"))
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=(run.kept, theirs), daemon=True)
    server.start()
    url = f"{ours.recv()}/textfeed"
    if where == "cached":
        list(_loader(url))
    yield run.kept / "textfeed" if where == "local" else url
    ours.send(None)
    server.join()


def first_batch(run: Run, where: str) -> dict[str, Any]:
    with _place(run, where) as place:
        run.start()
        batch = next(iter(_loader(place)))
        run.stop()
    return {"digest": digest([batch["input_ids"]])}


def epoch(run: Run, where: str) -> dict[str, Any]:
    with _place(run, where) as place:
        run.start()
        batches = [batch["input_ids"][:, 0].copy() for batch in _loader(place)]
        run.stop()
    return {"amount": sum(map(len, batches)) * WIDTH / 1e6, "digest": digest(batches)}


JOBS = {
    "remote-start": lambda corpus: _job(corpus, "From `open` to the first batch", "s", first_batch),
    "remote-epoch": lambda corpus: _job(corpus, "From `open` through one epoch", "M tokens/s", epoch),
}
