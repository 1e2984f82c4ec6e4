"""A text file of word vectors to an embedding matrix, for the first time and again."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Ratio, Side

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

ROWS, DIM = 400_000, 300
WANTED_EVERY = 20
FRONT = "textfeed.torchtext"


def job(corpus: Corpus, again: bool) -> Job:
    rows = corpus.rows or ROWS
    file = corpus.scratch / f"{rows}-generated-vectors.txt"
    if not file.exists():
        _generate(file, rows)
    sides = [
        Side(OURS, ours, setups=[ours] * again),
        Side(FRONT, front, needs=["torch"], setups=[ours] * again),
        Side("torchtext", torchtext_side, peer="torchtext", needs=["torch"], setups=[torchtext_side] * again),
    ]
    must, goal = (10, 50) if again else (5, 10)
    targets = [Ratio("torchtext", must, goal), Ratio("torchtext", ours=FRONT), PREPARING_MEMORY]
    title = f"{rows:,} x {DIM} generated vectors, {'cached' if again else 'new'}, to a matrix of every 20th"
    return Job(title, file, "s", sides, targets, {"rows": rows, "again": again})


def _token(row: int) -> str:
    return f"w{row * 2654435761 % 2**32:x}"


def _generate(file: Path, rows: int) -> None:
    """As in GloVe's files, numbers have five significant digits. They are drawn from a million."""
    import numpy as np

    chance = np.random.default_rng(0)
    numbers = np.array([f"{value:.5g}" for value in chance.normal(0, 0.4, 1_000_000)], object)
    with file.open("w", encoding="utf-8") as output:
        for row in range(rows):
            output.write(f"{_token(row)} {' '.join(numbers[chance.integers(len(numbers), size=DIM)])}\n")


def _wanted(run: Run) -> list[str]:
    return ["<unk>", *map(_token, range(0, run.options["rows"], WANTED_EVERY))]


def _cache(run: Run) -> Path:
    """Where the cache is, which for textfeed also holds the file's digest."""
    import os

    folder = run.kept if run.options["again"] else run.scratch
    os.environ["TEXTFEED_HOME"] = str(folder / "home")
    return folder


def _finish(run: Run, matrix: Any, loading_began: float) -> dict[str, Any]:
    run.stop()
    figures = {"CPU seconds": time.process_time(), "seconds after imports": time.monotonic() - loading_began}
    from benchmarks.results import digest

    return figures | {"digest": digest([matrix.view("uint32")])}


def ours(run: Run) -> dict[str, Any]:
    from textfeed import Vectors

    _cache(run)
    began = time.monotonic()
    return _finish(run, Vectors(run.file).matrix(_wanted(run)), began)


def front(run: Run) -> dict[str, Any]:
    import torch  # noqa: F401

    from textfeed.torchtext.vectors import Vectors

    return _through_torchtext_api(run, Vectors)


def torchtext_side(run: Run) -> dict[str, Any]:
    from torchtext.vocab import Vectors

    return _through_torchtext_api(run, Vectors)


def _through_torchtext_api(run: Run, kind: Any) -> dict[str, Any]:
    began = time.monotonic()
    vectors = kind(str(run.file), cache=str(_cache(run)))
    return _finish(run, vectors.get_vecs_by_tokens(_wanted(run)).numpy(), began)


JOBS = {"vectors": partial(job, again=False), "vectors-again": partial(job, again=True)}
