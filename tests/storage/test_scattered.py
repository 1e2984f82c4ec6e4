import json

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import Build, Text
from textfeed.storage import store

ROWS = 200
BUILD = Build(chunk_bytes=300)
VALUES = {
    "text": (pa.string(), lambda row: "é" * (row % 5)),
    "large": (pa.large_string(), str),
    "flag": (pa.bool_(), lambda row: row % 3 == 0),
    "small": (pa.int16(), int),
    "score": (pa.float64(), lambda row: row / 7),
    "time": (pa.timestamp("s"), int),
    "nothing": (pa.null(), lambda row: None),
    "tokens": (pa.list_(pa.string()), lambda row: [str(row), None, ""][: row % 4]),
    "flags": (pa.large_list(pa.list_(pa.bool_())), lambda row: [[True, None, False][: row % 4]] * (row % 3)),
    "messages": (
        pa.list_(pa.struct({"role": pa.string(), "turn": pa.int64()})),
        lambda row: [{"role": str(row), "turn": None}, None, {"role": None, "turn": row}][: row % 4],
    ),
    "bytes": (pa.binary(), lambda row: bytes(row % 4)),
    "pairs": (pa.binary(2), lambda row: row.to_bytes(2)),
    "decimal": (pa.decimal128(9, 2), int),
    "map": (pa.map_(pa.string(), pa.int64()), lambda row: [("a", row), (str(row), None)][: row % 3]),
}


def assert_as_arrow_takes_them(data, tmp_path, monkeypatch):
    assert len(data.rows.store.manifest.shards) > 3
    shuffled = data[np.random.default_rng(0).integers(ROWS, size=ROWS)]
    monkeypatch.setattr(store, "_PICKED_SHARDS", 0)
    results = []
    for few in (0, ROWS):
        monkeypatch.setattr(store, "_FEW_SHARDS", few)
        shuffled.save(folder := tmp_path / str(few), BUILD)
        results.append(
            ({path.name: path.read_bytes() for path in folder.glob("shard*")}, shuffled.to_arrow())
        )
    assert results[0] == results[1]


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("name", VALUES)
def test_shuffled_rows_of_each_type(name, nulls, tmp_path, monkeypatch):
    kind, value = VALUES[name]
    column = pa.array(
        [None if nulls and row > 80 and row % 3 == 1 else value(row) for row in range(ROWS)], kind
    )
    textfeed.read(pa.table({"id": range(ROWS), name: column})).save(tmp_path / "data", BUILD)
    assert_as_arrow_takes_them(textfeed.open(tmp_path / "data"), tmp_path, monkeypatch)


def test_shuffled_rows_of_shards_with_different_schemas(tmp_path, monkeypatch):
    extras = [{}, {"score": 1, "meta": {"b": 1}}, {"score": 0.5, "meta": {"a": "x"}}, {"score": None}]
    rows = (
        {"text": f"row {row}", "mixed": [str(row)] * (row % 3) or str(row)} | extras[row // 30 % 4]
        for row in range(ROWS)
    )
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert_as_arrow_takes_them(textfeed.read(path).encode(BUILD, text=Text()), tmp_path, monkeypatch)


@pytest.mark.parametrize("kind", ["plain", "rare types", "varying keys"])
def test_a_shuffle_does_not_visit_every_shard_for_every_chunk(kind, tmp_path, monkeypatch):
    rows, build = pa.table({"id": range(4_000)}), Build(chunk_bytes=200)
    if kind == "rare types":
        rare = {"bytes": pa.array([b"x"]), "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))}
        rare["decimal"] = pa.array([1], pa.decimal128(5, 2))
        rows = pa.table(
            {"id": rows["id"]} | {name: each.take([0] * len(rows)) for name, each in rare.items()}
        )
        build = Build(chunk_bytes=800)
    elif kind == "varying keys":
        keys = ({f"k{bit}": 1 for bit in range(7) if row // 40 >> bit & 1} for row in range(len(rows)))
        lines = (
            json.dumps({"id": row, "text": ["a"] if row % 2 else "a"} | some) for row, some in enumerate(keys)
        )
        (rows := tmp_path / "rows.jsonl").write_text("\n".join(lines))
        build = Build(chunk_bytes=2500)
    textfeed.read(rows).save(tmp_path / "data", build)
    data, visits, table = textfeed.open(tmp_path / "data"), [], store.Store._table
    monkeypatch.setattr(store.Store, "_table", lambda *given: visits.append(1) or table(*given))
    data[order := np.random.default_rng(0).permutation(len(data))].save(tmp_path / "shuffled", build)
    assert len(data.rows.store.manifest.shards) >= 80 and len(visits) < 2000
    assert textfeed.open(tmp_path / "shuffled")["id"] == order.tolist()
