"""States with a history, and earlier states under `continue_from`. Never write them again."""

import collections
import itertools
import json
from pathlib import Path

import pytest

import textfeed
from tests.formats.test_version_2 import LOADERS, data_for, digest
from textfeed import Loader
from textfeed.tasks import CausalLM

HERE = Path(__file__).parent


def changed_loader(stage):
    data = data_for("dataset")
    sources = {"a": data[:15], "b": data[15:30], "c": data[30:]}
    names, size, task = [
        ("ab", 2, CausalLM("words", 5)),
        ("abc", 3, CausalLM("words", 7, packing="best_fit")),
        ("cb", 2, CausalLM("words", 4, packing=None)),
    ][stage]
    mixed = textfeed.mix({name: sources[name] for name in names}, range(1, len(names) + 1), unit="tokens")
    return Loader(mixed, size, shuffle=True, seed=7, task=task), [sources["a"]]


@pytest.mark.parametrize("stage", [1, 2])
def test_a_state_with_a_history_resumes_with_the_same_batches(stage):
    stored = json.loads((HERE / "version_3" / "states.json").read_text())[stage - 1]
    loader, removed = changed_loader(stage)
    assert loader.continue_from(stored["state"], removed=removed) == []
    assert [digest(batch) for _ in range(2) for batch in loader] == stored["batches"].split()


@pytest.mark.parametrize("name", [name for name in LOADERS if "streams" not in name])
@pytest.mark.parametrize("file", ["states.json", "states_of_version_1.json"])
def test_an_earlier_state_continues_with_what_its_epoch_had_left(file, name):
    state, (kind, options) = json.loads((HERE / "version_2" / file).read_text())[name]["state"], LOADERS[name]
    ranks = options.get("world_size", 1)
    same = [
        Loader(data_for(kind), shuffle=True, seed=7, **options | {"rank": rank, "world_size": ranks})
        for rank in range(ranks)
    ]
    changed = Loader(data_for(kind), 5, shuffle=True, seed=7, task=options.get("task"))
    for loader in same:
        loader.load_state_dict(state)
    assert changed.continue_from(state)

    def used(batches):
        packed = getattr(options.get("task"), "packing", None)
        found = (
            batch["input_ids"][batch["input_ids"] > 0] if packed else batch.rows[batch.real]
            for batch in batches
        )
        return collections.Counter(itertools.chain.from_iterable(found))

    before, after = used(itertools.chain(*same)), used(changed)
    # Random pairs are drawn anew for rows that were not begun, so their number may differ.
    assert set(before) == set(after) if name in ("pairs", "one row") else before == after
