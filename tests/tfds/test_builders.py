import collections
import functools
import hashlib
import http.server
import json
import sys
import threading
import types
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import catalog, tfds
from textfeed.tfds.download import DownloadConfig, DownloadManager


def define(find, change=str):
    class MyReviews(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.2.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig("plain"), tfds.core.BuilderConfig("loud"))

        def _info(self):
            features = {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=["no", "yes"])}
            return tfds.core.DatasetInfo(builder=self, features=features | {"size": np.int32})

        def _split_generators(self, dl_manager):
            return {tfds.Split.TRAIN: self._generate_examples(find(dl_manager))}

        def _generate_examples(self, path):
            for number, line in enumerate(path.read_text().splitlines()):
                label, text = line.split(" ", 1)
                text = change(text) + "!" * (self.builder_config.name == "loud")
                yield number, {"text": text, "label": label, "size": len(text)}


def texts(name="my_reviews", **options):
    return sorted(tfds.load(name, split="train", **options)["text"])


def test_a_builder_is_rebuilt_when_its_file_or_code_changes(tmp_path, home):
    path = tmp_path / "rows.txt"
    path.write_text("yes a\n" * 20 + "no b\n")
    define(lambda _: path)
    assert texts()[-1] == "b" and texts("MyReviews/loud:1.*.*")[-1] == "b!"
    stored = set(home.glob("datasets/*"))
    assert texts()[-1] == "b" and set(home.glob("datasets/*")) == stored
    path.write_text("yes a\n" * 20 + "no c\n")
    assert texts()[-1] == "c"
    define(lambda _: path, lambda text: text.replace("c", "d"))
    assert texts()[-1] == "d" and "my_reviews" in tfds.list_builders()
    path.write_text("maybe a\n")
    with pytest.raises(textfeed.DataError, match="example 0: column 'label': the label 'maybe'"):
        texts()
    with pytest.raises(textfeed.UsageError, match="no config 'soft'"):
        texts("my_reviews/soft")


def define_lines(find, read):
    class Lines(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features={"text": tfds.features.Text()})

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(find(dl_manager))}

        def _generate_examples(self, given):
            yield from enumerate({"text": line} for line in read(given).split())


@pytest.mark.parametrize(
    ("find", "read", "is_cached"),
    [
        (lambda _: "rows", lambda name: Path(name, "a.txt").read_text(), True),
        (lambda _: "rows/*.txt", lambda pattern: next(Path().glob(pattern)).read_text(), True),
        (lambda manager: manager.iter_archive("a.zip"), lambda files: next(files)[1].read().decode(), True),
        (lambda _: Path("rows").iterdir(), lambda paths: next(paths).read_text(), False),
    ],
    ids=["folder", "pattern", "archive", "iterator"],
)
def test_a_builder_never_serves_the_rows_of_an_earlier_file(
    find, read, is_cached, tmp_path, monkeypatch, recwarn
):
    monkeypatch.chdir(tmp_path)
    Path("rows").mkdir()
    define_lines(find, read)
    for last in "bc":
        Path("rows/a.txt").write_text("a " * 20 + last)
        with zipfile.ZipFile("a.zip", "w") as archive:
            archive.write("rows/a.txt")
        assert texts("lines")[-1] == last
    assert any("not cached" in str(each.message) for each in recwarn) != is_cached


def test_a_builders_folder_may_hold_the_cache(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.txt").write_text("a b")
    define_lines(lambda manager: manager.manual_dir, lambda path: (path / "a.txt").read_text())
    for _ in range(2):
        assert texts("lines", data_dir=folder, manual_dir=folder) == ["a", "b"]
    assert len(list(folder.glob("textfeed-cache/named/*"))) == 1


@pytest.fixture
def served(tmp_path):
    """The URL of an archive on a server of our own, and its path."""
    (folder := tmp_path / "served").mkdir()
    with zipfile.ZipFile(folder / "r.zip", "w") as archive:
        archive.writestr("r/rows.txt", "yes fine\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/r.zip", folder / "r.zip"
        server.shutdown()


def test_a_builder_downloads_once(served):
    url, path = served
    define(lambda manager: manager.download_and_extract({"all": url})["all"] / "r" / "rows.txt")
    with pytest.raises(catalog.NotDownloadedError):
        texts(download=False)
    assert texts(download=False, manual_dir=path.parent) == ["fine"]
    with pytest.warns(catalog.UnverifiedWarning):
        assert texts() == ["fine"]
    path.unlink()
    assert texts(download=False) == ["fine"]


@pytest.mark.parametrize("given", ["rows", "rows/*/*.txt"])
def test_a_builder_follows_the_names_of_its_files(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("no", "yes"):
        Path("rows", label).mkdir(parents=True)
    for number in range(10, 30):
        Path(f"rows/no/{number}.txt").write_text(str(number))
    define_lines(
        lambda _: given, lambda _: " ".join(path.parent.name for path in sorted(Path().glob("rows/*/*")))
    )
    assert texts("lines").count("yes") == 0
    Path("rows/no/29.txt").rename("rows/yes/29.txt")
    assert texts("lines").count("yes") == 1


def test_a_named_tuple_of_paths_comes_back_as_one(tmp_path):
    paths = collections.namedtuple("Paths", "train test")(tmp_path, [tmp_path])
    extracted = DownloadManager(tmp_path, DownloadConfig(), None, False).extract(paths)
    assert (extracted.train, extracted.test) == paths


def test_checksums(served, tmp_path):
    url, path = served

    def manager(content, may_download=True, **config):
        listed = tmp_path / "checksums.tsv"
        listed.write_text(f"{url}\t{path.stat().st_size}\t{hashlib.sha256(content).hexdigest()}\tr.zip\n")
        return DownloadManager(tmp_path, DownloadConfig(**config), listed, may_download)

    sound = manager(path.read_bytes(), force_checksums_validation=True)
    assert [(name, file.read()) for name, file in sound.iter_archive(sound.download(url))] == [
        ("r/rows.txt", b"yes fine\n")
    ]
    sound.download(url).write_bytes(b"damaged")
    with pytest.raises(catalog.NotDownloadedError):
        manager(path.read_bytes(), may_download=False).download(url)
    with pytest.raises(textfeed.DataError, match="does not list other"):
        sound.download(url.replace("r.zip", "other"))
    with pytest.raises(textfeed.DataError, match="does not have the checksum"):
        manager(b"other", manual_dir=path.parent).download(url)


@pytest.fixture
def folder(tmp_path):
    """As an early TFDS wrote it."""
    (folder := tmp_path / "data" / "notes" / "1.0.0").mkdir(parents=True)
    splits = [{"name": "train", "shardLengths": ["2", "1"]}]
    info = {
        "name": "notes",
        "version": "1.0.0",
        "splits": splits,
        "supervisedKeys": {"input": "t", "output": "y"},
    }
    content = {
        "t": {"type": "never.imported.Text", "content": "{}"},
        "y": {"type": "never.imported.ClassLabel", "content": {"num_classes": 2}},
    }
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(
        json.dumps({"type": "never.imported.FeaturesDict", "content": content})
    )
    (folder / "y.labels.txt").write_text("no\nyes\n")
    for index, rows in enumerate([{"t": ["a", "b"], "y": [0, 1]}, {"t": ["c"], "y": [-1]}]):
        textfeed.write_tfrecord(pa.table(rows), folder / f"notes-train.tfrecord-0000{index}-of-00002")
    return folder


def test_a_folder_whose_features_are_a_sequence(folder):
    written = json.loads((folder / "features.json").read_text())
    (folder / "features.json").write_text(json.dumps({"type": "Sequence", "content": {"feature": written}}))
    pairs = tfds.builder_from_directory(folder).as_dataset("train[:2]", as_supervised=True)
    assert [(texts, labels.tolist()) for texts, labels in pairs] == [(["a"], [0]), (["b"], [1])]


def test_a_prepared_folder_is_found_and_never_changed(folder):
    root = folder.parents[1]
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    pairs, info = tfds.load(
        "notes", split="train[1shard]+train[:2]", data_dir=root, as_supervised=True, with_info=True
    )
    assert list(pairs) == [("c", -1), ("a", 0), ("b", 1)] and info.features["y"].names == ["no", "yes"]
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before
    with pytest.raises(catalog.UnknownDatasetError):
        tfds.load("notes:2.0.0", data_dir=root)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("dataset_info.json", '"2", "1"', '"2", "2"', "has 1 records, but dataset_info.json says 2"),
        ("dataset_info.json", '"2", "1"', '"3"', "lacks the shard"),
        ("dataset_info.json", '"notes"', '"../notes"', "no file within the folder"),
        ("dataset_info.json", '"name": "notes"', '"fileFormat": "array_record"', "only TFRecord"),
        ("dataset_info.json", '"version"', '"other"', "is damaged"),
        ("features.json", "imported.Text", "imported.Image", "'t' is of the kind 'Image'"),
        ("features.json", "imported.ClassLabel", "imported.Text", "record 1: the key 'y' holds integers"),
        ("features.json", "{", "", "is not JSON"),
    ],
)
def test_a_folder_that_is_wrong(folder, file, old, new, message):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(textfeed.TextfeedError, match=message):
        tfds.builder_from_directory(folder).as_dataset("train")


@pytest.mark.parametrize("module", ["poems_dataset_builder", "poems.any"])
def test_the_class_that_tfds_new_writes(module, tmp_path, monkeypatch):
    (tmp_path / "README.md").write_text("Short poems.\n")
    monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(__file__=str(tmp_path / "code.py")))

    class Builder(tfds.core.GeneratorBasedBuilder):
        __module__ = module
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return self.dataset_info_from_configs(features={"name": tfds.features.Text()}, citation="Ours")

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(tfds.core.Path("a/b.txt"))}

        def _generate_examples(self, path):
            yield 0, {"name": path.name}

    rows, info = tfds.load("poems", split="train", with_info=True)
    assert (list(rows), info.description, info.citation) == ([{"name": "b.txt"}], "Short poems.", "Ours")
    with pytest.raises(tfds.core.DatasetNotFoundError):
        tfds.load("builder")
