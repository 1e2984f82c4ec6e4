"""The tokenizers of current models: from JSON Lines to ids on disk, beside gigatoken's file API."""

from __future__ import annotations

import dataclasses
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run, cores
from benchmarks.corpus import Corpus, MissingInputError
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Limit, Ratio, Side
from benchmarks.jobs import shapes
from benchmarks.jobs.subwords import nonsense, timed, tokenizers_side
from benchmarks.results import Rows
from benchmarks.tokenizer_files import BYTE_LEVEL, SENTENCEPIECE, tokenizer_file

TEXTS = ("english", "code", "chinese")
NONSENSE_WORDS, PARTS = 40_000, 16
_AS_RARE_IDEOGRAPHS = {letter: 0x3400 + letter for letter in range(ord("a"), ord("z") + 1)}


def job(corpus: Corpus, family: str, text: str) -> Job:
    file = corpus.file(f"{text}.jsonl")
    options = {"tokenizer": _fetched(family)}
    if family == "smollm":  # gigatoken cannot load it: it splits off digits, and lacks some bytes.
        peer, ratio = Side("tokenizers", tokenizers_side, peer="tokenizers"), Ratio("tokenizers", 1, 2)
    else:
        peer = Side("gigatoken", gigatoken_side, peer="gigatoken")
        ratio = Ratio("gigatoken", 1, 2 if family in BYTE_LEVEL else 4)
    sides, targets = [Side(OURS, ours), peer], [ratio, PREPARING_MEMORY]
    return Job(f"{family}, to ids on disk", file, "MB/s", sides, targets, options, warms_up=False)


def _fetched(family: str) -> str:
    try:
        return str(tokenizer_file(family))
    except OSError as error:
        raise MissingInputError(f"the tokenizer of {family} could not be fetched: {error}") from None


def compressed_job(corpus: Corpus) -> Job:
    plain = job(corpus, "llama3", "english")
    sides = [*plain.sides, Side("datatrove", datatrove_side, peer="datatrove", needs=["backports.zstd"])]
    return dataclasses.replace(
        plain,
        title=f"llama3 on {PARTS} files of .jsonl.zst, to ids on disk; the MB are those of the unpacked text",
        sides=[dataclasses.replace(side, setups=[write_parts]) for side in sides],
        targets=[*plain.targets, Ratio("datatrove", 10)],
    )


def long_document_job(corpus: Corpus, family: str) -> Job:
    plain = job(corpus, family, "english")
    if not (file := corpus.scratch / "one-long-document.jsonl").exists():
        lines = plain.file.read_bytes().splitlines(keepends=True)
        half = int(np.searchsorted(np.cumsum(list(map(len, lines))), sum(map(len, lines)) / 2))
        text = "\n\n".join(json.loads(line)["text"] for line in lines[:half])
        row = json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n"
        middle = (half + len(lines)) // 2
        file.write_bytes(b"".join([*lines[half:middle], row, *lines[middle:]]))
    targets = [
        Limit(OURS, "cores busy", 0.85 * min(cores(), 2), is_floor=True),
        Ratio("gigatoken"),
        PREPARING_MEMORY,
    ]
    return dataclasses.replace(
        plain, title=f"{family}, with half the text in one row", file=file, targets=targets
    )


def first_use_job(corpus: Corpus) -> Job:
    """With the largest vocabulary, a hundred rows take as long as loading the tokenizer does."""
    small = shapes.job(corpus, "100-rows")
    options = {**small.options, "tokenizer": _fetched("llama4")}
    return dataclasses.replace(small, title="llama4 on the shape '100-rows'", options=options)


def write_parts(run: Run) -> None:
    import pyarrow as pa

    lines = run.file.read_bytes().splitlines(keepends=True)
    for part in range(PARTS):
        content = b"".join(lines[len(lines) * part // PARTS : len(lines) * (part + 1) // PARTS])
        (run.kept / f"{part:02}.jsonl.zst").write_bytes(pa.Codec("zstd", 3).compress(content, asbytes=True))


def _timed(run: Run, encode: Callable[[list[Path]], Any]) -> tuple[Any, dict[str, Any]]:
    """`encode` gets the nonsense first, and then the job's file or its compressed parts."""
    parts = sorted(run.kept.glob("*.zst"))
    run.file.read_bytes()  # Into the page cache.

    def measured(file: Path) -> tuple[Any, float]:
        began = time.process_time()
        return encode(parts if parts and file == run.file else [file]), time.process_time() - began

    texts = nonsense(NONSENSE_WORDS)
    if run.file.name == "chinese.jsonl":  # In the text's own script, since a side may load other code for it.
        texts = [each.translate(_AS_RARE_IDEOGRAPHS) for each in texts]
    lines = [json.dumps({"text": line}, ensure_ascii=False) for line in texts]
    (result, cpu_seconds), figures = timed(run, measured, lines)
    return result, figures | {
        "MB per CPU s": figures["amount"] / cpu_seconds,
        "cores busy": cpu_seconds / run.seconds,
    }


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    run.start()
    text = textfeed.Text(run.options["tokenizer"])
    dataset, figures = _timed(run, lambda files: textfeed.read(files, columns=["text"]).encode(text=text))
    return figures | {"digest": Rows.of_arrow(dataset.to_arrow()["text"]).digest()}


def gigatoken_side(run: Run) -> dict[str, Any]:
    """It writes its ids as they are, at four bytes each."""
    import awkward
    import gigatoken
    from gigatoken._load.sentencepiece import sentencepiece_to_tokenizer_json

    run.start()
    path = run.options["tokenizer"]
    if path.endswith(".json"):
        tokenizer = gigatoken.Tokenizer(path)
    else:  # Its `from_sentencepiece` takes "<s>" in a text for the token, which sentencepiece never does.
        definition = json.loads(sentencepiece_to_tokenizer_json(Path(path).read_bytes()))
        tokenizer = gigatoken.Tokenizer.from_json(json.dumps(definition | {"added_tokens": []}))

    def encode(files: list[Path]) -> Rows:
        lists = tokenizer.encode_files(gigatoken.JsonlFileSource(files))
        rows = Rows(awkward.flatten(lists).to_numpy(), awkward.num(lists).to_numpy())
        rows.ids.tofile(run.scratch / "ids")
        rows.lengths.tofile(run.scratch / "lengths")
        return rows

    rows, figures = _timed(run, encode)
    return figures | {"digest": rows.digest()}


def datatrove_side(run: Run) -> dict[str, Any]:
    """One task, whose tokenizer uses all cores."""
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    run.start()
    output = run.scratch / "tokens"
    step = DocumentTokenizer(str(output), run.options["tokenizer"], eos_token=None, shuffle_documents=False)
    _, figures = _timed(
        run,
        lambda files: step.run(JsonlReader(str(files[0].parent), glob_pattern=f"*{files[0].suffix}").run()),
    )
    (ids,), (ends,) = output.glob("*.ds"), output.glob("*.index")
    rows = Rows(np.fromfile(ids, np.uint32), np.diff(np.fromfile(ends, np.int64), prepend=0))
    return figures | {"digest": rows.digest()}


JOBS = {
    f"ids-{family}-{text}": partial(job, family=family, text=text)
    for family in (*BYTE_LEVEL, *SENTENCEPIECE)
    for text in TEXTS
} | {
    "shape-100-rows-llama4": first_use_job,
    "compressed": compressed_job,
    "long-document": partial(long_document_job, family="llama3"),
    "long-document-sentencepiece": partial(long_document_job, family="mistral"),
}
