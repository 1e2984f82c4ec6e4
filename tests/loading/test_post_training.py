"""Ranks, budgets, mixes and resuming with `Preference`, `Prompts` and `Pairs`."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from tests.loading.test_resume import loaders
from textfeed.tasks import Pairs, Preference, Prompts

pytestmark = pytest.mark.filterwarnings("ignore:.*are left out")

TASKS = {
    "pairs": Pairs("a", "b"),
    "prompts": Prompts("a", seq_length=5, overflow="drop"),
    "preference": Preference("a", "b", seq_length=6, overflow="drop"),
    "packed preference": Preference("a", "b", seq_length=12, overflow="drop", packing="best_fit"),
}
TEXT = textfeed.Text(vocab=["<pad>", "</s>", *map(str, range(30))], end="</s>")


def pairs(seed, count):
    """Of 30 texts, so that many come again. The first row is short."""
    numbers = [(0, 6), *np.random.default_rng(seed).integers(30, size=(count, 2)).tolist()]
    rows = [{"a": f"{a} " * (1 + a % 6), "b": f"{b} " * (1 + b % 6)} for a, b in numbers]
    return textfeed.read(rows).encode({"a": TEXT, "b": TEXT}, textfeed.Build(cache=False))


def steps(ranks, datasets, budget=None):
    """The sources and rows of each global batch."""
    for batches in zip(*ranks, strict=True):
        matrices = [[batch[key] for key in batch if key.endswith("input_ids")] for batch in batches]
        assert len({tuple(each.shape for each in own) for own in matrices}) == 1
        assert budget is None or sum(each.size for each in matrices[0]) <= budget
        rows = [
            each
            for batch in batches
            for each in zip(batch.sources.tolist(), batch.rows.tolist(), strict=True)
            if each[1] >= 0
        ]
        assert batches[0].loss_tokens == len(rows)
        if isinstance(ranks[0].task, Pairs):
            texts = [text for source, row in rows for text in datasets[source][row]]
            assert len(texts) == len(set(texts))
        yield rows


def texts_of(data):
    return [{row["a"][0], row["b"][0]} for row in data.to_arrow().to_pylist()]


@pytest.mark.parametrize("name", TASKS)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 1000),
    unit=st.sampled_from([None, "examples", "tokens"]),
    shuffle=st.booleans(),
    bucket=st.booleans(),
    ranks=st.integers(1, 4),
)
def test_any_step_resumes_on_any_number_of_ranks(small_windows, name, seed, unit, shuffle, bucket, ranks):
    sources = [pairs(seed, 40), pairs(seed + 1, 5)]
    data, texts = (
        textfeed.mix(sources, [3, 1], unit=unit) if unit else sources[0],
        list(map(texts_of, sources)),
    )
    options = {
        "task": TASKS[name],
        "global_batch_size": 12,
        "shuffle": shuffle,
        "bucket": bucket and "packed" not in name,
    }
    alone = loaders(data, 1, **options)
    first, second = list(steps(alone, texts)), list(steps(alone, texts))
    saving = loaders(data, ranks, **options)
    assert len(saving[0]) == len(first)
    for done, batch in enumerate(steps(saving, texts), 1):
        assert batch == first[done - 1]
        resumed = loaders(data, 1 + (ranks + done) % 4, saving[-1].state_dict(), **options)
        assert list(steps(resumed, texts)) == (first[done:] or second)


@pytest.mark.parametrize("name", TASKS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    bucket=st.booleans(),
    legs=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 2)), min_size=1, max_size=3),
)
def test_a_token_budget_holds_and_loses_nothing_as_ranks_change(small_windows, name, seed, bucket, legs):
    data, state, seen = pairs(seed, 50), None, []
    options = {"task": TASKS[name], "shuffle": True, "bucket": bucket and "packed" not in name}
    for ranks, count in [*legs, (1, None)]:
        running = loaders(data, ranks, state, max_tokens=60 // ranks, **options)
        for loader in running:
            loader.set_epoch(0)
        going = steps(running, [texts_of(data)], 60 // ranks)
        seen += [row for batch in itertools.islice(going, count) for _, row in batch]
        state = running[0].state_dict()
    assert len(seen) == len(set(seen)) == len(data) - running[0].num_dropped
