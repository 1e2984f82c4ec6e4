"""A source's parts give its rows and its errors, and one more file leaves most of them as they were."""

import gzip
import json
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import DataError
from textfeed._base.identity.digests import digest_bytes
from textfeed.reading import concat_tables, file_source, open_source, parts, parts_of
from textfeed.reading.formats.arrow import reader as columnar


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "_usual_run_bytes", lambda sizes: 1)
    monkeypatch.setattr(file_source, "_WORTH_DIVIDING_BYTES", 1)
    monkeypatch.setattr(columnar, "SECTION_BYTES", 500)


def sent(source):
    """As a node gets them."""
    found = [pickle.loads(pickle.dumps(part)) for part in parts_of(source)]
    assert sum(part.size for part in found) == source.size
    assert all(sum(chunk.size for chunk in part.chunks(50)) == part.size for part in found)
    return found


def rows_and_places(sources):
    chunks = [chunk for source in sources for chunk in source.chunks(50)]
    places = [chunk.locate(row) for chunk in chunks for row in range(len(chunk.load()))]
    return concat_tables(chunk.load() for chunk in chunks).to_pylist(), places


@pytest.mark.parametrize(
    ("suffix", "contents", "options"),
    [
        ("csv", ["a,b\n1,2\n", "B;a\n3;4\n"], {}),
        ("csv", ["a,b\n1,2\nshort\n", "b,a\n3,4\n"], {"skip_bad_rows": True}),
        ("conll", ["\n", "a x B\n\nb y O\n", "c z O\n"], {}),
        ("jsonl", ['{"a": 1}\n', '{"b": "x"}\n' * 30], {"columns": ["a", "b"]}),
        ("txt", ["a\nb", "", "c\n"], {"label": "x"}),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_parts_have_the_rows_of_the_whole(write, small_parts, suffix, contents, options, is_packed):
    for number, content in enumerate(contents):
        write(
            f"{number}.{suffix}" + ".gz" * is_packed,
            gzip.compress(content.encode()) if is_packed else content,
        )
    source = open_source("*", **options)
    assert len(found := sent(source)) == len(contents)
    assert rows_and_places(found) == rows_and_places([source])


def test_a_parquet_file_is_divided_between_row_groups(tmp_path, small_parts):
    table = pa.table({"text": [f"row {number} " * 5 for number in range(100)]})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=7)
    found = sent(source := open_source(path))
    assert len({json.dumps(part.recipe()) for part in found}) == len(found) > 3
    assert rows_and_places(found) == rows_and_places([source])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DataError, match=r"a\.parquet is damaged"):
        sent(open_source(path))


def test_what_a_part_takes_from_other_files_is_in_its_recipe(write, small_parts):
    def last_recipe(pattern):
        return sent(open_source(pattern))[-1].recipe()

    write("2.csv", "a,b\n1,2\n")
    alone = last_recipe("*.csv")
    write("1.csv", "a,b\n3,4\n")
    assert last_recipe("*.csv") == alone
    write("0.csv", "B,A\n3,4\n")
    assert last_recipe("*.csv") != alone

    textfeed.write_tfrecord(textfeed.read([{"n": [1]}]), "1.tfrecord")
    alone = last_recipe("*.tfrecord")
    textfeed.write_tfrecord(textfeed.read([{"n": [2, 3]}]), "0.tfrecord")
    assert last_recipe("*.tfrecord") != alone
    assert rows_and_places(sent(open_source("*.tfrecord")))[0] == [{"n": [2, 3]}, {"n": [1]}]
    textfeed.write_tfrecord(textfeed.read([{"n": "x"}]), "2.tfrecord")
    with pytest.raises(DataError, match=r"2\.tfrecord, record 1: the key 'n' holds"):
        last_recipe("*.tfrecord")


@pytest.mark.parametrize("seed", range(5))
def test_one_more_small_file_changes_few_runs(seed):
    def runs(digests):
        return {tuple(digests[run]) for run in parts.runs_of(digests, [20_000] * len(digests))}

    rng = random.Random(seed)
    digests = [digest_bytes(rng.randbytes(8)) for _ in range(5000)]
    before = runs(digests)
    digests.insert(rng.randrange(5000), digest_bytes(b"new"))
    assert 40 < len(before) < 120 and len(runs(digests) - before) <= 3
