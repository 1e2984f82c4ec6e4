import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from tests.cleaning.reference import contaminated, matches_of
from textfeed import Build, Text, UsageError

TEXTS = st.lists(
    st.sampled_from(["a ", "A,", "b\n", "bb ", "longerthaneight ", "中", "文", "? "]), max_size=14
).map("".join)


def texts(values, column="text"):
    return textfeed.read([{column: value} for value in values])


@settings(max_examples=30)
@given(
    st.lists(TEXTS, min_size=1, max_size=25),
    st.lists(TEXTS.filter(bool), min_size=1, max_size=5),
    st.integers(1, 6),
)
def test_it_equals_a_plain_loop(rows, items, n):
    result = texts(rows).decontaminate("text", against=texts(items, "question"), n=n)
    expected = contaminated(rows, items, n)
    assert matches_of(result) == expected
    assert result["text"] == [text for row, text in enumerate(rows) if row not in expected]


def test_large_benchmarks_take_several_passes_with_the_same_result(monkeypatch):
    rng = random.Random(0)
    rows, items = ([" ".join(rng.choices("abcdefgh", k=9)) for _ in range(count)] for count in (100, 60))
    monkeypatch.setattr("textfeed.cleaning.contamination._INDEXED_BYTES", 500)
    monkeypatch.setattr("textfeed.cleaning.texts._PART_BYTES", 100)
    result = texts(rows).decontaminate("text", Build(chunk_bytes=1000), against=texts(items), n=4)
    assert matches_of(result) == contaminated(rows, items, 4)


def test_every_planted_gsm8k_question_is_found(shared_data):
    path = shared_data / "gsm8k" / "test.jsonl"
    questions = [json.loads(line)["question"] for line in path.read_text("utf-8").splitlines()]
    news = textfeed.read(shared_data / "ag_news" / "test.csv", names=["label", "title", "text"])["text"]
    changes = [str, str.upper, lambda text: text.replace(" ", "\n "), lambda text: text.replace(",", " ;")]
    planted = [f"{news[row]} Q: {changes[row % 4](text)} A:" for row, text in enumerate(questions)]
    result = texts(planted + news).decontaminate("text", against=textfeed.read(path))
    assert result["text"] == news
    assert sum(row == item for row, item in matches_of(result).items()) > 0.99 * len(questions)


def test_conversations_on_either_side():
    question = "What is the capital of Peru?"

    def chat(text):
        return [
            {"role": "user", "content": [{"type": "text", "text": text}]},
            {"role": "assistant", "content": "Lima"},
        ]

    chats = texts([chat("Hello"), chat(f"Tell me:\n{question}")], "messages")
    assert matches_of(chats.decontaminate("messages", against=texts([question]))) == {1: 0}
    plain = texts(["The user and the assistant went to Lima", question.lower()])
    assert matches_of(plain.decontaminate("text", against=texts([chat(question)], "messages"))) == {1: 0}


def test_an_items_label_and_short_answer_remove_nothing():
    item = {"id": 7, "question": "Who wrote Emma?", "choices": ["Austen", "A ghost"], "answer": "A"}
    long = {"id": 8, "question": "Why is the sky blue?", "choices": [], "answer": "Light scatters. " * 9}
    rows = ["A ghost", "Austen, a writer", "So who wrote Emma, then?", "why is the sky blue"]
    assert matches_of(texts(rows).decontaminate(against=textfeed.read([item, long]))) == {2: 0, 3: 1}


def test_a_run_stays_within_one_text_and_a_list_of_words_is_one():
    rows = [
        {"a": "one two", "b": ["three four"]},
        {"a": None, "b": ["One", "two", "three"]},
        {"a": "one two three"},
    ]
    assert list(matches_of(textfeed.read(rows).decontaminate(against=texts(["one two three"])))) == [1, 2]


def test_mistakes_that_would_hide_a_leak():
    data = texts(["a b"])
    for against, message in [
        (texts(["a b"]).encode(text=Text()), "before `encode`"),
        (texts([1]), "no text"),
        (textfeed.read([]), "no text"),
        ([], "at least one"),
    ]:
        with pytest.raises(UsageError, match=message):
            data.decontaminate("text", against=against)
    with pytest.raises(UsageError, match="is encoded"):
        data.encode(text=Text()).decontaminate("text", against=data)
    with pytest.raises(UsageError, match="at least 1"):
        data.decontaminate("text", against=data, n=0)
