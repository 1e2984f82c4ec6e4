"""Whole or not at all, never over a file unasked, and to URLs."""

import os

import numpy as np
import pytest

import textfeed
from textfeed import DamagedError, Text, UsageError
from textfeed._base.progress import Progress
from textfeed.exporting import export

NAMES = ["x.idx", "x.bin", "x.tfrecord", "x.parquet", "x.jsonl.gz"]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def broken(dataset, tmp_path):
    """It fails near its end."""
    dataset.save(tmp_path / "broken", textfeed.Build(chunk_bytes=5_000))
    max((tmp_path / "broken").glob("shard-*")).unlink()
    return textfeed.open(tmp_path / "broken")


@pytest.mark.parametrize("name", NAMES)
def test_files_are_replaced_only_when_asked_and_only_by_a_whole_export(dataset, broken, tmp_path, name):
    export(dataset[:5], (out := tmp_path / "out") / name)
    old = contents(out)
    with pytest.raises(UsageError, match="exists; to replace it, pass overwrite=True"):
        export(dataset, out / name)
    with pytest.raises(DamagedError):
        export(broken, out / name, overwrite=True)
    assert contents(out) == old
    export(dataset, out / name, overwrite=True)
    export(dataset, tmp_path / "fresh" / name)
    assert contents(out) == contents(tmp_path / "fresh") != old


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_appears_meanwhile_stays(dataset, tmp_path, monkeypatch, name):
    monkeypatch.setattr(
        Progress, "advance", lambda bar, size: size and (tmp_path / name).write_bytes(b"mine")
    )
    with pytest.raises(UsageError, match="exists"):
        export(dataset, tmp_path / name)
    assert contents(tmp_path) == {name: b"mine"}


def test_an_index_never_stands_beside_other_ids(dataset, tmp_path, monkeypatch):
    export(dataset[:5], tmp_path / "x.idx")
    with pytest.raises(UsageError, match=r"x\.idx would not fit"):
        export(dataset, tmp_path / "x.bin", overwrite=True)
    replace, steps = os.replace, []

    def noting(source, target):
        steps.append((target.name, (tmp_path / "x.idx").exists()))
        replace(source, target)

    monkeypatch.setattr(os, "replace", noting)
    export(dataset, tmp_path / "x.bin", "megatron", overwrite=True)
    assert steps == [("x.bin", False), ("x.idx", False)]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x", {}, "names no format"),
        ("x.bin", {"format": "csv"}, "'megatron', 'bin'"),
        ("x.bin.gz", {}, "only tfrecord and jsonl"),
        ("", {"format": "megatron", "overwrite": True}, "is a folder"),
        ("x.jsonl", {"special_tokens": True}, "ids as stored"),
        ("x.jsonl", {"select": "txet"}, "txet"),
    ],
)
def test_mistakes(tmp_path, name, options, message):
    with pytest.raises(UsageError, match=message):
        export(textfeed.read([{"text": "a"}]).encode(text=Text()), tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_to_object_storage(dataset, broken, tmp_path, s3, s3_server, name):
    def uploaded():
        found = s3_server.filesystem.find(s3)
        return {path.rpartition("/")[2]: s3_server.filesystem.cat_file(path) for path in found}

    with pytest.raises(DamagedError):
        export(broken, f"{s3}/{name}")
    assert not uploaded()
    export(dataset[:5], f"{s3}/{name}")
    with pytest.raises(UsageError, match="exists"):
        export(dataset, f"{s3}/{name}")
    done = export(dataset, f"{s3}/{name}", overwrite=True, storage_options=s3_server.storage_options)
    export(dataset, tmp_path / "local" / name)
    assert uploaded() == contents(tmp_path / "local")
    assert done.files[-1] == f"{s3}/{name}"


def test_to_any_file_system_of_fsspec(corpus, dataset, tmp_path):
    import fsspec

    done = export(dataset[:2], f"memory://{tmp_path.name}/x.idx")
    ids = np.frombuffer(fsspec.filesystem("memory").cat_file(done.files[0]), done.dtype)
    assert ids.tolist() == [corpus[2], *corpus[1][1], corpus[2]]
