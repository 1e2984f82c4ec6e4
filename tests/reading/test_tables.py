"""Arrow and Parquet files, data in memory, and building and joining tables."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textfeed.errors import DataError, RowError, UsageError
from textfeed.reading import MIXED, concat_tables, match_column, open_source, table_from_rows

ODD_TYPES = pa.table(
    {
        "Text": pa.array(["a", None, "c"], pa.large_string()),
        "label": pa.array(["x", "y", "x"]).dictionary_encode(),
        "tokens": pa.array([["a"], None, []], pa.large_list(pa.large_string())),
        "turns": [[{"role": "user", "n": 1}], [], None],
    }
)


def save_ipc(opener):
    def save(table, path):
        with opener(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return save


SAVERS = {
    "a.parquet": pq.write_table,
    "a.arrow": save_ipc(pa.ipc.new_file),
    "b.arrow": save_ipc(pa.ipc.new_stream),
}


@pytest.mark.parametrize("name", SAVERS)
def test_columnar_files(read, table, places, refusal, write, name):
    SAVERS[name](ODD_TYPES, name)
    stored = Path(name).read_bytes()
    assert read(name) == read(write(f"{name}.gz", gzip.compress(stored))) == ODD_TYPES.to_pydict()
    assert table(name).schema.types[:3] == [pa.string(), pa.string(), pa.list_(pa.string())]
    assert read(name, columns=["turns.role", "text"]) == {
        "turns.role": [["user"], [], None],
        "text": ["a", None, "c"],
    }
    assert places(name) == [f"{name}, row {number}" for number in (1, 2, 3)]
    assert refusal(name, columns="body").startswith(f"{name}: there is no column 'body'")
    assert "is damaged" in refusal(write(name, stored[:-20]))
    SAVERS[name](ODD_TYPES.slice(0, 0), name)
    assert read(name, columns="text") == {"text": []}


def test_text_in_an_arrow_file_is_checked(refusal, write):
    SAVERS["a.arrow"](pa.table({"text": pa.array([b"\xff"]).view(pa.string())}), "a.arrow")
    assert "UTF8" in refusal("a.arrow")


def test_data_in_memory(read, places, refusal):
    rows = [{"Text": "a", "meta": {"by": "x"}, "other": object()}, {"Text": ["b"]}]
    assert read(rows, columns=["text", "meta.by"]) == {"text": ["a", ["b"]], "meta.by": ["x", None]}
    assert "row 0: in the column 'other'" in refusal(rows)
    assert "no column 'body'" in refusal([{"a": 1}], columns="body")
    assert places(ODD_TYPES)[2] == "the data in memory, row 2"
    assert read(ODD_TYPES) == ODD_TYPES.to_pydict()
    assert read([]) == {} and read([], columns="text") == {"text": []}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames(table, library):
    columns = {"text": ["a", "é"], "y": [1, 2], "tokens": [["a"], []]}
    assert table(pytest.importorskip(library).DataFrame(columns)).equals(pa.table(columns))


def test_data_in_memory_is_known_by_content():
    rows = [{"text": "x" * (number % 50), "y": number} for number in range(9000)]
    whole = pa.Table.from_pylist([{"text": "before", "y": 0}, *rows]).slice(1)
    split = pa.concat_tables([whole[:33], whole[33:]]).cast(
        pa.schema({"text": pa.large_string(), "y": "int64"})
    )
    sources = [open_source(data) for data in (rows, whole, split)]
    assert len({str(source.recipe()) for source in sources}) == 1
    assert len({tuple(chunk.size for chunk in source.chunks(5000)) for source in sources}) == 1
    assert open_source(rows[1:]).recipe() != sources[0].recipe()

    chunk = next(sources[1].chunks(5000))
    assert len(pickled := pickle.dumps(chunk)) < 10_000
    assert pickle.loads(pickled).load().equals(chunk.load())


def test_rows_with_numpy_values():
    rows = [
        {"ids": np.arange(2, dtype=np.uint16), "x": np.float32(0.5), "words": np.array(["a"])},
        {"ok": np.True_, "ids": np.arange(1), "x": np.array(2), "grid": np.eye(2, dtype=int)},
    ]
    assert table_from_rows(rows).to_pydict() == {
        "ids": [[0, 1], [0]],
        "x": [0.5, 2.0],
        "words": [["a"], None],
        "ok": [None, True],
        "grid": [None, [[1, 0], [0, 1]]],
    }
    assert table_from_rows([{"ids": np.arange(3, dtype=np.uint16)}])["ids"].to_pylist() == [[0, 1, 2]]
    assert len(table_from_rows([{}, {}])) == 2


@pytest.mark.parametrize(
    "values",
    [
        ("a", b"a"),
        ({"b": 1}, {"b": b"x"}),
        ({"b": 1}, {"b": {1: "x"}}),
        ({"b": 1}, {"b": "\ud800"}),
        ("a", "\ud800"),
    ],
)
def test_a_clash_names_its_row(values):
    with pytest.raises(RowError, match="column 'a'") as caught:
        table_from_rows([{"a": None}, *({"a": value} for value in values)])
    assert caught.value.row == 2


def test_concat_tables():
    rows = [{}, {"a": 1, "t": []}, {"a": 0.5, "t": "x"}, {"b": [None], "t": ["y"]}, {"b": ["z"]}]
    joined = concat_tables(table_from_rows([row]) for row in rows)
    assert joined.to_pylist() == table_from_rows(rows).to_pylist()
    assert joined.schema.types == [pa.float64(), MIXED, pa.list_(pa.string())]
    with pytest.raises(DataError, match="'a' holds binary in some rows and int64"):
        concat_tables([table_from_rows([{"a": b"x"}]), table_from_rows([{"a": 1}])])


def test_match_column():
    assert match_column("text", ["Text", "text"]) == "text"
    assert match_column("text", ["y", " TEXT "]) == " TEXT "
    for available in (["Text", "TEXT"], ["Text body"]):
        with pytest.raises(UsageError, match="'Text"):
            match_column("text", available)
