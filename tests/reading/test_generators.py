"""`read` of a generator function."""

import functools
import os
import pickle
import random
import sqlite3
import threading
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, NotCachedWarning
from textfeed.errors import DataError, UsageError


def numbered(count=3000):
    for number in range(count):
        yield {"text": f"row {number}", "n": number}


class Lines:
    def __init__(self, path):
        self.path = path

    def rows(self):
        yield from numbered(20)  # The file is first opened after the rows that make the key.
        with Path(self.path).open() as file:
            yield from map(str.strip, file)


def test_rows_are_cached_and_can_be_encoded():
    first, again = textfeed.read(numbered), textfeed.read(numbered)
    assert (first.report.hit, again.report.hit) == (False, True)
    assert list(first) == list(again) == list(pickle.loads(pickle.dumps(again))) == list(numbered())
    encoded = again.encode(text=textfeed.Text("split"))
    assert encoded.features["text"].decode(encoded[2999]["text"]) == "row 2999"


@pytest.mark.parametrize("build", [Build(chunk_bytes=500), Build(workers=1), Build(cache=False)])
def test_build_options_change_no_row(build):
    assert list(textfeed.read(numbered, build=build)) == list(numbered())


def test_arguments_and_edits_give_new_rows():
    assert [len(textfeed.read(functools.partial(numbered, count))) for count in (100, 200)] == [100, 200]
    for last in ("old", "new"):
        scope = {}
        exec(f"def rows():\n    yield from ['same'] * 100\n    yield {last!r}", scope)
        assert textfeed.read(scope["rows"])[-1] == {"text": last}


def test_a_changed_file_gives_new_rows(write):
    for text, is_hit in [("old", False), ("old", True), ("other", False), ("old", True)]:
        data = textfeed.read(Lines(write("a.txt", text)).rows)
        assert (data[-1]["text"], data.report.hit) == (text, is_hit)


def test_a_changed_variable_gives_new_rows(monkeypatch):
    def rows():
        yield from numbered(20)
        yield os.environ["LAST_ROW"]

    for text in ("old", "new"):
        monkeypatch.setenv("LAST_ROW", text)
        assert textfeed.read(rows)[-1]["text"] == text


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_file_that_compiled_code_reads_gives_new_rows(tmp_path, is_declared):
    path = str(tmp_path / "a.parquet")

    def named():
        yield from pq.ParquetFile(path).iter_batches(10)

    def computed():
        yield from pq.ParquetFile(f"{tmp_path}/a.{'teuqrap'[::-1]}").iter_batches(10)

    for last in (1, 2):
        pq.write_table(pa.table({"n": [0] * 99 + [last]}), path)
        data = textfeed.read(computed, depends_on=path) if is_declared else textfeed.read(named)
        assert data[-1] == {"n": last}


def test_a_generator_with_state_runs_once_for_each_dataset():
    runs = []

    def rows():
        yield from numbered(20)
        runs.append(threading.get_ident())
        yield {"n": len(runs)}

    with pytest.warns(NotCachedWarning, match="rows are not cached"):
        first, second = textfeed.read(rows), textfeed.read(rows)
    assert [list(first)[-1]["n"], first[-1]["n"], first.to_arrow()["n"][-1].as_py()] == [1, 1, 1]
    assert second[-1]["n"] == 2
    assert runs == [threading.get_ident()] * 2


def test_random_rows_are_those_of_a_plain_loop():
    def rows():
        yield from numbered(20)
        yield from ({"x": random.random()} for _ in range(5))

    def outcome(collect):
        random.seed(0)
        return [[row.get("x") for row in collect(rows)] for _ in range(2)], random.random()

    assert outcome(textfeed.read) == outcome(lambda function: function())


def test_a_version_caches_rows_from_a_database(tmp_path):
    def rows():
        connection = sqlite3.connect(":memory:")
        yield from ({"n": connection.execute("select ?", [n]).fetchone()[0]} for n in range(2000))
        connection.close()

    with pytest.warns(NotCachedWarning, match="opens a database"):
        assert textfeed.read(rows)["n"] == list(range(2000))
    with warnings.catch_warnings(action="error", category=NotCachedWarning):
        assert [textfeed.read(rows, version=each).report.hit for each in "112"] == [False, True, False]


def test_a_hit_closes_the_generator(tmp_path):
    def rows():
        try:
            yield from numbered()
        except GeneratorExit:
            (tmp_path / "closed").touch()
            raise

    textfeed.read(rows)
    assert not (tmp_path / "closed").exists()
    assert textfeed.read(rows).report.hit
    assert (tmp_path / "closed").exists()


def test_an_interrupted_run_is_not_continued(tmp_path):
    def rows():
        yield from numbered(20)
        mark = (tmp_path / "mark").read_text()
        yield from [mark] * 5000
        if mark == "fails":
            raise KeyboardInterrupt

    (tmp_path / "mark").write_text("fails")
    with pytest.raises(KeyboardInterrupt):
        textfeed.read(rows, build=Build(chunk_bytes=1000))
    (tmp_path / "mark").write_text("works")
    assert textfeed.read(rows, build=Build(chunk_bytes=1000))["text"][20:] == ["works"] * 5000


def test_strings_tables_and_batches_are_rows_too():
    def rows():
        yield "a"
        yield pa.table({"text": pa.array(["b", "c"], pa.large_string())})
        yield pa.table({"text": pa.array([], pa.string())})
        yield {"text": "d"}
        yield pa.record_batch({"text": ["e"]})

    assert textfeed.read(rows)["text"] == list("abcde")
    assert textfeed.read(lambda: [{"n": 1}, {"n": 2}])["n"] == [1, 2]
    assert textfeed.read(lambda: pa.table({"n": [1, 2]}))["n"] == [1, 2]


def test_a_generator_may_reuse_what_it_has_yielded():
    def dicts():
        row = {"ids": [0], "vector": np.zeros(1), "meta": {}}
        for number in range(30):
            row["ids"][0] = row["vector"][0] = row["meta"]["n"] = number
            yield row

    def tables():
        buffer = np.zeros(2, np.int64)
        for number in range(30):
            buffer[:] = number
            yield pa.table({"n": buffer})

    assert list(textfeed.read(dicts)) == [{"ids": [n], "vector": [n], "meta": {"n": n}} for n in range(30)]
    assert textfeed.read(tables)["n"] == [n // 2 for n in range(60)]


@pytest.mark.parametrize("chunk_bytes", [100, None])
def test_keys_and_types_may_vary_as_in_json_lines(chunk_bytes):
    rows = [{"a": 1}] * 50 + [{"b": "x"}] * 50 + [{"a": 0.5, "b": ["y"]}] * 50
    data = textfeed.read(lambda: rows, build=Build(chunk_bytes=chunk_bytes))
    assert data.to_arrow().to_pylist() == [{"a": None, "b": None} | row for row in rows]


def test_an_empty_generator_gives_an_empty_dataset():
    for _ in ("miss", "hit"):
        data = textfeed.read(functools.partial(numbered, 0))
        assert (len(data), data.columns, list(data)) == (0, [], [])


@pytest.mark.parametrize("place", [3, 8, 100, 2040])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [({"n": b"x"}, "'n'"), (7, "a row must be a dict, not 7"), ({1: 2}, "the key 1 is not a string")],
)
def test_a_bad_row_is_named(place, bad, cause):
    def rows():
        yield from numbered(place)
        yield from [bad] * 3000

    with pytest.raises(DataError, match=rf"rows\(\), row {place}: .*{cause}"):
        textfeed.read(rows)


@pytest.mark.parametrize("count", [2, 2500])
def test_an_exception_passes_through_with_the_number_of_rows(count):
    def rows():
        yield from numbered(count)
        raise KeyError("mine")

    for _ in range(2):
        with pytest.raises(KeyError, match="mine") as caught:
            textfeed.read(rows)
        assert caught.value.__notes__ == [f"The generator had yielded {count:,} rows."]


async def asynchronous():
    yield {"n": 1}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (numbered(), {}, r"read\(rows\) rather than read\(rows\(\)\)"),
        (lambda: None, {}, "must yield rows or return a list of them, not None"),
        (lambda: "a.txt", {}, "must yield rows"),
        (lambda: {"n": [1]}, {}, "must yield rows"),
        (asynchronous, {}, "must yield rows"),
        (lambda path: [], {}, "missing a required argument: 'path'; use functools.partial"),
        (numbered, {"columns": ["n"]}, "columns= does not apply to a generator"),
        (numbered, {"encoding": "latin-1"}, "encoding= does not apply to a generator"),
        (numbered, {"build": Build(executor="ray")}, "runs in this process"),
        (numbered, {"build": {"workers": 1}}, "textfeed.Build"),
        ([{"n": 1}], {"version": 0}, "version= applies only to a generator"),
        ("a.txt", {"depends_on": "b.txt"}, "depends_on= applies only to a generator"),
    ],
)
def test_mistakes_are_explained(data, options, message):
    with pytest.raises(UsageError, match=message):
        textfeed.read(data, **options)


def test_large_rows_are_not_held_in_memory():
    def rows():
        yield from (f"{number:05}" * 20_000 for number in range(1000))  # 100 MB

    textfeed.read(numbered)
    tracemalloc.start()
    try:
        assert len(textfeed.read(rows, build=Build(workers=1))) == 1000
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_are_rows_too(library):
    frame = pytest.importorskip(library).DataFrame
    frames = [frame({"text": ["a", "b"]}), frame({"text": ["c"]})]
    assert textfeed.read(lambda: frames, build=Build(cache=False))["text"] == list("abc")


def test_a_decorator_may_supply_the_arguments():
    @functools.wraps(Lines.rows)
    def rows():
        return numbered(3)

    assert len(textfeed.read(rows)) == 3


@pytest.mark.parametrize("wrap", [lambda number: number, lambda number: [0, number]])
@pytest.mark.parametrize(("large", "fraction"), [(3, 2000), (2000, 3)])
def test_a_large_integer_beside_fractions_is_kept(wrap, large, fraction):
    def rows():
        for row in range(3000):
            yield {"n": wrap({large: -(2**53) - 1, fraction: 0.5}.get(row, row))}

    assert textfeed.read(rows)["n"] == [row["n"] for row in rows()]
