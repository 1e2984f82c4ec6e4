"""Exports: stored ids to Megatron's files and to Parquet, and raw text to Megatron's files.

textfeed waits for the disk before it names a file, so the peers' files are synced too.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Ratio, Side
from benchmarks.jobs.subwords import GPT2, timed
from benchmarks.results import Rows

BUILDER, DISK = "Megatron's builder, from memory", "writing the same bytes"
END_OF_TEXT = 50_256


def _job(corpus: Corpus, title: str, unit: str, sides: list[Side]) -> Job:
    targets = [*(Ratio(side.name) for side in sides[1:]), PREPARING_MEMORY]
    return Job(title, corpus.file("lm.jsonl"), unit, sides, targets, {"tokenizer": corpus.tokenizer(GPT2)})


def megatron_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"name": "ids.idx"}, setups=[save]),
        Side(BUILDER, builder_side, needs=["megatron-core"], setups=[save]),
        Side(DISK, disk_side, setups=[save]),
    ]
    return _job(corpus, "stored GPT-2 ids to Megatron's .bin and .idx", "M tokens/s", sides)


def raw_job(corpus: Corpus) -> Job:
    sides = [Side(OURS, ours_from_text), Side("datatrove", datatrove_side, peer="datatrove")]
    return _job(corpus, "text to GPT-2 ids in Megatron's .bin and .idx", "MB/s", sides)


def parquet_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"name": "ids.parquet"}, setups=[save]),
        Side("Polars", polars_side, peer="polars", setups=[save]),
        Side("datasets", datasets_side, peer="datasets", setups=[save]),
    ]
    return _job(corpus, "stored GPT-2 ids to Parquet", "M tokens/s", sides)


def save(run: Run) -> None:
    import textfeed

    text = textfeed.Text(run.options["tokenizer"])
    textfeed.read(run.file, columns=["text"]).encode(text=text).save(run.kept / "saved")


def _sync(*files: Path) -> None:
    for file in files:
        with file.open("r+b") as opened:
            os.fsync(opened.fileno())


def _figures(path: Path) -> dict[str, Any]:
    if path.suffix == ".parquet":
        import pyarrow.parquet as pq

        rows, size = Rows.of_arrow(pq.read_table(path)["text"]), path.stat().st_size
    else:
        count = int(np.fromfile(path, "<u8", 1, offset=18)[0])
        ids = np.fromfile(path.with_suffix(".bin"), np.uint16)
        rows, size = Rows(ids, np.fromfile(path, "<i4", count, offset=34)), ids.nbytes + path.stat().st_size
    return {"amount": len(rows.ids) / 1e6, "digest": rows.digest(), "output MB": size / 1e6}


def ours(run: Run, name: str) -> dict[str, Any]:
    import textfeed
    from textfeed.exporting import export

    export(textfeed.open(run.kept / "saved")[:1], run.scratch / "loading" / name)
    dataset = textfeed.open(run.kept / "saved")  # Afresh, so that verifying its blocks is timed.
    run.start()
    export(dataset, run.scratch / name)
    run.stop()
    return _figures(run.scratch / name)


def builder_side(run: Run) -> dict[str, Any]:
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    import textfeed

    documents = [
        np.append(row["text"], END_OF_TEXT).astype(np.uint16) for row in textfeed.open(run.kept / "saved")
    ]
    ids, index = run.scratch / "ids.bin", run.scratch / "ids.idx"
    run.start()
    builder = IndexedDatasetBuilder(str(ids), np.uint16)
    for document in documents:
        builder.add_document(document, [len(document)])
    builder.finalize(str(index))
    _sync(ids, index)
    run.stop()
    return _figures(index)


def disk_side(run: Run) -> dict[str, Any]:
    """No export can be faster than this."""
    import textfeed
    from textfeed.exporting import export

    made = export(textfeed.open(run.kept / "saved"), run.scratch / "made" / "ids.idx")
    contents = {run.scratch / file.name: file.read_bytes() for file in map(Path, made.files)}
    run.start()
    for file, content in contents.items():
        file.write_bytes(content)
    _sync(*contents)
    run.stop()
    return _figures(run.scratch / "ids.idx")


def ours_from_text(run: Run) -> dict[str, Any]:
    import textfeed
    from textfeed.exporting import export

    run.start()
    text = textfeed.Text(run.options["tokenizer"])

    def convert(file: Path) -> Path:
        export(
            textfeed.read(file, columns=["text"]).encode(text=text), index := run.scratch / f"{file.stem}.idx"
        )
        return index

    index, figures = timed(run, convert)
    return _figures(index) | figures


def datatrove_side(run: Run) -> dict[str, Any]:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import MegatronDocumentTokenizer

    run.start()
    output = run.scratch / "tokens"
    step = MegatronDocumentTokenizer(
        str(output), tokenizer_name_or_path=run.options["tokenizer"], eos_token="<|endoftext|>"
    )

    def convert(file: Path) -> None:
        step.run(JsonlReader(str(file.parent), glob_pattern=file.name).run())
        _sync(*output.iterdir())

    _, figures = timed(run, convert)
    return _figures(next(output.glob("*.idx"))) | figures


def polars_side(run: Run) -> dict[str, Any]:
    import polars

    run.start()
    polars.scan_ipc(run.kept / "saved" / "shard-*").sink_parquet(output := run.scratch / "ids.parquet")
    _sync(output)
    run.stop()
    return _figures(output)


def datasets_side(run: Run) -> dict[str, Any]:
    import datasets

    import textfeed

    dataset = datasets.Dataset(textfeed.open(run.kept / "saved").to_arrow(), fingerprint="ids")
    run.start()
    dataset.to_parquet(output := run.scratch / "ids.parquet")
    _sync(output)
    run.stop()
    return _figures(output)


JOBS = {"export-megatron": megatron_job, "export-megatron-raw": raw_job, "export-parquet": parquet_job}
