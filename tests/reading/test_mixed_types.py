"""JSON with mixed types in one column (case 83)."""

import json

import pyarrow.compute as pc
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, Label, Number, Text
from textfeed.errors import DataError, UsageError

COLUMNS = {
    "id": [1, "1", 2**70, "a", None, 1],
    "spans": [[[3, 7, "LOC"]], [], [[0, 1]], None, [["x"]], [[3, 7, "LOC"]]],
    "meta": [{"a": 1}, "none", [1, {"b": None}], False, 0.5, ["a"]],
    "text": list("abcdef"),
}
ROWS = [dict(zip(COLUMNS, values, strict=True)) for values in zip(*COLUMNS.values(), strict=True)]
BUILDS = [Build(chunk_bytes=1, cache=False), Build(cache=False)]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([0.5, "", "1", 'é"\n']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(anything, min_size=1, max_size=5))
def test_any_values_come_back_at_any_chunk_size(write, table, lists, values):
    rows = [{"v": value} for value in values]
    inputs = [rows, write("a.jsonl", lines(rows)), write("a.json", json.dumps(rows))]
    tables = [table(data, size) for data in inputs for size in (1, 30, 10**6)]
    assert all(lists(each) == {"v": values} for each in tables)
    assert len({each.schema for each in tables}) == 1


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("kind", ["lines", "files", "memory"])
def test_every_step_keeps_them(write, kind, build):
    files = [write(f"{number}.jsonl", lines([row])) for number, row in enumerate(ROWS)]
    raw = textfeed.read({"lines": write("a.jsonl", lines(ROWS)), "files": files, "memory": ROWS}[kind])
    assert json.dumps(list(raw)) == json.dumps(ROWS)
    data = raw.encode(build, text=Text())
    data.save("saved")
    for each in (data, textfeed.open("saved")):
        assert json.dumps([each[name] for name in ("id", "spans", "meta")]) == json.dumps(
            [COLUMNS[name] for name in ("id", "spans", "meta")]
        )
    data = data.drop(["text"])
    assert data.map(lambda row: {"same": row["meta"]}, build=build)["same"] == COLUMNS["meta"]
    assert data.filter(lambda row: row["id"] == 1, build=build)["meta"] == [{"a": 1}, ["a"]]
    assert data.dedup("id", build=build)["id"] == COLUMNS["id"][:5]
    assert data.dedup("spans", build=build)["spans"] == COLUMNS["spans"][:5]
    for name in ("out.jsonl", "out.parquet"):
        textfeed.export(data, name)
        assert json.dumps(list(textfeed.read(name))) == json.dumps(list(data))


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    ("feature", "values"),
    [
        (Label(), [1, 0, "1"]),
        (Label(), ["a", "b", True]),
        (Label(), [[1], [0], ["a"]]),
        (Number(), [1, 0.5, "2"]),
        (Text(), ["a", "b", 3]),
        (Text(), [["a"], ["b"], [[3, 7, "LOC"]]]),
    ],
)
def test_encoding_names_the_line(write, feature, values, build):
    raw = textfeed.read(write("a.jsonl", lines({"v": value} for value in values)))
    with pytest.raises(DataError, match=r"^a\.jsonl, line 3, column 'v': "):
        raw.encode(build, v=feature)


def test_concat_and_tfrecord(write):
    joined = textfeed.concat([textfeed.read([{"v": [1]}]), textfeed.read([{"v": 2}])])
    assert joined["v"] == [[1], 2]
    with pytest.raises(textfeed.errors.TextfeedError, match="'v'"):
        textfeed.export(joined, "out.tfrecord")


def test_rows_of_one_type_act_as_that_type():
    data = textfeed.read([{"v": "b"}, {"v": 1}, {"v": "a"}])
    with pytest.raises(DataError, match=r"1 is a number, but the earlier 'b' is text.*one type with `map`"):
        data.encode(v=Label())
    assert data.map(lambda row: {"v": str(row["v"])}).encode(v=Label())["v"] == [2, 0, 1]
    with pytest.raises(UsageError, match="sort needs one type in 'v'"):
        data.sort("v")
    with pytest.raises(DataError, match="mixed types"):
        data.filter(pc.field("v").cast("string") == "a")
    texts = data.filter(lambda row: row["v"] != 1)
    assert texts.encode(v=Label())["v"] == [1, 0]
    assert texts.sort("v")["v"] == ["a", "b"]
    assert texts.filter(pc.field("v") == "a")["v"] == ["a"]
