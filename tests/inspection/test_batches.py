"""Padding and sample batches against what a loader really gives."""

import numpy as np
import pytest

import textfeed
from textfeed import Label, Loader, Text, UsageError, tasks
from textfeed.inspection import inspect

TEMPLATE = (
    "{% for m in messages %}[CLS] {{ m.content }} [SEP] {% endfor %}{{ '[CLS] ' * add_generation_prompt }}"
)


def roles_of(matrix):
    return np.array([[role for role, count in runs for _ in range(count)] for runs in matrix.runs])


def marked(line, role="loss"):
    return [(piece.text, piece.target) for piece in line.pieces if piece.role == role]


@pytest.fixture
def data(messy):
    rows = [row | {key: row[key] or "" for key in ("text", "pair")} for row in messy(300, 0)]
    text = Text(min_freq=5, specials=["<mask>"], end="</s>", pad="</s>")
    return textfeed.read(rows).encode(text=text, pair=text, label=Label(unlabelled=""))


def test_without_a_task(data):
    found = inspect(data, batch_size=7).batches
    for plan, bucket in zip(found.plans, (False, True), strict=True):
        batches = list(Loader(data, 7, shuffle=True, bucket=bucket))
        assert plan.batches == len(batches)
        assert plan.cells == sum(each["text"].size + each["pair"].size for each in batches)
        assert plan.tokens == sum(each["text_lengths"].sum() + each["pair_lengths"].sum() for each in batches)
        for matrix in plan.sample:
            ids, roles = batches[0][matrix.key], roles_of(matrix)
            assert (roles != "padding").sum(axis=1).tolist() == batches[0][f"{matrix.key}_lengths"].tolist()
            assert np.array_equal(roles == "unknown", ids == data.features["text"].unk_id)
            tokens = [piece.text for piece in matrix.lines[0].pieces if piece.text]
            assert tokens == data.features["text"].vocab.decode(ids[0])[: len(tokens)]
            names = [*data.features["label"].names, "unlabelled"]
            assert [line.label for line in matrix.lines] == [names[n] for n in batches[0]["label"][:4]]


@pytest.mark.parametrize(
    "task",
    [
        tasks.CausalLM("text", 16, packing=None, overflow="truncate"),
        tasks.MaskedLM("text", 24),
        tasks.Classify("text", "pair", seq_length=20),
    ],
)
def test_padded_tasks(data, task):
    found = inspect(data, task=task, batch_size=8).batches
    for plan, bucket in zip(found.plans, (False, True), strict=True):
        batches = list(Loader(data, 8, shuffle=True, bucket=bucket, task=task))
        masks = [each["attention_mask"] for each in batches]
        assert (plan.cells, plan.tokens) == (sum(m.size for m in masks), sum(m.sum() for m in masks))
        assert found.truncated == sum(each.truncated for each in batches)
        roles = roles_of(plan.sample[0])
        assert np.array_equal(roles != "padding", masks[0])
        if not isinstance(task, tasks.Classify):
            assert np.array_equal(roles == "loss", batches[0]["labels"] != -100)


def test_hidden_tokens_show_what_they_were(data):
    task = tasks.MaskedLM("text", 24)
    labels = next(iter(Loader(data, 32, shuffle=True, task=task)))["labels"]
    for line, own in zip(inspect(data, task=task).batches.plans[0].sample[0].lines, labels, strict=False):
        assert [target for _, target in marked(line)] == data.features["text"].vocab.decode(own[own >= 0])


def test_packed_padding_is_told_from_an_end_token_with_its_id():
    rows = [{"text": "a b c"}, {"text": "d"}]
    report = inspect(rows, Text(end="</s>", pad="</s>"), task="causal-lm", seq_length=8)
    (plan,) = report.batches.plans
    assert (plan.name, plan.cells, plan.tokens) == ("packed", 8, 6)
    roles = roles_of(plan.sample[0])[0].tolist()
    assert (roles.count("loss"), roles.count("text"), roles[-2:]) == (4, 2, ["padding"] * 2)


def test_seq2seq_has_its_loss_on_the_target(data):
    sources, targets = inspect(data, task=tasks.Seq2Seq("text", "pair")).batches.plans[0].sample
    assert "loss" not in roles_of(sources)
    assert set(roles_of(targets).flat) == {"loss", "padding"}


def test_tags(wordpiece):
    report = inspect([{"tokens": ["the", "hens"], "tags": ["O", "BIRD"]}], wordpiece(), task="tag")
    (line,) = report.batches.plans[0].sample[0].lines
    assert marked(line) == [("the", "O"), ("hen", "BIRD")]
    assert marked(line, "special") == [("[CLS]", None), ("[SEP]", None)]
    assert report.labels[0].splits["memory"].counts == {"BIRD": 1, "O": 1}


def test_an_answer_deep_in_a_long_line_is_shown(wordpiece):
    context = "the " * 150 + "a hens" + " the" * 150
    row = {"context": context, "question": "who?", "answers": [{"text": "a hens", "answer_start": 600}]}
    (line,) = inspect([row], wordpiece(), task="qa").batches.plans[0].sample[0].lines
    assert marked(line) == [("a", "start"), ("##s", "end")]
    assert sum(piece.count for piece in line.pieces) == 308 > 3 * len(line.pieces)


def test_a_long_line_of_many_runs_is_cut_short_and_counted(wordpiece):
    rows = [{"text": "the hen " * 200}, {"text": "a hen " * 150}]
    for line in inspect(rows, wordpiece(), task="masked-lm").batches.plans[0].sample[0].lines:
        assert sum(piece.count for piece in line.pieces) == 402 > 3 * len(line.pieces)


def test_chat(wordpiece):
    pytest.importorskip("jinja2")
    rows = [
        {"messages": [{"role": "user", "content": "who?"}, {"role": "assistant", "content": "a hen"}]}
    ] * 2
    text = wordpiece(chat_template=TEMPLATE)
    report = inspect(rows, text, task="chat")
    assert [token for token, _ in marked(report.batches.plans[0].sample[0].lines[0])] == ["a", "hen", "[SEP]"]
    assert report.repeats.duplicates["memory"].rows == 1

    short = inspect(rows, text, task="chat", seq_length=4)
    assert short.findings[0].kind == "refused" and "it takes 8 tokens" in short.findings[0].advice
    with pytest.raises(UsageError, match="holds conversations, which need a chat model's tokenizer="):
        inspect(rows)


def test_a_giant_row_shrinks_the_sample_and_not_the_figures(monkeypatch):
    monkeypatch.setattr("textfeed.inspection.batches._SAMPLE_CELLS", 2000)
    (plan, _) = inspect([{"text": "a"}] * 31 + [{"text": "a " * 1000}]).batches.plans
    assert (plan.cells, plan.sample[0].shape[0]) == (32_000, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "nli"}, "task= is 'causal-lm'"),
        ({"task": "qa"}, "takes two text columns"),
        ({"task": tasks.BPTT()}, "but BPTT"),
        ({"task": tasks.CausalLM("body")}, "needs 'body' encoded"),
        ({"seq_length": 8}, "goes with a name in task="),
        ({"features": "split"}, "features= is a Text"),
        ({"features": {"text": Label()}}, "needs a Text"),
        ({"batch_size": 0}, "batch_size="),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        inspect([{"text": "a"}], **options)


def test_a_users_task():
    class Choices(tasks.Task):
        def __init__(self, key):
            self.key, self.table, self.seq_length = key, np.arange(3), "any"

        def collate(self, samples, rng):
            pairs = zip(samples["text"], samples["sentinel"], strict=True)
            sequences = [each for ids, sentinel in pairs for each in (ids, [sentinel])]
            return {self.key: samples.pad(sequences).reshape(len(samples), 2, -1), "labels": samples["label"]}

    rows = [{"text": "a b", "label": 0, "sentinel": 1000}]
    features = {"text": Text(), "label": Label()}
    report = inspect(rows, features, task=Choices("input_ids"))
    (matrix,) = report.batches.plans[0].sample
    assert [[piece.text for piece in line.pieces] for line in matrix.lines] == [["a", "b"], ["#1000", None]]
    assert "for Choices." in str(report) and "#1000" in report.to_json()
    (plan, _) = inspect(rows, features, task=Choices("other")).batches.plans
    assert (plan.tokens, plan.sample) == (2, [])
