import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfeed import UsageError
from textfeed.catalog import Term, even_splits, spans_of

SHARDS = {"train": [34, 33, 34], "test": [5]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("train", [("train", 0, 101)]),
        ("all", [("train", 0, 101), ("test", 0, 5)]),
        ("train[:50%]", [("train", 0, 50)]),
        ("test[:50%]", [("test", 0, 2)]),
        ("test[:70%]", [("test", 0, 4)]),
        ("train[10:12.5%]", [("train", 10, 13)]),
        ("train[-1_0:]", [("train", 91, 101)]),
        ("train[-10%:-5%]", [("train", 91, 96)]),
        ("test[:-1%]", [("test", 0, 5)]),
        ("test + test[1:2]+test[3:3]", [("test", 0, 5), ("test", 1, 2)]),
        ("train[1shard]", [("train", 34, 67)]),
        ("train[-1shard]", [("train", 67, 101)]),
        ("train[:-1shard]", [("train", 0, 67)]),
        (Term("train", 0, 50, "%", "pct1_dropremainder") + "test", [("train", 0, 50), ("test", 0, 5)]),
    ],
)
def test_meanings(spec, expected):
    assert spans_of(spec, SHARDS) == expected


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("dev", "Unknown split 'dev'.*'train', 'test'"),
        ("train[:102]", "beyond the rows"),
        ("train[-102:]", "beyond the rows"),
        ("train[3shard]", "beyond the shards"),
        ("train[:101%]", "beyond 100%"),
        ("train[9:5]", "before it begins"),
        ("train[:0shard]", "no rows"),
        ("test[-1%:]", "no rows"),
        ("all[:5]", "cannot be sliced"),
        ("+".join(["test"] * 5000), "at most 10,000 characters"),
        (Term("test", 0, 50, "%", "pct1_dropremainder"), "needs 100 rows"),
        (3, "is a string"),
        *(
            (spec, "Unrecognized split format")
            for spec in ("", "train+", "train[:]", "train[3]", "train[5%]", "train[1: 2]", "train[1.5:]")
        ),
        *(
            (spec, "Unrecognized")
            for spec in ("train[1:2:3]", "train[1shard:50%]", "train[_:]", "train[1:2]x")
        ),
    ],
)
def test_errors(spec, cause):
    with pytest.raises(UsageError, match=cause):
        spans_of(spec, SHARDS)


def rows(spec, shards):
    return [(span.split, row) for span in spans_of(spec, shards) for row in range(span.start, span.stop)]


def test_random_strings_select_what_python_slices_would():
    rng = random.Random(0)
    for _ in range(3000):
        sizes = {name: rng.choice([1, 5, 99, 100, 101, 250]) for name in "ab"}
        terms, expected, is_valid = [], [], True
        for name in rng.choices("ab", k=rng.randint(1, 3)):
            size, unit = sizes[name], rng.choice(["", "%"])
            limit = 100 if unit else size
            bounds = [rng.choice([None, rng.randint(-limit - 1, limit + 1)]) for _ in range(2)]
            texts = ["" if bound is None else f"{bound}{unit}" for bound in bounds]
            terms.append(f"{name}[{':'.join(texts)}]" if any(texts) else name)
            start, stop = (
                default if bound is None else round(Fraction(bound * size, limit)) + size * (bound < 0)
                for bound, default in zip(bounds, (0, size), strict=True)
            )
            is_valid &= start <= stop and all(abs(bound or 0) <= limit for bound in bounds)
            expected += [(name, row) for row in range(size)][start:stop]
        spec, shards = "+".join(terms), {name: [size] for name, size in sizes.items()}
        if is_valid and expected:
            assert rows(spec, shards) == expected, spec
        else:
            with pytest.raises(UsageError):
                rows(spec, shards)


def test_noise_is_refused_or_stays_within_the_split():
    rng = random.Random(1)
    pieces = [
        "train",
        "all",
        "[",
        "]",
        ":",
        ":",
        "%",
        "shard",
        "-",
        "+",
        ".",
        "_",
        " ",
        "\n",
        "0",
        "1",
        "50",
        "٣",
        "9" * 60,
    ]
    understood = 0
    for _ in range(20000):
        spec = rng.choice(["train[{}]", "{}"]).format("".join(rng.choices(pieces, k=rng.randint(0, 5))))
        try:
            spans = spans_of(spec, SHARDS)
        except UsageError:
            continue
        understood += 1
        assert all(0 <= start < stop <= sum(SHARDS[name]) for name, start, stop in spans), spec
    assert understood > 200


BOUNDS = st.none() | st.integers(-110, 110) | st.integers() | st.floats() | st.text(max_size=2)


@given(BOUNDS, BOUNDS, st.sampled_from(["abs", "%", "shard"]), st.integers(1, 4))
def test_any_bounds_are_refused_or_can_be_shared_out(start, stop, unit, count):
    try:
        [span] = spans_of(term := Term("train", start, stop, unit), SHARDS)
    except UsageError:
        return
    parts = [each for part in even_splits(term, count) for each in part.spans(SHARDS)]
    assert [row for each in parts for row in range(*each[1:])] == list(range(101))[span.start : span.stop]


@pytest.mark.parametrize("bound", ["5", float("nan"), float("inf")])
def test_a_bound_that_is_no_number(bound):
    with pytest.raises(UsageError, match="are numbers"):
        Term("train", bound)


def test_a_long_sum():
    assert len(spans_of(sum([Term("test")] * 1500, Term("test")), SHARDS)) == 1501


def test_even_splits_cut_each_term():
    parts = even_splits("train[1:]+test", 3)
    assert [spans_of(part, SHARDS) for part in parts] == [
        [("train", 1, 35), ("test", 0, 2)],
        [("train", 35, 68), ("test", 2, 4)],
        [("train", 68, 101), ("test", 4, 5)],
    ]
    assert [len(rows(part, SHARDS)) for part in even_splits("all", 3, drop_remainder=True)] == [34] * 3
    assert spans_of(even_splits(parts[1], 2)[1], SHARDS) == [("train", 52, 68), ("test", 3, 4)]
    with pytest.raises(UsageError, match="n="):
        even_splits("train", 0)
