"""Input files behind URLs."""

import gzip
import io
import json
import pickle
import tempfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, Text
from textfeed._base.identity import digests
from textfeed.errors import DataError, TransferError, UsageError
from textfeed.reading import open_source

ROWS = [{"text": f"row {number} " + "word " * (number % 40), "y": str(number % 3)} for number in range(3000)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
SMALL = Build(chunk_bytes=50_000)


def content_of(name):
    packed = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("a.jsonl", LINES)
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(ROWS), packed, row_group_size=500)
    elif name.endswith(".csv"):
        return ("\ufefftext,y\n" + "".join(f'"{row["text"]}",{row["y"]}\n' for row in ROWS)).encode()
    return packed.getvalue() or (gzip.compress(LINES) if name.endswith(".gz") else LINES)


@pytest.fixture
def url(server, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(LINES)
    return f"{server.url}/a.jsonl"


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.jsonl.gz", "a.zip", "a.parquet"])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_url_gives_the_chunks_and_the_key_of_a_local_copy(server, tmp_path, monkeypatch, name, has_ranges):
    (tmp_path / name).write_bytes(content_of(name))
    server.has_ranges = has_ranges
    monkeypatch.setattr(digests, "_SEGMENT_BYTES", 100_000)
    if has_ranges:
        monkeypatch.delattr(tempfile, "mkdtemp")  # There is no copy.
    remote, local = open_source(f"{server.url}/{name}"), open_source(tmp_path / name)
    assert remote.recipe() == local.recipe()
    tables = [chunk.load() for chunk in remote.chunks(50_000)]
    assert tables == [chunk.load() for chunk in local.chunks(50_000)]
    assert [row for table in tables for row in table.to_pylist()] == ROWS


def test_a_chunk_is_a_small_pickle_and_one_request(server, url):
    chunk = list(open_source(url).chunks(100_000))[2]
    assert server.sent < len(LINES) / 2 and len(shipped := pickle.dumps(chunk)) < 2000
    server.log.clear()
    assert len(pickle.loads(shipped).load()) > 500
    assert [length for *_, length in server.log] == [chunk.size]


def test_a_hit_downloads_nothing_and_a_change_is_rebuilt(server, url, tmp_path):
    first = textfeed.read(f"{url}?X-Amz-Signature=1").encode(text=Text())
    server.log.clear()
    raw = textfeed.read(f"{url}?X-Amz-Signature=2")
    assert raw.encode(text=Text()).report.hit and not server.log
    (tmp_path / "a.jsonl").write_bytes(LINES.replace(b"word", b"verb"))
    changed = raw.encode(text=Text())
    assert "verb" in changed.features["text"].vocab and "verb" not in first.features["text"].vocab
    (tmp_path / "a.jsonl").write_bytes(LINES * 2)
    assert list(raw) == ROWS * 2


def test_without_a_sign_of_change_nothing_is_remembered(server, url, tmp_path):
    server.has_etags = False
    before = open_source(url).recipe()
    (tmp_path / "a.jsonl").write_bytes(LINES.replace(b"word", b"verb"))
    assert open_source(url).recipe() != before


def test_a_build_goes_on_after_an_outage(server, url):
    def chunks_sent():
        # A build also looks at the first rows, in one larger request.
        return [length for *_, length in server.log if 20_000 < length < 2 * SMALL.chunk_bytes]

    open_source(url).recipe()
    server.log.clear()
    # One worker has at most three chunks under way, so three of these are finished.
    server.fault = lambda path: 503 if len(chunks_sent()) >= 6 else None
    with pytest.raises(TransferError, match="503"):
        textfeed.read(url).encode(Build(chunk_bytes=SMALL.chunk_bytes, workers=1), text=Text())
    server.fault = lambda path: None
    server.log.clear()
    assert len(textfeed.read(url).encode(SMALL, text=Text())) == len(ROWS)
    assert 0 < sum(chunks_sent()) < len(LINES) - 90_000


def test_an_error_names_the_line(server, tmp_path):
    (tmp_path / "bad.jsonl").write_bytes(LINES + b"{\n")
    with pytest.raises(DataError, match=f"{server.url}/bad.jsonl, line 3001"):
        textfeed.read(f"{server.url}/bad.jsonl").encode(SMALL, text=Text())


def test_storage_options_need_a_url(tmp_path):
    for use in (textfeed.read, textfeed.open, textfeed.read(ROWS).save):
        with pytest.raises(UsageError, match="storage_options="):
            use(tmp_path, storage_options={"anon": True})
