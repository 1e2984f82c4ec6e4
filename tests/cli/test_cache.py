import gc
import os
import time
from pathlib import Path

import pytest

import textfeed
from textfeed.storage.cache.entries import Cache, Entry

DAY = 86_400


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def damage(folder):
    shard = next(folder.glob("shard-*"))
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)


def names(home):
    return [entry.name for entry in Cache(home).entries()]


@pytest.fixture
def entries(run, home):
    """Three of equal size, last used 0, 10 and 40 days ago."""
    for name, days in {"new": 0, "mid": 10, "old": 40}.items():
        Path(name).write_text(f"{name}\n")
        run(f"prepare {name}")
        entry = next(entry for entry in Cache(home).entries() if entry.name == name)
        for path in (entry.folder, home / "names" / entry.key):
            age(path, days)
    gc.collect()
    return {entry.name: entry for entry in Cache(home).entries()}


@pytest.fixture
def unfinished(home):
    entry = Entry(home, "a" * 32)
    entry.folder.mkdir(parents=True)
    (entry.folder / "draft-00000.arrow").write_bytes(b"part")
    return entry


def test_a_cache_that_does_not_exist_yet(run, home):
    home.rmdir()
    assert run("cache list").out.startswith("0 entries")
    assert run("cache verify").out.startswith("0 datasets")
    assert run("cache prune --all").out.startswith("Removed 0 entries")
    assert not home.exists()


def test_list(run, entries, unfinished):
    (entries["mid"].folder / "manifest.json").write_text("{}")
    _, *lines, total = run("cache list").out.splitlines()
    assert [line.split()[:2] for line in lines] == [
        [unfinished.key[:12], "unfinished"],
        [entries["new"].key[:12], "1"],
        [entries["mid"].key[:12], "unreadable"],
        [entries["old"].key[:12], "1"],
    ]
    assert lines[1].split()[-2:] == ["new", "text"] and total.startswith("4 entries")


def test_verify_withdraws_a_damaged_entry(run, entries, unfinished):
    assert "3 datasets checked" in run("cache verify").out
    damage(entries["mid"].folder)
    run(f"cache verify {entries['new'].key[:8]}")
    result = run("cache verify", 1)
    assert f"FAILED  {entries['mid'].key[:12]} mid" in result.out and "1 of 3" in result.err
    assert "damaged" in run("prepare mid").summary["cache"]
    run("cache verify")


def test_verify_leaves_a_saved_dataset_as_it_is(run):
    run("prepare train.jsonl -o out")
    run("cache verify out")
    damage(Path("out"))
    assert "shard-00000.arrow" in run("cache verify out", 1).out
    assert Path("out/manifest.json").exists()


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("", ["new", "mid", "old"]),
        ("--older-than 30d", ["new", "mid"]),
        ("--older-than 1w", ["new"]),
        ("--max-size 1gb", ["new", "mid", "old"]),
        ("--max-size {two}B", ["new", "mid"]),
        ("--max-size 0B", []),
        ("--all", []),
    ],
)
def test_prune(run, home, entries, unfinished, flags, left):
    flags = flags.format(two=entries["new"].size + entries["mid"].size)
    foretold = run(f"cache prune {flags} --dry-run").out
    assert len(names(home)) == 4
    done = run(f"cache prune {flags}").out
    assert names(home) == left
    assert done.lower() == foretold.lower().replace("would remove", "removed")


def test_prune_by_key_removes_nothing_else(run, home, entries, unfinished):
    run(f"cache prune {entries['new'].key[:12]} ffffffffff", 1)
    run(f"cache prune {entries['mid'].key[:12]}")
    assert names(home) == ["", "new", "old"]


def test_prune_keeps_what_is_being_read_or_built(run, home, entries, unfinished):
    reading = textfeed.open(entries["old"].folder)
    with unfinished.lock():
        assert run("cache prune --all").out.count("in use") == 2
    assert names(home) == ["", "old"]
    assert reading[0]["text"].tolist() == [2]


def test_prune_tidies_only_its_own_stale_notes(run, home, entries):
    stale = [home / folder / ("b" * 32) for folder in ("digests", "latest", "locks", "names")]
    foreign = [home / "names" / "mine.txt", home / "datasets" / "mine.txt"]
    fresh = home / "digests" / ("c" * 32)
    for path in [*stale, *foreign, fresh]:
        path.parent.mkdir(exist_ok=True)
        path.touch()
        age(path, 0 if path == fresh else 100)
    run("cache prune")
    assert not [path for path in stale if path.exists()]
    assert fresh.exists() and names(home) == ["new", "mid", "old"]
    run("cache prune --all")
    assert not fresh.exists() and all(path.exists() for path in foreign)
