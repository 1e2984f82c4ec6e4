"""One more file among many, through `filter`, `map` and `encode`, beside the first build of all of them."""

from __future__ import annotations

import functools
import gzip
import hashlib
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Limit, Ratio, Side
from benchmarks.jobs.subwords import GPT2

FIRST = "the first build"
MOST_ROOM = 0.1


def job(corpus: Corpus, *, files: int = 50, suffix: str = ".jsonl", learns: bool = False) -> Job:
    sides = [Side(OURS, build, {"is_first": False}), Side(FIRST, build, {"is_first": True})]
    targets: list[Ratio | Limit] = [Ratio(FIRST, must=4, goal=20)]
    if not learns:  # A new ranking changes the ids of every shard.
        targets.append(Limit(OURS, "more room", MOST_ROOM))
    options = {"files": files, "suffix": suffix, "tokenizer": "split" if learns else corpus.tokenizer(GPT2)}
    title = (
        f"one more {suffix} file among {files:,}, {'with a learned vocabulary' if learns else 'with GPT-2'}"
    )
    return Job(title, corpus.file("lm.jsonl"), "s", sides, targets, options, warms_up=False)


def write_files(run: Run) -> list[Path]:
    lines, count, paths = run.file.read_bytes().splitlines(keepends=True), run.options["files"] + 1, []
    for number in range(count):
        content = b"".join(lines[len(lines) * number // count : len(lines) * (number + 1) // count])
        paths.append(path := run.scratch / f"{number:06}{run.options['suffix']}")
        path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return paths


def is_prose(row: dict[str, Any]) -> bool:
    words = row["text"].split()
    return len(words) >= 5 and sum(map(len, words)) < 12 * len(words)


def tidied(row: dict[str, Any]) -> dict[str, str]:
    return {"text": " ".join(row["text"].split())}


def build(run: Run, is_first: bool) -> dict[str, Any]:
    import textfeed
    from textfeed.storage.cache.entries import Cache
    from textfeed.storage.cache.pruning import Usage

    def steps(paths: list[Path], cache: Path) -> textfeed.Dataset:
        options = textfeed.Build(cache=cache)
        kept = textfeed.read(paths).filter(is_prose, options).map(tidied, options)
        return kept.encode(options, text=textfeed.Text(run.options["tokenizer"]))

    paths, cache = write_files(run), run.scratch / "cache"
    others = [path for path in paths if path != paths[len(paths) // 2]]
    steps(others[:2] if is_first else others, run.scratch / "unused" if is_first else cache)
    before = Usage(Cache(cache).entries()).total
    run.start()
    data = steps(paths, cache)
    run.stop()
    ids = data.to_arrow()["text"].combine_chunks()
    digest = hashlib.sha256(ids.offsets.to_numpy().tobytes() + ids.flatten().to_numpy().tobytes()).hexdigest()
    room = {} if is_first else {"more room": Usage(Cache(cache).entries()).total / before - 1}
    return {"digest": digest} | room


JOBS = {
    "one-more-file": job,
    "one-more-file-gz": functools.partial(job, suffix=".jsonl.gz"),
    "one-more-file-small": functools.partial(job, files=5000),
    "one-more-file-words": functools.partial(job, learns=True),
}
