import itertools
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cleaning import reference
from textfeed._base.ragged import Ragged
from textfeed.cleaning.folding import fold


def folded(texts):
    result = fold(Ragged.of_strings(texts))
    return [bytes(result.values[a:b]).decode().split() for a, b in itertools.pairwise(result.offsets)]


@given(st.lists(st.text(st.sampled_from([*map(chr, range(128)), *"ßЖж中文—“\u00a0。"]), max_size=90)))
def test_words_are_those_of_a_regular_expression(texts):
    assert folded(texts) == list(map(reference.words, texts))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café Việt", unicodedata.normalize("NFD", "CAFÉ VIỆT")),
        ("ＡＢＣ　１２３ ﬁne", "abc 123 fine"),
        ("ｶﾞｷﾞ、が", "ガギ か\u3099"),
        ("hy\u00adphen\u200bword ❤\ufe0f", "hyphen word❤"),
    ],
)
def test_other_spellings_of_the_same_words(one, other):
    assert folded([one]) == folded([other])


def test_what_changes_the_meaning_stays():
    assert all(a != b for a, b in map(folded, [["má", "ma"], ["が", "か"], ["so 😀", "so 😡"], ["4", "5"]]))
    assert list(map(len, folded(["がっこう", "हिन्दी भाषा", "한국어 문장", "วัน"]))) == [4, 2, 2, 2]


def test_the_characters_that_grow_most_fit():
    growing = [
        each for each in map(chr, range(0x80, 0x10000)) if len(unicodedata.normalize("NFKD", each)) > 3
    ]
    texts = [each * 200 for each in growing]
    assert [folded([text])[0] for text in texts] == folded(texts)
