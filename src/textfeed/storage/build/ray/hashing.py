"""Hashes and surveys a large input on the nodes, so that the driver need not read all of it."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

from textfeed._base.identity.digests import digest_files, segment_hasher
from textfeed._base.threads import side_by_side
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.inputs import Files
from textfeed.reading.files.paths import Location
from textfeed.storage.build.ray.checks import Stamps, check_inputs, input_mismatch, stamp_of
from textfeed.storage.build.ray.executor import RayExecutor
from textfeed.storage.options import Build

# The driver hashes less than this in about the time that joining a cluster takes.
WORTH_SPREADING_BYTES = 1 << 30
_SEGMENTS_PER_TASK = 16

_Hash = Callable[[int], str]


def hash_on_nodes(source: FileSource, options: Build) -> None:
    """Fill the cache of file digests, where `source.recipe()` then finds them. Known ones need no cluster."""

    def digest(location: Location) -> None:
        segment_hasher.set(functools.partial(_spread, options, location))
        if isinstance(location, str):
            digest_files([location])
        elif location.has_ranges:
            location.digest()

    if source.size >= WORTH_SPREADING_BYTES:
        source.map = functools.partial(_survey_on_nodes, options)
        at_once = 1 if options.workers else 32  # Each file has its own limit of `workers` tasks.
        side_by_side(lambda each: contextvars.Context().run(digest, each), source.locations, at_once)


def _survey_on_nodes(options: Build, survey: Callable[[Files], Any], runs: Sequence[Files]) -> list[Any]:
    items = [(run, {each: stamp_of(each) for each in run.locations if isinstance(each, str)}) for run in runs]
    with RayExecutor(options) as executor:
        return list(executor.map(functools.partial(_survey, survey), items))


def _survey(survey: Callable[[Files], Any], item: tuple[Files, Stamps]) -> Any:
    check_inputs(item[1])
    return survey(item[0])


def _spread(options: Build, location: Location, digest_from: _Hash, starts: range) -> list[str]:
    stamps = {location: stamp_of(location)} if isinstance(location, str) else {}
    tasks = [starts[at : at + _SEGMENTS_PER_TASK] for at in range(0, len(starts), _SEGMENTS_PER_TASK)]
    with RayExecutor(options) as executor:
        results = zip(tasks, executor.map(functools.partial(_hash, stamps, digest_from), tasks), strict=True)
        return [digest for task, digests in results for digest in digests or map(digest_from, task)]


def _hash(stamps: Stamps, digest_from: _Hash, starts: range) -> list[str] | None:
    """None from a node that does not see the driver's file. The driver then hashes these segments itself."""
    return None if input_mismatch(stamps) else list(map(digest_from, starts))
