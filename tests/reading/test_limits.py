"""Each stated limit refuses its file before that has taken much memory or time."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fuzz.child import run_capped
from textfeed.reading import CHUNK_BYTES, limits

MIB = 1 << 20
REFUSE = """
import sys, textfeed
for path in sys.argv[1:]:
    try:
        for chunk in textfeed.read(path).current_source().chunks(4 << 20):
            chunk.load()
        print("read")
    except textfeed.errors.DataError as error:
        print(error)
"""
EXPANDS = "unpacks to more than 200 times its size; if you trust it, raise max_expansion="


def assert_refused(tmp_path, causes, memory):
    messages = run_capped(REFUSE, *(tmp_path / name for name in causes), memory=memory, seconds=40)
    for (name, cause), message in zip(causes.items(), messages.splitlines(), strict=True):
        assert name in message
        assert cause in message


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.slow
def test_a_line_without_end(tmp_path, write):
    starts = {"a.txt": b"a\n", "a.jsonl": b'{}\n{"a": "', "a.csv": b'a,b\n1,"', "a.json": b'[{"a": "'}
    for name, start in starts.items():
        with (tmp_path / write(name, start + b"text")).open("r+b") as file:
            file.truncate(8 << 30)  # A hole, which takes no space.
    write("a.txt.zst", zstd(b"a" * (16 * MIB)) * 512)
    assert_refused(tmp_path, dict.fromkeys([*starts, "a.txt.zst"], "limit of 256 MiB"), memory=2 << 30)


def test_nesting(tmp_path, write):
    files = {
        "lists.jsonl": (b"[" * 40 + b"1" + b"]" * 40, "limit of 32 levels"),
        "objects.jsonl": (b'{"a":' * 200 + b"1" + b"}" * 200, "limit of 100 levels"),
        "deep.jsonl": (b"[" * MIB + b"]" * MIB, "line 1"),
        "open.json": (b'[{"a":' * MIB, "line 1"),
    }
    causes = {write(name, b'{"a": %b}\n' % value): cause for name, (value, cause) in files.items()}
    causes[write("keys.jsonl", b"".join(b'{"%d": 1}\n' % key for key in range(10**5)))] = "1,000 different"
    assert_refused(tmp_path, causes, memory=2 << 30)


@pytest.mark.slow
def test_packed_files(tmp_path, write):
    lines = (b"a" * 1023 + b"\n") * 16 * 1024
    write("a.txt.gz", gzip.compress(lines) * 36)
    write("a.txt.zst", zstd(lines) * 512)
    member = tarfile.TarInfo("a.txt")
    member.size = 36 * len(lines)
    write("a.tar.gz", gzip.compress(member.tobuf()) + gzip.compress(lines) * 36 + gzip.compress(bytes(1024)))
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped,
        zipped.open("a.txt", "w") as file,
    ):
        for _ in range(36):
            file.write(lines)
    assert_refused(
        tmp_path, dict.fromkeys(["a.txt.gz", "a.txt.zst", "a.tar.gz", "a.zip"], EXPANDS), memory=2 << 30
    )


def arrow_file(table, new=pa.ipc.new_file, compression="zstd"):
    with new(
        sink := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as file:
        file.write_table(table)
    return sink.getvalue()


def test_compression_inside_parquet_and_arrow(tmp_path, write):
    indices = np.zeros(10_000, np.int32)
    repeated = pa.table({"text": pa.DictionaryArray.from_arrays(indices, ["a" * MIB])})
    write("repeated.arrow", arrow_file(repeated))
    pq.write_table(repeated, "repeated.parquet", store_schema=False, dictionary_pagesize_limit=4 * MIB)
    text = pa.table({"text": ["a" * (8 * MIB)]})
    pq.write_table(
        pa.concat_tables([text] * 70), "pages.parquet", 1, compression="zstd", write_statistics=False
    )
    # A buffer's first bytes say what it unpacks to, and Arrow allocates that.
    true_size, huge = struct.pack("<q", 8 * MIB) + b"\x28\xb5", struct.pack("<q", 8 << 30) + b"\x28\xb5"
    write("buffer.arrow", arrow_file(text).replace(true_size, huge))
    write("buffer.arrows", arrow_file(text, pa.ipc.new_stream).replace(true_size, huge))
    coded = pa.table({"text": text["text"].dictionary_encode()})
    write("dictionary.arrow", arrow_file(coded).replace(true_size, huge))
    assert_refused(tmp_path, {path.name: EXPANDS for path in tmp_path.iterdir()}, memory=2 << 30)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
def test_max_expansion_lets_them_through(table, refusal, write, monkeypatch, name):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", MIB)
    rows = pa.table({"text": ["a" * 1000] * 4000})
    if name == "a.parquet":
        pq.write_table(rows, name)
    else:
        write(name, arrow_file(rows, pa.ipc.new_file if name == "a.arrow" else pa.ipc.new_stream, "zstd"))
    assert "max_expansion=" in refusal(name, sizes=[CHUNK_BYTES], max_expansion=100)
    assert table(name, max_expansion=10**6) == rows
