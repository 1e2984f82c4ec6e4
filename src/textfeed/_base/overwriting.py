"""Keeps an output from overwriting one of its own inputs.

Sources, stores and features list their `input_files`. The command line also collects every file it reads.
"""

import contextlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from textfeed._base.files import Place, without_file_scheme
from textfeed._base.git_lfs import refuse_pointer
from textfeed._base.remote import is_url
from textfeed.errors import UsageError

# Lists input paths or URLs. That may be slow, so it is called only if an output exists already.
Listing = Callable[[], Iterable[str | Place]]


class InputFiles(list[Listing]):
    def __reduce__(self) -> tuple[Any, ...]:
        return InputFiles, ()  # Paths are no part of a cache key, and mean nothing on another machine.


_collections = ContextVar[tuple[InputFiles, ...]]("collections", default=())


@contextlib.contextmanager
def collecting_inputs() -> Iterator[InputFiles]:
    """Whatever is read in this block is an input of all that is written in it."""
    token = _collections.set((*_collections.get(), found := InputFiles()))
    try:
        yield found
    finally:
        _collections.reset(token)


def note_inputs(*listings: Listing) -> None:
    for collection in _collections.get():
        collection.extend(listings)


def read_input(place: Place) -> bytes:
    """The content of a small file, such as a tokenizer's or a configuration."""
    whole = place.absolute() if isinstance(place, Path) else place
    note_inputs(lambda: [whole])
    refuse_pointer(place, content := place.read_bytes())
    return content


def inputs_of(*things: object) -> InputFiles:
    """Of sources, stores and features. Rows in memory and built-in tokenizers have none."""
    return InputFiles(listing for thing in things for listing in getattr(thing, "input_files", ()))


def find_inputs(
    outputs: Iterable[Place], inputs: Iterable[Listing] = (), *, spares_links: bool = False
) -> Iterator[Place]:
    """Those of `outputs` that are inputs, under whatever name.

    With `spares_links`, an output is only to be removed, which leaves its hard links in other folders whole.
    """
    existing = {identity_of(place): place for place in outputs if place.exists()}
    listings = [*inputs, *(listing for collection in _collections.get() for listing in collection)]
    for name in (name for listing in listings if existing for name in listing()):
        place = existing.get(identity_of(name))
        if place and not (spares_links and isinstance(place, Path) and _folder_of(name) != _folder_of(place)):
            yield place


def refuse_inputs(
    outputs: Iterable[Place], inputs: Iterable[Listing] = (), *, spares_links: bool = False
) -> None:
    for place in find_inputs(outputs, inputs, spares_links=spares_links):
        raise UsageError(f"{place} is an input, and would be overwritten; choose another output")


def _folder_of(file: str | Place) -> Hashable:
    return identity_of(Path(without_file_scheme(str(file))).resolve().parent)


def identity_of(place: str | Place) -> Hashable:
    """The same for all names of a file: links, and other letter cases where the system ignores those."""
    name = without_file_scheme(str(place))
    if is_url(name):
        return name.replace(":///", "://")  # A listing may spell it with a third slash.
    try:
        status = os.stat(name)  # noqa: PTH116 - a Path per file is slow for folders of small files
    except OSError:
        return os.path.realpath(name)
    return status.st_dev, status.st_ino
