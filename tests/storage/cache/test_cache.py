import gc
import os
import shutil
import subprocess
import sys
import textwrap
import time

import pytest

import textfeed
from textfeed import Build, Text
from textfeed._base.identity import digests
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed.storage.cache.entries import Cache


@pytest.fixture
def path(tmp_path):
    (tmp_path / "train.txt").write_text("One two\nthree two\n")
    return tmp_path / "train.txt"


def words(dataset):
    return dataset.features["text"].decode(dataset[0]["text"])


def run(folder, code, **environment):
    program = "import textfeed\n" + textwrap.dedent(code)
    options = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.check_output([sys.executable, "-B", "-c", program], **options).strip()


def test_a_miss_says_what_changed(path):
    def changes(**options):
        report = textfeed.read(path).encode(text=Text(**options)).report
        assert report.hit == (not report.changes)
        return report.changes

    assert changes() == ("it was not built before",)
    assert changes() == changes(max_length=5) == ()
    assert changes(min_freq=2) == ("column 'text' min_freq changed from 1 to 2",)
    path.write_text("other\n")
    assert changes(min_freq=2) == ("source content changed",)


def test_case_17_a_change_in_an_imported_function_rebuilds(path):
    (path.parent / "tokenizer.py").write_text(
        "from helper import clean\ndef split(text): return clean(text).split()\n"
    )
    program = """
        import tokenizer
        dataset = textfeed.read("train.txt").encode(text=textfeed.Text(tokenizer.split))
        print(dataset.report.hit, dataset.features["text"].decode(dataset[0]["text"]))
    """
    outputs = []
    for method in ("lower", "lower", "upper"):
        (path.parent / "helper.py").write_text(f"def clean(text): return text.{method}()\n")
        outputs.append(run(path.parent, program))
    assert outputs == ["False one two", "True one two", "False ONE TWO"]


@pytest.mark.parametrize("lines", [1, 200_000])
def test_case_18_other_text_of_the_same_size_and_time_rebuilds(path, lines):
    path.write_text("cat dog\n" * lines)
    before = path.stat()
    time.sleep(0.1)  # So that the digest is remembered.
    assert words(textfeed.read(path).encode(text=Text())) == "cat dog"
    path.write_text("dog cat\n" * lines)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert words(textfeed.read(path).encode(text=Text())) == "dog cat"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no change time")
def test_a_hit_does_not_read_the_input(path, monkeypatch):
    path.write_text("cat dog\n" * 200_000)
    time.sleep(0.1)
    textfeed.read(path).encode(text=Text())
    monkeypatch.setattr(digests, "_read_digest", None)
    assert textfeed.read(path).encode(text=Text()).report.hit


def test_a_large_input_is_hashed_after_the_main_thread_has_returned(path):
    path.write_text("cat dog\n" * 1_100_000)
    program = """
        import threading
        def prepare():
            threading.main_thread().join()
            print(len(textfeed.read("train.txt").encode(text=textfeed.Text())))
        threading.Thread(target=prepare).start()
    """
    assert run(path.parent, program) == "1100000"


def test_case_19_another_hash_seed_and_a_moved_input_hit(path):
    program = """
        STOP = {{"two", "a", "the", "of"}}
        text = textfeed.Text(lambda text: [word for word in text.split() if word not in STOP])
        print(textfeed.read({!r}).encode(text=text).report.hit)
    """
    assert run(path.parent, program.format("train.txt"), PYTHONHASHSEED="1") == "False"
    path.rename(path.with_name("moved.txt"))
    assert run(path.parent, program.format("moved.txt"), PYTHONHASHSEED="2") == "True"


def test_state_that_python_cannot_show(path):
    stop_words = path.with_name("stop.txt")

    def split(text):
        return [word for word in text.split() if word not in stop_words.read_text()]

    def encode(stop, **options):
        stop_words.write_text(stop)
        return textfeed.read(path).encode(text=Text(split, **options))

    encode("x")
    assert encode("One").report.changes == ("column 'text' tokenizer results changed",)
    encode("x", depends_on=stop_words)
    assert encode("x", depends_on=stop_words).report.hit
    assert encode("y", depends_on=stop_words).report.changes == (
        "column 'text' tokenizer depends_on changed",
    )


def test_what_cannot_be_identified_is_not_reused(path, home):
    with path.open() as file:

        def split(text):
            return text.split() if file else []

        with pytest.warns(NotCachedWarning, match=r"`file`.*version="):
            dataset = textfeed.read(path).encode(text=Text(split))
        assert (words(dataset), Cache(home).entries()) == ("One two", [])
        hits = [textfeed.read(path).encode(text=Text(split, version=each)).report.hit for each in (1, 1, 2)]
    assert hits == [False, True, False]


def test_filter_and_map_are_cached(path):
    def prepare(least):
        kept = textfeed.read(path).filter(lambda row: len(row["text"]) > least)
        changed = kept.map(lambda row: {"text": row["text"].upper()})
        return [each.report.hit for each in (kept, changed, changed.encode(text=Text()))]

    assert prepare(0) == [False] * 3
    assert prepare(0) == [True] * 3
    assert prepare(1) == [False, True, True]  # The same rows are kept.
    assert prepare(7) == [False] * 3


def test_a_dataset_that_was_read_follows_its_file(path):
    raw = textfeed.read(path)
    assert len(raw) == 2
    path.write_text("new\n")
    assert (words(raw.encode(text=Text())), len(raw)) == ("new", 1)


def test_a_file_that_changes_during_the_build_is_refused(path, home):
    path.write_text("".join(f"{number}\n" for number in range(100)))

    def split(text):
        if text == "51":
            path.write_text(path.read_text().replace("99", "00"))
        return [text]

    with pytest.raises(textfeed.DataError, match="changed while"):
        textfeed.read(path).encode(text=Text(split))
    assert Cache(home).entries() == []


def test_the_cache_can_be_elsewhere_or_off(path, tmp_path, home):
    elsewhere = textfeed.read(path).encode(Build(cache=tmp_path / "other"), text=Text())
    assert elsewhere.report.folder.is_relative_to(tmp_path / "other")
    dataset = textfeed.read(path).encode(Build(cache=False), text=Text())
    folder, part = dataset.report.folder, dataset[1:]
    del dataset
    assert (words(part), Cache(home).entries()) == ("three two", [])
    del part
    gc.collect()
    assert not folder.exists()


def test_an_entry_in_use_is_not_removed(path, home):
    dataset = textfeed.read(path).encode(text=Text())
    (entry,) = Cache(home).entries()
    assert (entry.name, entry.remove(), words(dataset)) == ("train.txt", False, "One two")
    del dataset
    gc.collect()
    assert entry.remove()
    assert textfeed.read(path).encode(text=Text()).report.changes == ("it was removed from the cache",)


def test_a_cache_can_be_moved(path, home, tmp_path):
    textfeed.read(path).encode(text=Text())
    shutil.copytree(home, tmp_path / "copy")
    assert textfeed.read(path).encode(Build(cache=tmp_path / "copy"), text=Text()).report.hit
