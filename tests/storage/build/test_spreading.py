"""Threads that unpack their own input."""

import gzip
import json
import random
import threading
import time
from concurrent.futures import Future

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, DataError, Label, Text
from textfeed._base.threads import Threads
from textfeed.reading.files.compression import Unpacked
from textfeed.storage.build import executors
from textfeed.storage.build.spreading import spread


def done(value):
    future = Future()
    future.set_result(value)
    return future


@pytest.mark.parametrize("seed", range(20))
def test_results_and_the_first_error_come_in_order(seed):
    rng = random.Random(seed)
    streams = [[rng.random() for _ in range(rng.randrange(8))] for _ in range(rng.randrange(1, 8))]
    items = [(number, item) for number, stream in enumerate(streams) for item in stream]
    bad = next((at for at, (_, item) in enumerate(items) if item < 0.06), None)

    def checked(item, limit):
        time.sleep(item / 2000)
        if item < limit:
            raise KeyError(item)
        return item

    opened = [lambda stream=stream: (checked(item, 0.03) for item in stream) for stream in streams]
    found, error = [], None
    with Threads(count := rng.randrange(1, 6)) as threads:
        try:
            for result in spread(threads, count, lambda item: done(checked(item, 0.06)), opened):
                found.append(result)
        except KeyError as raised:
            error = raised.args[0]
    assert (found, error) == (items[:bad], None if bad is None else items[bad][1])


def test_one_stream_feeds_every_thread_and_several_are_read_at_once():
    together = threading.Barrier(3, timeout=20)

    def meeting():
        yield together.wait()

    with Threads(3) as threads:
        assert len(list(spread(threads, 3, lambda _: done(together.wait()), [lambda: iter(range(3))]))) == 3
        assert len(list(spread(threads, 3, done, [meeting] * 3))) == 3


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "_WORTH_THREADS_BYTES", 0)
    monkeypatch.setattr("textfeed.reading.parts._usual_run_bytes", lambda sizes: 1)
    rng = random.Random(0)
    files = [
        [{"text": f"w{rng.randrange(99)} w{rng.randrange(9)}", "y": "a"} for _ in range(600)] for _ in "abc"
    ]

    def write(suffix):
        for number, rows in enumerate(files):
            path, lines = (
                tmp_path / f"{number}.{suffix}",
                "".join(json.dumps(row) + "\n" for row in rows).encode(),
            )
            if suffix == "parquet":
                pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=200)
            else:
                path.write_bytes(gzip.compress(lines) if "gz" in suffix else pa.compress(lines, "zstd"))
        return tmp_path / f"*.{suffix}"

    return files, write


def encode(data, workers):
    return data.encode(Build(workers=workers, chunk_bytes=6000, cache=False), text=Text(), y=Label())


@pytest.mark.parametrize("suffix", ["jsonl.gz", "jsonl.zst", "parquet"])
def test_the_number_of_workers_changes_neither_shards_nor_errors(corpus, suffix):
    files, write = corpus
    one, many = (encode(textfeed.read(write(suffix)), workers) for workers in (1, 5))
    assert one.rows.store.manifest.shards == many.rows.store.manifest.shards
    assert many.to_arrow() == encode(textfeed.read([row for rows in files for row in rows]), 1).to_arrow()

    files[1][550]["y"] = files[2][0]["y"] = None
    with pytest.raises(DataError, match=rf"1\.{suffix}, (line|row) 551, column 'y'"):
        encode(textfeed.read(write(suffix)), 5)
    assert encode(textfeed.read(write(suffix), skip_bad_rows=True), 5).report.skipped == 2


def test_the_calling_thread_unpacks_only_a_glance(corpus, monkeypatch):
    read_into, here = Unpacked.read_into, set()

    def noting(stream, room):
        if threading.current_thread() is threading.main_thread():
            here.add(stream._name[-10:])
        return read_into(stream, room)

    monkeypatch.setattr(Unpacked, "read_into", noting)
    monkeypatch.setattr("textfeed.storage.build.jobs._GLANCE_BYTES", 100)
    assert len(encode(textfeed.read(corpus[1]("jsonl.gz")), 2)) == 1800
    assert here == {"0.jsonl.gz"}
