"""The cache is pruned while it is in use."""

import contextlib
import errno
import pickle
import subprocess
import sys

import pytest

import textfeed
from textfeed import Build, Loader, Text
from textfeed.cli import main
from textfeed.storage import store
from textfeed.storage.cache.entries import Cache
from textfeed.storage.format.checksums import PendingFile


def encode(inputs):
    return textfeed.read(inputs / "train.jsonl").encode(Build(chunk_bytes=8_000), text=Text())


def ids_of(batches):
    return [batch["text"].tolist() for batch in batches]


def prune():
    assert main(["cache", "prune", "--all"]) == 0


def test_a_reader_goes_on_while_another_process_prunes(inputs, home):
    right = ids_of(Loader(encode(inputs), 50))
    loader = Loader(encode(inputs), 50)  # No shard is mapped yet, and only the loader holds the dataset.
    textfeed.read([{"text": "unused"}]).encode(text=Text())
    subprocess.run([sys.executable, "-m", "textfeed", "cache", "prune", "--all"], check=True)
    assert len(Cache(home).entries()) == 1
    given = []
    for batch in loader:
        given.append(batch)
        prune()
    assert ids_of(given) == right


def test_a_workers_copy_keeps_the_entry_when_the_original_is_gone(inputs, home):
    right = encode(inputs)[::7].to_arrow()
    copy = pickle.loads(pickle.dumps(encode(inputs)[::7]))
    prune()
    assert copy.to_arrow() == right
    del copy
    prune()
    assert not Cache(home).entries()


def test_pruning_at_every_step_of_a_build_harms_neither_it_nor_its_source(inputs, tmp_path, monkeypatch):
    def build():
        return encode(inputs).select(["text"], Build(chunk_bytes=8_000)).to_arrow()

    right, publish = build(), PendingFile.publish
    prune()

    def prune_and_publish(*arguments, **options):
        prune()
        return publish(*arguments, **options)

    monkeypatch.setattr(PendingFile, "publish", prune_and_publish)
    assert build() == right


def test_an_entry_that_is_pruned_while_it_is_being_opened_is_built_again(monkeypatch):
    rows, lock_for_reading = [{"text": "a"}, {"text": "b"}], store.lock_for_reading
    assert len(textfeed.read(rows)) == 2

    def prune_first(manifest):
        monkeypatch.setattr(store, "lock_for_reading", lock_for_reading)
        prune()
        return lock_for_reading(manifest)

    monkeypatch.setattr(store, "lock_for_reading", prune_first)
    assert textfeed.read(rows)[1] == rows[1]


def test_two_processes_prune_the_same_entry(home):
    assert len(textfeed.read([{"text": "a"}])) == 1
    [entry] = Cache(home).entries()
    prune()
    assert entry.remove()


def test_a_file_system_without_locks_is_read_and_pruned(home, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    rows = [{"text": "a"}]
    assert len(textfeed.read(rows)) == 1
    [entry] = Cache(home).entries()
    monkeypatch.setattr(pytest.importorskip("fcntl"), "lockf", no_locks)
    monkeypatch.setattr(type(entry), "lock", lambda *_, **__: contextlib.nullcontext())  # That of filelock.
    assert textfeed.read(rows)[0] == rows[0]
    assert entry.remove() and not entry.folder.exists()
