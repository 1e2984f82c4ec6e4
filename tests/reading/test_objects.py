"""Objects and integers come back as they were written. `repr` tells key order, and 1 from 1.0."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, DataError, Label, Loader, Number, Text, UsageError

OBJECTS = [
    {"a": 1, "b": None},
    {"b": "x", "a": 1.5},
    None,
    {},
    {"a": [1, "é", {"c": 2**70}, 1.0], "b": -(2**63) - 1, "\n": True},
]
ROWS = [
    {"n": number, "one": each, "many": [each] * (number % 3), "deep": [[each], []] if number % 2 else None}
    for number, each in enumerate(OBJECTS * 2)
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("size", [1, 200, 10**6])
@pytest.mark.parametrize("form", ["jsonl", "json", "memory"])
def test_objects_survive_every_step(write, form, size):
    data = {"jsonl": write("a.jsonl", lines(ROWS)), "json": write("a.json", json.dumps(ROWS, indent=1))}
    raw, build = textfeed.read(data.get(form, ROWS)), Build(chunk_bytes=size, cache=False)
    assert repr(list(raw)) == repr(ROWS)
    stored = raw.filter(lambda row: True, build)
    assert repr([stored[row] for row in range(len(ROWS))]) == repr(ROWS)
    assert repr(stored["many"]) == repr([row["many"] for row in ROWS])
    stored[::-1].map(lambda row: row if row["n"] % 2 else {}, build).save("saved", build)
    assert repr(list(textfeed.open("saved"))) == repr(ROWS[::-1])
    assert repr(sorted((row for part in stored.split(0.5) for row in part), key=str)) == repr(ROWS)
    (batch,) = Loader(stored.encode(n=Number()), len(ROWS))
    assert repr(batch["one"]) == repr(OBJECTS * 2)
    pq.write_table(stored.to_arrow(), "a.parquet")
    assert repr(list(textfeed.read("a.parquet"))) == repr(ROWS)


def test_nan_is_null_only_outside_objects(read, write):
    path = write("a.jsonl", '{"a": NaN, "b": {"c": NaN, "d": 18446744073709551617}}')
    assert repr(read(path)) == "{'a': [None], 'b': [{'c': nan, 'd': 18446744073709551617}]}"


def test_dicts_in_memory(read, refusal):
    rows = [{"o": {"ids": np.arange(2), "x": np.float32(0.5), "pair": (1, "a")}}, {"o": {"x": "one"}}]
    assert read(rows)["o"] == [{"ids": [0, 1], "x": 0.5, "pair": [1, "a"]}, {"x": "one"}]
    assert read(rows, columns="o.ids") == {"o.ids": [[0, 1], None]}
    assert read(rows, columns="o.x") == {"o.x": [0.5, "one"]}
    assert "no object has the key 'y'" in refusal(rows, columns="o.y")
    rows[1]["o"]["x"] = rows[1]["o"]
    assert "row 1: in the column 'o', an object is nested deeper" in refusal(rows)


def test_a_map_may_change_only_some_structs():
    table = pa.table({"o": [{"a": 1}, {"a": 2}]})
    change = lambda row: {"o": {"b": 1}} if row["o"]["a"] == 1 else {}  # noqa: E731
    assert textfeed.read(table).map(change, Build(chunk_bytes=1))["o"] == [{"b": 1}, {"a": 2}]


def test_an_object_is_no_text_label_or_number():
    raw = textfeed.read([{"o": {"a": 1}}])
    for feature in (Text("split"), Label(), Number()):
        with pytest.raises(DataError, match="row 0, column 'o'"):
            raw.encode(o=feature)
    with pytest.raises(UsageError, match="stratify= needs one value"):
        raw.split(0.5, stratify="o")


def test_foreign_json_text_is_checked():
    with pytest.raises(DataError, match="not JSON"):
        list(textfeed.read(pa.table({"o": pa.array(["1, 2"], pa.json_())})))


@pytest.mark.parametrize("number", [2**64, 10**30 + 1, -(2**63) - 1])
@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ('{"a": %d}', None),
        ('{"a": [0.5, %d]}', None),
        ('{"a": {"b": %d}}', "a.b"),
        ('{"a": %d, "b": 1e100}', None),
    ],
)
def test_integers_beyond_64_bits_are_kept(read, write, number, row, columns):
    for path in (write("a.jsonl", f"{{}}\n{row % number}"), write("a.json", f"[{{}},\n{row % number}]")):
        assert read(path, columns=columns)[columns or "a"][1] in (number, [0.5, number])


def test_a_large_integer_beside_fractions_is_never_rounded(read, write):
    path = write("a.jsonl", lines([{"a": 0.5}, {"a": 2**53 + 1}]))
    assert read(path) == {"a": [0.5, 2**53 + 1]}
