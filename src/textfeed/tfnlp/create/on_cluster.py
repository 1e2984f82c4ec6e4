"""Writes pretraining records on a Ray cluster, without sending them through the driver.

Records go to the files round-robin, so a partition's file depends on the sizes of all earlier parts. The work
therefore has two phases: nodes write each part's partitions to a scratch folder, and then one task for each
output file joins the partitions that belong to it.
"""

import contextlib
import functools
import itertools
import os
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textfeed._base.files import Place, write_whole, writing
from textfeed._base.ragged import offsets_from
from textfeed._base.threads import side_by_side
from textfeed.errors import DamagedError
from textfeed.storage.build.executors import executor_for
from textfeed.storage.build.ray.checks import NodeCheck, reopened
from textfeed.storage.leftovers import discard
from textfeed.storage.options import Build
from textfeed.tfnlp.create.pretraining import Part, Partitioned, RecordMaker, make_parts

# A part's file begins with the offset of each partition, and that of the file's end.
_OFFSET = np.dtype("<i8")
_PARTITIONS_AT_ONCE = 8


def write_on_nodes(maker: RecordMaker, dupe_factor: int, outputs: Sequence[Place], build: Build) -> int:
    """Write the same files as `write_pretraining_data`, and return the number of records."""
    outputs = [place.absolute() if isinstance(place, Path) else place for place in outputs]
    # One scratch folder in each output folder. Its name is fixed, so the next run cleans up after a crash.
    beside = {str(place.parent): place.with_name(f".{place.name}.parts") for place in reversed(outputs)}
    run = os.urandom(6).hex()
    # Local files are renamed at the end. Object stores cannot rename, but their uploads are atomic.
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
        count = make_parts(maker, dupe_factor, node.make, lambda _, before: starts.append(before), build)
        with executor_for(build) as executor:
            list(executor.map(functools.partial(node.join, starts), enumerate(targets)))
        for target, place in zip(targets, outputs, strict=True):
            if isinstance(target, Path) and isinstance(place, Path):
                target.replace(place)
    return count


class _Node:
    """The two phases, as methods that are sent to the nodes. The prefix `run` keeps runs' files apart."""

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

    def make(self, part: Part) -> Partitioned:
        place = self._part_file(part.dupe * self._windows + part.window)
        made = self._maker(part)
        offsets = offsets_from(np.array([sum(map(len, partition)) for partition in made.partitions]))
        header = (offsets + len(offsets) * _OFFSET.itemsize).astype(_OFFSET).tobytes()
        write_whole(place, b"".join([header, *itertools.chain.from_iterable(made.partitions)]))
        return made._replace(partitions=[])

    def join(self, starts: list[int], output: tuple[int, Place]) -> None:
        """Write one output file. `starts` has the number of records before each part."""
        number, target = output
        partitions = [
            (self._part_file(index), (number - start) % self._files) for index, start in enumerate(starts)
        ]
        with writing(target) as file:
            for first in range(0, len(partitions), _PARTITIONS_AT_ONCE):
                some = partitions[first : first + _PARTITIONS_AT_ONCE]
                file.writelines(side_by_side(lambda at: _partition(*at), some))


def _partition(part: Place, number: int) -> bytes:
    size = _OFFSET.itemsize
    start, stop = np.frombuffer(_read(part, number * size, (number + 2) * size), _OFFSET).tolist()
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
