import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textfeed.errors import RowError
from textfeed.reading import table_from_rows
from textfeed.reading.formats.json.columns import read_with_kernels
from textfeed.reading.formats.json.kernels import index_objects
from textfeed.reading.formats.json.rows import read_row_by_row
from textfeed.reading.formats.text.blocks import block_of, find_lines

text = st.text(max_size=8) | st.builds(
    lambda length, tail: "x" * length + tail, st.integers(55, 66), st.text('"\\/\n\b\f\r\té€😀\0', max_size=4)
)
number = st.integers(-(2**53), 2**53) | st.floats(-1e90, 1e90).filter(lambda x: x == 0 or abs(x) > 1e-90)
anything = st.recursive(
    st.none() | st.booleans() | number | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)
nested = st.recursive(
    st.sampled_from([None, None, "", '], {"', 1, 0.5, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
row = st.fixed_dictionaries(
    {},
    optional={
        "text": st.none() | text,
        "a long key, in 中文": st.none() | st.integers(-(2**63), 2**63 - 1),
        "tokens": text | st.lists(text, max_size=3),
        "score": number,
        "turns": st.lists(st.fixed_dictionaries({"role": text}), max_size=2),
    },
)
style = st.fixed_dictionaries(
    {
        "ensure_ascii": st.booleans(),
        "separators": st.sampled_from([(",", ":"), (", ", ": "), (" ,\t", " :  ")]),
    }
)


def spans(lines):
    block = block_of(lines.encode())
    return block, *find_lines(block)[:2]


@given(st.lists(row, min_size=1, max_size=4), style)
def test_both_paths_agree_with_python(lists, rows, style):
    lines = [json.dumps(row, **style) for row in rows]
    expected = table_from_rows([json.loads(line) for line in lines])
    for read in (read_with_kernels, read_row_by_row):
        found = read(*spans("\n".join(lines)), None)
        assert (found.schema, lists(found)) == (expected.schema, lists(expected))


@given(st.lists(st.tuples(anything, text), min_size=1, max_size=3), style)
def test_kernels_skip_any_value(pairs, style):
    lines = "\n".join(json.dumps({"other": other, "text": text}, **style) for other, text in pairs)
    assert read_with_kernels(*spans(lines), {"text": "text"})["text"].to_pylist() == [
        text for _, text in pairs
    ]


@given(st.lists(st.dictionaries(st.sampled_from(["a", "A ", "b"]), nested), max_size=4), style)
def test_both_paths_give_the_same_table_or_error(lists, rows, style):
    def outcome(read, selection):
        try:
            found = read(*spans("\n".join(json.dumps(row, **style) for row in rows)), selection)
            return None if found is None else (found.schema, lists(found))
        except RowError as error:
            return error.row, error.cause

    for selection in (None, {"x": "a"}, {"x": "b.a"}):
        assert outcome(read_with_kernels, selection) in (None, outcome(read_row_by_row, selection))


def test_kernels_accept_no_damaged_row(lists):
    valid = r'{"a": "x\n\u00e9\ud83d\ude00", "b": [-10.5e+3, 0, true, {"c": null}, []], "a": false, "d": {}}'
    for at in range(len(valid) + 1):
        for new in ["", *'"\\,:[]{}0-.eu d\t\x01']:
            for line in (valid[:at] + new + valid[at:], valid[:at] + new + valid[at + 1 :]):
                if index_objects(*spans(line)) is None:
                    continue
                expected = {key.strip(): value for key, value in json.loads(line).items()}
                json.dumps(expected, ensure_ascii=False, allow_nan=False).encode()
                read = read_with_kernels(*spans(line), {"d": "d"})
                assert lists(read) == lists(read_row_by_row(*spans(line), {"d": "d"}))
                assert lists(read) == {"d": [expected.get("d")]}


@settings(max_examples=40)
@given(st.lists(row, max_size=4), st.sampled_from([None, 1]), anything, st.integers(1, 99))
def test_documents_equal_lines(read, lists, write, rows, indent, other, size):
    expected = lists(table_from_rows(rows))
    lines = "".join(json.dumps(row) + "\r\n\n" for row in rows)
    nested = json.dumps({"before": other, "a": {"b": rows, "c": other}, "after": other}, indent=indent)
    assert read(write("a.jsonl", lines), [size]) == expected
    assert read(write("a.json", json.dumps(rows, indent=indent)), [size]) == expected
    assert read(write("a.json", nested), [size], field="a.b") == expected


def test_types_are_kept(table, write):
    lines = (
        '{"day":"2024-01-02","n":1,"x":1,"ok":true,"turns":[{"role":"a"}]}\n{"x":0.5,"turns":[{"to":"b"}]}'
    )
    turns = pa.list_(pa.json_())
    for size in (1, 1000):
        types = table(write("a.jsonl", lines), size).schema.types
        assert types == [pa.string(), pa.int64(), pa.float64(), pa.bool_(), turns]


def test_nan_as_python_writes_it_is_null(read, write):
    rows = [{"a": float("nan"), "b": float("-inf")}, {"a": "NaN", "b": 1}]
    assert read(write("a.json", json.dumps(rows))) == {"a": [None, "NaN"], "b": [float("-inf"), 1]}
    assert read(write("a.jsonl", '{"b": -Infinity}')) == {"b": [float("-inf")]}


def test_nested_and_loosely_spelled_keys(read, write):
    rows = [
        {"Text ": "a", "meta": {"by": "x"}, "qas": [{"q": "1"}, {"q": "2"}], "v1.0": 1, "clash": 1},
        {"text": "b", "meta": None, "qas": [], "clash": "one"},
    ]
    path = write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert read(path, columns=["text", "meta.by", "qas.q", "v1.0"]) == {
        "text": ["a", "b"],
        "meta.by": ["x", None],
        "qas.q": [["1", "2"], []],
        "v1.0": [1, None],
    }


def test_a_key_may_be_missing_from_most_rows_but_not_from_all(read, refusal, write):
    path = write("a.jsonl", '{"a":{"b":1}}\n' * 30_000 + '{"late":"x"}\n')
    assert read(path, sizes=[10**5], columns="late")["late"][-2:] == [None, "x"]
    assert "no column 'a.c'; the columns are 'a', 'a.b', 'late'" in refusal(
        path, sizes=[10**5], columns="a.c"
    )


def test_many_keys(read, refusal, write):
    for count in (9, 33, 129):
        wide = {f"key {number}": str(number) for number in range(count)}
        assert read(write("a.jsonl", json.dumps(wide))) == {key: [value] for key, value in wide.items()}
    assert "more than 1,000" in refusal(write("a.jsonl", json.dumps(dict.fromkeys(map(str, range(1001))))))


def test_json_files_that_hold_objects(read, write):
    assert read(write("lines.json", '{"a":[{"b":1}]}\n{"a":[]}\n')) == {"a": [[{"b": 1}], []]}
    paths = [write("1.json", '{\n "a": "x",\n "b": 1\n}\n'), write("2.json", '{"a": "y"}')]
    assert read(paths) == {"a": ["x", "y"], "b": [1, None]}
    assert read(write("one.json", '{"data":[{"a":1}]}'), field="") == {"data": [[{"a": 1}]]}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.jsonl", '{"a":1}\n\n[1]\n', {}, "line 3: a row must be a JSON object"),
        ("a.jsonl", '{"a":1} {"a":2}\n', {}, "line 1: this is not valid JSON"),
        ("a.jsonl", '{"a":"x"}\n{"a":"\\ud800"}\n', {}, "line 2: this is not valid JSON"),
        ("a.jsonl", '{"a":1}\n{"a":1,"b":[1,]}\n', {"columns": "a"}, "line 2: this is not valid JSON"),
        ("a.jsonl", '{"a":%s}' % ("[" * 40 + "]" * 40), {}, "deeper than the limit of 32"),
        ("a.jsonl", '{"a":%s}' % ("[" * 1000 + "]" * 1000), {"columns": "a.b"}, "deeper than the limit"),
        ("a.jsonl", '{"a":%s' % ("[" * 100_000), {}, "line 1: this is not valid JSON"),
        ("a.json", '[\n{"a":1},\n{"a":\noops}]', {}, "line 4: this is not valid JSON"),
        ("a.json", '[\n{"a":1},\n{"a":2}\n', {}, "line 3: the JSON that starts here is never closed"),
        ("a.json", '[{"a":1},\n]', {}, "line 2: this is not valid JSON"),
        ("a.json", '[{"a":1}]'.encode("utf-16"), {}, "encoding="),
        ("a.json", '[{"a":1}}', {}, "closed with '}'"),
        ("a.json", '[{"a":1}]\n[{"a":2}]', {}, "line 2: more follows"),
        ("a.json", '{"version":1,"data":[{"a":1}]}', {}, "field='data'"),
        ("a.json", '{"text":{"0":"a"},"y":{"0":1}}', {}, "whole columns"),
        ("a.json", '{"version":1,"data":[]}', {"field": "rows"}, "the keys are 'version', 'data'"),
        ("a.json", '{"data":[{"a":1}],"more":', {"field": "data"}, "never closed"),
        ("a.json", '{"data":{"a":1}}', {"field": "data"}, "expected a JSON array"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(refusal, write, name, content, options, message):
    assert message in refusal(write(name, content), **options)


def test_rows_are_located_by_physical_line(places, write):
    assert places(write("a.jsonl", '\n{"a":1}\n \n{"a":2}')) == ["a.jsonl, line 2", "a.jsonl, line 4"]
    assert places(write("a.json", '[\n {\n  "a": 1\n },\n {"a": 2}\n]')) == [
        "a.json, line 2",
        "a.json, line 5",
    ]


@pytest.mark.parametrize("last", ["-0", "null", str(10**18 - 1), str(-(2**63)), "1e2", "1.5", "[]"])
def test_integers_agree_with_python(lists, last):
    lines = ['{"n": -12, "ids": [0, null, -7 , 50256]}', "{}", '{"n": null, "ids": []}', f'{{"m": {last}}}']
    expected = table_from_rows([json.loads(line) for line in lines])
    found = read_with_kernels(*spans("\n".join(lines)), None)
    assert (found.schema, lists(found)) == (expected.schema, lists(expected))
