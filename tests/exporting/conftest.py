import json
import random

import pytest

import textfeed
from textfeed import Build, Text


@pytest.fixture(scope="session", params=[300, 70_000], ids=["narrow", "wide"])
def corpus(request, tmp_path_factory):
    """A folder with texts.txt and tokenizer.json, each line's ids, and end-of-text, which is the last id."""
    folder, size, rng = tmp_path_factory.mktemp("corpus"), request.param, random.Random(0)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": size, "content": "<|endoftext|>", "special": True} | flags],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(size)}, "unk_token": "w0"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    edges = [each for each in (0, 32_767, 32_768, 65_535, 65_536, size - 1) if each < size]
    documents = [[], edges, *(rng.choices(range(size), k=rng.randrange(40)) for _ in range(500))]
    (folder / "texts.txt").write_text("".join(" ".join(f"w{n}" for n in ids) + "\n" for ids in documents))
    return folder, documents, size


@pytest.fixture(scope="session")
def dataset(corpus):
    folder = corpus[0]
    raw = textfeed.read(folder / "texts.txt")
    return raw.encode(Build(chunk_bytes=9_000, cache=folder / "cache"), text=Text(folder / "tokenizer.json"))


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that small data crosses every kind of border."""
    monkeypatch.setattr("textfeed.exporting.run.CHUNK_BYTES", 5_000)
    monkeypatch.setattr("textfeed.exporting.run._ROW_GROUP_BYTES", 7_000)
    monkeypatch.setattr("textfeed.exporting.tokens._ENTRIES_AT_A_TIME", 64)
    monkeypatch.setattr("textfeed.exporting.tables._ROWS_AT_A_TIME", 16)


@pytest.fixture
def ragged(tmp_path):
    """JSON whose columns change type or come late, with its dataset of many shards."""
    rows = [{"text": f"a b{n % 7}", "y": "ab"[n % 2], "score": n, "note": None} for n in range(300)]
    rows += [{"text": "", "y": "a", "score": 0.5, "note": 'é"\n', "meta": {"tags": [1, "x"]}}] * 50
    (path := tmp_path / "ragged.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dataset = textfeed.read(path).encode(Build(chunk_bytes=2_000), text=Text(), y=textfeed.Label())
    encode = dataset.features["text"].encode
    return dataset, [
        {"meta": None} | row | {"text": encode(row["text"]), "y": "ab".index(row["y"])} for row in rows
    ]
