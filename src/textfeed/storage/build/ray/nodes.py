"""A build's work as a node does it: after making sure that it sees what the driver sees."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from textfeed._base.identity.differences import leaves
from textfeed._base.identity.origins import version_of
from textfeed.errors import ClusterError, DamagedError, MissingFileError
from textfeed.reading import Source
from textfeed.reading.formats.text.pieces import Piece
from textfeed.storage.build.chunk_work import ChunkWork, Order, Outcome
from textfeed.storage.build.executors import Executor
from textfeed.storage.build.jobs import Step
from textfeed.storage.build.ray.executor import this_node
from textfeed.storage.build.ray.shipping import ship
from textfeed.storage.rows import Rows, RowsChunk

Stamp = tuple[int, int] | None


class _Parcel(NamedTuple):
    order: bytes
    stamps: dict[str, Stamp]  # Of the files that the node will read.


def on_nodes(
    executor: Executor, work: ChunkWork, source: Source, recipe: dict[str, Any], orders: Iterable[Order]
) -> Iterator[Outcome]:
    node = _Node(work, source, recipe)
    (work.folder / node.mark).write_bytes(b"")
    return executor.map(node, map(_parcel, orders))


class _NotingFiles(pickle.Pickler):
    """Finds the local files that a chunk has ranges of, however the chunk is wrapped."""

    def __init__(self, output: io.BytesIO) -> None:
        super().__init__(output)
        self.stamps: dict[str, Stamp] = {}

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, Piece) and isinstance(part.path, str):
            self.stamps[part.path] = stamp_of(part.path)
        return NotImplemented


def _parcel(order: Order) -> _Parcel:
    if isinstance(chunk := order.material, RowsChunk):  # Else each chunk would parse the manifest again.
        rows: Any = range(chunk.start, chunk.stop)
        order = order._replace(material=rows)
    pickler = _NotingFiles(output := io.BytesIO())
    pickler.dump(order)
    return _Parcel(output.getvalue(), pickler.stamps)


def stamp_of(path: str) -> Stamp:
    with contextlib.suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 - a Path per file is slow
        return status.st_size, status.st_mtime_ns
    return None


def _version(package: str) -> str | None:
    with contextlib.suppress(ImportError):
        importlib.import_module(package)
        return version_of(package)
    return None


def versions_of(*packages: str) -> dict[str, str | None]:
    return {package: _version(package) for package in ("textfeed", "pyarrow", *packages)}


def check_versions(on_driver: Mapping[str, str | None]) -> None:
    for package, version in on_driver.items():
        if (found := _version(package)) != version:
            has = f"{package} {found}" if found else f"no {package}"
            raise ClusterError(f"{this_node()} has {has}; install {version} there, as on the driver")


def reopened(shipped: bytes, name: str) -> Any:
    """Unpickles what reads the stored rows of `name`."""
    try:
        return pickle.loads(shipped)
    except (MissingFileError, DamagedError) as error:
        raise ClusterError(
            f"{this_node()} does not share the rows of {name}: {error}. Give the step that "
            "made them a cache= that all nodes share"
        ) from None


class _Node:
    """Made on the driver. A worker keeps its copy, and with that its word cache, from chunk to chunk."""

    def __init__(self, work: ChunkWork, source: Source, recipe: dict[str, Any]) -> None:
        self.mark = f"{os.urandom(8).hex()}.mark"
        self._shipped = ship(work)
        self._shipped_rows = pickle.dumps(source) if isinstance(source, Rows) else b""
        self._source_name = source.name
        named = (key[-1].removeprefix("library ") for key, _ in leaves(recipe) if key[-1][:8] == "library ")
        self._versions = versions_of(*named)

    def __call__(self, parcel: _Parcel) -> Outcome:
        work, order = self._work, pickle.loads(parcel.order)
        for path, stamp in parcel.stamps.items():
            if (found := stamp_of(path)) != stamp:
                fault = "cannot find" if found is None else "has another size or time of change for"
                raise ClusterError(
                    f"{this_node()} {fault} {path}. Put the input on a disk that all nodes share, or behind "
                    "a URL"
                )
        if isinstance(rows := order.material, range):
            order = order._replace(material=RowsChunk(self._rows, rows.start, rows.stop))
        return work.commit(work.run(lambda table: self._step(table), order))

    @cached_property
    def _work(self) -> ChunkWork:
        check_versions(self._versions)
        work: ChunkWork = pickle.loads(self._shipped)
        if (work.folder / self.mark).exists():
            return work
        raise ClusterError(
            f"{this_node()} does not share {work.folder.parent}. Build where all nodes can write: on a "
            "shared disk or behind a URL, with cache= or as the place to save in"
        )

    @cached_property
    def _step(self) -> Step:
        self._running = self._work.job.running(1)  # It starts no processes, so nothing has to end it.
        return self._running.__enter__()

    @cached_property
    def _rows(self) -> Rows:
        rows: Rows = reopened(self._shipped_rows, self._source_name)
        return rows
