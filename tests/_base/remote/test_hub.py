"""`hf://` against a mock of the Hub on loopback."""

import time

import pytest

import textfeed
from textfeed import Text
from textfeed.errors import TransferError

URL = "hf://datasets/me/corpus"


def test_a_saved_dataset_on_the_hub(hub, saved):
    hub.publish("me/corpus", {f"data/{path.name}": path.read_bytes() for path in saved.iterdir()})
    assert textfeed.open(f"{URL}/data")[-1]["note"] == "n5999"
    assert len({call for call in hub.calls if "/resolve/" in call}) < len(list(saved.iterdir())) / 2


@pytest.mark.parametrize(
    ("path", "pattern"),
    [("data/{}.txt", "/data/*.txt"), ("{}/a.txt", "@main/**/*.txt"), ("{}.txt", ""), ("data/{}.txt", None)],
)
def test_a_hundred_files_take_a_handful_of_calls(hub, path, pattern):
    files = {path.format(f"{number:03}"): f"w{number}\n" for number in range(100)}
    hub.publish("me/corpus", files)
    data = [f"{URL}/{name}" for name in files] if pattern is None else URL + pattern
    raw = textfeed.read(data)
    assert len(raw.encode(text=Text())) == 100
    assert len(hub.api_calls) < 15  # Older clients make a few more.
    hub.calls.clear()
    assert textfeed.read(data).encode(text=Text()).report.hit
    assert hub.calls == hub.api_calls and len(hub.calls) <= 5
    hub.publish("me/corpus", files | {path.format("050"): "changed\n"})
    for each in (raw, textfeed.read(data)):
        assert "changed" in each.encode(text=Text()).features["text"].vocab


def test_a_file_that_changes_while_it_is_hashed_is_hashed_again(hub):
    hub.publish("me/corpus", {"a.txt": "old\n"})
    hub.fault = lambda handler: "/resolve/" in handler.path and hub.publish("me/corpus", {"a.txt": "new\n"})
    textfeed.read(f"{URL}/a.txt").current_source().recipe()
    hub.fault = lambda handler: None
    textfeed.read(f"{URL}/a.txt").encode(text=Text())
    hub.publish("me/corpus", {"a.txt": "old\n"})
    assert "old" in textfeed.read(f"{URL}/a.txt").encode(text=Text()).features["text"].vocab


@pytest.mark.parametrize("refused", ["/api/", "/tree/", "/resolve/"])
@pytest.mark.parametrize("name", ["a.txt", "*.txt"])
def test_a_gated_repository_names_the_token(hub, refused, name):
    hub.publish("me/corpus", {"a.txt": "one\n"})
    hub.fault = lambda handler: refused in handler.path and (401, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(TransferError, match="HF_TOKEN"):
        list(textfeed.read(f"{URL}/{name}"))


@pytest.mark.parametrize("refused", ["/api/", "/tree/", "/resolve/"])
@pytest.mark.parametrize("name", ["a.txt", "*.txt"])
def test_a_429_waits_as_it_is_told(hub, monkeypatch, refused, name):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    hub.publish("me/corpus", {"a.txt": "one\n"})
    hub.fault = lambda handler: refused in handler.path and sum(waits) < 100 and (429, {"Retry-After": 100})
    assert textfeed.read(f"{URL}/{name}")["text"] == ["one"]
    assert [wait for wait in waits if wait >= 1] in ([100], [101])  # The Hub's client adds a second.


def test_a_gated_tokenizer_names_the_token(hub, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    hub.fault = lambda handler: (401, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(FileNotFoundError, match=r"me/model is gated.*HF_TOKEN"):
        Text("me/model")
