"""Compiled libraries open files without an audit event, and a change to those must still be a cache miss."""

import glob
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import textfeed


def by_glob():
    for path in sorted(glob.glob("shards/*.parquet")):  # noqa: PTH207
        yield pq.read_table(path)


def by_listing():
    for path in sorted(Path("shards").iterdir()):
        yield pq.read_table(path)


def by_number():
    for number in range(len(os.listdir("shards"))):  # noqa: PTH208
        yield pq.ParquetFile(f"shards/{number}.parquet").read()


def by_folder():
    yield pyarrow.dataset.dataset("shards").to_table()


def by_mapping():
    for path in sorted(Path("shards").rglob("*.parquet")):
        yield pq.read_table(pa.memory_map(str(path)))


def by_polars():
    import polars

    yield from polars.read_parquet("shards/*.parquet").iter_rows(named=True)


@pytest.mark.parametrize("rows", [by_glob, by_listing, by_number, by_folder, by_mapping, by_polars])
def test_a_changed_or_added_shard_is_a_miss(rows, tmp_path, monkeypatch):
    if rows is by_polars:
        pytest.importorskip("polars")
    monkeypatch.chdir(tmp_path)
    Path("shards").mkdir()

    def write(number, text):
        pq.write_table(pa.table({"text": [text]}), f"shards/{number}.parquet")

    def read():
        data = textfeed.read(rows)
        return data["text"], data.report.hit

    write(0, "old")
    assert read() == (["old"], False)
    Path("unrelated.log").write_text("a line")
    assert read() == (["old"], True)
    write(0, "new")
    assert read() == (["new"], False)
    write(1, "more")
    assert read() == (["new", "more"], False)
