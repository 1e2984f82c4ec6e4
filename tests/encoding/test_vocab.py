import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from textfeed import Label, Text, UsageError, Vocab
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings import bulk
from textfeed.encoding.strings.hash_table import StringTable


def rows(*texts):
    return textfeed.read([{"text": text} for text in texts])


def tokens(feature):
    return rows("b a c c", "b d <unk>").encode(text=feature).features["text"].vocab.tokens


def test_order_limits_and_specials():
    assert tokens(Text()) == ["<pad>", "<unk>", "b", "c", "a", "d"]
    assert tokens(Text(min_freq=2)) == ["<pad>", "<unk>", "b", "c"]
    assert tokens(Text(max_size=3)) == ["<pad>", "<unk>", "b", "c", "a"]
    assert tokens(Text(max_size=0, specials=["<unk>", "<pad>", "c"], end="</s>")) == [
        "<unk>",
        "<pad>",
        "c",
        "</s>",
    ]
    assert tokens(Text(pad="_", unk=None, start="^")) == ["_", "^", "b", "c", "<unk>", "a", "d"]


def test_one_text_on_two_columns_has_one_vocabulary():
    raw, words = textfeed.read([{"a": "x y", "b": "y z"}]), Text()
    shared = raw.encode(a=words, b=words)
    assert shared.features["a"] is shared.features["b"]
    assert words.vocab.tokens[2:] == ["y", "x", "z"]
    apart = raw.encode(a=Text(), b=Text())
    assert [apart.features[name].vocab.tokens[2:] for name in "ab"] == [["x", "y"], ["y", "z"]]


def test_another_split_gets_the_same_ids():
    train = rows("a b b").encode(text=Text(lower=True))
    dev = rows("B new a").encode(**train.features)
    assert dev[0]["text"].tolist() == [2, 1, 3] == train.features["text"].encode("B new a")
    assert dev.features["text"].decode(dev[0]["text"]) == "b <unk> a"


@pytest.mark.parametrize("feature", [Text, Label])
def test_a_feature_never_learns_a_second_set_of_ids(feature):
    used = feature()
    first = rows("a", "b").encode(text=used)
    assert rows("a", "b").encode(text=used).report.folder == first.report.folder
    with pytest.raises(UsageError, match=r"train\.features"):
        rows("c").encode(text=used)


def test_a_given_vocabulary_keeps_its_ids(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbfb\r\n<unk>\r\na\r\n")
    for vocab in (["b", "<unk>", "a"], {"a": 2, "b": 0, "<unk>": 1}, tmp_path / "words.txt"):
        assert rows("a b c").encode(text=Text(vocab=vocab))[0]["text"].tolist() == [2, 0, 1]
    with pytest.raises(textfeed.DataError, match=r"row 1.*'c' is not in the vocabulary"):
        rows("a", "a c").encode(text=Text(vocab=["a"]))
    with pytest.raises(UsageError, match="'a' twice"):
        Vocab(["a", "b", "a"])


def test_a_word_of_a_given_vocabulary_never_pads_by_accident():
    vocab = ["a", "[PAD]", "[UNK]"]
    with pytest.raises(UsageError, match="pad="):
        textfeed.Loader(rows("a").encode(text=Text(vocab=vocab)), 1)
    dataset = rows("a", "a b").encode(text=Text(vocab=vocab, pad="[PAD]", unk="[UNK]"))
    assert next(iter(textfeed.Loader(dataset, 2)))["text"].tolist() == [[0, 1], [0, 2]]
    assert dataset.features["text"].vocab["b"] == 2


def test_save_and_load(tmp_path):
    vocab = (
        textfeed.read([{"text": ["a\nb", "", "\u2028", "中", "中"]}])
        .encode(text=Text(unk="?"))
        .features["text"]
        .vocab
    )
    vocab.save(tmp_path / "vocab")
    for copy in (Vocab.load(tmp_path / "vocab"), pickle.loads(pickle.dumps(vocab))):
        assert copy == vocab
        assert (copy.tokens, copy.counts.tolist()) == (
            ["<pad>", "?", "中", "", "a\nb", "\u2028"],
            [0, 0, 2, 1, 1, 1],
        )
        assert (copy["中"], copy["other"], "other" in copy) == (2, 1, False)
    with pytest.raises(UsageError, match="-1 is no id"):
        vocab.decode([-1])


STRINGS = st.lists(
    st.text("a\0é", max_size=20) | st.text("ab", max_size=3).map(("x" * 300).__add__), max_size=200
)


@given(STRINGS, STRINGS)
def test_the_table_numbers_strings_like_a_dict(added, sought):
    table, numbers = StringTable(), {string: number for number, string in enumerate(dict.fromkeys(added))}
    assert table.add(Ragged.of_strings(added)).tolist() == [numbers[string] for string in added]
    assert table.find(Ragged.of_strings(sought)).tolist() == [numbers.get(string, -1) for string in sought]
    assert table.strings.decode() == list(numbers)


def test_strings_sort_by_count_and_code_point(monkeypatch):
    rng = np.random.default_rng(0)
    stems = ["", "abcde", "x" * 12, "y" * 400]
    strings = sorted(
        {
            stems[rng.integers(4)]
            + "".join(rng.choice(["a", "\x01", "é", "😀"], rng.integers(7)))
            + "\0" * rng.integers(3)
            for _ in range(5000)
        },
        key=hash,
    )
    counts, chosen = (
        rng.integers(3, size=len(strings)) * 2**40,
        np.flatnonzero(rng.random(len(strings)) < 0.9),
    )
    expected = sorted(chosen.tolist(), key=lambda index: (-counts[index], strings[index]))
    monkeypatch.setattr(bulk, "_RANKED_AT_ONCE", 300)
    for limit in (None, 0, 1, 64, 65, 10**30, *rng.integers(len(chosen), size=20).tolist()):
        assert (
            bulk.most_frequent_first(Ragged.of_strings(strings), counts, chosen, limit).tolist()
            == expected[:limit]
        )


def test_a_small_vocabulary_lets_go_of_the_counts(monkeypatch):
    tallies, learn = [], Vocab.learn
    monkeypatch.setattr(
        Vocab, "learn", lambda tally, *rest: tallies.append(weakref.ref(tally)) or learn(tally, *rest)
    )
    monkeypatch.setattr("textfeed.encoding.vocab._MOST_UNUSED_WORDS", 1)
    data = rows("b a c c", "b d e").encode(text=Text(max_size=2))
    assert [ids.tolist() for ids in data["text"]] == [[2, 1, 3, 3], [2, 1, 1]]
    assert [tally() for tally in tallies] == [None]
