"""Files of a dataset are damaged in seeded ways. Reading gives the right values or an error with a name."""

import itertools
import json
import os
import random
import shutil
import subprocess
import sys

import pytest

import textfeed
from textfeed import Build, DamagedError, Loader, Text, TextfeedError
from textfeed.exporting import export
from textfeed.storage.format.manifest import Manifest
from textfeed.tasks import CausalLM

ROUNDS = int(os.environ.get("FAULT_KILLS", 12)) // 12 or 1


def overwrite(file, place, data):
    """In the same inode, as a failing disk or `cp` would."""
    with file.open("r+b") as opened:
        opened.seek(place)
        opened.write(data)


def flip(rng, file, other):
    data = file.read_bytes()
    place = rng.randrange(len(data))
    overwrite(file, place, bytes([data[place] ^ 1 << rng.randrange(8)]))


def fill(rng, file, other):
    size = file.stat().st_size
    place = rng.randrange(size - 16)
    overwrite(file, place, rng.randbytes(min(size - place, 4096)))


def swap(rng, file, other):
    between = file.rename(file.with_name("between"))
    other.rename(file)
    between.rename(other)


HARMS = {
    "flip": flip,
    "fill": fill,
    "swap": swap,
    "truncate": lambda rng, file, other: os.truncate(file, rng.randrange(file.stat().st_size)),
    "empty": lambda rng, file, other: os.truncate(file, 0),
    "zero": lambda rng, file, other: overwrite(file, 0, bytes(file.stat().st_size)),
    "delete": lambda rng, file, other: file.unlink(),
}


def damage(rng, harm, folder, pattern):
    """Returns a pattern of the names that an error may give."""
    file = rng.choice(sorted(folder.glob(pattern)))
    others = folder.glob(pattern if file.suffix == ".receipt" else "shard-*.arrow")
    other = rng.choice(sorted(set(others) - {file}))
    HARMS[harm](rng, file, other)
    return f"{file.name}|{other.name}" if harm == "swap" else file.name


def batches(loader):
    return ({name: list(map(str, values)) for name, values in batch.items()} for batch in loader)


def exported(dataset):
    path = dataset.rows.store.folder.parent / "export" / "ids.bin"
    try:
        export(dataset, path, special_tokens=False)
        return path.read_bytes()
    finally:
        path.unlink(missing_ok=True)
        assert not any(path.parent.iterdir())


READERS = [
    lambda data: list(batches(Loader(data, 500, shuffle=True, bucket=True))),
    lambda data: [batch["input_ids"].tolist() for batch in Loader(data, 50, task=CausalLM("text", 64))],
    lambda data: data.to_arrow(),
    exported,
]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["save-learned", "save-pretrained"])
def test_damage_before_opening_is_named(works, inputs, tmp_path, name, harm):
    rng, whole = random.Random(name + harm), works.WORKS[name](inputs, tmp_path)
    for pattern in ["shard-*", "[tv]*-*", "manifest.json"] * ROUNDS:
        names = damage(rng, harm, folder := shutil.copytree(whole, tmp_path / "copy"), pattern)
        for read in READERS:
            with pytest.raises(TextfeedError, match=names):
                read(textfeed.open(folder))
        shutil.rmtree(folder)


def test_files_of_equal_shape_cannot_stand_in_for_each_other(tmp_path):
    for name, words in {"one": "a b c", "other": "z z y"}.items():
        rows = [{"text": word} for word in words.split()] * 4 + [{"text": "x"}]
        textfeed.read(rows).encode(text=Text()).save(tmp_path / name)
    for file in sorted((tmp_path / "other").iterdir()):
        folder = shutil.copytree(tmp_path / "one", tmp_path / "mixed" / file.name)
        shutil.copy(file, folder)
        with pytest.raises(DamagedError, match="vocab-0" if file.suffix == ".json" else file.name):
            textfeed.open(folder).to_arrow()


@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_an_open_dataset_before_its_first_read(works, inputs, tmp_path, harm):
    rng, whole = random.Random(harm), works.WORKS["save-learned"](inputs, tmp_path)
    for read in READERS * ROUNDS:
        dataset = textfeed.open(folder := shutil.copytree(whole, tmp_path / "copy"))
        with pytest.raises(DamagedError, match=damage(rng, harm, folder, "shard-*")):
            read(dataset)
        shutil.rmtree(folder)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["cache-learned", "cache-pretrained"])
def test_a_damaged_cache_entry_heals(works, inputs, clean, tmp_path, name, harm):
    rng, folder = random.Random(name + harm), works.WORKS[name](inputs, tmp_path)
    right = textfeed.open(folder).to_arrow().to_pylist()
    for pattern in ["shard-*", "[tv]*-*", "manifest.json"] * ROUNDS:
        names = damage(rng, harm, folder, pattern)
        dataset = works.encoded(inputs, tmp_path, pretrained=name.endswith("pretrained"))
        if pattern == "shard-*":
            with pytest.raises(DamagedError, match=names):
                dataset.to_arrow()
        else:
            assert dataset.to_arrow().to_pylist() == right
        assert works.contents(works.WORKS[name](inputs, tmp_path)) == clean[name]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["cache-learned", "cache-pretrained"])
def test_damage_to_an_unfinished_build_is_made_good(works, inputs, clean, tmp_path, monkeypatch, name, harm):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    rng = random.Random(name + harm)
    for number, pattern in enumerate(["*.receipt", "*.receipt", "*-*.arrow"] * ROUNDS):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Manifest, "write", interrupt)
            works.WORKS[name](inputs, place := tmp_path / str(number))
        (folder,) = place.glob("cache/datasets/*")
        damage(rng, harm, folder, pattern)
        assert works.contents(works.WORKS[name](inputs, place)) == clean[name]


# A process of its own, because a mapped file that shrinks can end it.
BETWEEN_BATCHES = """
import json, sys, textfeed
loader = textfeed.Loader(textfeed.open(sys.argv[1]), 100, shuffle=True)
try:
    for epoch in range(2):
        for batch in loader:
            print(json.dumps(batch["text"].tolist()), flush=True)
            input()
except textfeed.TextfeedError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it lets no program change a mapped file")
@pytest.mark.parametrize("harm", ["delete", "swap", "flip", "zero", "empty"])
def test_damage_between_batches_gives_right_tokens_or_an_error(tmp_path, harm):
    rng, folder = random.Random(harm), tmp_path / "saved"
    rows = [{"text": " ".join(rng.choices("abcdefgh", k=200))} for _ in range(400)]
    textfeed.read(rows).encode(text=Text()).save(folder, Build(chunk_bytes=50_000))
    loader = Loader(textfeed.open(folder), 100, shuffle=True)
    right = [batch["text"].tolist() for batch in itertools.chain(loader, loader)]
    command = [sys.executable, "-c", BETWEEN_BATCHES, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        first = reader.stdout.readline()
        names = damage(rng, harm, folder, "shard-*")
        lines = [first, *reader.communicate("\n" * len(right))[0].splitlines()]
    assert reader.returncode == 0
    given = list(map(json.loads, lines))
    if isinstance(given[-1], str):
        error = given.pop()
        assert any(name in error for name in names.split("|"))
        right = right[: len(given)]
    assert [one == other for one, other in zip(given, right, strict=True)] == [True] * len(right)
