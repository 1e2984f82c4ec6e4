import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from tests.cleaning.reference import first_copies, matches_of
from textfeed import Build, Text, UsageError
from textfeed.cleaning.clusters import Clusters
from textfeed.cleaning.minhash import Bands


def texts(*values):
    return textfeed.read([{"text": value} for value in values])


def planted_pairs(shingles_shared, shingles_own, pairs, word="w{} ".format):
    """Pairs of texts with a common beginning, of similarity shared / (shared + 2 * own)."""
    numbers = iter(range(10**9))

    def new(count):
        return "".join(word(next(numbers)) for _ in range(count))

    beginnings = [new(shingles_shared + 4) for _ in range(pairs)]
    return [beginning + new(shingles_own) for beginning in beginnings for _ in range(2)]


ROWS = st.fixed_dictionaries(
    {},
    optional={
        "text": st.none() | st.sampled_from(["", "a", "A", "a" * 8, "a" * 9, "é"]),
        "number": st.none() | st.sampled_from([0, 1, 1.0, 0.5, -1]),
        "list": st.none() | st.lists(st.sampled_from(["", "a", "aa"]), max_size=2),
        "object": st.none() | st.dictionaries(st.sampled_from("ab"), st.sampled_from("xy"), min_size=1),
    },
)


@settings(max_examples=25)
@given(
    st.lists(ROWS, max_size=40), st.lists(st.sampled_from(["text", "number", "list", "object"]), min_size=1)
)
def test_exact_dedup_equals_a_plain_loop(tmp_path_factory, rows, columns):
    """Chunks of a few rows have other types for the same column."""
    rows = [{"text": "a", "number": 1, "list": ["a"], "object": {"b": "x", "a": "y"}}, *rows]
    path = tmp_path_factory.mktemp("rows") / "rows.jsonl"
    path.write_text("".join(json.dumps(row | {"id": number}) + "\n" for number, row in enumerate(rows)))
    result = textfeed.read(path).dedup(columns, Build(chunk_bytes=500))
    expected = first_copies([[row.get(name) for name in columns] for row in rows])
    assert matches_of(result) == expected
    assert result["id"] == [row for row in range(len(rows)) if row not in expected]


@given(
    st.lists(st.lists(st.integers(0, 50), min_size=3, max_size=3), max_size=40), st.sampled_from([1, 7, 100])
)
@settings(max_examples=60)
def test_clusters_are_connected_components_whatever_is_spilled(rows, in_memory):
    firsts = list(range(len(rows)))
    for _ in rows:
        for row, keys in enumerate(rows):
            firsts[row] = min(
                firsts[at] for at, other in enumerate(rows) if any(map(int.__eq__, keys, other))
            )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textfeed.cleaning.clusters._ROWS_IN_MEMORY", in_memory)
        with Clusters(len(rows), 1) as clusters:
            for band in np.array(rows, np.int64).T * 0x2545F4914F6CDD1D:
                clusters.join([[part.copy()] for part in np.array_split(band, 3)].copy)
            found = [first for block in clusters.firsts() for first in block.tolist()]
    assert found == [first if first < row else -1 for row, first in enumerate(firsts)]


def test_keys_that_crowd_one_partition_or_differ_only_in_their_second_half():
    keys = [np.arange(3000) % 500, np.arange(3000) // 500 % 2]
    with Clusters(3000, 2) as clusters:
        clusters.join([keys].copy)
        assert next(clusters.firsts()).tolist() == [-1] * 1000 + list(range(1000)) * 2


@pytest.mark.parametrize(
    ("shared", "own", "similarity"),
    [(20, 10, None), (30, 10, None), (42, 9, None), (30, 5, None), (40, 5, None), (36, 2, None), (3, 1, None),
     (20, 10, 0.5), (36, 2, 0.9)],
)  # fmt: skip
def test_the_share_of_planted_copies_that_is_found_follows_the_curve(shared, own, similarity):
    pairs, bands = 2000, (14, 8) if similarity is None else Bands.for_similarity(similarity)
    result = texts(*planted_pairs(shared, own, pairs)).dedup("text", near=True, similarity=similarity)
    found = result.report.removed[0].to_arrow().to_pydict()
    chance = 1 - (1 - (shared / (shared + 2 * own)) ** bands[1]) ** bands[0]
    assert abs(len(found["row"]) - pairs * chance) <= 3.5 * math.sqrt(pairs * chance * (1 - chance)) + 1
    assert all(row % 2 and match == row - 1 for row, match in zip(found["row"], found["match"], strict=True))
    assert similarity is None or 0.75 <= chance < 0.85


def test_near_dedup_folds_and_handles_chinese_japanese_and_short_rows():
    rng = random.Random(0)
    chinese, japanese = (
        "".join(chr(rng.randrange(*codes)) for _ in range(200))
        for codes in [(0x4E00, 0x9000), (0x3041, 0x3090)]
    )
    rows = [chinese, japanese, "Hello, world!", "hello", "?!", "", None, "...", "world hello"]
    copies = [
        chinese[:100] + "，改" + chinese[101:],
        "あ" + japanese,
        "HELLO   WORLD",
        " Hello.",
        "?!",
        "",
        None,
    ]
    result = texts(*rows, *copies).dedup("text", near=True)
    assert result["text"] == rows
    assert matches_of(result) == {len(rows) + row: row for row in range(len(copies))}


def test_many_short_rows_do_not_collide():
    data = textfeed.read(pa.table({"text": pa.array(np.arange(300_000)).cast(pa.string())}))
    assert len(data.dedup("text", near=True)) == len(data)


@pytest.mark.parametrize("near", [False, True])
def test_the_result_is_the_same_for_any_workers_chunks_and_memory(near, monkeypatch):
    rng = random.Random(1)
    data = texts(*rng.choices(planted_pairs(30, 5, 100), k=500))
    expected = matches_of(data.dedup("text", Build(workers=1), near=near))
    monkeypatch.setattr("textfeed.cleaning.clusters._ROWS_IN_MEMORY", 64)
    monkeypatch.setattr("textfeed.cleaning.texts._PART_BYTES", 1000)
    assert (
        matches_of(data.dedup("text", Build(workers=3, chunk_bytes=9000, cache=False), near=near)) == expected
    )


def test_conversations_and_lists_of_words_are_compared_by_their_words():
    openai = [{"role": "user", "content": "Name a colour."}, {"role": "assistant", "content": "Red"}]
    sharegpt = [{"from": "human", "value": "name a colour"}, {"from": "gpt", "value": "red!"}]
    assert len(texts(openai, sharegpt, openai[:1]).dedup("text", near=True)) == 2
    assert len(texts(["Name", "a", "colour"], "name a colour", ["a", "name"]).dedup("text", near=True)) == 2
    as_structs = textfeed.read(pa.table({"text": [openai]}))
    assert len(texts(openai, sharegpt).dedup("text", against=as_structs)) == 1


def test_against_counts_as_earlier_rows_and_the_report_names_each_match():
    against = {"dev": texts("x", "b"), "none": textfeed.read([]), "test": texts("c")}
    result = texts("a", "b", "a", "c", "b").dedup("text", against=against)
    assert result["text"] == ["a"]
    listed = [(each["row"], each["against"], each["match"]) for each in result.report.removed[0]]
    assert listed == [(1, "dev", 1), (2, None, 0), (3, "test", 0), (4, "dev", 1)]
    assert all(each["values"] == each["match_values"] for each in result.report.removed[0])


def test_encoded_rows_are_compared_only_if_their_ids_mean_the_same():
    train = texts("a b", "b", "a b").encode(text=Text())
    result = train.dedup("text", against=texts("b").encode(**train.features))
    assert [batch["text"].tolist() for batch in textfeed.Loader(result, 2)] == [[train[0]["text"].tolist()]]
    for other in texts("b"), texts("b").encode(text=Text()):
        with pytest.raises(UsageError, match="encoded otherwise"):
            train.dedup("text", against=other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "body"}, "no column 'body'"),
        ({"columns": []}, "a column's name"),
        ({"similarity": 0.8}, "needs near=True"),
        ({"near": 0.8}, "near= is True or False"),
        ({"near": True, "similarity": 80}, "from 0.1 to 1"),
        ({"near": True, "columns": "id"}, "'id' holds no text"),
        ({"against": "test.jsonl"}, "takes datasets"),
        ({"against": textfeed.read([{"body": "a"}])}, "in against=.*no column 'text'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(UsageError, match=message):
        textfeed.read([{"text": "a", "id": 1}]).dedup(**{"columns": "text"} | options)
