"""Loops that know nothing of our rules."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import BPTT, CausalLM, MaskedLM


def rows(batches):
    return [batch.rows.tolist() for batch in batches]


def restored(make_loader, loader):
    other = make_loader()
    other.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    return other


@pytest.fixture
def fresh(make):
    dataset = make([1] * 40)
    return lambda **options: Loader(dataset, 4, **{"shuffle": True} | options)


@pytest.mark.parametrize("epochs", [0, 1])
def test_case_41_a_look_before_or_between_epochs_leaves_the_state(fresh, epochs):
    loader = fresh()
    for _ in range(epochs):
        list(loader)
    before = loader.state_dict()
    next(iter(loader))
    assert loader.state_dict() == before
    assert rows(restored(fresh, loader)) == rows(loader) == rows(fresh().at_epoch(epochs))


@pytest.mark.parametrize(("looks", "batches"), [(1, 1), (5, 1), (1, 2)])
@pytest.mark.parametrize("step", [1, 2, 10])
def test_case_41_a_callback_looks_in_mid_epoch(fresh, step, looks, batches):
    loader = fresh()
    running = iter(loader)
    for _ in range(max(step, batches)):
        next(running)
    for _ in range(looks):
        list(itertools.islice(loader, batches))
    other = restored(fresh, loader)
    live = rows(running) + rows(loader) + rows(loader)
    assert rows(itertools.islice(itertools.chain(other, other, other), len(live))) == live
    assert loader.epoch == (3 if batches == 1 else 4)


def test_a_whole_pass_in_mid_epoch_is_in_later_states(fresh):
    loader = fresh()
    running = iter(loader)
    next(running), next(running), list(loader), next(running)
    other = restored(fresh, loader)
    assert rows(other) + rows(other) == rows(running) + rows(loader)


def endless(loader):
    while True:
        yield from loader


@pytest.mark.parametrize("step", [0, 1, 4, 9])
@pytest.mark.parametrize("wrap", [iter, endless])
def test_case_41_a_state_after_an_evaluation_in_mid_epoch_is_the_outer_loops(fresh, wrap, step):
    loader, live = fresh(), []
    for number, batch in enumerate(itertools.islice(wrap(loader), 10)):
        live.append(batch)
        if number == step:
            list(loader)
            other = restored(fresh, loader)
    live = live[step + 1 :] + list(loader)
    assert rows(itertools.islice(endless(other), len(live))) == rows(live)


def test_case_41_so_it_is_where_the_outer_loop_calls_next(fresh):
    loader, live = fresh(), []
    batches = endless(loader)
    while len(live) < 25:
        live.append(next(batches))
        if len(live) == 14:
            list(loader)
            other = restored(fresh, loader)
    assert rows(itertools.islice(endless(other), 11)) == rows(live[14:])


def test_an_iterator_that_a_loop_has_left_open_is_not_resumed(fresh):
    loader = fresh()
    kept = iter(loader)
    for _ in range(5):
        next(kept)
    for _ in itertools.islice(kept, 2):
        pass
    for _ in range(2):
        list(loader)
        assert rows(restored(fresh, loader)) == rows(loader.at_epoch(loader.epoch))


def test_an_iterator_that_is_kept_holds_no_epoch_back(fresh):
    loader, reference = fresh(), fresh()
    kept = iter(loader)
    for _ in range(3):
        next(kept)
        assert rows(loader) == rows(reference)
        assert restored(fresh, loader).epoch == loader.epoch == reference.epoch


def test_case_42_a_new_iterator_for_each_step_goes_through_the_epochs(fresh, small_windows):
    loader, reference = fresh(), fresh()
    expected = rows(batch for _ in range(6) for batch in reference)
    assert rows(next(iter(loader)) for _ in range(3)) == expected[:1] * 3
    for batch in expected[1:48]:
        assert rows([next(iter(restored(fresh, loader))), next(iter(loader))]) == [batch] * 2
    other = restored(fresh, loader)
    assert rows(next(iter(other)) for _ in range(9)) == expected[48:57]


def test_case_42_a_look_at_each_step_of_a_loop_varies_and_changes_nothing(fresh):
    loader, reference = fresh(), fresh()
    for _ in range(2):
        own, looks = zip(*((batch, next(iter(loader))) for batch in loader), strict=True)
        assert rows(own) == rows(reference) and len(set(map(tuple, rows(looks)))) >= 7
        assert loader.state_dict() == reference.state_dict()


@settings(max_examples=40)
@given(
    size=st.sampled_from([3, 8, 30]),
    shape=st.sampled_from(
        [{"batch_size": 2}, {"max_tokens": 8}, {"batch_size": 2, "task": CausalLM("text", 3)}]
    ),
    before=st.lists(st.sampled_from(["for", "look", "looks", "break", "set_epoch", "restore"]), max_size=4),
    inside=st.lists(st.sampled_from(["step", "step", "look", "looks", "for", "break"]), max_size=8),
)
def test_case_41_a_restored_loader_gives_what_the_live_one_goes_on_to_give(
    make, small_windows, size, shape, before, inside
):
    dataset = make([1 + row % 3 for row in range(size)])

    def fresh():
        return Loader(dataset, shuffle=True, rank=0, world_size=2, prefetch=False, **shape)

    def do(action):
        for _ in range(5 if action == "looks" else 1):
            list(itertools.islice(loader, {"for": None, "break": 2}.get(action, 1)))

    def ids(batches):
        return [batch.get("text", batch.get("input_ids")).tolist() for batch in batches]

    loader, other, live = fresh(), None, []
    for action in before:
        if action == "restore":
            loader = restored(fresh, loader)
        elif action == "set_epoch":
            loader.set_epoch(1)
        else:
            do(action)
    actions = iter(inside)
    for batch in loader:
        if other:
            live.append(batch)
            continue
        while (action := next(actions, None)) not in ("step", None):
            do(action)
        other = None if action else restored(fresh, loader)
    other = other or restored(fresh, loader)
    live += itertools.islice(endless(loader), 12)
    assert ids(itertools.islice(endless(other), len(live))) == ids(live)


def test_case_42_without_shuffling_the_first_batch_stays_first(fresh):
    loader = fresh(shuffle=False)
    assert rows(next(iter(loader)) for _ in range(6)) == [[0, 1, 2, 3]] * 6


@pytest.mark.parametrize("looks", [1, 2, 3, 6])
def test_case_42_looks_on_one_rank_lose_no_row(fresh, looks):
    def rank(number):
        return fresh(rank=number, world_size=2)

    first = rank(0)
    for _ in range(looks):
        next(iter(first))
    running = iter(first)
    seen = [next(running), next(running)]
    other, rest = restored(lambda: rank(0), first), list(running)
    assert rows(other) == rows(rest)
    epoch = rows(seen + rest)
    assert sorted(epoch) == sorted(rows(rank(0))) and (looks > 2 or epoch == rows(rank(0)))
    assert rows(first) == rows(rank(0).at_epoch(1))


def test_outputs_are_put_in_order_after_several_looks(fresh):
    loader = fresh()
    for _ in range(5):
        next(iter(loader))
    assert loader.restore_order([row for batch in loader for row in batch["id"]]) == list(range(40))


@pytest.mark.parametrize("size", [{"batch_size": 32}, {"max_tokens": 128, "bucket": True}], ids=str)
def test_case_45_long_documents_are_mixed(make, size):
    loader = Loader(make([160] * 100), task=CausalLM("text", 4, packing=None), shuffle=True, **size)
    batches = list(loader)
    assert 26 < np.mean([len(set(batch.rows)) for batch in batches]) < 29
    tokens = np.concatenate([batch["input_ids"].ravel() for batch in batches])
    assert np.array_equal(np.sort(tokens), np.arange(10, 16_010))


def packed_lines(loaders, count=None):
    going = zip(*loaders, strict=True)
    steps = list(itertools.islice(going, count))
    lines = [[line for batch in step for line in batch["input_ids"][batch.real].tolist()] for step in steps]
    return lines, loaders[0].state_dict()


def on_ranks(dataset, ranks, budget, task, state=None):
    loaders = [
        Loader(dataset, max_tokens=budget // ranks, task=task, shuffle=True, rank=rank, world_size=ranks)
        for rank in range(ranks)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return loaders


@pytest.mark.parametrize(
    "task", [CausalLM("text", 10), CausalLM("text", 10, packing="best_fit"), BPTT("text", 10)]
)
def test_case_46_packed_batches_under_a_budget_stay_on_fewer_ranks(make, task):
    dataset = make([9] * 400)
    saving = on_ranks(dataset, 4, 392, task)
    expected = packed_lines(saving)[0] + packed_lines(saving)[0]
    done, state = packed_lines(on_ranks(dataset, 4, 392, task), 2)
    resumed = on_ranks(dataset, 2, 392, task, state)
    assert done + packed_lines(resumed)[0] + packed_lines(resumed)[0] == expected


def test_case_46_streams_cannot_be_cut_anew_in_mid_epoch(make):
    dataset, task = make([9] * 400), BPTT("text", 10)
    with pytest.raises(UsageError, match="between epochs"):
        iter(on_ranks(dataset, 4, 392, task, packed_lines(on_ranks(dataset, 2, 392, task), 2)[1])[0])
    resumed = on_ranks(dataset, 4, 392, task, packed_lines(on_ranks(dataset, 2, 392, task))[1])
    assert len(packed_lines(resumed)[0][0]) == 36


@settings(max_examples=30)
@given(
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=120),
    packing=st.sampled_from(["concatenate", "best_fit"]),
    legs=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=1, max_size=5),
)
def test_case_46_the_budget_holds_and_no_token_is_lost(make, small_windows, lengths, packing, legs):
    dataset, task, state, seen = make(lengths), CausalLM("text", 5, packing=packing), None, []
    for ranks, count in [*legs, (3, None)]:
        loaders = on_ranks(dataset, ranks, 36, task, state)
        for loader in loaders:
            loader.set_epoch(0)
        total = len(loaders[0])
        steps, state = packed_lines(loaders, count)
        assert all(-(-len(step) // ranks) * 5 <= 36 // ranks for step in steps)
        seen += [token for step in steps for line in step for token in line if token]
    assert sorted(seen) == list(range(10, 10 + sum(lengths)))
    assert not steps or state["step"] == total


AFTER_MAIN = """
def train(batches):
    threading.main_thread().join()
    print([batch["id"] for batch in batches] == expected)
running = iter(loader)
expected = expected[3:]
for _ in range(3): next(running)
threading.Thread(target=train, args=(running,)).start()
threading.Thread(target=train, args=(itertools.islice(loader.at_epoch(0), 3, None),)).start()
"""
AFTER_FORK = """
running = iter(loader)
for _ in range(5): next(running)
if child := os.fork():
    os.waitpid(child, 0)
else:
    signal.alarm(60)
print([batch["id"] for batch in running] == expected[5:], flush=True)
"""


@pytest.mark.parametrize(
    "program",
    [AFTER_MAIN, pytest.param(AFTER_FORK, marks=pytest.mark.skipif(os.name == "nt", reason="needs fork"))],
    ids=["after the main thread", "after a fork"],
)
def test_case_50_batches_still_come(make, tmp_path, program):
    make([1] * 300).save(tmp_path / "data")
    beginning = """
import itertools, os, signal, sys, threading, textfeed
from textfeed.loading import feed
feed.GROUP_TOKENS = 100
loader = textfeed.Loader(textfeed.open(sys.argv[1]), 2, shuffle=True)
expected = [batch["id"] for batch in loader.at_epoch(0)]
"""
    command = [sys.executable, "-c", beginning + program, tmp_path / "data"]
    assert subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.count("True") == 2


def pairs_of(loader, epochs):
    """All tokens count up, so a second segment follows if its first token does."""
    for batch in (batch for _ in range(epochs) for batch in loader):
        ids = np.where(batch["labels"] >= 0, batch["labels"], batch["input_ids"])
        for line, label in zip(ids.tolist(), batch["next_sentence_label"].tolist(), strict=True):
            border = line.index(2)
            yield line[1:border], [token for token in line[border + 1 :] if token > 2], label


def next_sentences(data, rows="sentences", seq_length=64):
    task = MaskedLM("text", seq_length, rows=rows, pairs="next_sentence", mask_token="3")
    return Loader(data, 4, task=task, shuffle=True)


@pytest.mark.parametrize(
    ("lengths", "kind", "laps"),
    [
        ([3] * 2, "sentences", 1),
        ([3] * 6, "sentences", 1),
        ([3] * 6, "sentences", 3),
        ([1] * 17, "sentences", 1),  # With small windows, this is cut into three.
        ([20], "documents", 1),
        ([200], "documents", 1),
    ],
)
def test_case_61_next_sentence_labels_are_true_in_one_document(make, small_windows, lengths, kind, laps):
    data = textfeed.mix([make(lengths, start="<s>", end="</s>")], length=laps * len(lengths))
    pairs = list(pairs_of(next_sentences(data, kind), 60))
    assert {label for *_, label in pairs} == {0, 1}
    assert all(label == (second[0] != first[-1] + 1) for first, second, label in pairs)
    assert not any(set(first) & set(second) for first, second, _ in pairs)


@pytest.mark.parametrize(
    ("lengths", "kind"),
    [([3], "sentences"), ([3, 0] * 9, "sentences"), ([70] * 3, "sentences"), ([1] * 9, "documents")],
)
def test_case_61_a_corpus_with_only_one_label_is_refused(make, lengths, kind):
    with pytest.raises(UsageError, match="would be labelled random"):
        list(next_sentences(make(lengths, start="<s>", end="</s>"), kind))
