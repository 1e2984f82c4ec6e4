"""A web server that asks for a wait."""

import email.utils
import time

import pytest

import textfeed
from textfeed._base.remote.attempts import attempt
from textfeed.errors import TransferError


@pytest.fixture
def url(hub):
    pytest.importorskip("aiohttp")
    hub.publish("me/corpus", {"a.txt": "one\n"})
    return f"{hub.url}/datasets/me/corpus/resolve/main/a.txt"


@pytest.mark.parametrize("form", ["seconds", "date", "hub"])
@pytest.mark.parametrize("only_ranges", [False, True])
def test_a_429_waits_as_it_is_told(hub, url, monkeypatch, form, only_ranges):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    headers = {
        "seconds": {"Retry-After": 100},
        "date": {"Retry-After": email.utils.formatdate(time.time() + 100, usegmt=True)},
        "hub": {"RateLimit": '"api";r=0;t=100'},
    }[form]
    hub.fault = lambda asked: not waits and (not only_ranges or "Range" in asked.headers) and (429, headers)
    assert textfeed.read(url)["text"] == ["one"]
    assert waits == [pytest.approx(100, abs=20)]


@pytest.mark.parametrize(("seconds", "count"), [(3, 5), (601, 0)])
def test_waiting_has_an_end(hub, url, monkeypatch, seconds, count):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    hub.fault = lambda asked: (429, {"Retry-After": seconds})
    with pytest.raises(TransferError, match=rf"a\.txt is refused for now .*429.* in {seconds} s"):
        textfeed.read(url)
    assert waits == [seconds] * count


def test_an_interrupt_is_not_retried():
    def interrupted():
        calls.append(1)
        raise KeyboardInterrupt

    calls = []
    with pytest.raises(KeyboardInterrupt):
        attempt("a.txt", "fetched", interrupted)
    assert calls == [1]
