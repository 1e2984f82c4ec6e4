import functools
import hashlib
import http.server
import threading
import zipfile

import pytest

from textfeed import DataError, Vectors
from textfeed.vectors import aliases


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Points glove.6B.50d and glove.6B.100d at a server on this machine, whose mirror gives a web page."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "cat" + " 1" * 50)
        archive.writestr("glove.6B.100d.txt", "cat" + " 2" * 100)
    (tmp_path / "page.zip").write_text("<html>Sign in</html>")
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    root = f"http://127.0.0.1:{server.server_port}"
    url = f"{root}/glove.6B.zip"
    names = ("glove.6B.50d", "glove.6B.100d")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(aliases, "ALIASES", {name: (f"{name}.txt", url) for name in names})
    monkeypatch.setattr(aliases, "MIRRORS", {url: [f"{root}/page.zip"]})
    checksum = hashlib.sha256((tmp_path / "glove.6B.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(aliases, "CHECKSUMS", {url: checksum})
    yield asked
    server.shutdown()
    server.server_close()


def test_one_download_serves_all_dimensions(site):
    assert Vectors("glove.6B.50d")["cat"].tolist() == [1] * 50
    assert (site[0], site[-1]) == ("/page.zip", "/glove.6B.zip")
    site.clear()
    assert Vectors("glove.6B.100d")["cat"].tolist() == [2] * 100
    assert Vectors("glove.6B.50d").report.hit
    assert not site


def test_a_wrong_download_is_not_kept(site, tmp_path, home):
    with (tmp_path / "glove.6B.zip").open("ab") as archive:
        archive.write(b"more")
    with pytest.raises(DataError, match=r"checksum.*pass its path to Vectors"):
        Vectors("glove.6B.50d")
    assert not list(home.rglob("*.zip"))


def test_every_url_is_https_and_glove_has_checksums():
    assert len(aliases.ALIASES) == 13
    for alias, (_, url) in aliases.ALIASES.items():
        assert all(each.startswith("https://") for each in [url, *aliases.MIRRORS.get(url, ())])
        assert url in aliases.CHECKSUMS or not alias.startswith("glove")
