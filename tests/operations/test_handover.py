import pyarrow as pa
import pytest

import textfeed


@pytest.fixture
def uneven():
    """Its shards have different types and columns."""
    parts = [[{"n": 1}], [{"n": 2.5, "meta": {"a": 1}}], [{"n": None, "tags": ["x"]}]]
    return textfeed.concat([textfeed.read(rows) for rows in parts])


def test_a_dataset_is_an_arrow_stream(data, plain):
    for rows in (data, data.shuffle()[:50], data[:0]):
        assert (table := pa.table(rows)).to_pylist() == plain(rows) and table.column_names == data.columns


def test_the_stream_has_one_type_for_each_column(uneven):
    table = pa.table(uneven)
    assert table["n"].to_pylist() == [1.0, 2.5, None] and table["tags"].to_pylist() == [None, None, ["x"]]


@pytest.mark.slow
def test_polars_duckdb_and_pandas_take_it(data, plain):
    import duckdb
    import polars as pl

    assert pl.DataFrame(data).to_dicts() == plain(data)
    assert duckdb.sql("select sum(score), count(text) from data").fetchall() == [(sum(data["score"]), 120)]
    frame = data.to_pandas()
    assert list(frame["author"]) == data["author"] and list(frame["text"][3]) == list(data[3]["text"])


@pytest.mark.slow
def test_pandas_gets_objects_as_dicts(uneven):
    frame = uneven.to_pandas()
    assert list(frame) == ["n", "meta", "tags"] and list(frame["meta"]) == [None, {"a": 1}, None]
    assert list(textfeed.read([{"text": "a"}, {"text": ["b"]}]).to_pandas()["text"]) == ["a", ["b"]]
