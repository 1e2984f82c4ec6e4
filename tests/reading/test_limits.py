"""Each stated limit refuses its file before that has taken much memory or time."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fuzz.child import run_capped
from textfeed.reading import CHUNK_BYTES, limits
from textfeed.reading.files import compression
from textfeed.reading.formats.arrow import reader as columnar
from textfeed.reading.tables.value_sizes import value_sizes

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
    starts |= {"a.tsv": b"a\tb\n1\t", "a.conll": b"a O\n\nb "}
    for name, start in starts.items():
        with (tmp_path / write(name, start + b"text")).open("r+b") as file:
            file.truncate(8 << 30)  # A hole, which takes no space.
    write("a.txt.zst", zstd(b"a" * (16 * MIB)) * 24)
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
    deep = pa.array([1])
    for _ in range(20):
        deep = pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([deep], ["a"]))
    pq.write_table(pa.table({"a": deep}), "deep.parquet")
    causes |= dict.fromkeys(
        ["deep.parquet", write("deep.arrow", arrow_file(pa.table({"a": deep})))], "32 levels"
    )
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


BUILD = """
import sys, textfeed
def written():
    return int(open("/proc/self/io").read().split()[3])
for path in sys.argv[1:]:
    before = written()
    try:
        print(len(textfeed.read(path)))
    except textfeed.errors.DataError as error:
        print(error if written() - before < 32 << 20 else "too late")
"""


def assert_refused_early(*paths):
    for path, message in zip(paths, run_capped(BUILD, *paths, seconds=30).splitlines(), strict=True):
        assert path.name in message and EXPANDS in message


def test_case_67_packed_line_ends(tmp_path, write):
    lines = b"\n" * (4 * MIB)
    packed = gzip.compress(lines)
    member = tarfile.TarInfo("a.txt")
    member.size = 1024 * len(lines)
    write("a.txt.gz", packed * 1024)
    write("small.txt.gz", packed * 100)
    write("a.csv.gz", gzip.compress(b"text\n") + packed * 1024)
    write("a.jsonl.gz", gzip.compress(b'{"text": ""}\n' * (MIB // 4)) * 256)
    write("a.tar.gz", gzip.compress(member.tobuf()) + packed * 1024)
    write("a.txt.zst", zstd(lines) * 1024)
    write("a.txt.xz", lzma.compress(lines, preset=0) * 1024)
    write("a.txt.bz2", bz2.compress(lines) * 1024)
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a.txt", lines * 16)
    assert_refused_early(*tmp_path.iterdir())


def repeated(count, text="a" * MIB):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def nestings(values):
    offsets = np.arange(len(values) + 1, dtype=np.int32)
    return {
        "lists": pa.ListArray.from_arrays(offsets, values),
        "one_list": pa.ListArray.from_arrays([0, len(values)], values),
        "structs": pa.StructArray.from_arrays([values], ["a"]),
        "maps": pa.MapArray.from_arrays(offsets, pa.array(["k"] * len(values)), values),
    }


def test_case_67_values_that_rows_share(tmp_path, write):
    count, plain = 3500, {"store_schema": False, "write_statistics": False}
    for name, column in nestings(repeated(count)).items():
        pq.write_table(pa.table({"x": column}), f"{name}.parquet", **plain)
    fixed = pa.table({"x": pa.array([bytes(1 << 14)] * 256, pa.binary(1 << 14))})
    pq.write_table(pa.concat_tables([fixed] * 256), "fixed.parquet", **plain)
    text = pa.concat_tables([pa.table({"x": ["a" * (1 << 14)] * 256})] * 256)
    pq.write_table(text, "delta.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY", **plain)
    view = pa.array(["a" * MIB], pa.string_view())
    starts = np.zeros(count, np.int32)
    columns = nestings(repeated(count)) | {
        "nulls": pa.Array.from_buffers(pa.null(), 2**31 - 1, [None]),
        "runs": pa.RunEndEncodedArray.from_arrays([count], ["a" * MIB]),
        "views": view.from_buffers(
            view.type, count, [None, pa.py_buffer(bytes(view.buffers()[1][:16]) * count), view.buffers()[2]]
        ),
        "list_views": pa.ListViewArray.from_arrays(starts, starts + 1, pa.array(["a" * MIB])),
        "coded_lists": pa.DictionaryArray.from_arrays(starts, pa.array([["a" * MIB]])),
    }
    for name, column in columns.items():
        write(f"{name}.arrow", arrow_file(pa.table({"x": column}), compression=None))
    assert_refused_early(*tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
@pytest.mark.parametrize("nesting", ["lists", "one_list", "structs", "maps"])
def test_shared_values_within_the_limit_read_whole(table, write, monkeypatch, name, nesting):
    """They are measured in a pass of their own, and cut into parts."""
    monkeypatch.setattr(compression, "_WINDOW_BYTES", 1000)
    monkeypatch.setattr(columnar, "_EXPANDED_BYTES", 10**5)
    values = pa.DictionaryArray.from_arrays(pa.array([0, None, 1, 1] * 300), ["a" * 5000, "b"])
    rows = pa.concat_tables([pa.table({"x": nestings(values)[nesting]})] * 3)
    if name == "a.parquet":
        pq.write_table(rows, name, len(rows) // 3, store_schema=False)
    else:
        write(name, arrow_file(rows, pa.ipc.new_file if name == "a.arrow" else pa.ipc.new_stream))
    found = table(name, max_expansion=2)
    assert found.to_pylist() == rows.to_pylist() and "dictionary" not in str(found.schema)


def test_nulls_take_no_value_of_a_dictionary():
    values = pa.DictionaryArray.from_arrays(pa.array([0, None] * 10), ["a" * 100])
    assert value_sizes(values[9:12]).tolist() == [4, 108, 4]


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("xz", lzma.compress), ("zst", zstd)])
def test_a_file_that_was_measured_first_reads_whole(table, write, monkeypatch, suffix, pack):
    monkeypatch.setattr(compression, "_WINDOW_BYTES", 1000)
    lines = [np.random.default_rng(number).bytes(99).hex() for number in range(5000)]
    path = write(f"a.txt.{suffix}", pack("\n".join(lines).encode()))
    assert table(path, 1 << 16, max_expansion=1)["text"].to_pylist() == lines
