"""Builds end by SIGKILL at seeded points.

`FAULT_KILLS=200 pytest -m slow -s tests/storage/faults` tries more.
"""

import contextlib
import functools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import textfeed

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")

KILLS = int(os.environ.get("FAULT_KILLS", 12))
NAMES = ("cache-learned", "cache-pretrained", "save-learned", "save-pretrained")
CHUNK = re.compile(r"(?:shard|draft)-\d+\.arrow")


@pytest.fixture(scope="module")
def run(works, inputs, clean):
    """Runs a work in a process of its own. Gives the changes that it announced, and whether it was killed."""

    def run(name, place, *when):
        command = [sys.executable, works.__file__, name, inputs, place, *map(str, when)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        return done.stdout.splitlines(), done.returncode != 0

    return run


@pytest.fixture(scope="module")
def changes_of(run, tmp_path_factory):
    return functools.cache(lambda name: run(name, tmp_path_factory.mktemp("dry"))[0])


def finished_chunks(place, workers):
    """The files with a receipt. No more than one for each worker can be waiting for it."""
    # What an earlier save has published is replaced, as `overwrite=True` asks.
    files = [file for file in place.rglob("*") if not file.parent.name.endswith(("saved", ".old"))]
    there = {file.name for file in files if CHUNK.fullmatch(file.name)}
    if any(file.name == "manifest.json" for file in files):
        return there
    finished = there & {file.stem for file in files if file.suffix == ".receipt" and file.stat().st_size}
    assert len(there - finished) <= workers
    return finished


@contextlib.contextmanager
def written_chunks():
    written, replace = set(), os.replace

    def noting(source, target, **options):
        written.update(CHUNK.findall(Path(target).name))
        replace(source, target, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", noting)
        yield written


def is_whole_or_absent(works, place, clean):
    """Whatever a user can open is all of the dataset."""
    manifests = [*place.glob("saved/manifest.json"), *place.glob("cache/datasets/*/manifest.json")]
    return all(clean.items() <= works.contents(manifest.parent).items() for manifest in manifests)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_after_a_kill_the_next_run_gives_a_clean_build(works, inputs, clean, run, changes_of, tmp_path, name):
    rng, points, seen = random.Random(name), len(changes_of(name)), Counter()
    while seen["kills"] < KILLS / len(NAMES):
        place, finished, history = tmp_path / str(seen["builds"]), set(), []
        for attempt in range(rng.choice([1, 1, 2])):  # The run that resumes may be killed too.
            history.append((rng.randrange(points >> attempt), rng.choice([0, rng.uniform(0, 0.003)])))
            changes, was_killed = run(name, place, *history[-1])
            seen["kills"] += was_killed
            assert is_whole_or_absent(works, place, clean[name]), history
            again = {Path(each).name for each in changes if each.startswith("os.rename")}
            assert not again & finished, history
            finished = finished_chunks(place, works.WORKERS)
        with written_chunks() as written:
            folder = works.WORKS[name](inputs, place)
        assert clean[name].items() <= works.contents(folder).items(), history
        assert not written & finished, history
        assert written | finished >= set(filter(CHUNK.fullmatch, clean[name])), history
        seen.update({"builds": 1, "chunks kept": len(finished), "chunks written": len(written)})
        seen["builds with leftovers"] += works.contents(folder) != clean[name] or any(place.glob(".*"))
        shutil.rmtree(place)
    print(f"\n{name}, {points} points: {dict(seen)}")


def kill_at(run, changes, name, place, pattern, which):
    points = [number for number, change in enumerate(changes) if re.search(pattern, change)]
    assert run(name, place, points[which], 0)[1]


@pytest.mark.parametrize("name", ["cache-learned", "save-pretrained"])
def test_a_killed_build_keeps_its_finished_chunks(works, inputs, clean, run, changes_of, tmp_path, name):
    kill_at(run, changes_of(name), name, tmp_path, r"rename .*shard-\d+", 5)
    finished = finished_chunks(tmp_path, works.WORKERS)
    with written_chunks() as written:
        assert works.contents(works.WORKS[name](inputs, tmp_path)) == clean[name]
    assert any(each.startswith("shard") for each in finished)
    assert written == set(filter(CHUNK.fullmatch, clean[name])) - finished
    assert not any(tmp_path.glob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cache-learned", "save-pretrained"])
def test_a_kill_while_tidying_leaves_nothing_for_good(works, inputs, clean, run, changes_of, tmp_path, name):
    kill_at(run, changes_of(name), name, tmp_path, r"remove .*\.receipt$", 2)
    assert works.contents(works.WORKS[name](inputs, tmp_path)).keys() == clean[name].keys()


@pytest.mark.slow
def test_a_kill_while_replacing_leaves_the_old_dataset_or_the_new(run, tmp_path):
    def with_old(place):
        textfeed.read([{"text": "old"}]).save(place / "saved")
        return place

    changes = run(name := "save-pretrained", with_old(tmp_path / "dry"))[0]
    last_renames = [number for number, change in enumerate(changes) if change.startswith("os.rename")][-2:]
    for point in last_renames:
        assert run(name, place := with_old(tmp_path / str(point)), point, 0)[1]
        assert len(textfeed.open(place / "saved")) in (1, 1000)
