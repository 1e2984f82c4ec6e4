import datetime
import decimal
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import DataError, Text, UsageError
from textfeed.exporting import export


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl", "rows.jsonl.gz", "rows.tfrecord.gz"])
def test_ids_read_back(corpus, dataset, tmp_path, name):
    assert export(dataset, tmp_path / name).rows == len(corpus[1])
    assert textfeed.read(tmp_path / name)["text"] == corpus[1]


def test_tfrecord_is_what_write_tfrecord_gives(dataset, tmp_path):
    export(dataset, tmp_path / "one", "tfrecord")
    textfeed.write_tfrecord(dataset, tmp_path / "other")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl"])
def test_columns_whose_type_differs_between_shards(ragged, tmp_path, name):
    dataset, rows = ragged
    export(dataset, tmp_path / name)
    assert list(textfeed.read(tmp_path / name)) == rows


def test_tfrecord_gives_a_column_one_type(ragged, tmp_path):
    export(ragged[0], tmp_path / "rows.tfrecord", select=["score", "y"])
    table = textfeed.read(tmp_path / "rows.tfrecord").to_arrow()
    assert table.to_pylist() == [{"score": row["score"], "y": row["y"]} for row in ragged[1]]


def test_parquet_keeps_the_types_and_has_row_groups(dataset, tmp_path):
    export(dataset, tmp_path / "rows.parquet")
    file = pq.ParquetFile(tmp_path / "rows.parquet")
    assert file.schema_arrow == dataset.to_arrow().schema
    assert file.num_row_groups > 1
    export(dataset[:0], tmp_path / "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 1)


def test_raw_files_are_converted_as_they_are_now(tmp_path):
    (tmp_path / "in.tsv").write_text("a\tb\n1\tx\n")
    raw = textfeed.read(tmp_path / "in.tsv")
    assert len(raw) == 1
    (tmp_path / "in.tsv").write_text("a\tb\n007\tnull\n")
    export(raw, tmp_path / "out.jsonl.gz", select=["b", "a"])
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()) == b'{"b":"null","a":"007"}\n'


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (None, b"\xff", "bytes"),
        (0.5, float("inf"), "infinite"),
        ([1.0, None], [0, -float("inf")], "infinite"),
        ({"a": [1.0]}, {"a": [float("inf")]}, "infinite"),
    ],
)
def test_what_json_cannot_hold_is_named(tmp_path, good, bad, cause):
    data = textfeed.read(pa.table({"n": range(41), "x": [good] * 40 + [bad]}))
    with pytest.raises(DataError, match=f"row 40, column 'x'.*{cause}"):
        export(data, tmp_path / "out" / "rows.jsonl")
    assert not any((tmp_path / "out").iterdir())


def test_dates_and_nan_in_json(tmp_path):
    data = textfeed.read(pa.table({"day": [datetime.date(2020, 1, 2)], "x": [float("nan")]}))
    export(data, tmp_path / "rows.jsonl")
    assert json.loads((tmp_path / "rows.jsonl").read_text()) == {"day": "2020-01-02", "x": None}


def test_nanoseconds_and_decimals_in_json(tmp_path):
    table = pa.table({"at": pa.array([10**9], pa.timestamp("ns")), "price": [decimal.Decimal("1.10")]})
    export(textfeed.read(table), tmp_path / "rows.jsonl")
    assert (tmp_path / "rows.jsonl").read_text() == '{"at":"1970-01-01T00:00:01","price":1.10}\n'


def test_what_parquet_cannot_hold_is_named(tmp_path):
    with pytest.raises(UsageError, match="'meta' holds struct<>, which Parquet cannot"):
        export(textfeed.read(pa.table({"n": [1], "meta": [{}]})), tmp_path / "rows.parquet")


def test_texts_beside_token_lists(tmp_path):
    rows = [{"text": "a b"}, {"text": ["a", "b"]}]
    with pytest.raises(UsageError, match="'text' holds texts in some rows"):
        export(textfeed.read(rows), tmp_path / "rows.parquet")
    export(textfeed.read(rows), tmp_path / "rows.jsonl")
    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())) == rows
    assert export(textfeed.read(rows).encode(text=Text()), tmp_path / "rows.parquet").rows == 2


def with_datasets(path):
    datasets = pytest.importorskip("datasets")
    load = datasets.Dataset.from_parquet if path.suffix == ".parquet" else datasets.Dataset.from_json
    return list(load(str(path), cache_dir=str(path.parent / "datasets")))


def with_polars(path):
    polars = pytest.importorskip("polars")
    is_parquet = path.suffix == ".parquet"
    return (
        polars.read_parquet(path) if is_parquet else polars.read_ndjson(path, infer_schema_length=None)
    ).to_dicts()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("load", [with_datasets, with_polars])
def test_other_libraries_open_it(corpus, dataset, ragged, tmp_path, suffix, load):
    export(dataset, tmp_path / f"ids.{suffix}")
    assert load(tmp_path / f"ids.{suffix}") == [{"text": ids} for ids in corpus[1]]
    export(ragged[0], tmp_path / f"rows.{suffix}")
    names = ("text", "y", "score", "note")
    found, right = (
        [[row[name] for name in names] for row in rows]
        for rows in (load(tmp_path / f"rows.{suffix}"), ragged[1])
    )
    assert found == right
