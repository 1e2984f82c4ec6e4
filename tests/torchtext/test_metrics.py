import math
import random

import pytest

from textfeed import UsageError
from textfeed.torchtext.data.metrics import bleu_score


def test_a_word_counts_as_often_as_in_its_best_reference():
    score = bleu_score([list("aaaab")], [[list("aacde"), list("accde")]], 1, [1])
    assert type(score) is float and score == pytest.approx(2 / 5)


def test_the_first_of_two_equally_near_references_sets_the_length():
    shorter, longer = list("ab"), list("abcd")
    assert bleu_score([list("abc")], [[shorter, longer]], 1, [1]) == 1
    assert bleu_score([list("abc")], [[longer, shorter]], 1, [1]) == pytest.approx(math.exp(-1 / 3))


def test_no_ngram_crosses_a_border():
    assert bleu_score([list("ab"), ["c"]], [[["a"], ["b"]], [list("ab")]], 2, [0.5, 0.5]) == 0
    assert bleu_score([], []) == bleu_score([[]], [[[]]]) == 0


def test_a_token_may_hold_a_space():
    """spaCy gives such tokens, and torchtext 0.6 fails on them."""
    tokens = ["a", " ", "New York", "b", "c"]
    assert bleu_score([tokens], [[tokens]]) == 1


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (([["a"]], [[["a"]]], 2), AssertionError, "max_n=2 needs as many weights"),
        (([["a"]], []), AssertionError, "1 candidates, but references for 0"),
        (([["a"], ["b"]], [[["a"]], []]), UsageError, r"references_corpus\[1\] is empty"),
        (([[1]], [[[1]]]), TypeError, "as strings, not 1"),
    ],
)
def test_mistakes(arguments, kind, message):
    with pytest.raises(kind, match=message):
        bleu_score(*arguments)


@pytest.mark.slow
def test_the_scores_are_torchtexts():
    theirs, rng = pytest.importorskip("torchtext.data.metrics").bleu_score, random.Random(0)
    scores = set()
    for size in [*rng.choices(range(1, 8), k=300), 2100]:
        words = "abcdef"[: rng.randint(1, 6)]
        sentences = iter(lambda words=words: rng.choices(words, k=rng.randrange(12)), None)
        candidates = [next(sentences) for _ in range(size)]
        references = [[next(sentences) for _ in range(rng.randint(1, 3))] for _ in range(size)]
        weights = [rng.random() for _ in range(rng.randint(1, 5))]
        score = theirs(candidates, references, len(weights), weights)
        assert bleu_score(candidates, references, len(weights), weights) == pytest.approx(score, rel=1e-6)
        scores.add(score)
    assert len(scores) > 150
