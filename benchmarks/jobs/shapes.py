"""The same text in the shapes that people bring it in, from a fresh process to ids on disk."""

from __future__ import annotations

import gzip
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side

BERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
COMMAND = "textfeed prepare"
FILES, LONG_DOCUMENTS = 10_000, 3


def _groups(items: list[str], size: int) -> Iterable[list[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))


# Each gives the lines of each file.
SHAPES: dict[str, Callable[[list[str]], Iterable[Iterable[str]]]] = {
    "100-rows": lambda lines: [lines[:100]],
    "lines": lambda lines: [lines],
    "gzip": lambda lines: [lines],
    "short": lambda lines: [map(" ".join, _groups(" ".join(lines).split(), 2))],
    "long": lambda lines: [map(" ".join, _groups(lines, len(lines) // LONG_DOCUMENTS + 1))],
    "files": lambda lines: _groups(lines, len(lines) // FILES + 1),
}


def job(corpus: Corpus, shape: str, name: str = "en.txt", model: str = BERT) -> Job:
    sides = [
        Side(OURS, through_api, setups=[write_files]),
        Side(COMMAND, through_command, setups=[write_files]),
        Side("tokenizers", by_hand, peer="tokenizers", setups=[write_files]),
    ]
    targets = [Ratio("tokenizers", goal=2), Ratio("tokenizers", goal=2, ours=COMMAND)]
    options = {"shape": shape, "tokenizer": corpus.tokenizer(model)}
    return Job(f"{model} on the shape {shape!r}", corpus.file(name), "s", sides, targets, options)


def write_files(run: Run) -> None:
    lines, shape = run.file.read_text("utf-8").split("\n")[:-1], run.options["shape"]
    for number, its_lines in enumerate(SHAPES[shape](lines)):
        content = "".join(line + "\n" for line in its_lines).encode()
        if shape == "gzip":
            (run.kept / f"{number:05}.txt.gz").write_bytes(gzip.compress(content, 6))
        else:
            (run.kept / f"{number:05}.txt").write_bytes(content)


def _digest(dataset: Any) -> dict[str, Any]:
    from benchmarks.results import Rows

    return {"digest": Rows.of_arrow(dataset.to_arrow()["text"]).digest()}


def _encoded(run: Run) -> Any:
    import textfeed

    return textfeed.read(run.kept / "*.txt*").encode(text=textfeed.Text(run.options["tokenizer"]))


def through_api(run: Run) -> dict[str, Any]:
    dataset = _encoded(run)
    run.stop()
    return _digest(dataset)


def through_command(run: Run) -> dict[str, Any]:
    from textfeed.cli import main

    status = main(["prepare", str(run.kept / "*.txt*"), "--tokenizer", run.options["tokenizer"]])
    run.stop()
    if status or not (dataset := _encoded(run)).report.hit:
        raise RuntimeError("the command did not build the dataset")
    return _digest(dataset)


def _lines(path: Path) -> list[str]:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).decode().split("\n")[:-1]


def by_hand(run: Run) -> dict[str, Any]:
    import numpy as np
    import tokenizers

    from benchmarks.results import Rows

    tokenizer = tokenizers.Tokenizer.from_file(run.options["tokenizer"])
    encode = (
        tokenizer.compile().encode_batch if hasattr(tokenizer, "compile") else tokenizer.encode_batch_fast
    )
    lines = itertools.chain.from_iterable(map(_lines, sorted(run.kept.glob("*.txt*"))))
    with (run.scratch / "ids").open("wb") as ids, (run.scratch / "lengths").open("wb") as lengths:
        while batch := list(itertools.islice(lines, 10_000)):
            rows = Rows.of_lists([each.ids for each in encode(batch, add_special_tokens=False)])
            rows.ids.astype(np.uint32).tofile(ids)
            rows.lengths.tofile(lengths)
    run.stop()
    return {"digest": Rows(np.fromfile(ids.name, np.uint32), np.fromfile(lengths.name, np.int64)).digest()}


JOBS = {f"shape-{shape}": partial(job, shape=shape) for shape in SHAPES} | {
    "shape-chinese": partial(job, shape="lines", name="zh.txt"),
    "shape-chinese-unigram": partial(job, shape="lines", name="zh.txt", model=XLMR),
}
