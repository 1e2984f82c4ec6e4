import gzip
import hashlib
import io
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest

from textfeed import DataError, UsageError
from textfeed.catalog import Download, DownloadError, UnverifiedWarning, extract, fetch
from textfeed.reading import limits

BODY = b"a line of text\n" * 100
PAGE = b"\n<!DOCTYPE html><html>Please sign in</html>"


def kept(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.filterwarnings("ignore::textfeed.catalog.UnverifiedWarning")
@pytest.mark.parametrize("known", [{}, {"size": None}, {"size": None, "sha256": None}])
@pytest.mark.parametrize("bad", [PAGE, b"", 404, 503])
def test_case_21_a_bad_answer_is_not_kept_and_the_mirror_is_used(bad, known, server, tmp_path):
    good = replace(server.offer("data.txt", BODY), **known)
    server.answers["bad"] = bad
    with pytest.raises(DownloadError, match=r"/bad: .*manual_dir="):
        fetch(replace(good, urls=f"{server.url}/bad"), tmp_path)
    assert kept(tmp_path) == []
    assert fetch(replace(good, urls=[f"{server.url}/bad", *good.urls]), tmp_path).read_bytes() == BODY
    assert kept(tmp_path) == [BODY]


def test_a_passing_fault_is_retried_and_a_lasting_one_is_not(server, tmp_path):
    download = server.offer("data.txt", BODY)

    def cut_short(handler):
        handler.reply(200, BODY[:10], {"Content-Length": len(BODY)})

    server.answers["data.txt"] = [503, cut_short, BODY]
    assert fetch(download, tmp_path).read_bytes() == BODY
    server.answers["data.txt"], server.asked = 403, []
    with pytest.raises(DownloadError, match="HTTP status 403"):
        fetch(download, tmp_path, force=True)
    assert server.asked == ["data.txt"] and kept(tmp_path) == [BODY]


@pytest.mark.parametrize(("answer", "cause"), [(BODY.upper(), "checksum"), (BODY * 2, "1,500 bytes")])
def test_other_content_is_refused(answer, cause, server, tmp_path):
    download = replace(server.offer("data.txt", BODY), sha256=None, md5=hashlib.md5(BODY).hexdigest().upper())
    server.answers["data.txt"] = [answer] * 3 + [BODY]
    with pytest.raises(DownloadError, match=cause):
        fetch(download, tmp_path)
    server.answers["data.txt"] = BODY
    assert fetch(download, tmp_path).read_bytes() == BODY


def test_a_kept_file_is_used_until_it_is_damaged(server, tmp_path):
    download = server.offer("data.txt", BODY)
    path = fetch(download, tmp_path)
    assert fetch(download, tmp_path) == path and len(server.asked) == 1
    path.write_bytes(BODY.upper())
    assert fetch(download, tmp_path).read_bytes() == BODY


def test_no_checksum_is_said_and_no_secret_is(server, tmp_path, capfd):
    url = server.url.replace("://", "://me:hunter2@") + "/data.txt?token=hunter2"
    server.answers["data.txt"] = [503, 503, 503, BODY]
    with pytest.raises(DownloadError) as error:
        fetch(download := Download(url), tmp_path)
    with pytest.warns(UnverifiedWarning) as warned:
        path = fetch(download, tmp_path, progress=True)
    said = [error.value, error.value.__context__, warned[0].message, download, path, *capfd.readouterr()]
    assert "hunter2" not in "".join(map(str, said)) and "100%" in said[-1]
    assert server.headers[-1]["Authorization"].startswith("Basic")


def test_processes_share_one_download(server, tmp_path):
    download = server.offer("data.txt", BODY)
    code = (
        "import sys, textfeed.catalog as c; c.fetch(c.Download(sys.argv[1], None, sys.argv[2]), sys.argv[3])"
    )
    command = [sys.executable, "-c", code, download.urls[0], download.sha256, tmp_path]
    assert [each.wait() for each in [subprocess.Popen(command) for _ in range(3)]] == [0] * 3
    assert server.asked == ["data.txt"] and kept(tmp_path) == [BODY]


@pytest.mark.parametrize(
    "options", [{"name": "../x"}, {"sha256": "abc"}, {"urls": "file:///etc/x"}, {"urls": ()}]
)
def test_a_wrong_declaration(options):
    with pytest.raises(UsageError):
        Download(**{"urls": "http://127.0.0.1/x"} | options)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_extraction_stays_in_its_folder_and_within_its_limit(name, pack, tmp_path, monkeypatch):
    path, out = tmp_path / name, tmp_path / "deep" / "out"
    path.write_bytes(pack(name, {"fine": "x", "../../../escaped": "x"}))
    with pytest.raises(DataError, match="would leave its folder"):
        extract(path, out)
    path.write_bytes(pack(name, {"large": "0" * 100_000}))
    with monkeypatch.context() as patch, pytest.raises(DataError, match="unpacks to more"):
        patch.setattr(limits, "FREE_EXPANSION_BYTES", 0)
        extract(path, out, max_expansion=0.5)
    assert kept(tmp_path / "deep") == []

    path.write_bytes(pack(name, {"a/b.txt": "one", "/.hidden": "two"}))
    folder = extract(path, out)
    assert [(folder / name).read_text() for name in ("a/b.txt", ".hidden")] == ["one", "two"]
    assert extract(path, out) == folder


def test_extraction_of_links_and_single_files(tmp_path):
    with tarfile.open(path := tmp_path / "links.tar", "w") as archive:
        link = tarfile.TarInfo("up")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("up/escaped"), io.BytesIO())
    assert (extract(path, tmp_path / "out") / "up" / "escaped").exists()
    assert not (tmp_path / "escaped").exists()

    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(BODY))
    plain = extract(path, tmp_path / "out")
    assert (plain.name, plain.read_bytes()) == ("a.txt", BODY) and extract(plain, tmp_path) == plain
