"""How a build runs. None of this changes its result."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from textfeed._base.files import expanded, home
from textfeed._base.remote import is_url
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.reading import CHUNK_BYTES

# Each worker holds a chunk, about ten times its size.
MAX_DEFAULT_WORKERS = 16
# Chunks grow to keep the shards as few as a reader maps at once, up to a size that a worker can hold.
_FEW_SHARDS = 4096
_LARGEST_DEFAULT_CHUNK = 16 * CHUNK_BYTES
_ENOUGH_CHUNKS = 8
_SMALLEST_DEFAULT_CHUNK = CHUNK_BYTES // 8


@dataclass(frozen=True, kw_only=True)
class Build:
    """Options for `encode`, `map`, `filter` and `save`.

    - `workers`: threads, or tasks at a time on a cluster; by default one for each core.
    - `executor`: `"auto"` also gives a slow Python function to processes, where that cannot change its
      results; `"threads"` never does; `"ray"` runs on a Ray cluster.
    - `address`: of that cluster; by default the connected one, else `RAY_ADDRESS`, else a new local one.
    - `assume_stateless`: send a function to the cluster although it seems to depend on more than its row.
    - `progress`: a bar on standard error; by default on a terminal, for builds that take a while.
    - `cache`: True for the usual folder, a path or URL for another, False to build anew and keep nothing.
    - `chunk_bytes`: how much input makes one shard.
    """

    workers: int | None = None
    executor: Literal["auto", "threads", "ray"] = "auto"
    address: str | None = None
    assume_stateless: bool = False
    progress: bool | None = None
    cache: bool | str | os.PathLike[str] = field(default=True, repr=False)  # A URL may hold a password.
    chunk_bytes: int | None = None

    def __post_init__(self) -> None:
        for option in ("workers", "chunk_bytes"):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option), least=1)
        check_choice("executor", self.executor, ("auto", "threads", "ray"))
        if not isinstance(self.address, str | None):
            raise UsageError(f"address= is a Ray cluster's host:port, not {self.address!r}")
        for option in ("address", "assume_stateless"):
            if getattr(self, option) and self.executor != "ray":
                raise UsageError(f"{option}= needs executor='ray'")
        if not isinstance(self.cache, bool | str | os.PathLike):
            raise UsageError(f"cache= is True, False or a folder, not {self.cache!r}")

    def chunk_bytes_for(self, input_bytes: int) -> int:
        """Larger chunks repeat fewer words, but a small input needs enough of them for all workers."""
        size = CHUNK_BYTES * (2 if input_bytes > 64 * CHUNK_BYTES else 1)
        while 0 < input_bytes < _ENOUGH_CHUNKS * size and size > _SMALLEST_DEFAULT_CHUNK:  # 0 is unknown.
            size //= 2
        while input_bytes > _FEW_SHARDS * size and size < _LARGEST_DEFAULT_CHUNK:
            size *= 2
        return self.chunk_bytes or size

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, MAX_DEFAULT_WORKERS)

    @property
    def processes(self) -> int:
        """This one included."""
        return self.threads if self.executor == "auto" else 1

    @property
    def cache_folder(self) -> Path:
        if isinstance(self.cache, str) and is_url(self.cache):
            raise UsageError("cache= must be a local folder here; a URL serves encode, map and filter")
        return home() if isinstance(self.cache, bool) else expanded(self.cache).absolute()
