"""`textfeed.tensorflow_datasets` beside real TFDS. Both run once, in `tensors_job.py`."""

import gc
import random
import shutil
from pathlib import Path

import pytest

import textfeed
from tests.real_tfds import answer_of
from textfeed import catalog
from textfeed.storage.rows import Rows

pytestmark = pytest.mark.slow

PROGRAMS = sorted(each.name for each in (Path(__file__).resolve().parents[2] / "examples/tfds").glob("*.py"))
READINGS = [
    "rows", "padded batches", "fixed batches", "whole", "as_numpy", "tables", "shards",
    "more pieces than places", "shuffled shards", "one shuffled shard", "repeated",
    "shuffled after its shards", "shards in turn",
]  # fmt: skip


def write_files(folder):
    """Small stand-ins for IMDb, TED's talks and CoLA, laid out as the originals are."""
    chance = random.Random(0)

    def write(name, lines):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines), "utf-8")

    def sentence(words):
        return " ".join(chance.choices(words.split(), k=chance.randint(5, 12)))

    for split, label, count in [
        ("train", "unsup", 1),
        *((a, b, 30) for a in ("train", "test") for b in ("neg", "pos")),
    ]:
        opinion = "dull awful" if label == "neg" else "superb moving"
        for number in range(count):
            write(
                f"unpacked/aclImdb/{split}/{label}/{number}_5.txt",
                [sentence(f"A film, café {opinion} {opinion}")],
            )
    shutil.make_archive(folder / "aclImdb_v1", "gztar", folder / "unpacked")
    for split in ("train", "dev", "test"):
        for language, words in {"pt": "não é uma ideia nova .", "en": "it 's not a new idea ."}.items():
            write(f"datasets/pt_to_en/{language}.{split}", [sentence(words) for _ in range(20)])
    for split, count in {"train": 200, "dev": 30}.items():
        write(f"CoLA/{split}.tsv", [f"x\t{n % 2}\t\t{sentence('who saw whom')}" for n in range(count)])
    write("CoLA/test.tsv", ["index\tsentence", "0\tSo it goes."])


def job(_tfds, _question, work):
    from tests.tfds import tensors_job

    return tensors_job.answers(work)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    write_files((work := tmp_path_factory.mktemp("tensors")) / "files")
    return answer_of(job, None, work)


@pytest.mark.parametrize("name", READINGS + PROGRAMS)
def test_only_the_import_changes(answers, name):
    assert answers["ours"][name] == answers["theirs"][name] != []


@pytest.mark.parametrize("name", ["imdb_keras.py", "imdb_subwords.py"])
def test_the_models_learn(answers, name):
    assert int(answers["ours"][name][-1].split()[-1].rstrip("%")) >= 90


def test_a_saved_iterator_goes_on_where_it_was(answers):
    first, second = answers["only ours"]["resumed"]
    assert first == second == answers["theirs"]["shards"][0][21:]


def test_a_snapshot_of_other_rows_is_not_reused(answers):
    first, second = answers["only ours"]["snapshots"]
    assert first + second == answers["theirs"]["shards"][0][:10]


def test_the_other_front_gives_a_chain_in_the_same_order(answers):
    assert answers["only ours"]["chain"] == ["Chain", answers["theirs"]["more pieces than places"][0]]


def test_a_source_gives_bytes_and_a_benchmark_counts_examples(answers):
    assert (answers["only ours"]["source"], answers["only ours"]["timed"]) == ("b'ja'", [96, 8, 88])


def test_rows_live_as_long_as_their_iterator(monkeypatch):
    pytest.importorskip("tensorflow")
    monkeypatch.setattr(catalog.registry, "_registered", {})
    splits = {"train": catalog.Split(lambda: iter([{"x": []}, {"x": []}]))}
    catalog.register(catalog.Entry(name="few", features={"x": catalog.Sequence("int32")}, splits=splits))

    def kept():
        gc.collect()
        return sum(type(each) is Rows for each in gc.get_objects())

    before, elements = kept(), iter(textfeed.tensorflow_datasets.load("few", split="train+train"))
    assert kept() > before and [each["x"].shape for each in elements] == [(0,)] * 4
    del elements
    assert kept() == before


@pytest.mark.parametrize(
    ("features", "value", "message"),
    [
        ({}, None, "'x' has missing values"),
        ({"x": catalog.Sequence(catalog.Scalar(), 2)}, [1], r"'x' does not have the declared shape \(2,\)"),
    ],
)
def test_what_no_tensor_can_hold_is_named(features, value, message, monkeypatch):
    pytest.importorskip("tensorflow")
    monkeypatch.setattr(catalog.registry, "_registered", {})
    rows = catalog.Split(lambda: iter([{"x": value}, {"x": [1, 2]}]))
    catalog.register(catalog.Entry(name="odd", features=features, splits={"train": rows}, order="file"))
    with pytest.raises(textfeed.DataError, match=message):
        textfeed.tensorflow_datasets.load("odd", split="train")
