import dataclasses
import itertools
import json
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import BPTT, CausalLM, Classify, MaskedLM, Seq2Seq, Task


class Shuffled(Task):
    def __init__(self, limit=100):
        self.limit = limit

    def row_lengths(self, lengths):
        return np.minimum(lengths["text"], self.limit)

    def collate(self, samples, rng):
        rows = [rng.permutation(ids[: self.limit]) for ids in samples["text"]]
        return {"input_ids": samples.pad(rows), "mask": samples.mask(rows), "labels": samples["y"]}


def noisy(batch, rng):
    return batch | {"noise": rng.integers(1 << 60, size=1)}


def task_of(collate, **members):
    return type("Mine", (Task,), {"collate": lambda self, samples, rng: collate(samples), **members})()


def plain(batches):
    return [{key: np.asarray(value).tolist() for key, value in batch.items()} for batch in batches]


@pytest.mark.parametrize("task", [None, Shuffled(5), CausalLM("text", 4), Classify("text", label="y")])
@settings(max_examples=8)
@given(
    lengths=st.lists(st.integers(0, 9), min_size=20, max_size=60),
    ranks=st.integers(1, 3),
    stop=st.integers(2, 30),
    size=st.sampled_from([{"batch_size": 3}, {"max_tokens": 20}]),
)
def test_resumes_exactly_and_never_draws_the_same_twice(
    make, small_windows, task, lengths, ranks, stop, size
):
    data, noise = make(lengths), []
    for rank in range(ranks):
        options = {
            "rank": rank,
            "world_size": ranks,
            "shuffle": True,
            "task": task,
            "transform": noisy,
            **size,
        }
        whole, stopped = Loader(data, **options), Loader(data, **options)
        resumed = Loader(data, prefetch=False, **options)
        expected = plain([*whole, *whole])
        taken = plain(itertools.islice(stopped, stop))
        resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
        assert taken + plain(batch for _ in range(resumed.epoch, 2) for batch in resumed) == expected
        noise += [batch["noise"][0] for batch in expected]
    noise += [batch["noise"][0] for batch in Loader(data, **options, seed=1)]
    assert len(set(noise)) == len(noise)


@pytest.mark.parametrize("task", [None, CausalLM("text", 4), Classify("text", label="y"), BPTT("text", 3)])
def test_a_transform_that_changes_nothing_changes_nothing(make, task):
    data = make([3, 1, 4, 1, 5, 9, 2])
    for rank in range(3):
        options = {"rank": rank, "world_size": 3, "task": task}
        own, same = (
            list(Loader(data, 2, **options)),
            list(Loader(data, 2, transform=lambda b, _: b, **options)),
        )
        assert plain(own) == plain(same)
        details = [[(each.rows.tolist(), each.loss_tokens) for each in batches] for batches in (own, same)]
        assert details[0] == details[1]


def test_a_task_gets_each_row_once_with_its_start_and_end_and_no_padding(make):
    data = make([2, 0, 5, 1, 3], start="<s>", end="</s>", max_length=5)
    task = task_of(lambda samples: {"ids": samples["text"], "id": samples["id"]}, targets=())
    batches = [batch for rank in range(2) for batch in Loader(data, 2, task=task, rank=rank, world_size=2)]
    found = {
        row: ids.tolist()
        for batch in batches
        for row, ids, real in zip(batch["id"], batch["ids"], batch.real, strict=True)
        if real
    }
    assert found == {
        0: [1, 10, 11, 2],
        1: [1, 2],
        2: [1, 12, 13, 14, 2],
        3: [1, 17, 2],
        4: [1, 18, 19, 20, 2],
    }
    assert batches[-1]["id"] == [4] and not batches[-1].real.any()  # Filler repeats a real row.


@pytest.mark.parametrize("how", ["task", "transform"])
def test_filler_has_no_labels_and_loss_tokens_counts_those_of_all_ranks(make, how):
    options = {
        "task": {"task": task_of(lambda samples: {"labels": samples.pad(samples["text"], -100)})},
        "transform": {"transform": lambda batch, _: {"labels": np.where(batch["text"], batch["text"], -100)}},
    }[how]
    data = make([1, 2, 3, 4, 5])
    one, other = (list(Loader(data, 2, rank=rank, world_size=2, **options)) for rank in range(2))
    assert [batch.loss_tokens for batch in one] == [batch.loss_tokens for batch in other] == [10, 5]
    assert (other[1]["labels"] == -100).all()
    assert pickle.loads(pickle.dumps(next(iter(Loader(data, 2, **options))))).loss_tokens == 3
    with pytest.raises(UsageError, match="all_reduce"):
        _ = pickle.loads(pickle.dumps(one[0])).loss_tokens


def test_a_rank_of_filler_alone_has_a_loss_of_zero_in_torch(make):
    torch = pytest.importorskip("torch")
    (batch,) = Loader(make([3]), 1, rank=1, world_size=2, task=Shuffled(), to="torch")
    assert torch.nn.functional.cross_entropy(torch.ones(1, 3), batch["labels"]) == 0
    reverse = Loader(make([3]), 1, transform=lambda batch, _: {"text": batch["text"][:, ::-1]}, to="torch")
    assert next(iter(reverse))["text"].tolist() == [[12, 11, 10]]


def test_the_loaders_padding_and_budget_apply_to_a_task(make):
    data = make([9, 1, 8, 2, 7, 3])
    (batch,) = Loader(data[1:4:2], 2, task=Shuffled(), pad_side="left", pad_to_multiple=4)
    assert batch["mask"].tolist() == [[0, 0, 0, 1], [0, 0, 1, 1]]
    shapes = [batch["mask"].shape for batch in Loader(data, max_tokens=12, bucket=[2, 4], task=Shuffled(4))]
    assert shapes == [(3, 4), (3, 4)]
    with pytest.raises(UsageError, match="pad_to_multiple= applies only if"):
        list(Loader(data, 2, task=task_of(lambda samples: {"labels": samples["y"]}), pad_to_multiple=8))


def test_a_state_is_refused_by_a_task_with_other_attributes_or_lengths(make):
    data, longer = make([9, 1, 8]), type("Shuffled", (Shuffled,), {"row_lengths": Task.row_lengths})
    state = Loader(data, 2, task=Shuffled(4)).state_dict()
    for other, difference in (Shuffled(20), "limit"), (longer(4), "row lengths"):
        with pytest.raises(UsageError, match=difference):
            Loader(data, 2, task=other).load_state_dict(state)


@pytest.mark.parametrize("step", [1, 2, 5])
def test_an_error_comes_at_its_step_and_the_state_is_the_one_before(make, step):
    data, taken = make([1] * 8), []
    loader = Loader(data, 1, transform=lambda batch, _: batch["typo"] if batch["id"] == [step] else batch)
    with pytest.raises(KeyError, match="typo"):
        taken.extend(batch["id"][0] for batch in loader)
    resumed = Loader(data, 1)
    resumed.load_state_dict(loader.state_dict())
    assert taken == list(range(step)) and [batch["id"][0] for batch in resumed] == list(range(step, 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": lambda batch, _: batch | {"x": random.random()}}, "only from the `rng`"),
        ({"transform": lambda batch, _, n=itertools.count(): batch | {"x": [next(n)]}}, "keep no state"),  # noqa: B008
        ({"transform": lambda batch, _: None}, "transform= must return the batch"),
        ({"transform": lambda batch: batch}, r"function of \(batch, rng\)"),
        ({"transform": lambda batch, _: {"query": batch}}, "a flat dict of NumPy arrays"),
        ({"transform": "lower"}, r"function of \(batch, rng\)"),
        ({"task": Shuffled}, "an instance"),
        ({"task": task_of(lambda samples: {"label": samples["y"]})}, "none of the task's targets"),
        ({"task": task_of(lambda samples: {"labels": samples["y"][:1]})}, "one line for each of the 2 rows"),
        ({"task": task_of(lambda samples: samples["txet"])}, "'txet', but the columns are 'id', 'text', 'y'"),
        ({"task": task_of(lambda samples: list(samples))}, "columns, not rows"),
        ({"task": task_of(lambda samples: samples.pad([["a"]]))}, "flat sequences of numbers"),
        ({"task": task_of(None, targets="labels")}, "is a tuple"),
        ({"task": task_of(None, row_lengths=lambda self, lengths: -lengths["text"])}, "an integer from 0"),
        ({"task": task_of(None, row_lengths=lambda self, lengths: [1])}, "for each of the 3 rows"),
        ({"keep": ["id"]}, "does nothing"),
        ({"task": Shuffled(), "keep": ["ID"]}, "keep= names 'ID', but"),
        ({"task": task_of(lambda samples: {"id": 1}, targets=()), "keep": "id"}, "would hide"),
    ],
)
def test_mistakes_are_named(make, options, message):
    with pytest.raises(UsageError, match=message):
        list(Loader(make([1, 2, 3]), 2, **options))


def test_a_built_in_task_never_ignores_a_collate():
    assert isinstance(CausalLM(), Task)
    with pytest.raises(UsageError, match="never call collate"):
        type("Mine", (CausalLM,), {"collate": None})


def test_a_grid_refuses_a_column_that_it_was_not_planned_for():
    class Crossed(Seq2Seq):
        def values(self, share, fields, schema):
            return {"labels": share.grid(0).gather(fields[1])}

    text = textfeed.Text(end="</s>")
    data = textfeed.read([{"long": "a " * 5000, "short": "b"}]).encode(long=text, short=text)
    with pytest.raises(UsageError, match="do not fit"):
        list(Loader(data, 1, task=Crossed("long", "short")))


@pytest.mark.parametrize(
    "task",
    [
        Classify("text", label="y"),
        CausalLM("text", 4, packing=None),
        CausalLM("text", 4),
        CausalLM("text", 6, packing="best_fit"),
        MaskedLM("text", 4, mask_token="3"),
        Shuffled(),
    ],
)
def test_kept_columns_follow_the_rows(make, task):
    data = make([3, 1, 4, 1, 5, 9, 2])
    for rank in range(3):
        options = {"rank": rank, "world_size": 3, "task": task, "shuffle": True}
        for batch, bare in zip(
            Loader(data, 2, keep=["id", "y", "text"], **options), Loader(data, 2, **options), strict=True
        ):
            rows = batch.rows.tolist()
            assert plain([{key: batch[key] for key in bare}]) == plain([bare])
            assert batch["id"] == [None if row < 0 else row for row in rows]
            assert batch["y"].tolist() == [-100 if row < 0 else row % 3 for row in rows]
            texts = [
                ids[:length].tolist()
                for ids, length in zip(batch["text"], batch["text_lengths"], strict=True)
            ]
            assert texts == [[0] if row < 0 else list(data[row]["text"]) for row in rows]


def test_tasks_take_a_column_of_ids_that_was_not_encoded():
    rows = [{"ids": [5, 6, 7], "y": 1}, {"ids": [8, 70_000], "y": 0}]
    data = textfeed.read(rows).encode(y=textfeed.Label())
    (packed,) = Loader(textfeed.mix([data[:1], data[1:]]), 1, task=CausalLM("ids", 5))
    assert packed["labels"].tolist() == [[-100, 6, 7, -100, 70_000]]
    for task in Classify("ids", label="y"), Seq2Seq("ids", "ids"):
        assert next(iter(Loader(data, 2, task=task)))["input_ids"].tolist() == [[5, 6, 7], [8, 70_000, 0]]


@pytest.mark.parametrize("features", [{}, {"ids": textfeed.Ids(eos=1)}])
@pytest.mark.parametrize(
    ("name", "harmless", "telling"),
    [("attention_mask", [1, 1], [1, 0]), ("labels", [5, 6], [-100, 6]), ("token_type_ids", [0, 0], [0, 1])],
)
def test_a_column_that_qualifies_the_ids_is_never_ignored(features, name, harmless, telling):
    data = textfeed.read([{"ids": [5, 6], name: harmless}, {"ids": [5, 6], name: telling}])
    data = data.encode(features) if features else data
    assert len(Loader(data[:1], 1, task=CausalLM("ids", 4))) == 1
    with pytest.raises(UsageError, match=f"row 1: its {name}"):
        Loader(data, 1, task=CausalLM("ids", 4))


def test_a_state_records_slots_and_numpy_numbers_and_needs_neither(make):
    @dataclasses.dataclass(slots=True)
    class Slotted(Task):
        rate: float
        collate = None

    data, bare = make([1, 2]), task_of(None)
    Loader(data, 1, task=bare).load_state_dict(Loader(data, 1, task=bare).state_dict())
    state = json.loads(json.dumps(Loader(data, 1, task=Slotted(np.float32(0.5))).state_dict()))
    Loader(data, 1, task=Slotted(0.5)).load_state_dict(state)
    with pytest.raises(UsageError, match="rate"):
        Loader(data, 1, task=Slotted(0.25)).load_state_dict(state)


def test_a_stop_iteration_in_a_transform_drops_no_batch(make):
    loader = Loader(make([1] * 8), 1, transform=lambda batch, _: next(iter([batch] * (batch["id"] != [3]))))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader)


def test_a_transform_that_moves_filler_loses_no_label(make):
    def reverse(batch, rng):
        return {key: value[::-1] for key, value in batch.items()}

    (batch,) = Loader(make([1] * 3), 2, rank=1, world_size=2, task=Classify(label="y"), transform=reverse)
    assert batch["labels"].tolist() == [-100, 2] and batch.loss_tokens == 3


def test_pad_keeps_its_value(make):
    def collate(samples):
        assert "text" in samples and "txet" not in samples
        return {
            "half": samples.pad(samples["text"], 0.5),
            "labels": samples.pad([[True], [True, False]], -100),
        }

    (batch,) = plain(Loader(make([1, 2]), 2, task=task_of(collate)))
    assert batch == {"half": [[10, 0.5], [11, 12]], "labels": [[1, -100], [1, 0]]}
