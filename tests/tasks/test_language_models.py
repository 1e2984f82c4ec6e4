import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, Text, UsageError
from textfeed.tasks import BPTT, CausalLM, Seq2Seq


def lists(batch):
    return {key: np.asarray(value).tolist() for key, value in batch.items()}


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_case_31_positions_boundaries_and_labels(make, packing):
    (batch,) = Loader(make([3, 2], first=5), 1, task=CausalLM("text", 5, packing=packing))
    assert lists(batch) == {
        "input_ids": [[5, 6, 7, 8, 9]],
        "labels": [[-100, 6, 7, -100, 9]],
        "position_ids": [[0, 1, 2, 0, 1]],
        "use_cache": False,
        "seq_idx": [[0, 0, 0, 1, 1]],
        "cu_seq_lens_q": [0, 3, 5],
        "cu_seq_lens_k": [0, 3, 5],
        "max_length_q": 3,
        "max_length_k": 3,
    }
    assert (batch.boundaries.tolist(), batch.loss_tokens, batch.rows.tolist()) == ([0, 3, 5], 3, [0, 1])


@pytest.mark.parametrize("packing", ["concatenate", "best_fit", None])
def test_case_32_a_long_document_is_split(make, packing):
    (batch,) = Loader(make([7]), 2, task=CausalLM("text", 4, packing=packing))
    assert (batch["input_ids"].tolist(), batch.truncated) == ([[10, 11, 12, 13], [14, 15, 16, 0]], 0)


@pytest.mark.parametrize("packing", ["best_fit", None])
def test_case_32_or_truncated_or_refused_on_request(make, packing):
    (batch,) = Loader(make([7]), 2, task=CausalLM("text", 4, packing=packing, overflow="truncate"))
    assert (batch["input_ids"].tolist(), batch.truncated) == ([[10, 11, 12, 13]], 3)
    with pytest.raises(UsageError, match="row 1: it takes 7 tokens, but seq_length is 4"):
        list(Loader(make([2, 7]), 2, task=CausalLM("text", 4, packing=packing, overflow="error")))


def test_case_33_the_end_token_is_in_the_loss_and_padding_is_not(make):
    dataset = make([3, 1], end="</s>", pad="</s>")
    (padded,) = Loader(dataset, 2, task=CausalLM("text", 8, packing=None))
    assert lists(padded) == {
        "input_ids": [[10, 11, 12, 2], [13, 2, 2, 2]],
        "labels": [[-100, 11, 12, 2], [-100, 2, -100, -100]],
        "attention_mask": [[1, 1, 1, 1], [1, 1, 0, 0]],
    }
    (packed,) = Loader(dataset, 2, task=CausalLM("text", 8))
    assert packed["labels"].tolist() == [[-100, 11, 12, 2, -100, 2, -100, -100]]


@pytest.mark.parametrize("packing", ["best_fit", None])
def test_case_33_an_end_token_is_not_split_off_alone(make, packing):
    (batch,) = Loader(make([4], end="</s>"), 2, task=CausalLM("text", 4, packing=packing))
    assert batch["labels"][batch["labels"] != -100].tolist() == [11, 12, 2]


def test_blank_rows_make_no_step_without_a_loss(make):
    loader = Loader(make([0, 3] * 8, end="</s>"), 4, task=CausalLM(packing=None), bucket=True)
    assert [batch.loss_tokens for batch in loader] == [12, 12]


@pytest.mark.parametrize("packing", ["concatenate", "best_fit", None])
def test_only_the_last_batch_is_short(make, small_windows, packing):
    loader = Loader(make([3, 7, 11, 3] * 20), 7, task=CausalLM("text", 4, packing=packing), shuffle=True)
    assert {len(batch["input_ids"]) for batch in list(loader)[:-1]} == {7}


def test_one_long_document_is_shuffled_too(make):
    loader = Loader(make([4000]), 8, task=CausalLM("text", 10), shuffle=True)
    firsts = np.concatenate([batch["input_ids"][:, 0] for batch in loader])
    assert np.count_nonzero(np.diff(firsts) == 10) < 10


def test_padding_never_exceeds_the_sequence_length(make):
    (batch,) = Loader(make([10]), 1, task=CausalLM("text", 10, packing=None), pad_to_multiple=8)
    assert batch["input_ids"].shape == (1, 10)


def test_left_padding_keeps_positions_from_zero(make):
    (batch,) = Loader(make([3, 2]), 2, task=CausalLM("text", 8, packing=None), pad_side="left")
    assert [lists(batch)[key][1] for key in ("input_ids", "labels", "attention_mask", "position_ids")] == [
        [0, 13, 14], [-100, -100, 14], [0, 1, 1], [0, 0, 1],
    ]  # fmt: skip


@settings(max_examples=150)
@given(
    lengths=st.lists(st.integers(0, 12) | st.integers(0, 200), min_size=1, max_size=50),
    width=st.integers(2, 12) | st.integers(60, 140),
    packing=st.sampled_from(["concatenate", "best_fit", None]),
    shuffle=st.booleans(),
    ranks=st.integers(1, 3),
)
def test_every_token_comes_once_and_no_label_crosses_a_document(
    make, small_windows, lengths, width, packing, shuffle, ranks
):
    dataset, task = make(lengths), CausalLM("text", width, packing=packing)
    loaders = [
        Loader(dataset, 2, task=task, shuffle=shuffle, rank=rank, world_size=ranks) for rank in range(ranks)
    ]
    document_of = np.repeat(np.arange(len(lengths)), lengths)
    seen, pieces = [], []
    for step in zip(*loaders, strict=True):
        assert sum((batch["labels"] != -100).sum() for batch in step) == step[0].loss_tokens
        for batch in step:
            flat = {key: np.ravel(value) for key, value in batch.items()}
            for start, stop in zip(batch.boundaries[:-1], batch.boundaries[1:], strict=True):
                ids, labels = flat["input_ids"][start:stop].tolist(), flat["labels"][start:stop].tolist()
                assert not packing or flat["position_ids"][start:stop].tolist() == list(range(stop - start))
                assert labels == ([-100, *ids[1:]] if ids[0] else [-100] * len(ids))
                if ids[0]:
                    assert ids == list(range(ids[0], ids[0] + len(ids)))
                    assert document_of[ids[0] - 10] == document_of[ids[-1] - 10]
                    seen += ids
                    pieces.append(len(ids))
    assert (seen if packing == "concatenate" and not shuffle else sorted(seen)) == list(
        range(10, 10 + sum(lengths))
    )
    if packing != "concatenate":
        assert len(pieces) == sum(-(-length // width) for length in lengths)


def test_best_fit_fills_its_sequences(make):
    lengths = np.random.default_rng(0).integers(1, 40, 900)
    batches = list(
        Loader(make(lengths), 4, task=CausalLM("text", 64, packing="best_fit", ids_only=True), shuffle=True)
    )
    assert {tuple(batch) for batch in batches} == {("input_ids",)}
    assert lengths.sum() > 0.99 * sum(batch["input_ids"].size for batch in batches)


def test_a_token_budget_sets_the_number_of_packed_sequences(make):
    assert [
        batch["input_ids"].shape for batch in Loader(make([20]), max_tokens=13, task=CausalLM("text", 4))
    ] == [(3, 4), (2, 4)]


@settings(max_examples=80)
@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=40), st.integers(1, 5), st.integers(1, 6), st.booleans()
)
def test_streams_go_on_from_batch_to_batch(make, small_windows, lengths, lanes, width, shuffle):
    dataset = make(lengths)
    order = [row for batch in Loader(dataset, 99, shuffle=shuffle) for row in batch["id"]]
    stream = [token for row in order for token in dataset[row]["text"].tolist()]
    batches = list(Loader(dataset, lanes, task=BPTT("text", width), shuffle=shuffle))
    if len(stream) < 2:
        assert batches == []
        return
    inputs, targets = (
        np.concatenate([batch[key] for batch in batches], axis=1) for key in ("input_ids", "targets")
    )
    assert (inputs[targets != -100].tolist(), targets[targets != -100].tolist()) == (stream[:-1], stream[1:])
    assert sum(batch.loss_tokens for batch in batches) == len(stream) - 1
    assert {batch["input_ids"].shape for batch in batches[:-1]} <= {(lanes, width)}


def test_seq2seq():
    raw = textfeed.read([{"de": "a b c", "en": "x"}, {"de": "a", "en": "x y"}])
    (batch,) = Loader(raw.encode(de=Text(), en=Text(end="</s>")), 2, task=Seq2Seq("de", "en"))
    assert lists(batch) == {
        "input_ids": [[2, 3, 4], [2, 0, 0]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "labels": [[3, 2, -100], [3, 4, 2]],
    }
    assert batch.loss_tokens == 5


@pytest.mark.parametrize("options", [{"bucket": True}, {"pad_to_multiple": 8}, {"pad_side": "left"}])
def test_options_that_packing_cannot_heed_are_refused(make, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Loader(make([1]), 1, task=CausalLM(), **options)


def test_a_task_names_the_columns_that_it_could_use(make):
    with pytest.raises(UsageError, match=r"'body'.*\['text'\]"):
        Loader(make([1]), 1, task=CausalLM("body"))
