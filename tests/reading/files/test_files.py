"""Finding files, unpacking them, and knowing them by content."""

import bz2
import functools
import gzip
import http.server
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import tarfile
import threading
import zipfile

import pyarrow as pa
import pytest

from textfeed.errors import MissingExtraError, MissingFileError, TextfeedError, UsageError
from textfeed.reading import CHUNK_BYTES, limits, open_source

TABLE = b'text,y\n"a\nb",1\nc,2\n'
ROWS = {"text": ["a\nb", "c"], "y": ["1", "2"]}
REVIEWS = {
    "pos/2.txt": b"great\n",
    "neg/1.txt": b"bad",
    "pos/1.txt": b"good",
    "pos/._1.txt": b"\xff",
    "x.txt": b"",
}


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


ARCHIVES = {"zip": zipped, "tar.gz": tarred}
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"a.csv": data}),
    "tgz": lambda data: tarred({"a.csv": data}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compression(read, refusal, places, write, suffix):
    packed = PACKERS[suffix](TABLE)
    path = write(f"a.csv.{suffix}", packed)
    assert read(path) == ROWS
    assert places(path)[1].endswith(", line 4")
    assert "is damaged" in refusal(write(path, packed[:-6]))
    assert "is damaged" in refusal(write(path, TABLE))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_streams_joined_end_to_end(read, refusal, write, suffix):
    first, second = PACKERS[suffix](TABLE[:9]), PACKERS[suffix](TABLE[9:])
    assert read(write(path := f"a.csv.{suffix}", first + second)) == ROWS
    assert "is damaged" in refusal(write(path, first + b"?" + second[1:]))
    if suffix != "zst":  # Its format has no padding.
        assert read(write(path, first + bytes(20_000) + second + bytes(4))) == ROWS


@pytest.mark.parametrize("suffix", PACKERS)
def test_expansion_is_limited(table, refusal, write, monkeypatch, suffix):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 10_000)
    path = write(f"a.{suffix}", PACKERS[suffix](b"text\n" * 100_000))
    assert "max_expansion=" in refusal(path, sizes=[CHUNK_BYTES], format="text")
    assert len(table(path, format="text", max_expansion=10**6)) == 100_000


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_an_archive_is_named_like_a_folder(read, refusal, write, suffix):
    members = {"d/b.txt": b"b", "d/a.txt": b"a", "d/e/c.txt": b"c", "t.csv.gz": gzip.compress(TABLE)}
    path = write(f"all.{suffix}", ARCHIVES[suffix](members))
    assert read(f"{path}/t.csv.gz") == ROWS
    assert read(f"{path}/d/*.txt") == {"text": ["a", "b"]}
    assert read(f"{path}/**/*.txt") == {"text": ["a", "b", "c"]}
    assert "holds several files" in refusal(path)
    assert "is a folder" in refusal(f"{path}/d")
    assert "it holds 'd/b.txt'" in refusal(f"{path}/nothing.txt")


def test_a_folder_per_class(read, refusal, write):
    for name, content in REVIEWS.items():
        write(f"train/{name}", content)
    inside = {f"train/{name}": content for name, content in REVIEWS.items()}
    archives = [write(f"a.{suffix}", pack(inside)) + "/train" for suffix, pack in ARCHIVES.items()]
    expected = {"text": ["bad", "good", "great\n"], "label": ["neg", "pos", "pos"]}
    assert read("train") == expected
    for folder in ["train", *archives]:
        assert read(folder, format="folders") == expected
        assert read(folder, format="folders", classes=["neg"]) == {"text": ["bad"], "label": ["neg"]}
        assert "its folders are 'neg', 'pos'" in refusal(folder, format="folders", classes=["good"])
    write("train/pos/table.csv", TABLE)
    assert "table.csv is csv" in refusal("train")


def test_patterns_are_sorted_and_lists_are_not(read, write):
    for name in ("d/b.txt", "d/a.txt", "d/.hidden.txt", "d/é[1].txt"):
        write(name, name)
    assert read("d/*.txt") == read("d") == {"text": ["d/a.txt", "d/b.txt", "d/é[1].txt"]}
    assert read(["d/é[1].txt", "d/a.txt"]) == {"text": ["d/é[1].txt", "d/a.txt"]}


def test_small_files_share_chunks(write):
    for number in range(300):
        write(f"{number}.txt", "x" * 99)
    assert [len(chunk.load()) for chunk in open_source("*.txt").chunks(9900)] == [100] * 3


def test_chunks_travel_to_another_folder_and_process(write, monkeypatch, tmp_path):
    source = open_source([write("a.csv", TABLE), write("b.csv.gz", gzip.compress(TABLE))])
    monkeypatch.chdir(tmp_path.parent)
    [chunk] = pickle.loads(pickle.dumps(list(source.chunks(CHUNK_BYTES))))
    assert chunk.load()["y"].to_pylist() == ["1", "2"] * 2


def test_the_recipe_follows_content_and_options_but_not_names(write):
    def recipe(*paths, **options):
        return json.dumps(open_source(list(paths), **options).recipe())

    source = open_source(write("a.csv", TABLE))
    before = source.recipe()
    assert before == json.loads(recipe(write("elsewhere/b.CSV", TABLE), encoding="UTF8"))
    assert recipe("a.csv", format="csv") == recipe(write("b.txt", TABLE), format="csv")
    write("a.csv", TABLE.upper())
    assert source.recipe() != before
    variants = [{}, {"format": "tsv"}, {"quoting": False}, {"columns": ["a", "b"]}, {"columns": ["b", "a"]}]
    variants += [{"format": "text", "label": label} for label in (None, 1, "1")]
    assert len({recipe("a.csv", **options) for options in variants}) == len(variants)
    write("one/x/a.txt", "a"), write("two/y/a.txt", "a"), write("three/x/b.txt", "a")
    one, two, three = (recipe(name, format="folders") for name in ("one", "two", "three"))
    assert one == three != two


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("a.txt", {"delimiter": ","}, "delimiter= does not apply to text input"),
        ("a.csv", {"unit": "file"}, "unit= does not apply to csv"),
        ("a.csv", {"format": "parquet", "encoding": "latin-1"}, "encoding= does not apply"),
        ("a.csv", {"format": "docx"}, "the formats are"),
        ("a.csv", {"delimiter": '|"'}, "no quote or line end"),
        ("a.csv", {"quoting": 3}, "True or False"),
        ("a.csv", {"names": ["a", "a"]}, "different names"),
        ("a.txt", {"encoding": "zlib"}, "not a text encoding"),
        ("a.txt", {"label": [1, 2]}, "one for each path"),
        ("a.txt", {"unit": "file", "skip_blank": True}, "only with unit='line'"),
        ("a.*", {}, "differ in format"),
        ({"train": "a.csv"}, {}, "a dict names parallel text files"),
        ([{"a": 1}], {"names": ["a"]}, "does not apply to memory"),
        (7, {}, "read takes"),
    ],
)
def test_arguments_are_checked_at_once(write, data, options, message):
    write("a.txt", ""), write("a.csv", "")
    with pytest.raises(UsageError, match=message):
        open_source(data, **options)


@pytest.mark.parametrize("data", ["no.txt", "no/*.txt", "no.zip/a.txt", {"de": "no.de"}])
def test_missing_files_are_found_at_once(write, data):
    with pytest.raises(MissingFileError):
        open_source(data)


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{running.server_port}"
        running.shutdown()


def test_urls_without_aiohttp(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(
        MissingExtraError, match=r"^Reading https://127.0.0.1/a.txt needs aiohttp: pip install"
    ):
        open_source("https://user:secret@127.0.0.1/a.txt")


def test_urls(read, write, server):
    path = write("a.csv.gz", gzip.compress(TABLE))
    url = f"http://user:secret@{server}/{path}?token=secret"
    source = open_source(url)
    assert read(url) == ROWS
    assert source.recipe() == open_source(path).recipe() == pickle.loads(pickle.dumps(source)).recipe()
    assert source.name == path
    assert next(source.chunks(CHUNK_BYTES)).locate(1) == f"http://{server}/{path}, line 4"
    write(path, gzip.compress(TABLE * 2))
    assert source.recipe() == open_source(path).recipe()
    assert read(f"http://{server}/{write('b.zip', zipped({'x/a.csv': TABLE, 'b': ''}))}/x/a.csv?a=b") == ROWS
    assert read(f"http://{server}/*.csv.gz") == read(path)


def test_errors_hold_no_credentials(server):
    with pytest.raises(TextfeedError, match="404") as caught:
        open_source(f"http://user:secret@{server}/no.txt?token=secret")
    assert "secret" not in str(caught.value) and caught.value.__suppress_context__


def test_plain_files_import_nothing_heavy(read, write):
    paths = [write("a.txt", "a\n"), write("a.csv", TABLE), write("a.jsonl", '{"a":"é","n":1,"t":["x"]}\n')]
    for path in paths:
        read(path)  # Compiles the kernels.
    program = """if True:
        import sys
        from textfeed.reading import open_source
        for path in sys.argv[1:]:
            source = open_source(path)
            source.recipe(), [chunk.load() for chunk in source.chunks(99)]
        heavy = {"fsspec", "numba", "pandas", "pyarrow.compute", "pyarrow.csv", "pyarrow.parquet"}
        heavy |= {"textfeed.reading.files.archives", "textfeed.reading.files.urls"}
        sys.exit(" ".join(heavy & set(sys.modules)) or None)
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, *paths], check=True, env=environment)
