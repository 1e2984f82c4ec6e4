import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import Pairs

COLUMNS = ["anchor", "positive", "negative"]


def encoded(rows, **options):
    """A cell's number stands for a text, whose length varies with it."""
    text = textfeed.Text(**options)
    table = [
        {
            name: cell if isinstance(cell, str) else f"w{cell} " * (1 + cell % 4)
            for name, cell in zip(COLUMNS, row, strict=False)
        }
        for row in rows
    ]
    return textfeed.read(table).encode(dict.fromkeys(table[0], text), textfeed.Build(cache=False))


def epoch(data, rows, **options):
    """The rows of each batch, which must share no text."""
    batches = [batch.rows.tolist() for batch in Loader(data, task=Pairs(*data.columns), **options)]
    for batch in batches:
        texts = [text for row in batch for text in set(rows[row])]
        assert len(texts) == len(set(texts))
    return batches


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 120),
    texts=st.sampled_from([2, 5, 30, 300]),
    columns=st.integers(2, 3),
    size=st.sampled_from([{"batch_size": 1}, {"batch_size": 4}, {"batch_size": 25}, {"max_tokens": 40}]),
    options=st.fixed_dictionaries({"shuffle": st.booleans(), "bucket": st.booleans()}),
)
def test_no_text_comes_twice_in_a_batch_and_no_row_is_lost(
    small_windows, seed, count, texts, columns, size, options
):
    rows = np.random.default_rng(seed).integers(texts, size=(count, columns)).tolist()
    data = encoded(rows)
    batches = epoch(data, rows, seed=seed, **size, **options)
    assert sorted(row for batch in batches for row in batch) == list(range(count))
    if most := size.get("batch_size"):
        assert max(map(len, batches)) <= most
        assert all(len(batch) == most for batch in epoch(data, rows, drop_last=True, **size, **options))


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "bucket": True}])
def test_batches_stay_full_where_each_anchor_has_a_few_rows(options):
    rows = [(row // 3, 1000 + row) for row in range(1000)]
    assert list(map(len, epoch(encoded(rows), rows, batch_size=32, **options))) == [32] * 31 + [8]


def test_batches_stay_full_where_all_positives_are_common():
    """As when the names of classes are the positives."""
    rows = [(100 + row, row % 20) for row in range(960)]
    assert list(map(len, epoch(encoded(rows), rows, batch_size=16, shuffle=True))) == [16] * 60


@pytest.mark.parametrize("size", [{"batch_size": 32}, {"max_tokens": 256}])
def test_a_very_common_text_makes_all_batches_smaller_alike(size):
    rows = [(row + 1, 0 if row >= 800 else 2000 + row) for row in range(1000)]
    assert collections.Counter(map(len, epoch(encoded(rows), rows, shuffle=True, **size))) == {5: 200}


def test_without_repeats_the_order_is_the_dataset_s():
    rows = [(row, 10 + row) for row in range(5)]
    assert epoch(encoded(rows), rows, batch_size=2) == [[0, 1], [2, 3], [4]]


def test_a_batch_has_each_column_in_its_template():
    data = encoded([("a b c d", "e"), ("f", "g h")], start="<s>", end="</s>")
    (batch,) = Loader(data, 2, task=Pairs(seq_length=5))
    decode = data.features["anchor"].decode
    assert list(batch) == [f"{name}_{key}" for name in COLUMNS[:2] for key in ("input_ids", "attention_mask")]
    assert list(map(decode, batch["anchor_input_ids"])) == ["<s> a b c </s>", "<s> f </s> <pad> <pad>"]
    assert batch["positive_attention_mask"].tolist() == [[1, 1, 1, 0], [1, 1, 1, 1]]
    assert (batch.truncated, batch.loss_tokens) == (1, 2)


@pytest.mark.parametrize(
    ("rows", "steps"),
    [
        ([("a b c", "d"), ("e", "a b f")], 2),  # Alike once truncated.
        ([("a b", "d"), ("e", "a b f")], 2),
        ([("a", "a"), ("b", "b")], 1),  # As in SimCSE.
        ([("a", "b", ""), ("c", "d", "")], 1),  # No hard negatives.
    ],
)
def test_which_texts_count_as_the_same(rows, steps):
    data = encoded(rows)
    assert len(Loader(data, 2, task=Pairs(*data.columns, seq_length=2))) == steps


def test_columns_must_differ_and_share_their_ids():
    data = textfeed.read([{"anchor": "a", "positive": "b"}]).encode(
        anchor=textfeed.Text(), positive=textfeed.Text()
    )
    with pytest.raises(UsageError, match="encode them with one Text"):
        Loader(data, 2, task=Pairs())
    with pytest.raises(UsageError, match="each column once"):
        Pairs("anchor", "anchor")


def test_a_list_of_negatives_is_spread_over_columns(wordpiece):
    lists = [["a cat", "a dog", "lost"], ["a dog"], [], None]
    rows = [{"anchor": "a " * row, "positive": "b " * row, "neg": each} for row, each in enumerate(lists, 1)]
    raw = textfeed.read(rows).spread("neg", 2)
    assert [(row["neg_1"], row["neg_2"]) for row in raw] == [
        ("a cat", "a dog"),
        ("a dog", ""),
        *[("", "")] * 2,
    ]
    data = raw.encode(dict.fromkeys(raw.columns, textfeed.Text(wordpiece)))
    batches = [set(batch.rows) for batch in Loader(data, 4, task=Pairs(*raw.columns))]
    assert len(batches) == 2
    assert not any(batch >= {0, 1} for batch in batches)
    assert textfeed.read([{"neg": []}]).spread("neg", 1)[0] == {"neg_1": ""}
    for dataset, cause in [(raw, "a list of strings"), (data, "already encoded")]:
        with pytest.raises(UsageError, match=cause):
            dataset.spread("anchor", 2)


def test_a_list_of_negatives_is_not_taken_for_one_text(wordpiece, tmp_path):
    rows = [{"anchor": ["a", "hen"], "positive": ["a b"], "negative": ["a cat", "a dog"]}]
    for _ in range(2):  # The second time from the cache.
        data = textfeed.read(rows).encode(dict.fromkeys(COLUMNS, textfeed.Text(wordpiece)))
        data.save(tmp_path / "saved", overwrite=True)
        for each in (data, textfeed.open(tmp_path / "saved")):
            assert len(Loader(each, 1, task=Pairs())) == 1
            with pytest.raises(UsageError, match="'negative' has several texts in a row"):
                Loader(each, 1, task=Pairs(*COLUMNS))
