"""How a build runs. None of this changes its result."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from textfeed._base.files import expanded, home
from textfeed._base.remote import is_url
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.reading import CHUNK_BYTES

# A worker needs about ten times its chunk's size in memory.
MAX_DEFAULT_WORKERS = 16
# For a large input, chunks grow so that a reader can map all shards at once, up to what a worker can hold.
_FEW_SHARDS = 4096
_LARGEST_DEFAULT_CHUNK = 16 * CHUNK_BYTES
_ENOUGH_CHUNKS = 8
_SMALLEST_DEFAULT_CHUNK = CHUNK_BYTES // 8


@dataclass(frozen=True, kw_only=True)
class Build:
    """How and where `encode`, `map`, `filter`, `select` and `save` do their work.

    None of these options changes the resulting rows.

    Args:
        workers: The number of threads; on a cluster, the most tasks that run at a time. The default is one
            thread for each core, up to 16, or every core of the cluster.
        executor: `"auto"` uses threads, and also processes for a slow Python function, where that cannot
            change its results. `"threads"` never starts a process. `"ray"` runs on a Ray cluster.
        address: The Ray cluster, as `"host:port"`, `"auto"` or `"local"`. The default is the cluster that
            this process is connected to, else the one in `RAY_ADDRESS`, else a new local one.
        assume_stateless: Your promise that a function gives the same result for a row in any process and in
            any order. Without it, Ray builds refuse a function that seems to depend on more than its row.
        progress: Whether to show a progress bar on standard error. By default, one appears on a terminal
            once a build has taken half a second.
        cache: Where results are kept for later runs. `True` is `TEXTFEED_HOME`, or else the platform's cache
            folder. A path or URL names another folder. `False` builds anew and keeps nothing.
        chunk_bytes: How many bytes of input make one unit of work, and one shard. By default this follows
            from the size of the input.

    Raises:
        UsageError: If a value is invalid, or `address` or `assume_stateless` comes without `executor="ray"`.

    Example:
        ```python
        build = textfeed.Build(workers=2, progress=False, cache="my-cache")
        train = textfeed.read("examples/data/train.jsonl").encode(build, text=textfeed.Text())
        ```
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
        """Larger chunks have fewer distinct words per byte, but a small input must still feed all workers."""
        size = CHUNK_BYTES * (2 if input_bytes > 64 * CHUNK_BYTES else 1)
        while 0 < input_bytes < _ENOUGH_CHUNKS * size and size > _SMALLEST_DEFAULT_CHUNK:  # 0 is unknown.
            size //= 2
        while input_bytes > _FEW_SHARDS * size and size < _LARGEST_DEFAULT_CHUNK:
            size *= 2
        return self.chunk_bytes or size

    def chunk_bytes_for_part(self, part_bytes: int, input_bytes: int) -> int:
        """For one of several parts. Only a huge total matters, so that one more file changes no chunk."""
        size = CHUNK_BYTES * (2 if part_bytes > 4 * CHUNK_BYTES else 1)
        return (
            self.chunk_bytes_for(input_bytes)
            if input_bytes > _FEW_SHARDS * size
            else self.chunk_bytes or size
        )

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, MAX_DEFAULT_WORKERS)

    @property
    def processes(self) -> int:
        """How many processes may run a user's function, counting this one."""
        return self.threads if self.executor == "auto" else 1

    @property
    def cache_folder(self) -> Path:
        if isinstance(self.cache, str) and is_url(self.cache):
            raise UsageError("cache= must be a local folder here; a URL serves encode, map and filter")
        return home() if isinstance(self.cache, bool) else expanded(self.cache).absolute()


def checked_build(build: object) -> Build:
    if not isinstance(build, Build):
        raise UsageError(f"build options go in a textfeed.Build(...), not in {show(build)}")
    return build
