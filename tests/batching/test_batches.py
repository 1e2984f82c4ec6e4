import copy
import pickle

import numpy as np
import pytest

import textfeed
from textfeed import Loader, Text, UsageError


def ids(batches):
    return [number for batch in batches for number in batch["id"]]


def random_lengths(count, longest=40):
    return np.random.default_rng(0).integers(1, longest + 1, count).tolist()


def test_a_batch_has_every_column(make):
    first, last = Loader(make([2, 3, 0]), batch_size=2)
    assert {key: np.asarray(value).tolist() for key, value in first.items()} == {
        "id": [0, 1], "text": [[10, 11, 0], [12, 13, 14]], "text_lengths": [2, 3], "y": [0, 1],
    }  # fmt: skip
    assert (first["text"].dtype, first["y"].dtype, type(first["id"])) == (np.int64, np.int64, list)
    assert (last["text"].tolist(), last["text_lengths"].tolist(), last.rows.tolist()) == ([[0]], [0], [2])


def test_case_32_truncation_keeps_the_end_token_and_reports_what_it_dropped(make):
    (batch,) = Loader(make([7, 1], start="<s>", end="</s>", max_length=4), 2)
    assert batch["text"].tolist() == [[1, 10, 11, 2], [1, 17, 2, 0]]
    assert (batch["text_lengths"].tolist(), batch.truncated) == ([4, 3], 5)


def test_left_padding_and_padding_to_a_multiple(make):
    (batch,) = Loader(make([1, 3]), 2, pad_side="left", pad_to_multiple=4)
    assert batch["text"].tolist() == [[0, 0, 0, 10], [0, 11, 12, 13]]


def test_bucketing_leaves_little_padding_and_no_order():
    pairs = np.random.default_rng(0).integers(1, [30, 12], (60_000, 2)).tolist()
    dataset = textfeed.read([{"a": "x " * a, "b": "x " * b} for a, b in pairs]).encode(a=Text(), b=Text())
    batches = list(Loader(dataset, 32, shuffle=True, bucket=True))
    assert sum(batch["a"].size + batch["b"].size for batch in batches) < 1.02 * np.sum(pairs)
    assert abs(np.corrcoef([batch["a"].shape[1] for batch in batches], range(len(batches)))[0, 1]) < 0.1


def test_the_rows_that_drop_last_drops_are_random(make):
    loader = Loader(make(range(1, 12)), 4, shuffle=True, bucket=True, drop_last=True)
    dropped = [set(range(11)) - set(ids(loader)) for _ in range(30)]
    assert (len(loader), set(map(len, dropped)), set().union(*dropped)) == (2, {3}, set(range(11)))


def test_case_30_a_token_budget_counts_padding(make):
    loader = Loader(make([2, 2, 2, 9]), max_tokens=16)
    assert ([batch["text"].shape for batch in loader], len(loader)) == ([(3, 2), (1, 9)], 2)
    with pytest.raises(UsageError, match=r"row 1: it takes 17 tokens, but max_tokens is 16"):
        list(Loader(make([2, 17]), max_tokens=16))


@pytest.mark.parametrize("size", [{"batch_size": 3}, {"max_tokens": 100}])
def test_all_ranks_are_in_the_same_fixed_bucket(make, size):
    dataset = make(random_lengths(200))
    loaders = [
        Loader(dataset, **size, shuffle=True, bucket=[8, 24, 40], rank=rank, world_size=3)
        for rank in range(3)
    ]
    shapes = [[batch["text"].shape for batch in loader] for loader in loaders]
    assert shapes[0] == shapes[1] == shapes[2]
    assert {width for _, width in shapes[0]} == {8, 24, 40}
    with pytest.raises(UsageError, match="the longest bucket is 24"):
        list(Loader(dataset, **size, bucket=[8, 24]))


def test_case_23_ranks_take_equal_steps(make):
    dataset = make([1] * 9)
    one, other = (list(Loader(dataset, 2, rank=rank, world_size=2)) for rank in range(2))
    assert (ids(one), ids(other)) == ([0, 1, 4, 5, 8], [2, 3, 6, 7, None])
    assert [batch.loss_tokens for batch in other] == [4, 4, 1]


def test_case_24_evaluation_counts_each_row_once(make):
    dataset = make([3, 1, 4, 1, 5, 9, 2])
    loaders = [Loader(dataset, 2, bucket=True, rank=rank, world_size=3) for rank in range(3)]
    batches = [batch for step in zip(*loaders, strict=True) for batch in step]
    assert sorted(row for batch in batches for row in batch.rows[batch.real]) == list(range(7))
    filler = batches[-1]
    assert (filler.real.tolist(), filler["y"].tolist(), filler["text"].tolist()) == ([False], [-100], [[0]])
    outputs = np.concatenate([batch["text_lengths"] for batch in batches])
    assert outputs[:3].tolist() == [9, 5, 4]
    assert loaders[0].restore_order(outputs).tolist() == [3, 1, 4, 1, 5, 9, 2]
    assert loaders[1].restore_order(ids(batches)) == list(range(7))


def test_a_look_does_not_disturb_restoring_the_order(make):
    loader = Loader(make([1] * 10), 2, shuffle=np.True_)
    outputs = ids(loader)
    next(iter(loader))
    assert (loader.restore_order(outputs), loader.state_dict()["settings"]["shuffle"]) == (
        list(range(10)),
        True,
    )


def test_case_29_seeds_and_epochs_do_not_add_up(make):
    dataset = make([1] * 50)
    one, other = Loader(dataset, 50, shuffle=True, seed=1), Loader(dataset, 50, shuffle=True, seed=2)
    one.set_epoch(1)
    assert ids(one) != ids(other)


def test_each_loop_is_a_new_epoch_but_a_look_is_not(make):
    dataset = make([1] * 20)
    reference = Loader(dataset, 2, shuffle=True)
    epochs = [ids(reference) for _ in range(4)]
    assert len(set(map(tuple, epochs))) == 4

    loader = Loader(dataset, 2, shuffle=True)
    assert next(iter(loader))["id"] == next(iter(loader))["id"] == epochs[0][:2]
    assert ids(loader) == epochs[0]
    for step, _ in enumerate(loader):
        next(iter(loader))
        assert (loader.epoch, loader.state_dict()["step"]) == (1, step + 1)
        if step == 3:
            break
    assert (loader.epoch, ids(loader)) == (2, epochs[2])
    loader.set_epoch(1)
    assert (ids(loader), ids(loader)) == (epochs[1], epochs[2])


def test_a_kept_batch_is_never_overwritten(make):
    loader = Loader(make(random_lengths(300)), 2, shuffle=True)
    kept = [(batch, copy.deepcopy(batch)) for _ in range(3) for batch in loader]
    assert all(np.array_equal(batch["text"], its_copy["text"]) for batch, its_copy in kept)
    assert pickle.loads(pickle.dumps(kept[7][0])).rows.tolist() == kept[7][0]["id"]


def test_the_order_does_not_depend_on_shards_or_prefetching(make, tmp_path, small_windows):
    dataset = make(random_lengths(200))
    dataset.save(tmp_path / "saved")
    options = {"batch_size": 4, "shuffle": True, "bucket": True}
    saved = Loader(textfeed.open(tmp_path / "saved"), **options, prefetch=False)
    saved.load_state_dict(Loader(dataset, **options).state_dict())
    assert ids(saved) == ids(Loader(dataset, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        ({"batch_size": 2, "max_tokens": 9}, "exactly one of"),
        ({"batch_size": 0}, "at least 1"),
        ({"global_batch_size": 3, "rank": 0, "world_size": 2}, "does not divide"),
        ({"batch_size": 2, "rank": 2, "world_size": 2}, "count from 0"),
        ({"batch_size": 2, "world_size": 2}, "go together"),
        ({"batch_size": 2, "to": "pt"}, "'torch'"),
        ({"batch_size": 2, "bucket": 8}, "list of lengths"),
        ({"max_tokens": 9, "drop_last": True}, "drop_last"),
    ],
)
def test_wrong_options_are_refused_at_once(make, options, message):
    with pytest.raises(UsageError, match=message):
        Loader(make([1]), **options)


def test_sizes_beyond_64_bits_reach_no_kernel(make):
    data = make([3, 5, 2, 4])
    assert [len(batch["text"]) for batch in Loader(data, max_tokens=2**63)] == [4]
    for options in ({"bucket": [2**62]}, {"pad_to_multiple": 2**62}):
        with pytest.raises(UsageError, match="a number of tokens up to"):
            Loader(data, 4, **options)
