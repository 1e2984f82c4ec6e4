"""What needs no cluster."""

import pytest

import textfeed
from textfeed import Build, Text, UsageError
from textfeed.storage.build import jobs
from textfeed.storage.build.executors import executor_for


@pytest.mark.parametrize("option", [{"address": "127.0.0.1:6379"}, {"assume_stateless": True}])
def test_cluster_options_need_the_executor(option):
    with pytest.raises(UsageError, match="needs executor='ray'"):
        Build(**option)


def test_the_size_of_chunks_follows_the_inputs():
    sizes = [0, 1e3, 1e7, 1e8, 1e9, 1e10, 4e10, 1e11, 1e12, 1e13]
    mebibytes = [Build().chunk_bytes_for(int(size)) / 2**20 for size in sizes]
    assert mebibytes == [4, 0.5, 1, 4, 8, 8, 16, 32, 64, 64]


def test_a_hit_needs_no_cluster(monkeypatch):
    monkeypatch.setattr("textfeed.storage.build.ray.executor.connect", None)
    raw = textfeed.read([{"text": "a b"}])
    raw.encode(text=Text())
    assert raw.encode(Build(executor="ray"), text=Text()).report.hit


def test_threads_keep_the_order_and_raise_in_turn():
    results = []
    with pytest.raises(ZeroDivisionError), executor_for(Build(workers=3)) as executor:
        results.extend(executor.map(lambda number: 60 // number, [1, 2, 3, 4, 5, 6, 0, 10]))
    assert results == [60, 30, 20, 15, 12, 10]


@pytest.mark.parametrize("damage", [b"", b"\xff", b"0 [1, 2]"])
def test_a_damaged_receipt_costs_only_its_chunk(damage, home, monkeypatch):
    def encode(**options):
        raw = textfeed.read([{"text": f"a b{number}"} for number in range(300)])
        return raw.encode(Build(chunk_bytes=500, **options), text=Text())

    with monkeypatch.context() as interrupted, pytest.raises(TypeError):
        interrupted.setattr(jobs.Encode, "learn", None)
        encode()
    next(home.glob("datasets/*/draft-00002.arrow.receipt")).write_bytes(damage)
    expected, draft, calls = encode(cache=False).to_arrow(), jobs.Encode._draft, []
    monkeypatch.setattr(jobs.Encode, "_draft", lambda *arguments: calls.append(1) or draft(*arguments))
    assert encode().to_arrow() == expected
    assert len(calls) == 1
