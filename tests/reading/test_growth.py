"""Wide tables and many files. The tests count work, which must not grow faster than the input."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed.reading import open_source
from textfeed.reading.formats.csv import header
from textfeed.storage.build import chunk_work
from textfeed.storage.build.builder import Builder

WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pq.write_table, "arrow": pyarrow.feather.write_feather}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_wide_table_is_not_cut_into_chunks_of_a_few_rows(tmp_path, suffix):
    table = pa.table({f"c.{column}": [f"{row}-{column}" for row in range(20)] for column in range(1000)})
    WRITERS[suffix](table, path := tmp_path / f"a.{suffix}")
    [chunk] = open_source(path).chunks(10_000)
    assert chunk.load() == table
    [chunk] = open_source(path, columns=table.column_names[:0:-1]).chunks(10_000)
    assert chunk.load() == table.select(table.column_names[:0:-1])


@pytest.mark.parametrize("ending", ["\n", ""])
def test_each_different_header_is_detected_once(write, monkeypatch, ending):
    for number in range(20):
        write(f"{number:02}.csv", (f"a,b\n{number},x" if number % 2 else f"B;a\nx;{number}") + ending)
    read_head, calls = header._read_head, []
    monkeypatch.setattr(header, "_read_head", lambda *given: calls.append(1) or read_head(*given))
    [chunk] = open_source("*.csv").chunks(10_000)
    assert chunk.load().to_pylist() == [{"B": "x", "a": str(number)} for number in range(20)]
    assert len(calls) == 2


def test_a_build_does_not_resume_from_chunks_with_other_borders(write, monkeypatch):
    write("a.txt", "a\nb\n")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(chunk_work, "_BORDERS_VERSION", 0)
        patch.setattr(
            chunk_work.ChunkWork,
            "_compute",
            lambda *_: (pa.table({"text": ["a"]}), chunk_work.Notes(None, {})),
        )
        patch.setattr(Builder, "write_manifest", None)
        len(textfeed.read("a.txt"))
    assert textfeed.read("a.txt")["text"] == ["a", "b"]
