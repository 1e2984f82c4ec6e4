import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import textfeed
from textfeed import Build, Label, Text, UsageError
from textfeed.catalog import NotDownloadedError, even_splits, prepare, resolve


@pytest.fixture
def unpacked(tmp_path, cola_files):
    for name, text in cola_files.items():
        (path := tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "mine"


def test_slices_index_the_hashed_order(cola, hashed):
    prepared, order = prepare(cola, num_shards=3), hashed("train", range(101))
    assert prepared.sizes == {"train": 101, "validation": 2, "test": 1} and prepared.is_official
    assert prepared.download_size == cola.downloads[0].size and prepared.dataset_size > 0
    assert prepared.split("train[:50%]")["idx"] == order[:50]
    assert prepared.split("train[1shard]")["idx"] == order[34:67]
    assert prepared.split("train[-2:]+train[:3]+test+train[:1]")["idx"] == [
        *order[-2:],
        *order[:3],
        0,
        order[0],
    ]
    assert prepared.split("train[5:8]", file_order=True)["idx"] == [5, 6, 7]
    assert [idx for part in even_splits("train", 4) for idx in prepared.split(part)["idx"]] == order
    assert list(pickle.loads(pickle.dumps(everything := prepared.split("all")))) == list(everything)


@pytest.mark.parametrize("chunk_bytes", [1, 500])
def test_chunks_change_no_row(cola, chunk_bytes):
    small = prepare(cola, build=Build(chunk_bytes=chunk_bytes, cache=False)).split("train")
    assert len(small.rows.store.manifest.shards) > 2 and list(small) == list(prepare(cola).split("train"))


def test_loaded_splits_encode_and_batch(cola):
    prepared = prepare(cola)
    for label in [Label(), cola.labels["label"]]:
        train = prepared.split("train[:50%]+validation").encode(sentence=Text(), label=label)
        test = prepared.split("test").encode(**train.features)
        assert train.features["label"].names == ["unacceptable", "acceptable"]
        assert train["label"] == prepared.split("train[:50%]+validation")["label"]
        assert next(iter(textfeed.Loader(test, batch_size=4)))["label"].tolist() == [-1]


def test_reopening_needs_no_download_and_no_library_for_it(cola, server, home):
    with pytest.raises(NotDownloadedError, match=r"CoLA\.zip"):
        prepare(cola, download=False)
    first = prepare(cola).split("train").rows.store.folder
    shutil.rmtree(home / "downloads")
    code = f"""
import dataclasses, sys, textfeed.catalog as c
downloads = [c.Download("{cola.downloads[0].urls[0]}", None, "{cola.downloads[0].sha256}")]
prepared = c.prepare(dataclasses.replace(c.resolve("glue/cola"), downloads=downloads))
assert prepared.is_official and prepared.split("train").rows.store.folder.name == "{first.name}"
assert not {{"pooch", "requests", "huggingface_hub", "filelock", "numba"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert server.asked == ["CoLA.zip"]


@pytest.mark.parametrize(
    ("name", "folder"), [("glue/mrpc", "glue"), ("imdb_reviews", "imdb"), ("wnut_17", "wnut17")]
)
def test_a_first_load_does_not_import_pandas(name, folder, shared_data):
    """Arrow's conversions of Python's values do, and that takes longer than a small dataset."""
    code = f"""
import sys, textfeed
sys.addaudithook(lambda event, details: event == "import" and details[0] == "pandas" and sys.exit("pandas"))
assert len(textfeed.load({name!r}, split="train", manual_dir={str(shared_data / folder)!r}))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_one_split_to_prepare_needs_no_list(cola, home):
    prepare(cola, splits="test")
    assert len(list(home.glob("named/*"))) == 1


def test_force_builds_anew_and_leaves_open_datasets_alone(cola, server):
    old = prepare(cola).split("train")
    new = prepare(cola, force=True).split("train")
    assert (
        len(server.asked) == 1 and old.rows.store.folder != new.rows.store.folder and list(old) == list(new)
    )
    assert prepare(cola).split("train").rows.store.folder == new.rows.store.folder
    prepare(cola, force="download")
    assert len(server.asked) == 2


def test_a_damaged_or_pruned_split_is_built_again(cola, home):
    expected = list(prepare(cola).split("train"))
    shard = prepare(cola).split("train").rows.store.folder / "shard-00000.arrow"
    shard.write_bytes(shard.read_bytes().replace(b"Sentence 7.", b"Sentence 8."))
    with pytest.raises(textfeed.DamagedError):
        list(prepare(cola).split("train"))
    assert list(prepare(cola).split("train")) == expected
    for note in (home / "named").iterdir():
        note.write_text("{")
    assert list(prepare(cola).split("train")) == expected


def test_max_examples_takes_the_head_and_is_kept_apart(cola):
    head = prepare(cola, max_examples_per_split=5)
    assert sorted(head.split("train")["idx"]) == [0, 1, 2, 3, 4] and not head.is_official
    assert prepare(cola).sizes["train"] == 101


def test_manual_data_follows_edits_and_is_never_the_official_copy(cola, unpacked, server):
    path = unpacked / "CoLA" / "dev.tsv"
    assert not prepare(cola, manual_dir=unpacked).is_official
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("Second", "Edited"))
    os.utime(path, ns=times)
    for folder in (unpacked, path.parent):
        assert "Edited the." in prepare(cola, manual_dir=folder).split("validation")["sentence"]
    with pytest.raises(NotDownloadedError):
        prepare(cola, download=False)
    assert server.asked == [] and "Second the." in prepare(cola).split("validation")["sentence"]


def test_a_manual_archive_is_official_only_by_its_checksum(cola, cola_files, server, pack, tmp_path):
    (path := tmp_path / "CoLA.zip").write_bytes(server.answers["CoLA.zip"])
    assert prepare(cola, manual_dir=tmp_path).is_official
    assert not prepare(resolve("glue/cola"), manual_dir=tmp_path).is_official
    path.write_bytes(pack("CoLA.zip", {"CoLA/dev.tsv": cola_files["CoLA/dev.tsv"]}))
    prepared = prepare(cola, manual_dir=tmp_path)
    assert prepared.sizes == {"validation": 2} and not prepared.is_official


def test_a_manual_folder_that_lacks_a_split(cola, unpacked, tmp_path):
    (unpacked / "CoLA" / "train.tsv").unlink()
    prepared = prepare(cola, manual_dir=unpacked)
    assert prepared.sizes == {"validation": 2, "test": 1}
    for spec in ("train", "all"):
        with pytest.raises(FileNotFoundError, match=r"CoLA/train\.tsv, CoLA\.zip"):
            prepared.split(spec)
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(FileNotFoundError):
            prepare(cola, manual_dir=folder)


def test_a_size_other_than_the_declared_one_is_said(cola):
    with pytest.warns(UserWarning, match="has 1 rows, but 1,063"):
        prepare(replace(cola, splits={"test": resolve("cola").splits["test"]}))


def test_data_dir_keeps_clear_of_the_folders_of_tfds(cola, tmp_path, monkeypatch, home):
    assert prepare(cola).folder == home
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "theirs"))
    assert prepare(cola).folder.parent == tmp_path / "theirs"
    assert [path.name for path in (tmp_path / "theirs").iterdir()] == ["textfeed-cache"]
    prepare(cola, data_dir=tmp_path / "given")
    (tmp_path / "given").rename(tmp_path / "moved")
    assert prepare(cola, data_dir=tmp_path / "moved", download=False).sizes["train"] == 101
    with pytest.raises(UsageError, match="give one"):
        prepare(cola, data_dir=tmp_path, build=Build(cache=tmp_path))
