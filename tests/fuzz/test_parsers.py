import json
import shutil

import pytest

import textfeed
from tests.formats.test_version_1 import STORED, loader_for
from tests.fuzz.child import run_capped
from tests.fuzz.targets import TARGETS, write_manifest
from textfeed.errors import DamagedError, DataError, UsageError

FUZZ = "import sys, tests.fuzz.targets as targets; targets.main(*sys.argv[1:])"


@pytest.mark.parametrize("examples", [25, pytest.param(200, marks=pytest.mark.slow)])
def test_spoiled_input_is_read_or_refused(examples):
    done = run_capped(FUZZ, examples, 0, memory=3 << 30, seconds=200)
    assert done.split() == [target.__name__ for target in TARGETS]


def altered(content, path, value):
    holder = content
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return content


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["columns"], []),
        (["columns", 4], 1),
        (["columns", 4], []),
        (["columns", 4], "\ud800"),
        (["numbers", "words", "values"], None),
        (["numbers", "words", "dtype"], "object"),
        (["features", 1, "settings", "tokenizer", "facts", "roles"], None),
        (["features", 1, "settings", "tokenizer", "facts", "roles"], {}),
        (["features", 1, "settings", "tokenizer", "facts", "roles", "end"], [6]),
    ],
)
def test_a_wrong_manifest_with_a_right_checksum(tmp_path, path, value):
    folder = shutil.copytree(STORED / "dataset", tmp_path / "saved")
    write_manifest(folder, altered(json.loads((folder / "manifest.json").read_bytes()), path, value))
    with pytest.raises(DamagedError, match=r"manifest\.json is damaged"):
        textfeed.open(folder)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("bucketed", ["cursor", "rows"], []),
        ("concatenated", ["cursor", "offset"], 1000),
        ("streams", ["cursor", "offset"], 10**30),
        ("mixed", ["epoch"], 2**63),
    ],
)
def test_a_wrong_state(name, path, value):
    loader = loader_for(textfeed.open(STORED / "dataset"), name)
    state = altered(json.loads((STORED / "states.json").read_text())[name]["state"], path, value)
    with pytest.raises(UsageError, match="the state is damaged"):
        loader.load_state_dict(state)
        list(loader)


@pytest.mark.parametrize("counts", [1, [1], [1, 2**63]])
def test_wrong_counts_in_a_vocabulary(tmp_path, counts):
    textfeed.Vocab(["a", "b"]).save(path := tmp_path / "a.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"counts": counts}))
    with pytest.raises(DataError, match="cannot be read as a vocabulary"):
        textfeed.Vocab.load(path)


def test_a_length_that_stands_for_no_limit():
    data = textfeed.read([{"text": "a b"}]).encode(text=textfeed.Text(max_length=10**30))
    assert next(iter(textfeed.Loader(data, 1)))["text"].shape == (1, 2)


def test_text_that_is_named_as_arrow(tmp_path):
    (tmp_path / "a.arrow").write_text("text,label\n")  # As a length, the first bytes ask for 1.9 GB.
    with pytest.raises(DataError, match="beyond its end"):
        textfeed.read(tmp_path / "a.arrow").to_arrow()
