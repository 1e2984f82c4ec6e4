"""Records the files and variables that a function reads, and its effects outside the process.

Python's audit events report files, connections and subprocesses. There are none for environment variables,
`stat`, entropy, dates and printing, so `io_hooks` wraps those functions while a build runs.

Compiled libraries open files with no event either. So a path also counts as read if it matches a `glob`, or
is passed to `os.path.expanduser`, as Arrow, Polars and pandas do with every path that they are given.
"""

import contextlib
import functools
import glob
import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from textfeed._base.identity.origins import package_of
from textfeed._base.observing.reads import Reads, digest_of, is_stream

_Result = TypeVar("_Result")

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_LISTINGS = ("os.listdir", "os.scandir")
_HARMLESS = ("os.walk", "os.fwalk", "os.getxattr", "os.listxattr", "socket.__new__", "socket.gethostname")
# From the arguments of each event that lists files, to the pattern that they match.
_GLOBS: dict[str, Callable[..., str]] = {
    "glob.glob/2": lambda pattern, _, root, __: _below(root or "", pattern),
    "pathlib.Path.glob": lambda folder, pattern: _below(folder, pattern),
    "pathlib.Path.rglob": lambda folder, pattern: _below(folder, f"**/{pattern}"),
}
# From prefixes of audit events' names to the words for the user.
_EFFECTS = {
    ("socket.", "http."): "uses the network",
    ("sqlite3.",): "opens a database",
    ("subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn"): "starts a program",
    ("_thread.start",): "starts a thread, whose work cannot be watched",
    ("builtins.input",): "asks for input",
    ("os.",): "changes files or the environment",
}
# What these modules do is no part of a function's result.
_INCIDENTAL = (
    "importlib._bootstrap",
    "logging",
    "tempfile",
    "textfeed._base.kernels",
    "traceback",
    "warnings",
    "zipimport",
)
# Nor is tqdm's monitor thread, or a finalizer that the garbage collector happens to run during the call.
_INCIDENTAL_CALLS = (("tqdm.std", "__new__"), ("weakref", "__call__"))
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


class BlockedEffect(BaseException):
    """Stops an effect before it happens. It is no `Exception`, so that the function does not catch it."""


class _Thread(threading.local):
    monitor: "IOMonitor | None" = None
    base: FrameType | None = None


_thread = _Thread()


class IOMonitor:
    """Records the reads and the first effect of the work given to `run`. Use it inside `io_hooks`."""

    def __init__(self, *, blocks_effects: bool = False) -> None:
        self.reads: Reads = {}
        self.effect: str | None = None
        self.blocks_effects = blocks_effects
        self._ignored: tuple[str, ...] = ()

    def ignore(self, paths: Iterable[str]) -> None:
        self._ignored = tuple(os.path.join(path, "") for path in paths)  # noqa: PTH118
        self.reads = {name: each for name, each in self.reads.items() if not self._is_ignored(name)}

    def _is_ignored(self, name: str) -> bool:
        """Files of installed libraries are ignored too, since the key has the libraries' versions."""
        kind, _, path = name.partition(" ")
        is_covered = (path + os.sep).startswith(self._ignored) or any(each in path for each in _INSTALLED)
        return is_covered and not kind.startswith("variable")

    def run(self, work: Callable[[], _Result]) -> _Result:
        outer = _thread.monitor, _thread.base
        _thread.monitor, _thread.base = self, sys._getframe()
        try:
            return work()
        finally:
            _thread.monitor, _thread.base = outer

    def add(self, reads: Reads) -> None:
        """Merge another process's reads. Conflicting digests become "", which always counts as changed."""
        for name, digest in reads.items():
            self.reads[name] = digest if self.reads.get(name, digest) == digest else ""

    def record_read(self, kind: str, subject: str) -> None:
        if (name := f"{kind} {subject}") in self.reads or self._is_ignored(name) or _is_incidental():
            return
        _thread.monitor = None  # Computing the digest reads the file, which must not be recorded.
        try:
            if not (kind == "file" and is_stream(subject)):
                self.reads[name] = digest_of(name)
                return
        finally:
            _thread.monitor = self
        self.record_effect(f"reads {subject}")

    def record_effect(self, effect: str) -> None:
        if (self.effect is None or self.blocks_effects) and not _is_incidental():
            self.effect = self.effect or effect
            if self.blocks_effects:
                raise BlockedEffect(effect)


def _is_incidental() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not _thread.base:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_INCIDENTAL) or (module, frame.f_code.co_name) in _INCIDENTAL_CALLS:
            return True
        frame = frame.f_back
    return False


@functools.cache
def _effect_of(event: str) -> str | None:
    return next((_EFFECTS[key] for key in _EFFECTS if event.startswith(key) and event not in _HARMLESS), None)


def _audit(event: str, details: tuple[Any, ...], thread: _Thread = _thread) -> None:
    if (monitor := thread.monitor) is None:  # Not the global, which at exit is gone before the hook.
        return
    if event == "open" and details[2] & _WRITING:
        if (path := _path_of(details[0])) not in (None, os.devnull):
            monitor.record_effect(f"writes to {path}")
    elif event == "open" or event in _LISTINGS:
        if (path := _path_of("." if details[0] is None else details[0])) not in (None, os.devnull):
            # `scandir`'s entries reveal sizes and times without `os.stat`, so those count as read too,
            # unless the caller is the standard library (`glob`, `os.walk`), which uses only the names.
            caller = package_of(sys._getframe(1).f_globals.get("__name__"))
            is_detailed = event == "os.scandir" and caller not in sys.stdlib_module_names
            kind = "file" if event == "open" else "entries" if is_detailed else "folder"
            monitor.record_read(kind, str(path))
    elif event in _GLOBS:
        monitor.record_read("files", _GLOBS[event](*details))
    elif effect := _effect_of(event):
        monitor.record_effect(effect)


def _path_of(given: Any) -> str | None:
    """None for a file descriptor, whose file was recorded when it was opened."""
    return os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else None


def _below(folder: Any, pattern: Any) -> str:
    return os.path.join(glob.escape(os.fsdecode(folder)), os.fsdecode(pattern))  # noqa: PTH118


def _saw_path(monitor: IOMonitor, path: Any) -> None:
    """A library is about to open this file, the files in this folder, or those that match this pattern."""
    caller = package_of(sys._getframe(2).f_globals.get("__name__"))
    if caller == "textfeed" or not (given := _path_of(path)):
        return
    _thread.monitor = None  # These look-ups are not the function's.
    try:
        name = os.path.expanduser(given)  # noqa: PTH111
        is_file, is_folder = os.path.isfile(name), os.path.isdir(name)  # noqa: PTH112, PTH113
    finally:
        _thread.monitor = monitor
    if not is_folder:
        monitor.record_read("files" if glob.has_magic(name) and not is_file else "file", name)
    elif given.rstrip("/") != "~" and not given.startswith("~/."):  # There, libraries look for settings.
        monitor.record_read("files", _below(name, "**"))


def _saw_stat(monitor: IOMonitor, path: Any = None, *_: Any, **__: Any) -> None:
    if (name := _path_of(path)) is not None:
        monitor.record_read("path", name)


def _saw_variable(monitor: IOMonitor, _: Any, key: Any) -> None:
    monitor.record_read("variable", os.fsdecode(key))


def _saw_entropy(monitor: IOMonitor, *_: Any) -> None:
    monitor.record_effect("draws random numbers without a seed")


def _saw_time(position: int, monitor: IOMonitor, *arguments: Any) -> None:
    """These functions use the present time if their argument at `position` is missing."""
    if arguments[position:] in ((), (None,)):
        monitor.record_effect("reads the clock")


def _saw_seeding(monitor: IOMonitor, _: Any, a: Any = None, version: int = 2) -> None:
    if a is None:
        _saw_entropy(monitor)


# A module or class, the name of a function in it, and a callback for the monitor and each call's arguments.
_HOOKS: list[tuple[Any, str, Callable[..., None]]] = [
    (type(os.environ), "__getitem__", _saw_variable),
    (type(os.environ), "__iter__", lambda monitor, _: monitor.record_read("variables", "that are set")),
    (os, "access", _saw_stat),
    (os, "lstat", _saw_stat),
    (os, "readlink", _saw_stat),
    (os, "stat", _saw_stat),
    (os.path, "expanduser", _saw_path),
    *((time, name, partial(_saw_time, 0)) for name in ("asctime", "ctime", "gmtime", "localtime")),
    (time, "strftime", partial(_saw_time, 1)),
    (os, "urandom", _saw_entropy),
    (random, "_urandom", _saw_entropy),
    (random.Random, "seed", _saw_seeding),
]


def _hooked(original: Callable[..., Any], callback: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        if (monitor := _thread.monitor) is not None:
            callback(monitor, *arguments, **keywords)
        return original(*arguments, **keywords)

    return hooked


class _Console:
    """Stands in for `sys.stdout`. What a function prints is a part of the program's result."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name in ("write", "writelines", "buffer") and (monitor := _thread.monitor) is not None:
            monitor.record_effect("prints")
        return getattr(self._stream, name)


_installing = threading.Lock()
_open_blocks = 0
_installed = contextlib.ExitStack()


@functools.cache
def _listen() -> None:
    sys.addaudithook(_audit)  # Python cannot remove one.


def _replace(owner: Any, name: str, stand_in: Any) -> None:
    original = getattr(owner, name)
    setattr(owner, name, stand_in)

    @_installed.callback
    def put_back() -> None:
        if getattr(owner, name) is stand_in:
            setattr(owner, name, original)


@contextlib.contextmanager
def io_hooks() -> Iterator[None]:
    """Install the hooks that an `IOMonitor` needs. Blocks may nest or overlap; the last one removes them."""
    global _open_blocks
    with _installing:
        if not _open_blocks:
            _listen()
            for owner, name, callback in _HOOKS:
                _replace(owner, name, _hooked(getattr(owner, name), callback))
            if sys.stdout is not None:
                _replace(sys, "stdout", _Console(sys.stdout))
        _open_blocks += 1
    try:
        yield
    finally:
        with _installing:
            if not (_open_blocks := _open_blocks - 1):
                _installed.close()
