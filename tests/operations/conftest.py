import json

import pytest

import textfeed

ROWS = [
    {"text": f"word{at % 7} and {at}", "score": at * 37 % 11, "author": f"a{at % 13}"} for at in range(120)
]


@pytest.fixture
def raw(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return textfeed.read(path)


@pytest.fixture(params=["raw", "encoded", "saved", "view"])
def data(request, raw, tmp_path):
    """The same rows as each kind of dataset. The last three have many shards, and an encoded `text`."""
    if request.param == "raw":
        return raw
    encoded = raw.encode(textfeed.Build(chunk_bytes=900), text=textfeed.Text(end="</s>"))
    if request.param == "saved":
        encoded.save(tmp_path / "saved", textfeed.Build(chunk_bytes=2000))
        return textfeed.open(tmp_path / "saved")
    return encoded[::-1].filter(lambda row: True)[::-1] if request.param == "view" else encoded


@pytest.fixture
def plain():
    return lambda dataset: dataset.to_arrow().to_pylist()
