import collections
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed.tfds.chains import AUTOTUNE, INFINITE, UNKNOWN, Chain

ROWS = [
    {
        "n": n,
        "text": "a b c d"[: 1 + n % 4 * 2],
        "ids": list(range(1, 1 + n % 3)),
        "tokens": ["x", "y"][: n % 3],
    }
    for n in range(100)
]


@pytest.fixture
def rows():
    return Chain.of(textfeed.read(ROWS))


def numbers(count=100, start=0):
    return Chain.of(textfeed.read([{"n": n} for n in range(start, start + count)]), "n")


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def streamed(chain):
    """The same elements, after a step that leaves the stored rows behind."""
    return chain.map(lambda *values: values if len(values) > 1 else values[0])


both_ways = pytest.mark.parametrize("way", [lambda chain: chain, streamed], ids=["stored", "streamed"])


def test_elements_are_numpy_values_and_strings(rows):
    assert plain(list(rows)) == ROWS == plain([rows[n] for n in range(-100, 0)])
    assert [type(value) for value in rows[2].values()] == [np.int64, str, np.ndarray, list]
    assert plain(rows[90::3]["n"]) == [90, 93, 96, 99] and plain(rows[[5, 1]]["n"]) == [5, 1]
    with pytest.raises(IndexError):
        rows[100]


def test_missing_values_and_objects():
    data = [{"n": 1, "ids": [1], "meta": {"a": 1}}, {"n": None, "ids": None, "meta": {"b": "x"}}]
    assert plain(list(Chain.of(textfeed.read(data)))) == data


STEPS = {
    "take": (lambda chain, n: chain.take(n), lambda items, n: items[:n]),
    "skip": (lambda chain, n: chain.skip(n), lambda items, n: items[n:]),
    "repeat": (lambda chain, n: chain.repeat(n % 3), lambda items, n: items * (n % 3)),
    "map": (lambda chain, n: chain.map(lambda x: x + n), lambda items, n: [x + n for x in items]),
    "filter": (lambda chain, n: chain.filter(lambda x: x > n), lambda items, n: [x for x in items if x > n]),
    "double": (lambda chain, n: chain.concatenate(chain.skip(n)), lambda items, n: items + items[n:]),
    "rebatch": (lambda chain, n: chain.batch(n + 1).unbatch(), lambda items, n: items),
    "drop": (
        lambda chain, n: chain.batch(n + 1, drop_remainder=True).unbatch(),
        lambda items, n: items[: len(items) // (n + 1) * (n + 1)],
    ),
    "cache": (lambda chain, n: chain.cache(), lambda items, n: items),
    "prefetch": (lambda chain, n: chain.prefetch(n), lambda items, n: items),
}


def test_any_steps_do_what_they_do_to_a_list():
    start = numbers()

    @settings(max_examples=200)
    @given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 70)), max_size=5))
    def check(steps):
        chain, items = start, list(range(100))
        for name, n in steps:
            chain, items = STEPS[name][0](chain, n), STEPS[name][1](items, n)
        assert list(chain) == items == list(chain.as_numpy_iterator())
        assert chain.cardinality() in (UNKNOWN, len(items))
        assert list(chain[:]) == items

    check()


def test_cardinality():
    chain = numbers(10)
    assert [len(chain.batch(4)), len(chain.repeat().take(25)), len(chain.skip(-1))] == [3, 25, 0]
    assert chain.repeat().batch(2).cardinality() == INFINITE
    assert list(chain.filter(lambda n: n < 0).repeat()) == []
    with pytest.raises(TypeError, match="only a pass would tell"):
        len(chain.filter(bool))


@both_ways
def test_shuffle_gives_each_pass_a_new_order(way):
    chain = way(numbers()).shuffle(1000, seed=1)
    first, second = list(chain), list(chain)
    assert sorted(first) == sorted(second) == list(range(100)) and sorted(first) != first != second
    assert list(way(numbers()).shuffle(1000, seed=1)) == first == list(chain[:])
    assert list(way(numbers()).shuffle(1000, seed=2)) != first
    endless = way(numbers()).shuffle(1000, seed=1).repeat()
    rounds = list(endless.take(200))
    assert rounds[:100] == first != rounds[100:] and list(endless.take(200)) != rounds
    source = way(numbers())
    assert list(source.shuffle(1000)) != list(source.shuffle(1000))
    assert list(source.shuffle(1000, seed=1)) == first
    fixed = way(numbers()).shuffle(1000, reshuffle_each_iteration=False)
    assert list(fixed) == list(fixed) and list(way(numbers()).shuffle(1)) == sorted(first)
    assert sorted(way(numbers()).repeat().shuffle(100).take(100)) == sorted(first)


@both_ways
def test_parts_of_a_shuffled_chain_never_overlap(way):
    shuffled = way(numbers()).shuffle(1000)
    test, train = shuffled.take(20), shuffled.map(int).skip(20).repeat(2)
    orders = [list(test) for _ in range(3)]
    assert orders[0] == list(shuffled[:20]) != orders[1]
    for order in orders:
        assert set(order) == set(orders[0]) == set(range(100)) - set(train)
    changing = way(numbers()).shuffle(1000, reshuffle_each_iteration=True).take(20)
    assert set(changing) != set(changing)


@both_ways
def test_padded_batches(rows, way):
    first = next(iter(way(rows).padded_batch(3)))
    assert plain(first) == {
        "n": [0, 1, 2],
        "text": ["a", "a b", "a b c"],
        "ids": [[0, 0], [1, 0], [1, 2]],
        "tokens": [["", ""], ["x", ""], ["x", "y"]],
    }
    assert first["ids"].dtype == np.int64
    chosen = way(rows).skip(99).padded_batch(2, {"ids": [3], "n": []}, {"ids": -1, "tokens": "_"})
    assert [plain(batch["ids"]) for batch in chosen] == [[[-1, -1, -1]]]
    with pytest.raises(textfeed.UsageError, match="use padded_batch"):
        list(way(rows).batch(2))
    with pytest.raises(textfeed.UsageError, match="length of 1, but one element has 2"):
        list(way(rows).padded_batch(3, {"ids": [1]}))
    with pytest.raises(textfeed.UsageError, match="more axes"):
        list(way(rows).padded_batch(3, {"n": [None]}))
    with pytest.raises(textfeed.UsageError, match="must be like the elements"):
        list(way(rows).padded_batch(3, {"other": []}))


def test_stored_and_streamed_batches_agree(rows):
    shuffled = rows.repeat(3).shuffle(reshuffle_each_iteration=False)
    assert plain(list(shuffled.padded_batch(7))) == plain(list(streamed(shuffled).padded_batch(7)))


def test_padding_several_axes():
    chain = Chain.of(textfeed.read([{"x": [[1], [2, 3]]}, {"x": [[4]]}]), ("x",))
    assert plain(list(chain.padded_batch(2, ([None, 3],), 9))) == [
        ([[[1, 9, 9], [2, 3, 9]], [[4, 9, 9], [9, 9, 9]]],)
    ]
    assert next(iter(numbers(12).batch(2).batch(3))).shape == (3, 2)


@pytest.mark.parametrize("shapes", [None, [3, 3]])
@pytest.mark.parametrize("columns", [(2, 2, 2), (2, 1, 2)])
def test_padding_matrices(shapes, columns):
    matrices = [
        np.full((rows, count), 0.5, np.float32) for rows, count in zip((1, 2, 0), columns, strict=True)
    ]
    (batch,) = numbers(3).map(matrices.__getitem__).padded_batch(3, shapes, -1)
    expected = np.full((3, *(shapes or (2, 2))), -1, np.float32)
    for target, matrix in zip(expected, matrices, strict=True):
        target[: len(matrix), : matrix.shape[1]] = matrix
    np.testing.assert_array_equal(batch, expected, strict=True)


def test_named_tuples_keep_their_class():
    pair = collections.namedtuple("pair", "n twice")
    (batch,) = numbers(3).map(lambda n: pair(n, 2 * n)).cache().batch(3)
    assert batch.twice.tolist() == [0, 2, 4]


def test_map_replaces_the_element_and_caches_nothing(rows):
    change = lambda row: {"text": row["text"].upper()}  # noqa: E731
    assert list(rows.take(2).map(change)) == [{"text": "A"}, {"text": "A B"}]
    assert list(rows.take(2).map(lambda row: (row["n"], 1)).map(lambda n, one: n + one)) == [1, 2]
    with pytest.raises(textfeed.UsageError, match="version does not apply"):
        rows.map(change, version=1)
    with pytest.raises(textfeed.UsageError, match="does not apply"):
        rows.filter(bool, textfeed.Build())


def test_a_notebook_shows_a_whole_dataset_and_runs_no_step():
    data = textfeed.read(ROWS)
    assert "<table>" in Chain.of(data)._repr_html_() == data._repr_html_()
    assert Chain.of(data).repeat()._repr_html_() is None


def test_a_function_keeps_the_values_of_its_loop():
    chains, calls = [], 0
    for label in range(2):
        chains.append(numbers(1).map(lambda n: (n, label)))  # noqa: B023

    def count(n, label):
        nonlocal calls
        calls += 1
        return label

    assert list(chains[0].concatenate(chains[1]).map(count, num_parallel_calls=AUTOTUNE)) == [0, 1]
    assert calls == 2


def test_map_is_lazy_and_cache_runs_it_once():
    seen = []
    chain = numbers().map(lambda n: seen.append(n) or {"n": n})
    assert len(list(chain.take(3))) == len(seen) == 3
    cached = chain.cache().map(lambda row: row.pop("n"))
    assert list(cached) == list(cached) == list(range(100)) and len(seen) == 103


def test_an_error_in_a_function_comes_through():
    with pytest.raises(ZeroDivisionError):
        list(numbers().map(lambda n: 1 // (int(n) - 50)).prefetch(AUTOTUNE))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(numbers().filter(lambda n: next(iter(()))))


def test_rows_feed_encode_loader_and_mix(rows, tmp_path):
    chain = rows.shuffle(10).filter(lambda row: row["n"] < 50).concatenate(textfeed.read(ROWS[-2:]))
    encoded = chain.encode(text=textfeed.Text(), n=textfeed.Number("int64"))
    assert isinstance(encoded, Chain) and encoded[0]["text"].dtype == np.int64
    for data in (
        encoded,
        encoded.filter(bool),
        textfeed.mix([encoded.filter(bool), encoded.take(1)[:0].concatenate(encoded)]),
    ):
        seen = {int(n) for batch in textfeed.Loader(data, batch_size=8) for n in batch["n"]}
        assert seen == {*range(50), 98, 99}
    encoded.save(tmp_path / "saved")
    assert textfeed.open(tmp_path / "saved").to_arrow().equals(encoded.to_arrow())
    assert [len(part) for part in encoded.split(0.5)] == [26, 26]
    with pytest.raises(textfeed.UsageError, match="encode 'n' differently"):
        list(encoded.concatenate(rows))


def test_mapped_dicts_keep_their_features(rows):
    encoded = rows.encode(text=textfeed.Text())
    short = encoded.map(lambda row: {"text": row["text"][:2], "size": len(row["text"])})
    assert short.features == encoded.features and short.columns == ["text", "size"]
    batch = next(iter(textfeed.Loader(short, batch_size=3)))
    assert plain(batch["text"]) == [[2, 0], [2, 3], [2, 3]] and batch["size"] == [1, 2, 3]
    assert encoded.map(lambda row: {"text": "new"}).features == {}


def test_mapped_tuples_can_be_encoded(rows):
    pairs = rows.map(lambda row: (row["text"], np.int32(row["n"]))).encode({"0": textfeed.Text()})
    assert plain(pairs[1]) == ([2, 3], 1) and pairs[1][1].dtype == np.int32


def test_what_is_not_rows_says_so(rows):
    with pytest.raises(textfeed.UsageError, match="holds batches"):
        textfeed.Loader(rows.padded_batch(2), batch_size=2)
    with pytest.raises(textfeed.UsageError, match="endless"):
        rows.filter(bool).repeat().encode(text=textfeed.Text())


def test_a_chain_can_be_pickled():
    chain = numbers().map(lambda n: 2 * n).repeat()
    assert list(itertools.islice(pickle.loads(pickle.dumps(chain)), 3)) == [0, 2, 4]


def test_mapped_rows_are_not_joined_with_rows_of_another_vocabulary(rows):
    encoded = rows.encode(text=textfeed.Text())
    mapped = encoded.map(lambda row: row)
    assert mapped.concatenate(encoded.take(1)).features == encoded.features
    with pytest.raises(textfeed.UsageError, match="encode 'text' differently"):
        textfeed.Loader(mapped.concatenate(rows.take(1).encode(text=textfeed.Text())), 2)


def test_the_operations_of_a_dataset_give_chains():
    import pyarrow.compute as pc

    pairs = Chain.of(textfeed.read(ROWS[:8]), ("text", "n"))
    for chain, expected in [
        (pairs.dedup("text"), [0, 1, 2, 3]),
        (pairs.decontaminate("text", against=pairs[1:2]), [0, 4]),
        (pairs.sort("n", reverse=True).take(2), [7, 6]),
        (pairs.filter(pc.field("n") > 5), [6, 7]),
        (pairs.skip(1).select(range(2)), [1, 2]),
        (pairs.map_batches(lambda batch: batch[:1], batch_size=4), [0, 4]),
    ]:
        assert next(iter(chain.batch(8)))[1].tolist() == expected
    assert pairs.dedup("text")[:1].sort("n").report.removed[0].count == 4
    assert list(pairs.rename({"n": "m"}).take(1)) == [{"text": "a", "m": 0}]
    assert list(pairs.drop("text").take(1)) == [{"n": 0}]
    one, other = ({text for text, _ in part.take(8)} for part in pairs.split(0.5, group="text"))
    assert len(one) == len(other) == 2 and one.isdisjoint(other)
