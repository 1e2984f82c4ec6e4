"""Saves to a folder, to fsspec's file system in memory, and to S3."""

import contextlib
import pickle
import uuid

import pytest

import textfeed
from textfeed import Build, Text, Vocab
from textfeed._base.files import place_of, write_whole, writing
from textfeed.errors import MissingFileError, UsageError
from textfeed.storage.format.checksums import PendingFile
from textfeed.storage.format.manifest import Manifest

ROWS = [{"text": f"w{number} " * 20} for number in range(400)]
SMALL = Build(chunk_bytes=4000, workers=1)


@pytest.fixture(params=["local", "memory", pytest.param("s3", marks=pytest.mark.slow)])
def root(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3")
    return str(tmp_path) if request.param == "local" else f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def dataset():
    return textfeed.read(ROWS).encode(text=Text())


@contextlib.contextmanager
def counting_shards(interrupt_after=None):
    written, write = [], PendingFile.write

    def counted(path, content):
        if len(written) == interrupt_after:
            raise KeyboardInterrupt
        written.extend([path.name] * path.name.startswith("shard"))
        return write(path, content)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PendingFile, "write", counted)
        yield written


def names_in(folder):
    return {path.name for path in place_of(folder).iterdir()}


def holds_only_its_files(folder):
    files = textfeed.open(folder).rows.store.manifest.files
    return names_in(folder) == {"manifest.json", *(record.name for record in files)}


def test_an_interrupted_save_is_not_seen_and_goes_on(root, dataset):
    with counting_shards(interrupt_after=3), pytest.raises(KeyboardInterrupt):
        dataset.save(folder := f"{root}/saved", SMALL)
    with pytest.raises(MissingFileError):
        textfeed.open(folder)
    with counting_shards() as written:
        dataset.save(folder, SMALL)
    opened = textfeed.open(folder)
    assert len(written) == len(opened.rows.store.manifest.shards) - 3 > 0
    assert opened.to_arrow() == dataset.to_arrow()
    assert opened.features["text"].vocab == dataset.features["text"].vocab
    assert holds_only_its_files(folder) and names_in(root) == {"saved"}


def test_the_chunks_of_another_dataset_are_not_taken(root, dataset):
    with counting_shards(interrupt_after=3), pytest.raises(KeyboardInterrupt):
        dataset.save(folder := f"{root}/saved", SMALL)
    dataset[::-1].save(folder, SMALL)
    assert textfeed.open(folder).to_arrow() == dataset[::-1].to_arrow() and holds_only_its_files(folder)


def test_overwriting_shows_the_old_dataset_or_the_new(root, dataset):
    dataset.save(folder := f"{root}/saved", SMALL)
    with pytest.raises(UsageError, match="overwrite=True"):
        dataset.save(folder)
    with counting_shards(interrupt_after=3), pytest.raises(KeyboardInterrupt):
        dataset[::-1].save(folder, SMALL, overwrite=True)
    textfeed.open(folder).rows.store.verify()
    reader = textfeed.open(folder)
    assert reader[0]["text"].tolist() == dataset[0]["text"].tolist()
    dataset[::-1].save(folder, SMALL, overwrite=True)
    assert reader[0]["text"].tolist() == dataset[0]["text"].tolist()
    with pytest.raises(MissingFileError, match="replaced after it was opened"):
        reader[-1]
    with pytest.raises(UsageError, match="is an input"):
        textfeed.open(folder)[:100].save(folder, overwrite=True)
    dataset[:-101:-1].save(folder, overwrite=True)
    assert textfeed.open(folder).to_arrow() == dataset[:-101:-1].to_arrow() and holds_only_its_files(folder)
    write_whole(place_of(folder) / "notes.txt", b"mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        dataset.save(folder, overwrite=True)


def test_a_save_that_stopped_at_its_manifest_writes_no_shard_again(root, dataset, monkeypatch):
    write = Manifest.write

    def then_stop(manifest, folder):
        write(manifest, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Manifest, "write", then_stop)
        dataset.save(folder := f"{root}/saved", SMALL)
    with counting_shards() as written:
        dataset.save(folder, SMALL)
    assert not written and textfeed.open(folder).to_arrow() == dataset.to_arrow()
    assert holds_only_its_files(folder)


def test_a_cache_behind_a_url(root, dataset):
    build = Build(cache=f"{root}/cache", chunk_bytes=10_000)
    first, second = (textfeed.read(ROWS).encode(build, text=Text()) for _ in range(2))
    assert (first.report.hit, second.report.hit) == (False, True)
    assert pickle.loads(pickle.dumps(second)).to_arrow() == first.to_arrow() == dataset.to_arrow()


def test_single_files(root, dataset):
    assert textfeed.write_tfrecord(textfeed.read(ROWS), f"{root}/a.tfrecord.gz") == len(ROWS)
    assert list(textfeed.read(f"{root}/*.gz")) == ROWS
    dataset.features["text"].vocab.save(f"{root}/vocab.json")
    assert Vocab.load(f"{root}/vocab.json") == dataset.features["text"].vocab
    for name in ("vocab.json", "new"):
        with pytest.raises(ZeroDivisionError), writing(place_of(root) / name) as file:
            file.write(b"part")
            raise ZeroDivisionError
    assert names_in(root) == {"a.tfrecord.gz", "vocab.json"} and len(Vocab.load(f"{root}/vocab.json")) > 400


def test_a_file_is_not_taken_for_a_folder(root, dataset):
    write_whole(place_of(root) / "notes", b"mine")
    with pytest.raises((UsageError, MissingFileError), match="notes is"):
        dataset.save(f"{root}/notes", overwrite=True)
    assert (place_of(root) / "notes").read_bytes() == b"mine"


def test_http_cannot_be_written(server, dataset):
    with pytest.raises(UsageError, match="HTTP is for reading"):
        dataset.save(f"{server.url}/new")
