"""Templates that show the date."""

import datetime
import json
import pickle
import types

import pytest

import textfeed
from textfeed import Build, Loader, Text, UsageError
from textfeed.encoding.chat import codec as chat
from textfeed.tasks import Chat

# The months differ in their number of tokens, too.
TEMPLATE = (
    "{{ strftime_now('%B %d') }} {% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}.{% endgeneration %}{% else %}{{ m.content }}{% endif %} {% endfor %}"
)
FIRST, NEXT = datetime.date(2031, 1, 31), datetime.date(2031, 2, 1)


@pytest.fixture
def on(monkeypatch, tmp_path):
    model = {"type": "BPE", "vocab": {chr(32 + at): at for at in range(95)}, "merges": []}
    tokenizer = tmp_path / "tokenizer.json"
    tokenizer.write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model}))
    roles = ("user", "assistant")
    rows = [
        {"id": at, "messages": [{"role": role, "content": "ab"[at % 2] * (at + 1)} for role in roles]}
        for at in range(30)
    ]

    def encoded(day, *build):
        clock = types.SimpleNamespace(date=types.SimpleNamespace(today=lambda: day))
        monkeypatch.setattr(chat, "datetime", clock)
        return textfeed.read(rows).encode(*build, messages=Text(tokenizer, chat_template=TEMPLATE))

    return encoded


STEPS = {
    "encoded": lambda data: data,
    "filtered by length": lambda data: data.filter(lambda row: len(row["messages"]) < 70),
    "split and selected": lambda data: data.split(0.8)[0].select("messages")[2:],
    "encoded further": lambda data: data.encode(id=textfeed.Label()),
    "mixed": lambda data: textfeed.mix([data[:10], data[10:]], [1, 1]),
}


def loader_of(data):
    return Loader(data, 2, task=Chat(seq_length=128, packing="best_fit"), shuffle=True)


def ids(batches):
    return [batch["input_ids"].tolist() for batch in batches]


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("steps", STEPS)
def test_case_47_a_run_keeps_the_date_that_it_began_on(on, steps, cache):
    build = () if cache else (Build(cache=False),)
    first = loader_of(STEPS[steps](on(FIRST, *build)))
    next(running := iter(first))
    state, expected = json.loads(json.dumps(first.state_dict())), ids(running) + ids(first)
    for day in (NEXT, NEXT.replace(year=2032)):
        later = loader_of(STEPS[steps](on(day, *build)))
        assert ids(later.at_epoch(1)) != ids(first.at_epoch(1))
        later.load_state_dict(state)
        state, copy = later.state_dict(), pickle.loads(pickle.dumps(later))
        assert ids(later) + ids(later) == ids(copy) + ids(copy) == expected


def test_case_47_a_copy_that_was_saved_on_another_day_is_refused(on, tmp_path):
    state = loader_of(on(FIRST)).state_dict()
    on(NEXT).save(tmp_path / "data")
    with pytest.raises(UsageError, match="the date 2031-01-31"):
        loader_of(textfeed.open(tmp_path / "data")).load_state_dict(state)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:os.fork", "ignore::UserWarning")
def test_case_47_workers_that_restore_a_state_keep_its_date(on):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    before, after = (
        stateful(loader_of(on(day)), batch_size=None, num_workers=2, multiprocessing_context="fork")
        for day in (FIRST, NEXT)
    )
    next(running := iter(before))
    after.load_state_dict(before.state_dict())
    assert ids(after) + ids(after) == ids(running) + ids(before)


@pytest.mark.parametrize("cache", [True, False])
def test_a_changed_run_keeps_the_date_of_kept_and_removed_sources(on, cache):
    data = on(FIRST, Build(cache=cache))
    before = loader_of(textfeed.mix({"a": data[:12], "b": data[12:]}))
    batches = iter(before)
    seen = [next(batches), next(batches)]
    data = on(NEXT, Build(cache=cache))
    after = loader_of(data[12:])
    assert "source 'a' was removed" in after.continue_from(before.state_dict(), removed=[data[:12]])
    rest = list(after)
    rows = [row for batch in seen for row in batch.rows[batch.sources == 1]]
    assert sorted([*rows, *(row for batch in rest for row in batch.rows)]) == list(range(18))
    assert {batch["input_ids"][0, 0] for batch in [*seen, *rest]} == {ord("J") - 32}
