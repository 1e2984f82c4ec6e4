"""Rows within records, in whole columns and under keys (case 84)."""

import ast
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed.errors import DataError
from textfeed.reading import limits

ANSWER = [{"text": "Ann", "answer_start": 0}]
SQUAD = {
    "version": "v2.0",
    "data": [
        {
            "title": "One",
            "paragraphs": [
                {
                    "context": "Ann ran.",
                    "qas": [
                        {"id": "a", "question": "Who?", "answers": ANSWER},
                        {"id": "b", "question": "Why?", "answers": []},
                    ],
                },
                {"context": "Unasked.", "qas": []},
            ],
        },
        {
            "paragraphs": [{"qas": [{"id": "c", "question": None, "answers": []}], "context": "C"}],
            "title": "2",
        },
    ],
}
QUESTIONS = {
    "title": ["One", "One", "2"],
    "context": ["Ann ran.", "Ann ran.", "C"],
    "id": ["a", "b", "c"],
    "question": ["Who?", "Why?", None],
    "answers": [ANSWER, [], []],
}
TABLE = {"text": ["a b", "c"], "y": [1, 0]}
ROWS = [{"text": "a b", "y": 1}, {"text": "c", "y": 0}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (SQUAD, QUESTIONS),
        ({"data": TABLE}, TABLE),
        ({"data": {"text": TABLE["text"]}}, {"text": TABLE["text"]}),
        ({"v": 1, "data": TABLE}, TABLE),
        (TABLE, TABLE),
        ({"ok": 1, "result": {"items": ROWS}}, TABLE),
        ({"train": ROWS, "test": ROWS[:1]}, TABLE),
        ({"text": {"0": "a b", "1": "c"}, "y": {"0": 1, "1": 0}}, TABLE),
        ({"columns": ["text", "y"], "index": [0, 1], "data": [["a b", 1], ["c", 0]]}, TABLE),
        ({"text": {"0": "a b", "1": "c"}}, {"text": TABLE["text"]}),
        ({"v1.0": ROWS}, TABLE),
        ({"data": [{"v1.0": [{"rows": ROWS}], "n": 1}]}, {"n": [1], "rows": [ROWS]}),
        ({"pos": ["a", "b"], "neg": ["c"]}, {"key": ["pos", "pos", "neg"], "value": ["a", "b", "c"]}),
        ({"d1": {"turns": ROWS}, "d2": {"turns": []}}, {"key": ["d1", "d2"], "turns": [ROWS, []]}),
        ({"17": ROWS[0], "x": ROWS[1]}, {"key": ["17", "x"]} | TABLE),
    ],
)
def test_the_first_advice_reads_the_rows(write, read, refusal, document, expected, indent):
    path = write("a.json", json.dumps(document, indent=indent))
    field = ast.literal_eval(re.search(r"field=('.*?')", refusal(path))[1])
    assert read(path, field=field) == expected
    assert len(textfeed.read(path, field="")) == 1


@pytest.mark.parametrize("items", [["a", "b"], [["a", "x"], ["b"]], [ROWS, ROWS]])
def test_an_array_of_values(write, read, refusal, items):
    assert "pass field='.'" in refusal(path := write("a.json", json.dumps(items)))
    assert read(path, field=".") == {"text": items}


def test_records_under_every_key(write, read):
    path = write("a.json", json.dumps({"d1": {"turns": ROWS[:1]}, "d2": {"turns": ROWS[1:]}}))
    assert read(path, field="*.turns") == {"key": ["d1", "d2"]} | TABLE


_SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=4)
_VALUES = (
    _SCALARS | st.lists(_SCALARS, max_size=2) | st.dictionaries(st.text(max_size=2), _SCALARS, max_size=2)
)


@settings(max_examples=40)
@given(st.lists(st.tuples(_VALUES, _VALUES), min_size=1, max_size=5), st.sampled_from([None, 1]))
def test_whole_columns_read_as_their_rows_do(write, read, places, pairs, indent):
    names = ['a "b"', "é"]
    rows = [dict(zip(names, pair, strict=True)) for pair in pairs]
    path = write("a.json", json.dumps({name: [row[name] for row in rows] for name in names}, indent=indent))
    assert read(path, field=".") == read(write("b.json", json.dumps(rows)))
    assert set(places(path, field=".")) == {"a.json, line 1"}


def test_a_column_of_the_inner_records_leads_to_field(write, read, refusal):
    path = write("a.json", json.dumps(SQUAD))
    assert "pass field='data.paragraphs.qas'" in refusal(path, columns=["question"])
    found = read(path, field="data.paragraphs.qas", columns={"a": "answers.text", "t": "title"})
    assert found == {"a": [["Ann"], [], []], "t": QUESTIONS["title"]}


def test_one_row_with_lists_in_its_metadata_is_a_row(write, read):
    row = {"text": "a long enough text, " * 5, "meta": {"tags": ["a", "b"], "by": [{"name": "x"}]}}
    assert read(write("a.json", json.dumps(row))) == {key: [value] for key, value in row.items()}


def test_arrays_and_lines_hold_records_too(write, read):
    assert read(write("a.json", json.dumps(SQUAD["data"])), field="paragraphs.qas") == QUESTIONS
    assert (
        read(write("a.jsonl", "\n".join(map(json.dumps, SQUAD["data"]))), field="paragraphs.qas") == QUESTIONS
    )
    assert read(write("b.json", json.dumps({"data": TABLE})), field="data.text") == {"text": TABLE["text"]}


def test_no_value_is_lost(write, read):
    records = [{"id": 2**70, "x": -math.inf, "docs": [{"id": 1, "n": math.nan, "parts": [{"id": "p"}]}]}]
    assert read(write("a.json", json.dumps(records)), field="docs.parts") == {
        "parent.parent.id": [2**70],
        "x": [-math.inf],
        "parent.id": [1],
        "n": [None],
        "id": ["p"],
    }


def test_rows_have_the_line_of_their_outermost_record(write, places, refusal):
    path = write("a.json", '{"data": [\n' + ",\n\n".join(map(json.dumps, SQUAD["data"])) + "]}")
    assert places(path, field="data.paragraphs.qas") == [f"a.json, line {line}" for line in (2, 2, 4)]
    assert refusal(path, field="data.paragraphs.qa") == (
        "a.json, line 2: there is no key 'qa', as field= asks; the keys are 'context', 'qas'"
    )
    assert "equally long" in refusal(write("b.json", '{"a": [1], "b": []}'), field=".")


def test_a_bad_row_does_not_take_its_record_along(write):
    document = json.dumps(SQUAD).replace('"Who?"', "null")
    raw = textfeed.read(write("a.json", document), field="data.paragraphs.qas", skip_bad_rows=True)
    data = raw.encode(question=textfeed.Text())
    assert (data["id"], data.report.skipped) == (["b"], 2)


def test_repeated_values_count_as_expansion(write, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1000)
    path = write("a.jsonl", json.dumps({"context": "x" * 5000, "qas": [{}] * 1000}))
    with pytest.raises(DataError, match="max_expansion="):
        len(textfeed.read(path, field="qas"))
    assert len(textfeed.read(path, field="qas", max_expansion=1000)) == 1000
