"""Sees what a function reads and does outside the process while it runs.

Python's audit events tell of files, connections and programs. They are silent on the environment, `stat`,
entropy, dates and the console, so those are tapped for the length of a build.
"""

import contextlib
import functools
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
# By the beginning of an event's name.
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
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


class Forbidden(BaseException):
    """Stops an effect before it happens. Not an Exception, which the function might catch."""


class _Thread(threading.local):
    witness: "Witness | None" = None
    base: FrameType | None = None


_thread = _Thread()


class Witness:
    """Gathers what the work given to `run` reads, and its first effect. It works within `tapped`."""

    def __init__(self) -> None:
        self.reads: Reads = {}
        self.effect: str | None = None
        self.forbids = False
        self._ignored: tuple[str, ...] = ()

    def ignore(self, paths: Iterable[str]) -> None:
        self._ignored = tuple(os.path.join(path, "") for path in paths)  # noqa: PTH118
        self.reads = {name: each for name, each in self.reads.items() if not self._is_ignored(name)}

    def _is_ignored(self, name: str) -> bool:
        """A library's version stands for its files."""
        kind, _, path = name.partition(" ")
        is_covered = (path + os.sep).startswith(self._ignored) or any(each in path for each in _INSTALLED)
        return is_covered and not kind.startswith("variable")

    def run(self, work: Callable[[], _Result]) -> _Result:
        outer = _thread.witness, _thread.base
        _thread.witness, _thread.base = self, sys._getframe()
        try:
            return work()
        finally:
            _thread.witness, _thread.base = outer

    def add(self, reads: Reads) -> None:
        """Take in what was read elsewhere. Where that differs, no digest will ever match."""
        self.reads |= {
            name: each if self.reads.get(name, each) == each else "" for name, each in reads.items()
        }

    def saw_read(self, kind: str, subject: str) -> None:
        if (name := f"{kind} {subject}") in self.reads or self._is_ignored(name) or _is_incidental():
            return
        _thread.witness = None  # Digesting reads too.
        try:
            is_fleeting = kind == "file" and is_stream(subject)
            self.reads.update({} if is_fleeting else {name: digest_of(name)})
        finally:
            _thread.witness = self
        if is_fleeting:
            self.saw_effect(f"reads {subject}")

    def saw_effect(self, effect: str) -> None:
        if (self.effect is None or self.forbids) and not _is_incidental():
            self.effect = self.effect or effect
            if self.forbids:
                raise Forbidden(effect)


def _is_incidental() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not _thread.base:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_INCIDENTAL) or (module, frame.f_code.co_name) == ("tqdm.std", "__new__"):
            return True
        frame = frame.f_back
    return False


@functools.cache
def _effect_of(event: str) -> str | None:
    return next((_EFFECTS[key] for key in _EFFECTS if event.startswith(key) and event not in _HARMLESS), None)


def _audit(event: str, details: tuple[Any, ...]) -> None:
    if (witness := _thread.witness) is None:
        return
    if event == "open" and details[2] & _WRITING:
        if (path := _path_of(details[0])) not in (None, os.devnull):
            witness.saw_effect(f"writes to {path}")
    elif event == "open" or event in _LISTINGS:
        if (path := _path_of("." if details[0] is None else details[0])) not in (None, os.devnull):
            # What `scandir` gives can tell sizes, with no call of `os.stat`. Python's own walks do not ask.
            caller = package_of(sys._getframe(1).f_globals.get("__name__"))
            is_detailed = event == "os.scandir" and caller not in sys.stdlib_module_names
            witness.saw_read("file" if event == "open" else "entries" if is_detailed else "folder", str(path))
    elif effect := _effect_of(event):
        witness.saw_effect(effect)


def _path_of(given: Any) -> str | None:
    """None for a descriptor, whose opening was seen before."""
    return os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else None


def _saw_stat(witness: Witness, path: Any = None, *_: Any, **__: Any) -> None:
    if (name := _path_of(path)) is not None:
        witness.saw_read("path", name)


def _saw_variable(witness: Witness, _: Any, key: Any) -> None:
    witness.saw_read("variable", os.fsdecode(key))


def _saw_entropy(witness: Witness, *_: Any) -> None:
    witness.saw_effect("draws random numbers without a seed")


def _saw_time(place: int, witness: Witness, *arguments: Any) -> None:
    if arguments[place:] in ((), (None,)):
        witness.saw_effect("reads the clock")


def _saw_seeding(witness: Witness, _: Any, a: Any = None, version: int = 2) -> None:
    if a is None:
        _saw_entropy(witness)


# An owner, one of its functions, and what a call means. That gets the call's arguments.
_TAPS: list[tuple[Any, str, Callable[..., None]]] = [
    (type(os.environ), "__getitem__", _saw_variable),
    (type(os.environ), "__iter__", lambda witness, _: witness.saw_read("variables", "that are set")),
    (os, "access", _saw_stat),
    (os, "lstat", _saw_stat),
    (os, "readlink", _saw_stat),
    (os, "stat", _saw_stat),
    *((time, name, partial(_saw_time, 0)) for name in ("asctime", "ctime", "gmtime", "localtime")),
    (time, "strftime", partial(_saw_time, 1)),
    (os, "urandom", _saw_entropy),
    (random, "_urandom", _saw_entropy),
    (random.Random, "seed", _saw_seeding),
]


def _tap(original: Callable[..., Any], saw: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(original)
    def tap(*arguments: Any, **keywords: Any) -> Any:
        if (witness := _thread.witness) is not None:
            saw(witness, *arguments, **keywords)
        return original(*arguments, **keywords)

    return tap


class _Console:
    """Stands in for `sys.stdout`. What a function prints is a part of the program's result."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name in ("write", "writelines", "buffer") and (witness := _thread.witness) is not None:
            witness.saw_effect("prints")
        return getattr(self._stream, name)


_installing = threading.Lock()
_users = 0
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
def tapped() -> Iterator[None]:
    """Any number of builds may be inside this at once."""
    global _users
    with _installing:
        if not _users:
            _listen()
            for owner, name, saw in _TAPS:
                _replace(owner, name, _tap(getattr(owner, name), saw))
            if sys.stdout is not None:
                _replace(sys, "stdout", _Console(sys.stdout))
        _users += 1
    try:
        yield
    finally:
        with _installing:
            if not (_users := _users - 1):
                _installed.close()
