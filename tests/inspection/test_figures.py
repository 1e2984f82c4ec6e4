"""Every figure against plain Python, on data that spans many chunks."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, Label, Text, UsageError
from textfeed.inspection import inspect

SMALL_CHUNKS = Build(chunk_bytes=8000)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("textfeed.cleaning.scanning.CHUNK_BYTES", 20_000)
    monkeypatch.setattr("textfeed.cleaning.clusters._ROWS_IN_MEMORY", 100)


@pytest.fixture
def splits(messy):
    return {"train": messy(600, 0), "dev": messy(200, 1), "test": messy(90, 2)}


@pytest.fixture
def paths(splits, write):
    return [write(f"{name}.jsonl", rows) for name, rows in splits.items()]


def words(row, column="text"):
    return (row[column] or "").split()


def by_count(counts):
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def test_lengths_and_cuts(splits, paths):
    text = Text(start="<s>", end="</s>", max_length=11)
    (found,) = inspect(paths, {"text": text}, build=SMALL_CHUNKS).texts
    for name, rows in splits.items():
        lengths, own = [len(words(row)) for row in rows], found.splits[name]
        ranked = sorted(lengths)
        assert [own.median, own.p95, own.p99] == [
            ranked[math.ceil(p * len(rows) / 100) - 1] for p in (50, 95, 99)
        ]
        assert (own.shortest, own.longest, own.tokens) == (ranked[0], ranked[-1], sum(lengths))
        assert own.longest_row == lengths.index(ranked[-1])
        assert (own.empty, own.missing) == (lengths.count(0), sum(row["text"] is None for row in rows))
        bins = zip(found.bins, [*found.bins[1:], math.inf], strict=True)
        assert own.histogram == [sum(low <= n < high for n in lengths) for low, high in bins]
        assert [cut.max_length for cut in own.cuts] == [8, 11, 16, 32, 64, 128]
        for cut in own.cuts:
            lost = [n + 2 - cut.max_length for n in lengths if n + 2 > cut.max_length]
            assert (cut.rows, cut.tokens) == (len(lost), sum(lost))


def test_case_58_a_text_s_own_start_and_end_count_once():
    rows = textfeed.read([{"text": "<s> a b </s>"}, {"text": "a b"}])
    (found,) = inspect(rows, {"text": Text(start="<s>", end="</s>", max_length=4)}).texts
    (own,) = found.splits.values()
    assert (own.longest, own.cuts[0].max_length, own.cuts[0].rows) == (2, 4, 0)


def test_vocabulary_and_unknown_words(splits, paths):
    text = Text(lower=True, min_freq=3)
    (found,) = inspect(paths, {"text": text, "pair": text}, build=SMALL_CHUNKS).vocabularies
    counts = {
        name: Counter(word.lower() for row in rows for word in words(row) + words(row, "pair"))
        for name, rows in splits.items()
    }
    known = [word for word, count in by_count(counts["train"]) if count >= 3]
    assert (found.size, found.sizes[-1]) == (len(known) + 2, len(known))
    assert found.commonest == by_count(counts["train"])[:20]
    for name, own in counts.items():
        usage, unknown = found.splits[name], {word: own[word] for word in own if word not in known}
        assert (usage.tokens, usage.unknown) == (own.total(), sum(unknown.values()))
        assert usage.unknown_words == by_count(unknown)[:20] != []
        assert usage.distinct == len(own) - len(unknown)
        assert usage.seen_once == sum(own[word] == 1 for word in known)
        assert usage.covered == [sum(own[word] for word in known[:size]) for size in found.sizes]


def test_unknown_words_of_a_subword_tokenizer(wordpiece):
    rows = [{"text": "the hens, the foxes,foxes"}, {"text": "日本本 a"}, {"text": "a hen"}]
    usage = inspect(rows, wordpiece()).vocabularies[0].splits["memory"]
    assert (usage.tokens, usage.unknown) == (14, 4)
    assert usage.unknown_words == [("foxes", 2), ("本", 2)]


def test_labels(splits, paths):
    (found,) = inspect(paths, build=SMALL_CHUNKS).labels
    for name, rows in splits.items():
        counts = Counter(row["label"] for row in rows)
        assert found.splits[name].unlabelled == counts.pop(None)
        assert found.splits[name].counts == counts
        assert not found.splits[name].is_sorted


@pytest.mark.parametrize("columns", [["text"], ["text", "pair"]])
@pytest.mark.parametrize("is_prepared", [False, True])
def test_duplicates_and_overlap(splits, paths, columns, is_prepared):
    features = dict.fromkeys(columns, Text(min_freq=20)) | {"label": Label(unlabelled="")}
    if is_prepared:
        filled = (
            [row | {key: row[key] or "" for key in columns} for row in rows] for rows in splits.values()
        )
        raw = dict(zip(splits, map(textfeed.read, filled), strict=True))
        features = raw["train"].encode(features).features
        data = {name: each.encode(features, SMALL_CHUNKS) for name, each in raw.items()}
        keys = {name: [tuple(tuple(row[key]) for key in columns) for row in data[name]] for name in data}
        found = inspect(data).repeats
    else:
        keys = {name: [tuple(row[key] for key in columns) for row in splits[name]] for name in splits}
        found = inspect(paths, features, build=SMALL_CHUNKS).repeats
    assert found.compared == ("ids" if is_prepared else "text")
    copies = {name: Counter(filter(any, own)) for name, own in keys.items()}
    for name, own in found.duplicates.items():
        assert own.rows == copies[name].total() - len(copies[name])
        commonest = [(keys[name].index(key), n) for key, n in copies[name].most_common(5) if n > 1]
        assert [(each.row, each.copies) for each in own.examples] == commonest
        labels = defaultdict(set)
        for key, row in zip(keys[name], splits[name], strict=True):
            labels[key] |= {row["label"]} - {None} if any(key) else set()
        assert own.conflicts == sum(len(each) > 1 for each in labels.values())
        assert all(len(labels[keys[name][each.row]]) > 1 for each in own.conflicting)
    assert found.duplicates["train"].conflicts
    assert [(each.split, each.other) for each in found.overlaps] == [
        ("dev", "train"),
        ("test", "train"),
        ("test", "dev"),
    ]
    for each in found.overlaps:
        assert each.rows == sum(key in copies[each.other] for key in keys[each.split]) > 0
        assert all(copies[each.other][keys[each.split][one.row]] == one.copies for one in each.examples)


@settings(max_examples=15)
@given(
    st.lists(
        st.text("a\0é", min_size=1, max_size=18)
        | st.lists(st.text("ab", min_size=1, max_size=2), min_size=1, max_size=3),
        min_size=1,
        max_size=30,
    )
)
def test_texts_that_differ_by_little_are_told_apart(texts):
    report = inspect([{"text": text} for text in texts + texts[::3]], build=Build(cache=False))
    assert report.repeats.duplicates["memory"].rows == len(texts + texts[::3]) - len(set(map(repr, texts)))


def test_a_pair_is_not_known_by_its_joined_texts():
    rows = [{"sentence1": a, "sentence2": b} for a, b in [("ab", "c"), ("a", "bc"), ("c", "ab"), ("ab", "c")]]
    assert inspect(rows).repeats.duplicates["memory"].rows == 1


def test_rows_chosen_from_a_dataset_count_in_their_own_order():
    data = textfeed.read([{"text": "a " * n} for n in range(1, 50)]).encode(text=Text())
    report = inspect(data[np.array([30, 2, 40, 2])])
    own = report.texts[0].splits["memory"]
    assert (own.tokens, own.longest_row, report.repeats.duplicates["memory"].rows) == (78, 2, 1)


def test_the_callers_features_stay_free_for_encode(paths):
    text = Text()
    inspect(paths, {"text": text})
    assert textfeed.read([{"text": "other"}]).encode(text=text).features["text"].vocab.tokens[2:] == ["other"]
    assert inspect(paths, {"text": text}).vocabularies[0].size == 3


def test_splits_with_different_ids_are_refused():
    one, other = (textfeed.read([{"text": text}]).encode(text=Text()) for text in ("a b", "c"))
    with pytest.raises(UsageError, match="dev and train have different ids for 'text'"):
        inspect({"train": one, "dev": other})
    mixed = inspect({"train": one, "dev": textfeed.read([{"text": "a c"}])})
    assert mixed.vocabularies[0].splits["dev"].unknown_words == [("c", 1)]


def test_a_key_that_whole_chunks_lack(write):
    rows = (
        [{"text": "a b", "label": "x"}] * 50 + [{"other": "." * 100}] * 300 + [{"text": "a b", "label": "y"}]
    )
    report = inspect(write("gaps.jsonl", rows), build=SMALL_CHUNKS)
    assert report.texts[0].splits["gaps"].missing == report.labels[0].splits["gaps"].unlabelled == 300
    assert report.repeats.duplicates["gaps"].rows == 50


@pytest.mark.parametrize("content", ["text,label\n", "text,label\n,\n \t,a\n", "text,label\na,0\n"])
def test_next_to_no_data(tmp_path, content):
    pytest.importorskip("matplotlib")
    (path := tmp_path / "a.csv").write_text(content)
    report = inspect(path)
    assert report.texts[0].splits["a"].tokens == ("a,0" in content)
    assert "Findings" in str(report) and "Findings" in report.to_html()


def test_ready_ids_are_reported_like_a_prepared_dataset(wordpiece):
    report = inspect([{"ids": [5, 1, 7]}, {"ids": [6]}, {"ids": [5, 1, 7]}], {"ids": wordpiece()})
    (usage,) = report.vocabularies[0].splits.values()
    assert (usage.tokens, usage.unknown, usage.unknown_words) == (7, 2, None)
    assert report.repeats.compared == "ids" and report.repeats.duplicates[report.first].rows == 1
