"""Downloading and unpacking, against a server on the loopback address."""

import gzip
import hashlib
import os
from pathlib import Path

import pytest

from tests.torchtext.later_root import packed
from textfeed import DataError, UsageError, catalog
from textfeed import torchtext as ours
from textfeed.torchtext import data, datasets
from textfeed.torchtext.utils import download_from_url, extract_archive, get_asset_local_path

pytestmark = pytest.mark.filterwarnings("ignore::textfeed.catalog.UnverifiedWarning")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(folder)


def files_here():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_a_file_is_downloaded_once(server):
    folder, url = server
    (folder / "a.txt").write_text("one")
    assert download_from_url(url + "a.txt") == str(Path(".data/a.txt").absolute())
    (folder / "a.txt").write_text("two")
    assert Path(download_from_url(url + "a.txt")).read_text() == "one"
    assert Path(download_from_url(url + "a.txt", overwrite=True)).read_text() == "two"
    download_from_url(url + "a.txt", "deep/er/my file")
    download_from_url(url + "a.txt?token=a/b", root="other")
    assert files_here() == [".data/a.txt", "deep/er/my file", "other/a.txt"]
    with pytest.raises(UsageError, match="is a folder"):
        download_from_url(url + "a.txt", "deep")


@pytest.mark.parametrize("kind", ["md5", "sha256"])
def test_a_wrong_file_never_gets_its_name(server, kind, monkeypatch):
    monkeypatch.setattr(catalog.downloads, "RETRIES", 0)
    folder, url = server
    checked = {"hash_value": hashlib.new(kind, b"right").hexdigest(), "hash_type": kind}
    (folder / "a").write_text("wrong")
    with pytest.raises(catalog.DownloadError, match=r"checksum.*save it as"):
        download_from_url(url + "a", **checked)
    assert files_here() == []
    (folder / "a").write_text("right")
    Path(download_from_url(url + "a", **checked)).write_text("damaged")
    with pytest.raises(RuntimeError, match="overwrite=True"):
        download_from_url(url + "a", **checked)
    assert Path(download_from_url(url + "a", overwrite=True, **checked)).read_text() == "right"


def test_assets_of_one_name_are_kept_apart(server):
    folder, url = server
    for model in "ab":
        (folder / model).mkdir()
        (folder / model / "vocab.txt").write_text(model)
        assert Path(get_asset_local_path(f"{url}{model}/vocab.txt")).read_text() == model
    assert get_asset_local_path(folder / "a") == str(folder / "a")


@pytest.mark.parametrize("name", ["x.zip", "x.tar.gz", "x.tgz"])
def test_members_come_in_the_archives_order(name):
    members = {"x/test": b"1", "x/valid": b"2", "x/in/train": b"3"}
    Path(name).write_bytes(packed(name, members))
    assert extract_archive(name) == list(members)
    Path("x/test").write_text("edited")
    Path("x/valid").unlink()
    assert [Path(each).read_text() for each in extract_archive(name)] == ["edited", "2", "3"]
    assert Path(extract_archive(name, overwrite=True)[0]).read_text() == "1"
    assert list(map(Path, extract_archive(Path(name), "to"))) == [Path("to", each) for each in members]
    assert len(files_here()) == 7


def test_a_compressed_file():
    for text in ("old", "new"):
        Path("train.de.gz").write_bytes(gzip.compress(text.encode()))
        assert extract_archive("train.de.gz") == ["train.de"]
        assert Path("train.de").read_text() == text
    with pytest.raises(UsageError, match="not named as an archive"):
        extract_archive("train.de")
    with pytest.raises(FileNotFoundError):
        extract_archive("absent.zip")


@pytest.mark.parametrize("name", ["x.zip", "x.tgz"])
def test_an_unsound_archive_leaves_nothing(name):
    Path(name).write_bytes(packed(name, {"fine": b"1", "../outside": b"2"}))
    with pytest.raises(DataError, match="would leave its folder"):
        extract_archive(name, "to")
    Path(name).write_bytes(packed(name, {"fine": b"1", "long": os.urandom(9999)})[:5000])
    with pytest.raises(DataError):
        extract_archive(name, "to")
    assert files_here() == [name]


def dataset_at(url, folder="inner"):
    class Mine(data.Dataset):
        urls, name, dirname = [url + "mine.zip", (url + "x?id=1", "extra.txt")], "mine", folder

    return Mine


@pytest.mark.parametrize("dirname", ["inner", ""])
@pytest.mark.parametrize("place", ["root/mine", "root"])
def test_download_unpacks_an_archive_that_is_there(server, place, dirname):
    Path("root/mine").mkdir(parents=True)
    Path("root/mine/extra.txt").write_text("extra")
    Path(place, "mine.zip").write_bytes(packed(".zip", {"inner/train": b"1"}))
    assert Path(dataset_at(server[1], dirname).download("root")) == Path("root/mine", dirname)
    assert Path("root/mine/inner/train").read_text() == "1"


def test_check_says_when_to_unpack_again(server):
    folder, url = server
    (folder / "mine.zip").write_bytes(packed(".zip", {"inner/train": b"1"}))
    (folder / "x").write_text("extra")
    (mine := dataset_at(url)).download("root")
    assert files_here() == ["root/mine/extra.txt", "root/mine/inner/train", "root/mine/mine.zip"]
    (folder / "mine.zip").unlink()
    for check, text in ((None, "edited"), ("root", "edited"), ("", "1"), ("root/absent", "1")):
        Path("root/mine/inner/train").write_text("edited")
        mine.download("root", check)
        assert Path("root/mine/inner/train").read_text() == text


def test_a_built_in_dataset_unpacks_its_archive(shared_data):
    Path("imdb").mkdir()
    Path("imdb/aclImdb_v1.tar.gz").write_bytes((shared_data / "imdb/aclImdb_sample.tar.gz").read_bytes())
    assert len(list(Path(datasets.IMDB.download(".")).glob("train/pos/*.txt"))) == 50


def test_what_later_programs_ask_of_the_package():
    ours.disable_torchtext_deprecation_warning()
    assert ours.__version__ == "0.18.0"
    assert list(ours.utils.unicode_csv_reader(["a;" + "b" * 200_000], delimiter=";")) == [
        ["a", "b" * 200_000]
    ]
    with pytest.raises(ImportError, match="no pretrained models"):
        from textfeed.torchtext.models import XLMR_BASE_ENCODER  # noqa: F401
