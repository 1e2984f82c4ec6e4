"""A URL takes the patterns that a local path takes."""

import functools
import random
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

import textfeed
from textfeed.errors import MissingFileError, TransferError

FOLDERS = ["a", "a-b", "b1", ".h", "c d", "e[1]", "y=1", "_f"]
FILES = [
    "a.txt",
    "ab.txt",
    "b1.txt",
    "b2.md",
    ".h.txt",
    "é f.txt",
    "g[1].txt",
    "_h.txt",
    "Thumbs.db",
    "B.txt",
]


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        return self.send_error(500) if "/broken" in self.path else super().do_GET()


@pytest.fixture(params=["http", "hf", "memory", "file", pytest.param("s3", marks=pytest.mark.slow)])
def publish(request, tmp_path):
    """Puts files into a local folder and behind a URL, and gives both."""
    (folder := tmp_path / "served").mkdir()

    def publish(files):
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        if request.param == "hf":
            request.getfixturevalue("hub").publish("me/corpus", files)
            return folder, "hf://datasets/me/corpus"
        if request.param == "http":
            return folder, serve(request, folder)
        url = request.getfixturevalue("s3") if request.param == "s3" else f"{request.param}://{folder}"
        filesystem, root = fsspec.url_to_fs(url)
        filesystem.pipe({f"{root}/{path}": text.encode() for path, text in files.items()})
        return folder, url

    return publish


def serve(request, folder):
    pytest.importorskip("aiohttp")
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder.parent))
    server.socket.listen(256)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    request.addfinalizer(server.server_close)
    request.addfinalizer(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}/{folder.name}"


def rows_of(data, **options):
    try:
        return list(textfeed.read(data, **options))
    except MissingFileError:
        return None


def test_a_pattern_finds_the_files_of_the_local_one_in_their_order(publish):
    rng = random.Random(0)
    paths = {"/".join([*rng.choices(FOLDERS, k=rng.randrange(3)), rng.choice(FILES)]) for _ in range(24)}
    folder, url = publish({path: f"{path}\n" for path in paths})

    def blurred(name):
        forms = ["*", "*", "**", "**", name, f"**/{name}", f"?{name[1:]}", f"{name[0]}*", f"**{name[-2:]}"]
        return rng.choice([*forms, "[a-c]*", "[!a]*", "?" * len(name), "*[[]1]*"])

    patterns = {"/".join(map(blurred, path.split("/"))) for path in sorted(paths) * 2}
    patterns |= {"*/", "*/*/"}
    expected = {
        pattern: rows_of(f"{folder}/{pattern}", format="text") for pattern in sorted(patterns | paths)
    }
    assert {pattern: rows_of(f"{url}/{pattern}", format="text") for pattern in expected} == expected
    assert sum(len(rows or ()) > 1 for rows in expected.values()) >= 12


def test_folders_and_classes(publish):
    folder, url = publish(
        {"set/neg/a.txt": "a\n", "set/neg/x/b.txt": "b\n", "set/pos/c.txt": "c\n", "set/pos/_d": "d"}
    )
    assert rows_of(f"{url}/set/pos") == rows_of(f"{url}/set/pos/") == [{"text": "c"}]
    for options in ({}, {"classes": ["neg"]}):
        assert rows_of(f"{url}/set", format="folders", **options) == rows_of(folder / "set", **options)
    with pytest.raises(MissingFileError, match="format='folders'"):
        textfeed.read(f"{url}/set")


def test_wildcards_beside_archives_and_queries(request, tmp_path):
    for name in ("a1.zip", "a2.zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("b1.txt", name)
    url = serve(request, tmp_path)
    for pattern in ("a?.zip/b?.txt", "a[12].zip/*.txt?key=1", "a?.zip/b1.txt?key", "a?.zip?key=1"):
        assert textfeed.read(f"{url}/{pattern}")["text"] == ["a1.zip", "a2.zip"]
    with pytest.raises(MissingFileError) as caught:
        textfeed.read(f"{url}/missing?secret.token")
    assert "secret" not in str(caught.value)


def test_a_pattern_at_the_root_of_a_chained_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "archive", "w") as archive:
        archive.writestr("a.txt", "a")
        archive.writestr("b/c.txt", "c")
    assert textfeed.read(f"zip://**/*.txt::file://{tmp_path}/archive")["text"] == ["a", "c"]


def test_a_folder_that_cannot_be_listed_is_not_passed_over(request, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "a.txt").write_text("a")
    with pytest.raises(TransferError, match="500"):
        textfeed.read(f"{serve(request, tmp_path)}/**/*.txt")
