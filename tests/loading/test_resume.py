import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import BPTT, CausalLM

SHAPES = {
    "plain": {},
    "bucketed": {"bucket": True},
    "fixed buckets": {"bucket": [4, 8, 16]},
    "concatenated": {"task": CausalLM("text", 4)},
    "best fit": {"task": CausalLM("text", 6, packing="best_fit")},
    "padded and split": {"task": CausalLM("text", 6, packing=None), "bucket": True},
    "streams": {"task": BPTT("text", 3)},
}


def steps(loaders):
    """The real lines of each global batch."""
    for batches in zip(*loaders, strict=True):
        key = "text" if "text" in batches[0] else "input_ids"
        assert len({(batch[key].shape, batch.loss_tokens) for batch in batches}) == 1
        yield [line for batch in batches for line in batch[key][batch.real].tolist()]


def loaders(data, ranks, state=None, **options):
    made = [Loader(data, rank=rank, world_size=ranks, **options) for rank in range(ranks)]
    for loader in made if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def tokens(batches):
    return sorted(token for batch in batches for line in batch for token in line if token)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=5)
@given(
    lengths=st.lists(st.integers(0, 9), min_size=20, max_size=70),
    unit=st.sampled_from([None, "examples", "tokens"]),
    shuffle=st.booleans(),
    drop_last=st.booleans(),
    ranks=st.integers(1, 4),
)
def test_case_27_any_step_resumes_on_any_number_of_ranks(
    make, small_windows, shape, lengths, unit, shuffle, drop_last, ranks
):
    data = make([*lengths, 5])
    if unit and shape != "streams":
        data = textfeed.mix([data, make([3, 7, 1], first=5000)], [2, 1], unit=unit)
    options = SHAPES[shape] | {"global_batch_size": 12, "shuffle": shuffle, "drop_last": drop_last}
    alone = loaders(data, 1, **options)
    epochs = [list(steps(alone)) for _ in range(3)]
    if not all(epochs):
        return
    saving = loaders(data, ranks, **options)
    for epoch in range(2):
        assert len(saving[0]) == len(epochs[epoch])
        for done, batch in enumerate(steps(saving), 1):
            assert batch == epochs[epoch][done - 1]
            state = saving[0].state_dict()
            assert state == saving[-1].state_dict()
            is_at_an_end = done in (1, len(epochs[epoch]))  # In between, the numbers of ranks take turns.
            for other_ranks in range(1, 5) if is_at_an_end else [1 + (done + epoch) % 4]:
                resumed = loaders(data, other_ranks, state, **options)
                if done < len(epochs[epoch]):
                    assert list(steps(resumed)) == epochs[epoch][done:]
                assert list(steps(resumed)) == epochs[epoch + 1]


@settings(max_examples=60)
@given(
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=90),
    bucket=st.booleans(),
    legs=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 2)), min_size=1, max_size=5),
)
def test_a_token_budget_holds_and_loses_nothing_as_ranks_change(make, small_windows, lengths, bucket, legs):
    dataset, state, seen = make(lengths), None, []
    for ranks, count in [*legs, (1, None)]:
        running = loaders(dataset, ranks, state, max_tokens=36 // ranks, shuffle=True, bucket=bucket)
        for loader in running:
            loader.set_epoch(0)
        going = steps(running)
        for batch in itertools.islice(going, count):
            assert -(-len(batch) // ranks) * len(batch[0]) <= 36 // ranks
            seen.append(batch)
        state = running[0].state_dict()
    assert tokens(seen) == list(range(10, 10 + sum(lengths)))


def test_a_token_budget_keeps_its_batches_on_ranks_that_divide_the_first(make):
    dataset = make(np.random.default_rng(0).integers(1, 20, 300))
    first = loaders(dataset, 4, max_tokens=40, shuffle=True, bucket=True)
    running = steps(first)
    next(running)
    state, rest = first[0].state_dict(), list(running)
    for ranks in (1, 2):
        assert (
            list(steps(loaders(dataset, ranks, state, max_tokens=160 // ranks, shuffle=True, bucket=True)))
            == rest
        )


def take(loader, count=None):
    return [batch["id"] for batch in itertools.islice(loader, count)]


def test_case_25_restoring_twice_keeps_the_order(make):
    dataset, state, seen = make([1] * 20), None, []
    for count in (3, 4, None):
        (loader,) = loaders(dataset, 1, state, batch_size=2, shuffle=True)
        seen += take(loader, count)
        state = loader.state_dict()
    assert seen == take(Loader(dataset, 2, shuffle=True))
    assert len(json.dumps(state)) < 1000


def test_case_26_after_the_rest_come_full_epochs(make):
    loader = Loader(make([1] * 8), 2)
    take(loader, 3)
    state = loader.state_dict()
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    next(iter(loader))
    assert [len(take(loader)) for _ in range(3)] == [1, 4, 4]


@pytest.mark.parametrize(("done", "rest"), [(2, 2), (4, 0)])
def test_a_loop_that_sets_the_epoch_repeats_nothing(make, done, rest):
    loader = Loader(make([1] * 8), 2)
    take(loader, done)
    loader.load_state_dict(loader.state_dict())
    counts = []
    for epoch in range(2):
        loader.set_epoch(epoch)
        counts.append(len(take(loader)))
    assert counts == [rest, 4]


def test_a_state_of_other_data_or_settings_is_refused(make):
    dataset = make([1, 2, 3, 4])
    state = Loader(dataset[:3], 2).state_dict()
    for loader, difference in [
        (Loader(dataset[:3], 4), "global batch size changed from 2 to 4"),
        (Loader(dataset[:3], 2, rank=0, world_size=2), "global batch size changed from 2 to 4"),
        (Loader(dataset[:3], 2, seed=1), "seed changed from 0 to 1"),
        (Loader(dataset[:3], 2, task=CausalLM()), "task name changed"),
        (Loader(dataset[1:], 2), "dataset selection changed"),
        (Loader(make([1, 2, 3, 4], first=11)[:3], 2), "dataset input files changed"),
        (Loader(dataset.map(lambda row: {"y": row["y"] % 2})[:3], 2), "dataset content changed"),
        (Loader(dataset.map(lambda row: {"text": row["text"][::-1]})[:3], 2), "dataset content changed"),
        (Loader(make([1, 2, 3, 4], max_length=2)[:3], 2), "max_length changed from None to 2"),
    ]:
        with pytest.raises(UsageError, match=difference):
            loader.load_state_dict(state)


@pytest.mark.parametrize(
    "damage",
    [{"cursor": {"rows": [99], "units": [0], "offset": 0}}, {"step": -1}, {"division": 3}, {"within": 99}],
)
def test_a_damaged_state_is_refused(make, damage):
    loader = Loader(make([1, 2, 3]), 2)
    with pytest.raises(UsageError, match="state"):
        loader.load_state_dict(loader.state_dict() | damage)
        list(loader)
