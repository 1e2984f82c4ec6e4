import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, DataError, UsageError

SCORE = pc.field("score")


def test_rename_and_drop(data, plain, tmp_path):
    rows = plain(data)
    changed = data.rename({"text": "author", "author": "text"}).drop("score")
    assert plain(changed) == [{"author": row["text"], "text": row["author"]} for row in rows]
    changed.save(tmp_path / "changed")
    assert list(textfeed.open(tmp_path / "changed").features) == ["author"] * len(data.features)
    assert not data.drop(["text"]).features


def test_sort_is_stable_in_both_directions(data, plain):
    rows = plain(data)
    assert plain(data.sort("score", reverse=True)) == sorted(rows, key=lambda row: -row["score"])
    both = data.sort(["author", "score"], reverse=[False, True])
    assert plain(both) == sorted(rows, key=lambda row: (row["author"], -row["score"]))
    assert data.sort("score", reverse=True).report.hit and not len(data[:0].sort("score"))


def test_missing_values_sort_last():
    data = textfeed.read([{".a": None}, {".a": 2.5}, {".a": 1}])
    assert data.sort(".a")[".a"] == [1, 2.5, None] and data.sort(".a", reverse=True)[".a"] == [2.5, 1, None]


@pytest.mark.parametrize(
    "cells",
    [
        ["-3", " 9", "10"],
        ["9.5", "10", "NA"],
        ["10", "9", "a"],
        ["0x10", "9"],
        ["NA", "null"],
        ["1" * 30 + "0", "1" * 31],
    ],
)
def test_text_is_sorted_by_value_only_if_it_is_all_numbers(cells):
    assert textfeed.read([{"a": each} for each in cells[::-1]]).sort("a")["a"] == cells


def test_shuffle_follows_its_seed(data, plain):
    rows, shuffled = plain(data), plain(data.shuffle(seed=1))
    assert rows != shuffled == plain(data.shuffle(1)) != plain(data.shuffle(2))
    assert sorted(shuffled, key=str) == sorted(rows, key=str) and not len(data[:0].shuffle())


def test_an_expression_keeps_what_a_function_keeps(data, plain):
    kept = data.filter((SCORE > 3) & (pc.field("author") != "a2"))
    assert plain(kept) == [row for row in plain(data) if row["score"] > 3 and row["author"] != "a2"]
    assert not len(data.filter(SCORE > 99).filter(SCORE > 3))


def test_choosing_copies_no_rows(home):
    data = textfeed.read([{"text": f"{at} " * 2000, "score": at} for at in range(100)])

    def stored():
        return sum(each.stat().st_size for each in home.rglob("*.arrow"))

    before = len(data) and stored()
    chosen = (
        data.filter(SCORE > 3).shuffle().sort("score").rename({"text": "body"}).split(0.5, group="score")[0]
    )
    assert len(chosen.drop("score")) == 48 and stored() < 1.02 * before


def test_an_expression_is_cached_by_all_of_its_values(raw):
    many = list(range(100, 200))
    assert not len(raw.filter(SCORE.isin([*many, 50, *many])))
    assert raw.filter(SCORE.isin([*many, 50, *many])).report.hit
    assert len(raw.filter(SCORE.isin([*many, 5, *many]))) == 11


def test_an_expression_with_a_registered_function_is_not_cached(raw):
    limit = [3]
    docs = {"summary": "", "description": ""}
    pc.register_scalar_function(
        lambda _, x: pc.less(x, limit[0]), "is_low", docs, {"x": pa.int64()}, pa.bool_()
    )
    low = pc.Expression._call("is_low", [SCORE])
    count, limit[0] = len(raw.filter(low)), 6
    assert len(raw.filter(low)) > count


def test_an_expression_takes_chunks_that_lack_a_column():
    data = textfeed.read([{"id": at} for at in range(3)])
    both = textfeed.concat([data, textfeed.read([{"id": 3, "tags": ["a", "b"], "note": "xy"}])])
    assert both.filter(pc.list_value_length(pc.field("tags")) > 1)["id"] == [3]
    assert both.filter(pc.field("note").is_null() | (pc.utf8_length(pc.field("note")) > 5))["id"] == [0, 1, 2]


@settings(max_examples=25)
@given(st.lists(st.integers(1, 60), min_size=3, max_size=40), st.integers(0, 9), st.booleans())
def test_a_group_is_never_divided_and_no_part_is_empty(sizes, seed, stratify):
    groups = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    data = textfeed.read(pa.table({"id": np.arange(len(groups)), "by": groups, "label": groups % 3}))
    parts = data.split([8, 1, 1], group="by", stratify="label" if stratify else None, seed=seed)
    assert sorted(at for part in parts for at in part["id"]) == list(range(len(groups)))
    assert sum(len(set(part["by"])) for part in parts) == len(sizes) and all(map(len, parts))
    assert abs(len(parts[0]) - 0.8 * len(groups)) <= 2 * max(sizes)


def test_groups_of_very_different_sizes_give_the_shares_that_were_asked_for():
    groups = np.minimum(np.random.default_rng(0).zipf(1.3, 20_000), 10**6)
    data = textfeed.read(pa.table({"by": groups, "label": groups % 10 == 7}))
    devs = [data.split(0.9, group="by", stratify="label", seed=seed)[1] for seed in range(3)]
    assert len({frozenset(dev["by"]) for dev in devs}) == 3
    assert [len(dev) for dev in devs] == pytest.approx([2000] * 3, rel=0.05)
    assert [sum(dev["label"]) for dev in devs] == pytest.approx([sum(data["label"]) / 10] * 3, rel=0.1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda data: data.rename({"text": "score"}), UsageError, "two columns would be named 'score'"),
        (lambda data: data.rename("text"), UsageError, "takes a dict"),
        (lambda data: data.drop("nothing"), UsageError, "no column 'nothing'"),
        (lambda data: data.drop(data.columns), UsageError, "at least one column"),
        (lambda data: data.sort(len), UsageError, "by its name"),
        (lambda data: data.sort("score", reverse=[True, True]), UsageError, "one for each column"),
        (lambda data: data.encode(text=textfeed.Text()).sort("text"), UsageError, "one value in each row"),
        (lambda data: data[:1].split(0.5, group="author"), UsageError, "'author' has 1"),
        (lambda data: data.filter(pc.field("x") > 1), UsageError, "not among 'text'"),
        (lambda data: data.filter(SCORE + 1, Build()), UsageError, "true or false"),
        (lambda data: data.filter(pc.field("text") > 1), DataError, "cannot compute"),
        (lambda data: data.filter("score > 1"), UsageError, "function of a row, or an expression"),
        (lambda data: data.filter(SCORE > 1, version="1"), UsageError, "only to a function"),
        (lambda data: data.train_test_split(0.1), AttributeError, r"dataset.split\(0.9\)"),
        (lambda data: data.map(len, batched=True), UsageError, "map_batches"),
        (lambda data: data.map(len, nonsense=True), TypeError, "nonsense"),
        (lambda data: textfeed.load_from_disk, AttributeError, "textfeed.open"),
    ],
)
def test_mistakes_and_habits_are_answered(raw, call, error, message):
    with pytest.raises(error, match=message):
        call(raw)


def test_select_takes_row_numbers_as_datasets_does(raw):
    assert list(raw.select(range(3))) == list(raw[:3]) and not len(raw.select(range(0)))
    assert list(raw.select(iter([5, 1]))) == list(raw.select(np.array([5, 1]))) == [raw[5], raw[1]]
