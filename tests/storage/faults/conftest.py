import importlib
import json
import random
from pathlib import Path

import pytest

WORDS = 500


@pytest.fixture(scope="session")
def works():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        return importlib.import_module("works")


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder with train.jsonl and tokenizer.json, for `works.py`."""
    folder, rng = tmp_path_factory.mktemp("inputs"), random.Random(0)
    texts = (" ".join(f"w{rng.randrange(WORDS)}" for _ in range(rng.randrange(30))) for _ in range(1000))
    rows = ({"text": text, "y": rng.choice("ab"), "note": "é" * rng.randrange(4)} for text in texts)
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(WORDS)}, "unk_token": "w0"}
    definition = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return folder


@pytest.fixture(scope="session")
def clean(works, inputs, tmp_path_factory):
    """For each work, the files that it gives when nothing goes wrong."""
    return {
        name: works.contents(work(inputs, tmp_path_factory.mktemp("clean")))
        for name, work in works.WORKS.items()
    }
