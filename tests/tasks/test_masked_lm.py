import collections
import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, Text, UsageError
from textfeed.tasks import MaskedLM

START, END, MASK = 1, 2, 3


@pytest.fixture(scope="module")
def framed(make):
    return lambda lengths, **options: make(lengths, start="<s>", end="</s>", **options)


def task(length, **options):
    return MaskedLM("text", length, mask_token=str(MASK), **options)


def lines(loader, key=None):
    """Each line's segments as they were before masking, and with `key` its label."""
    for batch in loader:
        ids = np.where(batch["labels"] >= 0, batch["labels"], batch["input_ids"])
        for line in np.flatnonzero(batch.real):
            tokens = ids[line][batch["attention_mask"][line] == 1].tolist()
            assert tokens[0] == START and tokens[-1] == END
            segments = [
                list(part) for is_end, part in itertools.groupby(tokens[1:], END.__eq__) if not is_end
            ]
            if key:
                types = [0] * (len(segments[0]) + 2) + [1] * (len(segments[1]) + 1)
                assert batch["token_type_ids"][line][: len(types)].tolist() == types
                assert not batch["token_type_ids"][line][len(types) :].any()
            yield (*segments, int(batch[key][line])) if key else segments[0]


def as_lists(batches):
    return [{key: value.tolist() for key, value in batch.items()} for batch in batches]


def test_case_28_masks_differ_by_row_and_epoch_but_not_by_workers():
    text = Text(specials=["<mask>"])
    rows = [{"text": " ".join(f"w{each}" for each in range(100))}] * 8
    data = textfeed.read(rows).encode(text=text)

    def masks(epoch, batch_size, ranks=1):
        found = {}
        for rank in range(ranks):
            loader = Loader(data, batch_size, task=MaskedLM(), shuffle=True, rank=rank, world_size=ranks)
            for batch in loader.at_epoch(epoch):
                found |= zip(batch.rows.tolist(), map(bytes, batch["input_ids"]), strict=True)
        return found

    first, second = masks(0, 8), masks(1, 8)
    assert len({*first.values(), *second.values()}) == 16
    assert first == masks(0, 1) == masks(0, 2, ranks=4)


def test_a_row_that_a_mix_repeats_gets_new_masks(framed):
    mixed = textfeed.mix([framed([100]), framed([100] * 20)], [1, 1])
    batches = list(Loader(mixed, 1, task=task(128)))
    repeated = [bytes(batch["labels"]) for batch in batches if batch.sources[0] == 0]
    assert len(set(repeated)) == len(repeated) > 5


@pytest.mark.parametrize("length", [7, 200])
def test_rate_and_shares(framed, length):
    loader = Loader(framed([length] * (18_000 // length)), 64, task=task(256))
    batches = [batch for _ in range(10) for batch in loader]
    ids, labels = (
        np.concatenate([batch[key][:, 1:-1] for batch in batches]) for key in ("input_ids", "labels")
    )
    is_chosen = labels >= 0
    assert is_chosen.sum() == sum(batch.loss_tokens for batch in batches)
    assert is_chosen.mean() == pytest.approx(0.15, abs=0.002)
    assert np.abs(is_chosen.mean(axis=0) - 0.15).max() < 0.05
    shown, true = ids[is_chosen], labels[is_chosen]
    assert (shown == MASK).mean() == pytest.approx(0.8, abs=0.01)
    assert (shown == true).mean() == pytest.approx(0.1, abs=0.01)
    others = shown[(shown != MASK) & (shown != true)]
    assert others.min() > MASK and others.mean() == pytest.approx(10_000, rel=0.05)


def words_and_choices(wordpiece, **options):
    rng, text = random.Random(0), Text(wordpiece)
    rows = [{"text": " ".join("abc"[: rng.randint(1, 3)] for _ in range(100))} for _ in range(300)]
    (batch,) = Loader(textfeed.read(rows).encode(text=text), 300, task=MaskedLM(whole_words=True, **options))
    for ids, labels, mask in zip(batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True):
        ids, labels = ids[mask == 1][1:-1], labels[mask == 1][1:-1]
        borders = np.flatnonzero(np.where(labels >= 0, labels, ids) == text.vocab["a"])[1:]
        yield list(
            zip(np.split(labels >= 0, borders), np.split(ids == text.vocab["[MASK]"], borders), strict=True)
        )


def test_whole_words_share_their_fate(wordpiece):
    words = list(itertools.chain.from_iterable(words_and_choices(wordpiece)))
    assert all(len(set(chosen)) == len(set(masked)) == 1 for chosen, masked in words)
    assert np.concatenate([chosen for chosen, _ in words]).mean() == pytest.approx(0.15, abs=0.003)
    assert np.mean([masked[0] for chosen, masked in words if chosen[0]]) == pytest.approx(0.8, abs=0.02)


def test_ngrams_of_size_n_have_weight_one_over_n(wordpiece):
    sizes = collections.Counter()
    for words in words_and_choices(wordpiece, max_ngram=3):
        runs = itertools.groupby(bool(chosen[0]) for chosen, _ in words)
        sizes.update(len(list(run)) for is_chosen, run in runs if is_chosen)
    assert sizes[1] > sizes[2] > sizes[3] > sizes[1] / 5 > sizes[5]


def test_a_line_of_one_long_word_still_has_a_loss(wordpiece):
    data = textfeed.read([{"text": "abcdef"}]).encode(text=Text(wordpiece))
    for most, expected in ((None, 6), (4, 4)):
        (batch,) = Loader(data, 1, task=MaskedLM(whole_words=True, max_predictions=most))
        assert batch.loss_tokens == (batch["labels"] >= 0).sum() == expected


@settings(max_examples=25)
@given(st.lists(st.integers(0, 14), max_size=50), st.sampled_from(["documents", "sentences"]), st.booleans())
def test_without_pairs_each_token_comes_once(framed, small_windows, lengths, rows, shuffle):
    loader = Loader(framed([*lengths, 1]), 3, task=task(8, rows=rows, short_rate=0.3), shuffle=shuffle)
    sizes = [len(batch["input_ids"]) for batch in loader.at_epoch(0)]
    assert set(sizes[:-1]) <= {3} and len(sizes) == len(loader)
    found = list(lines(loader))
    assert all(1 <= len(line) <= 6 for line in found)
    assert list(itertools.chain(*(sorted(found) if shuffle else found))) == list(range(10, 11 + sum(lengths)))


def test_sentences_are_joined_within_a_document_alone(framed):
    data = framed([2, 3, 2, 0, 0, 1, 1])
    assert list(lines(Loader(data, 2, task=task(6, rows="sentences")))) == [
        [10, 11, 12, 13],
        [14, 15, 16],
        [17, 18],
    ]
    assert len(list(lines(Loader(data, 2, task=task(6))))) == 5


@pytest.mark.parametrize("rows", ["sentences", "documents"])
def test_next_sentence_pairs(framed, rows):
    data = framed(([5] * 20 + [0]) * 100 if rows == "sentences" else [100] * 100)
    loader = Loader(data, 16, task=task(33, rows=rows, pairs="next_sentence"), shuffle=True)
    pairs = list(lines(loader, "next_sentence_label"))
    for first, second, label in pairs:
        assert len(first) + len(second) <= 30
        assert (second[0] == first[-1] + 1) or label
        assert ((first[0] - 10) // 100 != (second[-1] - 10) // 100) == label
        assert rows == "documents" or first[0] % 5 == second[0] % 5 == 0
    assert 0.47 < np.mean([label for *_, label in pairs]) < 0.6
    own = (first + second * (1 - label) for first, second, label in pairs)
    assert sorted(itertools.chain(*own)) == list(range(10, 10_010))
    assert sorted(pairs) != sorted(lines(loader, "next_sentence_label"))


def test_sentence_order_pairs(framed):
    loader = Loader(
        framed(([5] * 7 + [0]) * 200), 16, task=task(33, rows="sentences", pairs="sentence_order")
    )
    pairs = list(lines(loader, "sentence_order_label"))
    in_order = [second + first if label else first + second for first, second, label in pairs]
    assert list(itertools.chain(*in_order)) == list(range(10, 7010))
    assert np.mean([label for *_, label in pairs]) == pytest.approx(0.5, abs=0.07)


def test_a_long_pair_is_cut_at_both_ends(framed):
    loader = Loader(framed([100, 100, 0] * 50), 50, task=task(113, rows="sentences", pairs="sentence_order"))
    pairs = list(lines(loader.at_epoch(0), "sentence_order_label"))
    assert all(len(first) + len(second) == 110 for first, second, _ in pairs)
    assert np.mean([(first[0] - 10) % 100 for first, *_ in pairs]) == pytest.approx(22.5, abs=2)
    assert [batch.truncated for batch in loader] == [50 * 90]


@pytest.mark.parametrize("size", [{"global_batch_size": 4}, {"global_batch_size": 4, "bucket": [8, 16]}])
def test_resuming_on_other_ranks(framed, small_windows, size):
    rng = random.Random(0)
    data = textfeed.mix([framed([rng.choice([0, 2, 3, 9]) for _ in range(90)]), framed([4] * 30, first=900)])
    options = {"task": task(16, rows="sentences", pairs="next_sentence"), "shuffle": True, **size}
    loader, states = Loader(data, **options), []
    whole = as_lists(batch for batch in loader if not states.append(json.dumps(loader.state_dict())))
    assert len(whole) > 8
    for step, state in enumerate(states[:-1], 1):
        ranks = [Loader(data, rank=rank, world_size=2, **options) for rank in range(2)]
        for each in ranks:
            each.load_state_dict(json.loads(state))
        for expected, *shares in zip(whole[step:], *ranks, strict=True):
            assert expected == {
                key: np.concatenate([share[key][share.real] for share in shares]).tolist() for key in expected
            }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": "next_sentence"}, "what a row is"),
        ({"mask_rate": 15}, "from 0 to 1"),
        ({"mask_rate": 0}, "nothing to predict"),
        ({}, "no '\\[MASK\\]' or '<mask>'"),
        ({"seq_length": 3, "mask_token": "3"}, "too little room"),
    ],
)
def test_mistakes(framed, options, message):
    with pytest.raises(UsageError, match=message):
        Loader(framed([3]), 1, task=MaskedLM(**options))


def test_a_saved_dataset_still_knows_its_special_tokens(tmp_path):
    text = Text(specials=["<mask>", "<cls>"])
    textfeed.read([{"text": "a b " * 200}] * 20).encode(text=text).save(tmp_path / "saved")
    (batch,) = Loader(textfeed.open(tmp_path / "saved"), 20, task=MaskedLM())
    assert set(text.vocab.decode(np.unique(batch["input_ids"]))) == {"a", "b", "<mask>"}
