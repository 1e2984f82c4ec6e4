import copy
import io
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfeed import UsageError
from textfeed.torchtext.later import Vocab, build_vocab_from_iterator, vocab

ROWS = [["b", "a", "c", "b"], ["d", "c", "b", "<unk>"]]


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({"min_freq": 1}, "b c <unk> a d"),
        ({"min_freq": 2, "specials": ["<pad>", "<unk>"]}, "<pad> <unk> b c"),
        ({"specials": ("<unk>",), "special_first": False}, "b c a d <unk>"),
        ({"specials": ["<pad>"], "max_tokens": 3}, "<pad> b c"),
        ({"specials": ["<unk>"], "max_tokens": 5}, "<unk> b c a"),
    ],
)
def test_options(options, tokens):
    assert build_vocab_from_iterator(map(iter, ROWS), **options).get_itos() == tokens.split()


@given(st.lists(st.lists(st.text("ab\0é\uffff\U0001f600", max_size=9), max_size=90), max_size=5))
def test_the_order_is_by_count_and_then_by_code_point(rows):
    counts = Counter(token for row in rows for token in row)
    wanted = sorted(counts, key=lambda token: (-counts[token], token))
    assert build_vocab_from_iterator(rows, 1).get_itos() == wanted


def test_vocab_keeps_the_order_given_and_leaves_it_alone():
    counts = {"z": 2, "<unk>": 9, "a": 1, "m": 5}
    assert vocab(counts, min_freq=2, specials=["<unk>"]).get_itos() == ["<unk>", "z", "m"]
    assert len(counts) == 4


def test_lookups():
    words = vocab({"a": 1, "b": 1})
    assert (len(words), "a" in words, "x" in words, words.get_default_index()) == (2, True, False, None)
    words.set_default_index(-1)
    assert words(["b", "x"]) == words.forward(["b", "x"]) == words.lookup_indices(["b", "x"]) == [1, -1]
    assert "x" not in words
    words.insert_token("first", 0)
    words.append_token("last")
    words.get_stoi().clear()
    assert words.get_stoi() == {"first": 0, "a": 1, "b": 2, "last": 3}
    assert words.lookup_tokens(np.array([3, 0])) == ["last", words.lookup_token(0)]
    for again in (pickle.loads(pickle.dumps(words)), copy.deepcopy(words)):
        assert again(["last", "x"]) == [3, -1]


def test_errors():
    words = vocab({"a": 1})
    for mistake in (
        lambda: words["x"],
        lambda: words(["x"]),
        lambda: words.lookup_token(-1),
        lambda: words.lookup_tokens([1]),
        lambda: words.append_token("a"),
        lambda: words.insert_token("x", 2),
        lambda: vocab({}, specials=["x", "x"]),
    ):
        with pytest.raises(RuntimeError):
            mistake()
    words.set_default_index(0)
    for mistake in (lambda: words("a text"), lambda: words[0], lambda: words([["a"]])):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(UsageError, match="max_tokens"):
        build_vocab_from_iterator(ROWS, specials=["x"], max_tokens=1)


def test_without_options_no_id_is_given_until_the_kind_is_known():
    words = pickle.loads(pickle.dumps(build_vocab_from_iterator(ROWS)))
    assert not hasattr(words, "typo")
    for use in (lambda: words["b"], lambda: len(words), lambda: words.lookup_indices(["b"])):
        with pytest.raises(UsageError, match="min_freq=1"):
            use()
    words.set_default_index(0)
    assert (words["b"], words(["c"]), len(words)) == (0, [1], 5)
    assert not hasattr(words, "stoi")


@pytest.mark.slow
def test_without_options_a_legacy_program_gets_its_ids():
    wanted = pytest.importorskip("torchtext.vocab").build_vocab_from_iterator(ROWS)
    words = build_vocab_from_iterator(ROWS)
    assert (words.itos, words.freqs) == (wanted.itos, wanted.freqs)
    assert (words["b"], words["x"], len(words)) == (wanted["b"], wanted["x"], len(wanted))


@pytest.mark.slow
def test_torch_save():
    torch, file = pytest.importorskip("torch"), io.BytesIO()
    torch.save(build_vocab_from_iterator(ROWS, specials=["<unk>"]), file)
    file.seek(0)
    with torch.serialization.safe_globals([Vocab]):
        assert torch.load(file).lookup_tokens(torch.tensor([0, 1])) == ["<unk>", "b"]
