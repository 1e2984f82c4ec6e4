"""Wide tables and many files. The tests count work, which must not grow faster than the input."""

import gzip
import math
from unittest.mock import patch

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from textfeed.reading import open_source
from textfeed.reading.formats.csv import header, quoting
from textfeed.storage.build import chunk_work, streams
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
        patch.setattr(streams, "BORDERS_VERSION", 0)
        patch.setattr(
            chunk_work.ChunkWork,
            "_compute",
            lambda *_: (pa.table({"text": ["a"]}), chunk_work.Notes(None, {})),
        )
        patch.setattr(Builder, "write_manifest", None)
        len(textfeed.read("a.txt"))
    assert textfeed.read("a.txt")["text"] == ["a", "b"]


@given(st.text('ab;,"\n\r \t', max_size=12), st.sampled_from(["csv", "tsv"]), st.booleans())
def test_a_small_file_with_a_known_header_is_read_as_any_other(tmp_path_factory, rest, suffix, has_header):
    folder, start = tmp_path_factory.mktemp("small"), "a,b\n1,2\n" if has_header else "1,2\n"
    for name, text in enumerate([start, start * has_header + rest, start + '"3",4']):
        (folder / f"{name}.{suffix}").write_bytes(
            text.replace(",", "\t" if suffix == "tsv" else ",").encode()
        )

    def outcome():
        try:
            [chunk] = open_source(folder, names=None if has_header else ["a", "b"]).chunks(10_000)
            return [(row, chunk.locate(number)) for number, row in enumerate(chunk.load().to_pylist())]
        except textfeed.DataError as error:
            return str(error)

    quick = outcome()
    with patch.object(header.Heads, "of_small_file", return_value=None):
        assert outcome() == quick


@pytest.mark.parametrize(
    ("row", "late", "expected", "surveys"),
    [
        ('"a ""b"""', '"c"', "c", [1, 1, math.inf]),
        ('"a\tb"', '"c"', "c", [1, 1]),
        ('"a" b', '"c"', '"c"', [1, 1]),
        ('a "b"', 'c "d"', 'c "d"', []),
        ("a", '"c ""d"""', 'c "d"', [1, 1, math.inf]),
        ('"a ""b"""', '"c" d', '"c" d', [1, 1, math.inf, math.inf]),
        ('"a"', 'c "d"', 'c "d"', [1, 1, math.inf]),
    ],
)
def test_a_tsv_file_is_surveyed_only_as_far_as_needed(
    write, table, monkeypatch, row, late, expected, surveys
):
    survey, made = quoting._survey, []
    monkeypatch.setattr(quoting, "_WINDOW_BYTES", 1000)
    monkeypatch.setattr(quoting, "_SEARCH_BYTES", 100)
    monkeypatch.setattr(
        quoting, "_survey", lambda *of, **how: made.append(how.get("windows", math.inf)) or survey(*of, **how)
    )
    write("a.tsv", "n\ttext\n" + f"1\t{row}\n" * 3000 + f"2\t{late}\n")
    assert table("a.tsv")["text"][-1].as_py() == expected
    assert made == surveys


@pytest.mark.parametrize("suffix", ["txt", "txt.gz"])
def test_the_rows_after_a_long_one_are_left_to_other_chunks(write, suffix):
    lines = ["short " * 20] * 100 + ["long " * 450_000] + ["after " * 20] * 15_000
    text = "\n".join(lines).encode()
    path = write(f"a.{suffix}", gzip.compress(text, 1) if suffix == "txt.gz" else text)
    chunks = [chunk.load()["text"].to_pylist() for chunk in open_source(path).chunks(1 << 16)]
    assert [line for chunk in chunks for line in chunk] == lines
    assert max(map(len, chunks)) < 2500
