import json
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, DataError, UsageError
from textfeed.forms.rows import conversation_of, pair_of


def user(content):
    return {"role": "user", "content": content}


def answer(content, **more):
    return {"role": "assistant", "content": content, **more}


def said(speaker, value):
    return {"from": speaker, "value": value}


def written(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


SYSTEM = {"role": "system", "content": "s"}
EXCHANGE = [user("q"), answer("a")]
EARLIER = [user("p"), answer("o"), user("q")]
UNLEARNED = [user("p"), answer("o", weight=0), user("q")]
PAIR = {"chosen": [*UNLEARNED, answer("a")], "rejected": [*UNLEARNED, answer("b")]}
SHORT_PAIR = {"chosen": EXCHANGE, "rejected": [user("q"), answer("b")]}
TOOL = {"name": "add", "parameters": {"type": "object"}}
TOOLS = json.dumps([{"type": "function", "function": TOOL}])
CALL = {"name": "add", "arguments": {"x": 1}}
CALLING = answer("", tool_calls=[{"type": "function", "function": CALL}])
PLAIN = {"is_plain_text": True}

FORMS = {
    "alpaca": (
        {"instruction": "q", "input": "", "output": "a", "id": 7},
        {"messages": EXCHANGE, "id": 7},
    ),
    "alpaca with everything": (
        {"instruction": "q", "input": "i", "output": "a", "system": "s", "history": [["p", "o"]]},
        {"messages": [SYSTEM, user("p"), answer("o"), user("q\ni"), answer("a")]},
    ),
    "alpaca beside its rendering": (
        {"instruction": "q", "output": "a", "text": "### q a"},
        {"messages": EXCHANGE, "text": "### q a"},
    ),
    "dolly": (
        {"instruction": "q", "context": "c", "response": "a"},
        {"messages": [user("q\nc"), answer("a")]},
    ),
    "input and output": ({"Input": "q", "Output": "a"}, {"messages": EXCHANGE}),
    "question and a number": ({"question": "q", "answer": 4}, {"messages": [user("q"), answer("4")]}),
    "strings": ({"prompt": "q", "completion": "a"}, {"messages": EXCHANGE} | PLAIN),
    "messages": (
        {"prompt": EARLIER, "completion": [answer("a")]},
        {"messages": [*UNLEARNED, answer("a")]},
    ),
    "a prompt and its reference": (
        {"prompt": [user("q")], "answer": "4"},
        {"messages": [user("q")], "answer": "4"},
    ),
    "a conversation that repeats its prompt": (
        {"prompt": "q", "messages": EXCHANGE},
        {"messages": EXCHANGE, "prompt": "q"},
    ),
    "a conversation as text": ({"messages": json.dumps(EXCHANGE)}, {"messages": EXCHANGE}),
    "lists as pandas writes them": (
        {"prompt": str(EARLIER), "chosen": str([answer("a")]), "rejected": json.dumps(answer("b"))},
        PAIR,
    ),
    "a history as text": (
        {"query": "q", "response": "a", "history": '[["p", "o"]]'},
        {"messages": [*EARLIER, answer("a")]},
    ),
    "an answer that is a conversation": (
        {"instruction": "q", "output": json.dumps(EXCHANGE)},
        {"messages": [user("q"), answer(json.dumps(EXCHANGE))]},
    ),
    "a document": ({"text": "d"}, {"messages": [{"role": "text", "content": "d"}]}),
    "sharegpt": (
        {
            "conversations": [
                said("human", "q"),
                said("function_call", json.dumps(CALL)),
                said("observation", "1"),
                said("gpt", "a"),
            ],
            "system": "s",
            "tools": json.dumps([TOOL]),
        },
        {
            "messages": [SYSTEM, user("q"), CALLING, {"role": "tool", "content": "1"}, answer("a")],
            "tools": TOOLS,
        },
    ),
    "openai's functions": (
        {
            "messages": [user("q"), answer("", function_call=CALL), {"role": "function", "content": "1"}],
            "functions": [TOOL],
        },
        {"messages": [user("q"), CALLING, {"role": "tool", "content": "1"}], "tools": TOOLS},
    ),
    "parts with values": (
        {
            "messages": [
                user([{"type": "text", "value": "q"}]),
                answer(
                    [{"type": "reasoning", "value": "r"}, {"type": "tool_call", "value": json.dumps(CALL)}]
                ),
            ],
            "tools": "[]",
        },
        {"messages": [user("q"), CALLING | {"reasoning_content": "r"}]},
    ),
    "preferred strings": ({"prompt": "q", "chosen": "a", "rejected": "b"}, SHORT_PAIR | PLAIN),
    "an explicit prompt": ({"prompt": EARLIER, "chosen": [answer("a")], "rejected": [answer("b")]}, PAIR),
    "a shared prompt": ({"chosen": [*EARLIER, answer("a")], "rejected": [*EARLIER, answer("b")]}, PAIR),
    "a shared prompt that is repeated": (
        {"prompt": "q", **SHORT_PAIR, "messages": EXCHANGE},
        SHORT_PAIR | {"messages": EXCHANGE},
    ),
    "sharegpt's preferences": (
        {"conversations": [said("human", "q")], "chosen": said("gpt", "a"), "rejected": said("gpt", "b")},
        SHORT_PAIR,
    ),
    "openai's preferences": (
        {
            "input": {"messages": EARLIER, "tools": json.loads(TOOLS)},
            "preferred_output": [answer("a")],
            "non_preferred_output": [answer("b")],
        },
        PAIR | {"tools": TOOLS},
    ),
    "transcripts": (
        {"chosen": "A: hi\nB: yes", "rejected": "A: hi\nB: yak"},
        {
            side: [{"role": "text", "content": "A: hi\nB:", "weight": 0}, {"role": "text", "content": rest}]
            for side, rest in (("chosen", " yes"), ("rejected", " yak"))
        },
    ),
    "unpaired": (
        {"messages": [*EARLIER, answer("a")], "kto_tag": False},
        {"messages": [*UNLEARNED, answer("a")], "label": False},
    ),
    "a label that is a class": (
        {"messages": [*EARLIER, answer("a")], "label": "tea"},
        {"messages": [*EARLIER, answer("a")], "label": "tea"},
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name, tmp_path):
    row, expected = FORMS[name]
    for source in (
        written(tmp_path / "rows.jsonl", [row]),
        pa.Table.from_pylist([row]) if name in AS_STRUCTS else [row],
    ):
        chats = textfeed.read(source).as_chat()
        assert list(chats) == [expected]
    assert chats.as_chat()[0].items() <= expected.items()


AS_STRUCTS = ("alpaca with everything", "messages", "sharegpt", "sharegpt's preferences", "unpaired")


def test_other_names_are_arguments():
    raw = textfeed.read([{"Q": "q", "A": "a", "good": 1, "system": "s"}])
    chats = raw.as_chat(prompt="q", completion="A", label="good", system=False)
    assert list(chats) == [{"messages": EXCHANGE, "label": True, "system": "s"} | PLAIN]
    problems = textfeed.read([{"question": "q", "answer": "4"}]).as_chat(prompt="question")
    assert list(problems) == [{"messages": [user("q")], "answer": "4"} | PLAIN]
    calls = textfeed.read([{"call": [said("customer", "q"), said("gpt", "a")], "tools": TOOLS}])
    assert list(calls.as_chat(messages="call", tools=False, roles={"customer": "user"})) == [
        {"messages": EXCHANGE}
    ]


TEXTS = st.text('a "\\\n\x00é😀{}', max_size=4)
SPEAKERS = st.sampled_from(["human", "gpt", "system", "observation", "user", "bot"])
SHAREGPT = st.builds(said, SPEAKERS, TEXTS) | st.builds(
    lambda value: said("gpt", value) | {"weight": 0}, TEXTS
)
OPTIONAL = {
    "input": TEXTS,
    "system": TEXTS,
    "history": st.lists(st.lists(TEXTS, min_size=2, max_size=2), max_size=1),
}
SINGLES = st.one_of(
    st.fixed_dictionaries({"prompt": TEXTS.filter(bool), "completion": TEXTS}, optional=OPTIONAL),
    st.fixed_dictionaries({"messages": st.lists(SHAREGPT | st.builds(user, TEXTS), min_size=1, max_size=3)}),
    st.fixed_dictionaries({"text": TEXTS}),
)
PAIRS = st.fixed_dictionaries(
    {"prompt": TEXTS.filter(bool), "chosen": TEXTS, "rejected": TEXTS}, optional=OPTIONAL
)


@settings(max_examples=80)
@given(st.lists(SINGLES, min_size=1, max_size=6) | st.lists(PAIRS, min_size=1, max_size=4))
def test_whole_columns_give_what_single_rows_do(rows):
    for row, found in zip(rows, textfeed.read(rows).as_chat(), strict=True):
        cells = {part: value for part, value in row.items() if value or part not in OPTIONAL}
        if "chosen" in row:
            assert [found["chosen"], found["rejected"]] == pair_of(cells, {})
        else:
            assert found["messages"] == conversation_of(cells, {})


def test_rows_do_not_depend_on_the_chunks_or_on_the_first_rows(tmp_path):
    names = ["alpaca with everything", "dolly", "messages", "a document", "sharegpt", "openai's functions"]
    singles = [FORMS[name][0] for name in names]
    rows = [{"instruction": "q" * 300_000, "output": "a"}, *singles * 3]
    chats = textfeed.read(written(tmp_path / "rows.jsonl", rows)).as_chat()
    chats.save(tmp_path / "small", Build(chunk_bytes=300))
    assert list(textfeed.open(tmp_path / "small")) == list(chats[:])
    assert chats["messages"] == [textfeed.read([row]).as_chat()[0]["messages"] for row in rows]


def test_it_is_cached_until_the_file_or_an_argument_changes(tmp_path):
    path = written(tmp_path / "rows.jsonl", [{"instruction": "q", "output": "a", "system": "s"}])

    def folder(**arguments):
        return textfeed.read(path).as_chat(**arguments).rows.store.folder

    first, chats = folder(), textfeed.read(path).as_chat()
    assert first == folder() != folder(system=False)
    written(path, [{"instruction": "q", "output": "a"}] * 2)
    assert chats["messages"] == [EXCHANGE] * 2


@pytest.mark.parametrize(
    ("row", "arguments", "message"),
    [
        ({"q": "q", "a": "a"}, {}, "no form with the columns 'q', 'a'. Say which column is which: messages="),
        (
            {"prompt": "q", "output": "a", "response": "b"},
            {},
            "'output', 'response'; name one, as in completion=",
        ),
        ({"prompt": "q", "output": "a", "messages": EXCHANGE}, {}, "Choose with messages= or with prompt="),
        ({"prompt": "q", "chosen": "a", "worse": "b"}, {}, "'worse' with rejected="),
        ({"prompt": "q"}, {"completion": "reply"}, "completion=: there is no column 'reply'"),
        ({**SHORT_PAIR, "good": True}, {"label": "good"}, "label= does not go with"),
        ({"text": "q", "summary": "a"}, {}, "no form with the columns 'text', 'summary'"),
        ({"prompt": "q", "reply": "a"}, {}, "Name one of 'reply' with completion="),
        ({"prompt": "q"}, {"prompt": True}, "prompt= is a column's name"),
        ({"prompt": "q"}, {"roles": ["user"]}, "roles= is a dict"),
    ],
)
def test_an_unclear_form_is_refused_at_once(row, arguments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        textfeed.read([row]).as_chat(**arguments)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("alpaca", {"instruction": "q"}, "the completion is missing"),
        ("alpaca", {"instruction": "", "output": "a"}, "the prompt is missing"),
        ("alpaca", {"instruction": "q", "output": "a", "history": [["p"]]}, "a history is a list of"),
        ("sharegpt", {"conversations": [said("narrator", "q")]}, "a message is from 'narrator'"),
        ("sharegpt", {"conversations": [said("function_call", "add(1)")]}, "a tool call is JSON"),
        (
            "sharegpt",
            {"conversations": [said("system", "t")], "system": "s"},
            "the system prompt 's' differs",
        ),
        ("sharegpt", {"conversations": [said("gpt", "a")], "tools": "add"}, "the tools of a conversation"),
        ("messages", {"prompt": EXCHANGE, "completion": [answer("b")]}, "the prompt ends with an answer"),
        ("preferred strings", {"prompt": "q", "chosen": "a"}, "the rejected answer is missing"),
        (
            "a shared prompt",
            {"chosen": EXCHANGE, "rejected": [user("r"), answer("a")]},
            "chosen and rejected begin",
        ),
    ],
)
def test_a_bad_row_is_named_or_skipped(good, bad, cause, tmp_path):
    row, expected = FORMS[good]
    path = written(tmp_path / "rows.jsonl", [row, row, bad, row])
    with pytest.raises(DataError, match=f"rows.jsonl, line 3: {cause}"):
        list(textfeed.read(path).as_chat())
    chats = textfeed.read(path, skip_bad_rows=True).as_chat()
    assert list(chats) == [expected] * 3
    assert chats.report.skipped == 1 and json.loads(chats.report.skipped_file.read_text())["line"] == 3
