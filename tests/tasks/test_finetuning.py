import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import DataError, Label, Loader, Number, Text, UsageError
from textfeed.tasks import QA, Classify, MaskedLM, Tag

UNCACHED = textfeed.Build(cache=False)
WORDS = st.text("abc", min_size=1, max_size=7)


def spelled(text, ids):
    return " ".join(text.vocab.decode(ids)).replace(" ##", "")


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=9), st.integers(5, 12))
def test_the_longer_text_loses_tokens(wordpiece, lengths, seq_length):
    text = Text(wordpiece)
    rows = [{"a": "a " * first, "b": "b " * second, "label": 1} for first, second in lengths]
    data = textfeed.read(rows).encode(UNCACHED, a=text, b=text, label=Label())
    (batch,) = Loader(data, 9, task=Classify("a", "b", seq_length=seq_length))
    for line, (first, second) in enumerate(lengths):
        while first + second + 3 > seq_length:
            first, second = (first - 1, second) if first > second else (first, second - 1)
        padding = batch["input_ids"].shape[1] - first - second - 3
        tokens = ["[CLS]", *"a" * first, "[SEP]", *"b" * second, "[SEP]", *["[PAD]"] * padding]
        assert text.vocab.decode(batch["input_ids"][line]) == tokens
        assert (
            batch["token_type_ids"][line].tolist() == [0] * (first + 2) + [1] * (second + 1) + [0] * padding
        )
    assert batch.truncated == np.sum(lengths) + 3 * len(lengths) - batch["attention_mask"].sum()


def test_the_text_says_which_end_is_cut(wordpiece):
    text = Text(wordpiece, max_length=6, truncate_side="left")
    data = textfeed.read([{"text": "a b c d e f"}]).encode(text=text)
    for seq_length, kept in ((9, "c d e f"), (5, "d e f")):
        (batch,) = Loader(data, 1, task=Classify(label=None, seq_length=seq_length))
        assert spelled(text, batch["input_ids"][0]) == f"[CLS] {kept} [SEP]"
        assert batch.truncated == 6 - len(kept.split()) and set(batch) == {"input_ids", "attention_mask"}


@pytest.mark.parametrize(
    ("feature", "given", "expected", "terms"),
    [
        (Label(unlabelled=-1), [1, -1, 0], [1, -100, 0, -100], 2),
        (Number("int64"), [5, 2, 3], [5.0, 2.0, 3.0, 0.0], 3),
        (Label(), [["x", "y"], [], ["y"]], [[1.0, 1.0], [0.0, 0.0], [0.0, 1.0], [0.0, 0.0]], 3),
    ],
)
def test_kinds_of_label(wordpiece, feature, given, expected, terms):
    data = textfeed.read([{"text": "a", "label": each} for each in given]).encode(
        text=Text(wordpiece), label=feature
    )
    batches = [next(iter(Loader(data, 2, task=Classify(), rank=rank, world_size=2))) for rank in range(2)]
    assert repr(np.concatenate([batch["labels"] for batch in batches]).tolist()) == repr(expected)
    assert batches[0].loss_tokens == terms


def classified(wordpiece, rows, feature):
    return textfeed.read([{"text": "a", "label": row} for row in rows]).encode(
        text=Text(wordpiece), label=feature
    )


@pytest.mark.parametrize("make_feature", [Label, Number, lambda: Label(["x", "y", "z"])])
@pytest.mark.parametrize(
    "rows", [[[1, 0, 0], [0, 0, 1]], [[1.0, 1.0, 0.0], [0.0, 0.0, 0.0]], [[1, 0, 0], [0.25, 0.25, 0.5]]]
)
def test_case_51_multi_hot_and_soft_labels(wordpiece, tmp_path, make_feature, rows):
    for _ in range(2):  # The second comes from the cache.
        train = classified(wordpiece, rows, make_feature())
    train.save(tmp_path / "train")
    dev = classified(wordpiece, rows, train.features["label"])
    for data in (train, textfeed.open(tmp_path / "train"), dev):
        (batch,) = Loader(data, 2, task=Classify())
        assert (batch["labels"].tolist(), batch["labels"].dtype) == (rows, np.float32)
    assert textfeed.inspect(train, task=Classify()).batches


@pytest.mark.parametrize(
    ("rows", "feature", "expected"),
    [
        ([[1, 0], [0, 1]], Label(), [[1, 0], [0, 1]]),
        ([[True, False, False]], Label(), [[1, 0, 0]]),
        ([[1, -1, -1]], Label([-1, 1]), [[1, 0, 0]]),
        (["0,1,0"], Label(lists=","), [[0, 1, 0]]),
        (["[0.5 0.5]"], Label(lists=True), [[0.5, 0.5]]),
        ([[0, 1], [1]], Label(), [[1, 1], [0, 1]]),
        ([[0, 1], [1, 2]], Label(), [[1, 1, 0], [0, 1, 1]]),
        ([[0, 1], [1, 0]], Label(["x", "y", "z"]), [[1, 1, 0], [1, 1, 0]]),
        ([["x", "y"]], Label(["x", "y"]), [[1, 1]]),
    ],
)
def test_case_51_the_whole_column_tells_multi_hot_rows_from_lists_of_classes(
    wordpiece, rows, feature, expected
):
    train = classified(wordpiece, rows, feature)
    assert next(iter(Loader(train, 2, task=Classify())))["labels"].tolist() == expected
    dev = classified(wordpiece, rows[:1], train.features["label"])
    assert next(iter(Loader(dev, 2, task=Classify())))["labels"].tolist() == expected[:1]


@pytest.mark.parametrize(
    ("rows", "feature", "cause"),
    [
        ([[0.5, 0.5], [1.0]], Number(), "row 1.* has 2 values in other rows"),
        ([[1], [0, 0, 1]], Label(), "row 1.* looks multi-hot"),
        ([[0, 0, 1], [0, -1, 1]], Label(unlabelled=-1), "row 1.* is unlabelled"),
        ([[0, 2], [-1]], Label(unlabelled=-1), "row 1.* is unlabelled"),
        ([0.9, 0.1], Label(), r"probabilities.*Number\(\)"),
    ],
)
def test_case_51_rows_that_have_no_right_target(wordpiece, rows, feature, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        list(Loader(classified(wordpiece, rows, feature), 2, task=Classify()))


def test_classes_come_back_in_order(make, small_windows):
    data = make([row % 7 for row in range(50)])
    loader = Loader(data, 4, task=Classify(label="y"), bucket=True, shuffle=True)
    assert loader.restore_order([label for batch in loader for label in batch["labels"]]) == data["y"]


@settings(max_examples=20)
@given(st.lists(st.lists(WORDS | st.sampled_from(["a.b", "\u200b", "é"]), max_size=9), max_size=20))
def test_each_word_has_its_tag_at_its_first_piece(wordpiece, small_windows, sentences):
    text, sentences = Text(wordpiece, align="words"), [["a"], *sentences]
    rows = [{"tokens": words, "tags": list(range(len(words)))} for words in sentences]
    data = textfeed.read(rows).encode(UNCACHED, tokens=text, tags=Label(range(9)))
    found = []
    for batch in Loader(data, 3, task=Tag(seq_length=7), shuffle=True):
        assert batch["input_ids"].shape[1] <= 7 and batch.loss_tokens == (batch["labels"] >= 0).sum()
        assert np.array_equal(batch.origins, np.maximum(batch["labels"], -1))
        for row, ids, origins in zip(batch.rows, batch["input_ids"], batch.origins, strict=True):
            firsts, end = np.flatnonzero(origins >= 0), ids.tolist().index(text.vocab["[SEP]"])
            pieces = np.split(ids[:end], firsts)[1:]
            found += [(row, word, part.tolist()) for word, part in zip(origins[firsts], pieces, strict=True)]
    assert sorted(found) == [
        (row, number, text.encode(word)[:5] or [text.unk_id])
        for row, words in enumerate(sentences)
        for number, word in enumerate(words)
    ]


def test_tags_with_a_word_vocabulary():
    rows = [{"tokens": ["a", "b", "c"], "tags": ["x", "y", "x"]}]
    data = textfeed.read(rows).encode(tokens=Text(start="<s>"), tags=Label())
    (batch,) = Loader(data, 2, task=Tag(seq_length=3))
    assert batch["labels"].tolist() == [[-100, 0, 1], [-100, 0, -100]]


def test_tags_of_words_that_have_no_piece(tmp_path):
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}  # It has no unknown token.
    (path := tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": model}))
    rows = [{"tokens": words, "tags": [1] * len(words)} for words in (["a", "x"], ["x"], ["x", "b"])]
    data = textfeed.read(rows).encode(tokens=Text(path, align="words"), tags=Label())
    (batch,) = Loader(data, 3, task=Tag())
    assert (batch["labels"].tolist(), batch.origins.tolist()) == ([[1], [-100], [1]], [[0], [-1], [1]])


def test_mistakes_in_tagging(wordpiece):
    raw = textfeed.read([{"tokens": ["a"], "tags": [0]}, {"tokens": ["a", "bc"], "tags": [0, 0, 1]}])
    with pytest.raises(UsageError, match='align="words"'):
        Loader(raw.encode(tokens=Text(wordpiece), tags=Label()), 2, task=Tag())
    data = raw.encode(tokens=Text(wordpiece, align="words"), tags=Label())
    with pytest.raises(UsageError, match="row 1: it has 2 words but 3 tags"):
        list(Loader(data, 2, task=Tag()))
    with pytest.raises(UsageError, match="row 1: 'tokens' was changed"):
        list(Loader(data.map(lambda row: {"tokens": row["tokens"][:1]}), 2, task=Tag(tags=None)))
    with pytest.raises(DataError, match="a list of words"):
        textfeed.read([{"text": "a b"}]).encode(text=Text(wordpiece, align="words"))


CONTEXT = "Aa (Bbb), 😀 cé d\u0301  ee f g hh. I j Kk l"


def questions(wordpiece, answers):
    text = Text(wordpiece, align="characters")
    rows = [{"question": "w h o?", "context": CONTEXT, "answers": each} for each in answers]
    return textfeed.read(rows).encode(UNCACHED, question=text, context=text)


def perfect(batch):
    positions = np.arange(batch["input_ids"].shape[1])
    # A window without the answer is less sure of itself than one with it.
    logits = ((batch[key][:, None] == positions) * (1 + (positions > 0)) * 5.0 for key in QA.targets)
    return batch, *logits


@pytest.mark.parametrize("as_lists", [True, False])
def test_answers_come_back_as_they_were_typed(wordpiece, tmp_path, small_windows, as_lists):
    texts = ["Aa", "Bbb", "(Bbb),", "😀", "cé d\u0301", "ee f g", "Kk l", ""]
    spans = [[{"text": each, "answer_start": CONTEXT.index(each)}] * bool(each) for each in texts]
    if as_lists:
        spans = [{key: [each[key] for each in found] for key in ("text", "answer_start")} for found in spans]
    questions(wordpiece, spans).select(["question", "context", "answers"]).save(tmp_path / "saved")
    data, task = textfeed.open(tmp_path / "saved"), QA(seq_length=13, doc_stride=2, max_question=3)
    assert set(data.features) == {"question", "context"}
    batches = [batch for rank in range(2) for batch in Loader(data, 3, task=task, rank=rank, world_size=2)]
    answers = task.best_answers(data, map(perfect, batches), null_threshold=0)
    assert [answer.text for answer in answers.values()] == texts
    assert all(CONTEXT[answer.start : answer.end] == answer.text for answer in answers.values())


@pytest.mark.parametrize(
    ("context", "answer", "tokens"),
    [
        ("वह आलू बेचती है", "आलू", "आ ##ल ##ू"),
        ("tag sowelovetea🙂 we love tea today", "we love tea", "we love tea"),
        ("tea 龘龖 [UNK] 🙂x, ẞ we", "龖 [UNK] 🙂x", "[UNK] [UNK] [UNK]"),
    ],
)
def test_case_55_56_spans_with_vowel_signs_and_unknown_words(tmp_path, context, answer, tokens):
    vocab = "[PAD] [UNK] [CLS] [SEP] [MASK] आ ##ल ##ू A The tag we love tea today ,"
    (path := tmp_path / "vocab.txt").write_text(vocab.replace(" ", "\n"), "utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    text = Text(path, align="characters")
    row = {
        "question": "A",
        "context": context,
        "answers": {"text": answer, "answer_start": context.index(answer)},
    }
    data, task = textfeed.read([row]).encode(question=text, context=text), QA()
    (batch,) = Loader(data, 1, task=task)
    span = batch["input_ids"][0, batch["start_positions"][0] : batch["end_positions"][0] + 1]
    assert text.vocab.decode(span) == tokens.split()
    assert task.best_answers(data, [perfect(batch)])[0].text == answer


def test_windows_cover_the_context(wordpiece):
    data = questions(wordpiece, [None])
    (batch,) = Loader(data, 20, task=QA(answers=None, seq_length=17, doc_stride=6, max_question=4))
    context = data[0]["context"]
    windows = [origins[origins >= 0].tolist() for origins in batch.origins]
    assert windows == [list(range(start, min(start + 10, len(context)))) for start in (0, 6, 12, 18)]
    assert np.array_equal(batch["input_ids"][batch.origins >= 0], context[np.concatenate(windows)])


def test_a_long_context_is_not_copied_for_each_window(wordpiece):
    text, context = Text(wordpiece, align="characters"), "a " * 40_000 + "b"
    rows = [{"question": "a", "context": context, "answers": {"text": "b", "answer_start": 80_000}}]
    data = textfeed.read(rows).encode(question=text, context=text)
    task = QA(seq_length=44, doc_stride=40, max_question=1)

    def answer():
        return task.best_answers(data, map(perfect, Loader(data, 2000, task=task)), max_tokens=1)[0]

    assert answer().start == 80_000  # Its imports and kernels are not to be measured.
    tracemalloc.start()
    try:
        answer()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000_000  # The ids alone would take 80 MB in 1,000 copies.


@pytest.mark.parametrize(
    ("answer", "message"),
    [({"text": "Bbb", "answer_start": 3}, "has '\\(Bb', not the answer 'Bbb'"), ("Bbb", '"answer_start"')],
)
def test_a_wrong_answer_names_its_row(wordpiece, answer, message):
    with pytest.raises(DataError, match=f"row 1, column 'answers': .*{message}"):
        list(Loader(questions(wordpiece, [None, answer]), 2, task=QA()))


def test_answers_are_looked_up_only_in_the_batches_dataset(wordpiece):
    text, task = Text(wordpiece, align="characters"), QA(answers=None)
    raw = textfeed.read([{"question": "a", "context": each} for each in ("b c", "d e", "f g h")])
    data = raw.encode(question=text, context=text)
    (batch,) = Loader(data, 3, task=task)
    logits = np.zeros(batch["input_ids"].shape)
    for other in (data[:2], data[::-1], data[[1, 0, 2]], raw, textfeed.mix([data])):
        with pytest.raises(UsageError, match="the encoded dataset that"):
            task.best_answers(other, [(batch, logits, logits)])
    with pytest.raises(UsageError, match="not plain dicts"):
        task.best_answers(data, [(dict(batch), logits, logits)])


def test_a_source_without_answers_is_not_taken_as_unanswerable(wordpiece):
    data = questions(wordpiece, [{"text": "Aa", "answer_start": 0}])
    with pytest.raises(UsageError, match="has no column 'answers'"):
        Loader(textfeed.mix([data, data.select(["question", "context"])]), 2, task=QA())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda data: Classify("context", "label"), "write Classify\\('context', label='label'\\)"),
        (lambda data: MaskedLM(mask_token=103), "a token as a string"),
        (lambda data: MaskedLM(seq_length=2**63 - 1), "seq_length= is a number of tokens up to"),
        (lambda data: QA(doc_stride=10**30), "doc_stride= is a number of tokens up to"),
        (lambda data: list(Loader(data, max_tokens=9, task=QA())), "lower the task's seq_length="),
        (lambda data: list(Loader(data, 1, bucket=[9], task=QA())), "lower the task's seq_length="),
    ],
)
def test_first_attempts_get_advice(wordpiece, attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt(questions(wordpiece, [None]))
