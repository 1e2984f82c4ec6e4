"""A Ray cluster on loopback: two nodes of one core each, against one, and against Ray Data."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.subwords import nonsense
from benchmarks.results import Rows

ONE_NODE, RAY_DATA = "textfeed, one node", "Ray Data with tokenizers"
# A node as `ray.cluster_utils` adds one, but in its own process. `ray start` adds none on loopback alone.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=sys.argv[1], num_cpus=1, object_store_memory=500 << 20, **ports))
signal.pause()
"""


def cluster_job(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"nodes": 2}, needs=["ray"], loopback_only=True),
        Side(ONE_NODE, ours, {"nodes": 1}, needs=["ray"], loopback_only=True),
        Side(RAY_DATA, ray_data_side, peer="ray", needs=["tokenizers", "pandas"], loopback_only=True),
    ]
    options = {"tokenizer": corpus.tokenizer("google-bert/bert-base-uncased")}
    targets = [Ratio(ONE_NODE, 1.6, 1.9), Ratio(RAY_DATA, 5)]
    return Job("WordPiece on two one-core nodes", corpus.file("en.txt"), "MB/s", sides, targets, options)


@contextlib.contextmanager
def cluster(wrappers: Sequence[Sequence[str]]) -> Iterator[list[subprocess.Popen[bytes]]]:
    """A head without cores, and a one-core node under each command. Only for a network of loopback alone."""
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    from textfeed.storage.build.ray.connection import connect

    with contextlib.ExitStack() as stack:
        # A short path, since it holds sockets.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
        os.environ |= {"RAY_TMPDIR": folder, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        ray = connect("local", 0)
        stack.callback(ray.shutdown)
        start = [sys.executable, "-c", NODE, ray.get_runtime_context().gcs_address]
        nodes = []
        for wrapper in wrappers:
            nodes.append(subprocess.Popen([*wrapper, *start], start_new_session=True))
            stack.callback(kill, nodes[-1])
            while ray.cluster_resources().get("CPU", 0) < len(nodes):
                assert nodes[-1].poll() is None, "a node did not start"
                time.sleep(0.05)
        yield nodes


def kill(node: subprocess.Popen[bytes]) -> None:
    """All its processes at once, as when a machine fails. Workers have their own process groups."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            if node.returncode is None and os.getsid(int(entry.name)) == node.pid:
                os.kill(int(entry.name), signal.SIGKILL)
    node.wait()


def pinned(nodes: int) -> list[list[str]]:
    """A core for each node. The driver and the head live on the first, so no side has a core to spare."""
    cores = sorted(os.sched_getaffinity(0))[:nodes]
    os.sched_setaffinity(0, cores[:1])
    return [["taskset", "-c", str(core)] for core in cores]


def _timed(run: Run, encode: Any) -> tuple[Any, dict[str, float]]:
    """Other text first, in enough parts for every node to load its libraries and the tokenizer."""
    figures = {"amount": run.file.stat().st_size / 1e6, "untimed start of the cluster s": run.elapsed()}
    run.start()
    (small := run.scratch / "nonsense.txt").write_text("\n".join(nonsense() * 32) + "\n", "utf-8")
    encode(small, True)
    figures["untimed loading s"] = run.elapsed()
    run.start()
    driver_before = time.process_time()
    result = encode(run.file, False)
    run.stop()
    return result, figures | {"driver's CPU s": time.process_time() - driver_before}


def ours(run: Run, nodes: int) -> dict[str, Any]:
    import textfeed

    text = textfeed.Text(run.options["tokenizer"])

    def encode(file: Path, is_warm_up: bool) -> Any:
        build = textfeed.Build(executor="ray", chunk_bytes=1 << 18 if is_warm_up else None)
        return textfeed.read(file).encode(build, text=text)

    run.start()
    with cluster(pinned(nodes)):
        dataset, figures = _timed(run, encode)
    return figures | {"digest": _in_any_order(Rows.of_arrow(dataset.to_arrow()["text"]))}


@functools.cache
def _tokenizer(path: str) -> Any:
    import tokenizers

    return tokenizers.Tokenizer.from_file(path)


def _encode_batch(batch: Any, path: str) -> Any:
    import pyarrow as pa

    encodings = _tokenizer(path).encode_batch_fast(batch["text"].to_pylist(), add_special_tokens=False)
    return pa.table({"ids": pa.array([each.ids for each in encodings], pa.list_(pa.uint16()))})


def ray_data_side(run: Run) -> dict[str, Any]:
    import pyarrow.parquet as pq

    def encode(file: Path, is_warm_up: bool) -> Path:
        import ray.data

        output = run.scratch / f"ids-of-{file.name}"
        # Without this, one file is one task.
        texts = ray.data.read_text(str(file), override_num_blocks=16)
        options = {"batch_format": "pyarrow", "batch_size": 4096, "fn_args": [run.options["tokenizer"]]}
        texts.map_batches(_encode_batch, **options).write_parquet(str(output))
        return output

    run.start()
    with cluster(pinned(2)):
        output, figures = _timed(run, encode)
    return figures | {"digest": _in_any_order(Rows.of_arrow(pq.read_table(output)["ids"]))}


def _in_any_order(rows: Rows) -> str:
    """Ray Data does not keep the order of rows, so each is known by a sum over its ids and their places."""
    lengths = rows.lengths[rows.lengths > 0]
    starts = np.cumsum(lengths) - lengths
    places = np.arange(len(rows.ids)) - np.repeat(starts, lengths)
    return Rows(np.sort(np.add.reduceat(rows.ids * (places + 1), starts)), np.sort(lengths)).digest()


JOBS = {"cluster": cluster_job}
