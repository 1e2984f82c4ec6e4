"""WordPiece, BPE and Unigram: from a file to ids."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Limit, Ratio, Side, version_of
from benchmarks.results import Rows

GPT2 = "openai-community/gpt2"
NANOTOKEN, GIGATOKEN = "nanotoken, to memory", "gigatoken, to memory"
BATCH_BYTES = 2 << 20


def _has_tokenizers_1() -> bool:
    return not str(version_of("tokenizers")).startswith("0.")


def _job(corpus: Corpus, name: str, model: str, peers: list[Side], targets: list[Ratio]) -> Job:
    sides = [Side(OURS, ours), Side("tokenizers", tokenizers_side, peer="tokenizers"), *peers]
    limits = [PREPARING_MEMORY] + ([] if "multilingual" in model else [Limit(OURS, "bytes per id", 2)])
    file, options = corpus.file(name), {"tokenizer": corpus.tokenizer(model)}
    return Job(f"{model}, to ids on disk", file, "MB/s", sides, [*targets, *limits], options)


def wordpiece_job(corpus: Corpus) -> Job:
    is_new = _has_tokenizers_1()
    targets = [Ratio("tokenizers", None if is_new else 10), Ratio(NANOTOKEN, 1 if is_new else None, 2)]
    peers = [Side(NANOTOKEN, nanotoken_side, peer="nanotoken")]
    return _job(corpus, "en.txt", "google-bert/bert-base-uncased", peers, targets)


def multilingual_job(corpus: Corpus) -> Job:
    peers, targets = (
        [Side(NANOTOKEN, nanotoken_side, peer="nanotoken")],
        [Ratio("tokenizers", 1), Ratio(NANOTOKEN)],
    )
    return _job(corpus, "multi.txt", "google-bert/bert-base-multilingual-cased", peers, targets)


def bpe_job(corpus: Corpus) -> Job:
    peers = [
        Side("datatrove", datatrove_side, peer="datatrove"),
        Side(GIGATOKEN, gigatoken_side, peer="gigatoken"),
    ]
    return _job(
        corpus,
        "lm.jsonl",
        GPT2,
        peers,
        [Ratio("tokenizers"), Ratio("datatrove", 10), Ratio(GIGATOKEN, 0.7, 2)],
    )


def unigram_job(corpus: Corpus) -> Job:
    return _job(corpus, "en.txt", "google-t5/t5-small", [], [Ratio("tokenizers", 1.5, 5)])


def nonsense(count: int = 25_000) -> list[str]:
    """Lines of words that no corpus has. There are enough for a tokenizer to load all its lazy parts."""
    words = ("zq" + "".join(letters) for letters in itertools.product("bcfgjkpvwx", repeat=5))
    endings = itertools.cycle([' "ǅé龘",\tzq.', " zq.", " zq."])  # With a tab in each line, it is a table.
    return [" ".join(itertools.islice(words, 100)) + next(endings) for _ in range(count // 100)]


def timed(
    run: Run, encode: Callable[[Path], Any], lines: list[str] | None = None
) -> tuple[Any, dict[str, Any]]:
    """Let `encode` load what it needs on a small file of other text, then time it on the job's file.

    The side has called `run.start` between its imports and making its tokenizer.
    """
    if lines is None:
        lines = [json.dumps({"text": line}) if run.file.suffix == ".jsonl" else line for line in nonsense()]
    small = run.scratch / f"nonsense{run.file.suffix}"
    small.write_text("\n".join(lines) + "\n", "utf-8")
    encode(small)
    figures = {"amount": run.file.stat().st_size / 1e6, "untimed loading s": run.elapsed()}
    run.start()
    result = encode(run.file)
    run.stop()
    return result, figures


def batches_of_lines(file: Path) -> Iterator[list[str]]:
    with file.open(encoding="utf-8", newline="\n") as lines:
        while batch := lines.readlines(BATCH_BYTES):
            yield batch


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    run.start()
    text = textfeed.Text(run.options["tokenizer"])
    dataset, figures = timed(run, lambda file: textfeed.read(file, columns=["text"]).encode(text=text))
    rows = Rows.of_arrow(dataset.to_arrow()["text"])
    return figures | {"digest": rows.digest(), "bytes per id": rows.ids.itemsize}


def tokenizers_side(run: Run) -> dict[str, Any]:
    import orjson
    import tokenizers

    run.start()
    tokenizer = tokenizers.Tokenizer.from_file(run.options["tokenizer"])
    if _has_tokenizers_1():
        tokenizer = tokenizer.compile()
    encode_batch = tokenizer.encode_batch if _has_tokenizers_1() else tokenizer.encode_batch_fast
    dtype = np.uint32 if tokenizer.id_to_token(1 << 16) else np.uint16
    ids, lengths = run.scratch / "ids", run.scratch / "lengths"

    def encode(file: Path) -> None:
        with ids.open("wb") as ids_file, lengths.open("wb") as lengths_file:
            for lines in batches_of_lines(file):
                if file.suffix == ".jsonl":
                    texts = [orjson.loads(line)["text"] for line in lines]
                else:
                    texts = [line.rstrip("\r\n") for line in lines]
                rows = Rows.of_lists([each.ids for each in encode_batch(texts, add_special_tokens=False)])
                rows.ids.astype(dtype).tofile(ids_file)
                rows.lengths.tofile(lengths_file)

    _, figures = timed(run, encode)
    return figures | {"digest": Rows(np.fromfile(ids, dtype), np.fromfile(lengths, np.int64)).digest()}


def nanotoken_side(run: Run) -> dict[str, Any]:
    import nanotoken

    run.start()
    tokenizer = nanotoken.Tokenizer(run.options["tokenizer"])
    rows, figures = timed(
        run,
        lambda file: tokenizer.encode_files(nanotoken.TextFileSource([file], "\n"), add_special_tokens=False),
    )
    return figures | {"digest": Rows(rows.ids, np.diff(rows.offsets)).digest()}


def gigatoken_side(run: Run) -> dict[str, Any]:
    import awkward
    import gigatoken

    run.start()
    tokenizer = gigatoken.Tokenizer(run.options["tokenizer"])
    rows, figures = timed(run, lambda file: tokenizer.encode_files(gigatoken.JsonlFileSource([file])))
    return figures | {"digest": Rows(awkward.flatten(rows).to_numpy(), awkward.num(rows).to_numpy()).digest()}


def datatrove_side(run: Run) -> dict[str, Any]:
    """One task, as there is one file. Its tokenizer uses all cores."""
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    run.start()
    output = run.scratch / "tokens"
    step = DocumentTokenizer(str(output), run.options["tokenizer"], shuffle_documents=False)
    _, figures = timed(
        run, lambda file: step.run(JsonlReader(str(file.parent), glob_pattern=file.name).run())
    )
    (ids,), (ends,) = output.glob("*.ds"), output.glob("*.index")
    rows = Rows(np.fromfile(ids, np.uint16), np.diff(np.fromfile(ends, np.int64), prepend=0))
    return figures | {"digest": rows.digest()}


JOBS = {
    "wordpiece": wordpiece_job,
    "wordpiece-multi": multilingual_job,
    "bpe": bpe_job,
    "unigram": unigram_job,
}
