"""A corpus as it is published: 16 files of gzip, zstd or Parquet, on threads and on a cluster."""

from __future__ import annotations

import gzip
import json
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Limit, Ratio, Side
from benchmarks.jobs.cluster import ONE_NODE, cluster, pinned
from benchmarks.jobs.subwords import nonsense
from benchmarks.results import Rows

TOKENIZER = "HuggingFaceTB/SmolLM3-3B"
PLAIN, ONE_FILE = "textfeed, uncompressed", "textfeed, as one file"
SHARE = "% of CPU time on the calling thread"
FILES = 16


def _write(lines: list[bytes], folder: Path, suffix: str, count: int) -> str:
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir(exist_ok=True)
    for number in range(count):
        some = lines[len(lines) * number // count : len(lines) * (number + 1) // count]
        path, text = folder / f"{number:02}.{suffix}", b"".join(some)
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(list(map(json.loads, some))), path, row_group_size=1000)
        elif suffix == "jsonl.gz":
            path.write_bytes(gzip.compress(text, 6))
        else:
            path.write_bytes(pa.compress(text, "zstd") if suffix == "jsonl.zst" else text)
    return str(folder)


def _published(corpus: Corpus, suffix: str, count: int = FILES) -> dict[str, str]:
    """The corpus, and other text in the same form, on which a side loads its libraries."""
    with corpus.file("lm.jsonl").open("rb") as file:
        lines = file.readlines()
    other = [json.dumps({"text": line}).encode() + b"\n" for line in nonsense() * FILES]
    return {
        "folder": _write(lines, corpus.scratch / f"{count}-{suffix}", suffix, count),
        "other": _write(other, corpus.scratch / f"other-{suffix}", suffix, FILES),
    }


def job(corpus: Corpus, suffix: str) -> Job:
    sides = [
        Side(OURS, ours, _published(corpus, suffix)),
        Side(ONE_FILE, ours, _published(corpus, suffix, 1)),
        Side(PLAIN, ours, _published(corpus, "jsonl")),
    ]
    targets = [Limit(OURS, SHARE, 6), PREPARING_MEMORY, Ratio(PLAIN), Ratio(PLAIN, ours=ONE_FILE)]
    options = {"tokenizer": corpus.tokenizer(TOKENIZER)}
    return Job(f"{FILES} files of .{suffix} to ids", corpus.file("lm.jsonl"), "MB/s", sides, targets, options)


def cluster_job(corpus: Corpus) -> Job:
    # Uncompressed, the other text makes enough tasks for each node to load the tokenizer.
    files = _published(corpus, "jsonl.zst") | {"other": _published(corpus, "jsonl")["other"]}
    sides = [
        Side(name, on_nodes, files | {"nodes": nodes}, needs=["ray"], loopback_only=True)
        for name, nodes in [(OURS, 2), (ONE_NODE, 1)]
    ]
    title, options = (
        f"{FILES} files of .jsonl.zst on two one-core nodes",
        {"tokenizer": corpus.tokenizer(TOKENIZER)},
    )
    return Job(title, corpus.file("lm.jsonl"), "MB/s", sides, [Ratio(ONE_NODE, 1.6, 1.9)], options)


def ours(run: Run, folder: str, other: str, executor: str = "auto") -> dict[str, Any]:
    """The rate is that of the uncompressed JSON Lines."""
    import textfeed

    text, build = textfeed.Text(run.options["tokenizer"]), textfeed.Build(executor=executor)
    textfeed.read(other, columns=["text"]).encode(build, text=text)
    run.start()
    began = time.thread_time(), time.process_time()
    dataset = textfeed.read(folder, columns=["text"]).encode(build, text=text)
    here, in_all = time.thread_time() - began[0], time.process_time() - began[1]
    run.stop()
    figures = {SHARE: 100 * here / in_all} if executor == "auto" else {"driver's CPU s": in_all}
    digest = Rows.of_arrow(dataset.to_arrow()["text"]).digest()
    return figures | {"amount": run.file.stat().st_size / 1e6, "digest": digest}


def on_nodes(run: Run, folder: str, other: str, nodes: int) -> dict[str, Any]:
    with cluster(pinned(nodes)):
        return ours(run, folder, other, "ray")


JOBS = {
    "corpus-gzip": partial(job, suffix="jsonl.gz"),
    "corpus-zstd": partial(job, suffix="jsonl.zst"),
    "corpus-parquet": partial(job, suffix="parquet"),
    "corpus-cluster": cluster_job,
}
