"""Pretraining records on a cluster, where none passes through the driver.

A part's first record goes to the file whose turn it is, which only the sizes of all earlier parts tell. So
nodes leave each part's piles in a scratch folder, and then a task for each output joins its own.
"""

import contextlib
import functools
import os
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textfeed._base.files import Place, write_whole, writing
from textfeed._base.ragged import offsets_from
from textfeed._base.remote import side_by_side
from textfeed.errors import DamagedError
from textfeed.storage.build.executors import executor_for
from textfeed.storage.build.ray.checks import NodeCheck, reopened
from textfeed.storage.leftovers import discard
from textfeed.storage.options import Build
from textfeed.tfnlp.create.pretraining import Dealt, Part, RecordMaker, deal

# A part's file begins with where each pile does, and where the last one ends.
_BORDER = np.dtype("<i8")
_PILES_AT_ONCE = 8


def write_on_nodes(maker: RecordMaker, dupe_factor: int, outputs: Sequence[Place], build: Build) -> int:
    """The files of `write_pretraining_data`."""
    outputs = [place.absolute() if isinstance(place, Path) else place for place in outputs]
    # A scratch folder in each of the outputs' folders. The next run finds one that a killed run left.
    beside = {str(place.parent): place.with_name(f".{place.name}.parts") for place in reversed(outputs)}
    run = os.urandom(6).hex()
    # A store cannot rename, but shows only whole files.
    targets = [
        beside[str(place.parent)] / f"{run}-output-{number}" if isinstance(place, Path) else place
        for number, place in enumerate(outputs)
    ]
    with contextlib.ExitStack() as stack:
        for folder in beside.values():
            discard(folder)
            stack.callback(discard, folder)
            folder.mkdir(exist_ok=True)
        node, starts = _Node(maker, list(beside.values()), run, len(outputs)), list[int]()
        count = deal(maker, dupe_factor, node.make, lambda _, before: starts.append(before), build)
        with executor_for(build) as executor:
            list(executor.map(functools.partial(node.join, starts), enumerate(targets)))
        for target, place in zip(targets, outputs, strict=True):
            if isinstance(target, Path) and isinstance(place, Path):
                target.replace(place)
    return count


class _Node:
    """Made on the driver. The files' names begin with `run`, so no run takes another's for its own."""

    def __init__(self, maker: RecordMaker, folders: list[Place], run: str, files: int) -> None:
        self._shipped, self._name, self._windows = pickle.dumps(maker), maker.name, maker.windows
        self._check, self._folder, self._run, self._files = NodeCheck(folders), folders[-1], run, files

    @functools.cached_property
    def _scratch(self) -> Place:
        self._check.verify()
        return self._folder

    @functools.cached_property
    def _maker(self) -> RecordMaker:
        maker: RecordMaker = reopened(self._shipped, self._name)
        return maker

    def _part_file(self, index: int) -> Place:
        return self._scratch / f"{self._run}-part-{index}"

    def make(self, part: Part) -> Dealt:
        place = self._part_file(part.dupe * self._windows + part.window)
        dealt = self._maker(part)
        borders = offsets_from(np.array([sum(map(len, pile)) for pile in dealt.piles]))
        header = (borders + len(borders) * _BORDER.itemsize).astype(_BORDER).tobytes()
        write_whole(place, b"".join([header, *(chunk for pile in dealt.piles for chunk in pile)]))
        return dealt._replace(piles=[])

    def join(self, starts: list[int], output: tuple[int, Place]) -> None:
        """`starts` has the number of records before each part."""
        number, target = output
        piles = [
            (self._part_file(index), (number - start) % self._files) for index, start in enumerate(starts)
        ]
        with writing(target) as file:
            for first in range(0, len(piles), _PILES_AT_ONCE):
                file.writelines(side_by_side(lambda at: _pile(*at), piles[first : first + _PILES_AT_ONCE]))


def _pile(part: Place, number: int) -> bytes:
    size = _BORDER.itemsize
    start, stop = np.frombuffer(_read(part, number * size, (number + 2) * size), _BORDER).tolist()
    return _read(part, start, stop) if stop > start else b""


def _read(place: Place, start: int, stop: int) -> bytes:
    if isinstance(place, Path):
        with place.open("rb") as file:
            file.seek(start)
            content = file.read(stop - start)
    else:
        content = place.read_range(start, stop)
    if len(content) != stop - start:
        raise DamagedError(f"{place} is not as long as it was written")
    return content
