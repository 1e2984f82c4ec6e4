"""Loader states of version 2, and those of version 1 whose batches it changed. Never write them again.

The datasets are those of version 1, whose format is still the current one.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import textfeed
from textfeed import Loader, catalog
from textfeed._base.identity.digests import digest_bytes
from textfeed.tasks import BPTT, QA, CausalLM, Classify, MaskedLM, Tag

HERE = Path(__file__).parent
TWO_RANKS = {"rank": 1, "world_size": 2}
LOADERS = {
    "bucketed": ("dataset", {"batch_size": 4, "bucket": True}),
    "budget": ("dataset", {"max_tokens": 30, "bucket": True} | TWO_RANKS),
    "mixed": ("mix", {"batch_size": 4}),
    "split": ("dataset", {"batch_size": 4, "task": CausalLM("words", 3, packing=None)}),
    "split, budget": ("dataset", {"max_tokens": 12, "task": CausalLM("words", 3, packing=None)}),
    "concatenated": ("dataset", {"batch_size": 2, "task": CausalLM("pieces", 5)}),
    "concatenated, budget": ("dataset", {"max_tokens": 13, "task": CausalLM("words", 5)} | TWO_RANKS),
    "best fit, budget": (
        "dataset",
        {"max_tokens": 13, "task": CausalLM("words", 5, packing="best_fit")} | TWO_RANKS,
    ),
    "streams, budget": ("dataset", {"max_tokens": 5, "task": BPTT("words", 3)} | TWO_RANKS),
    "pairs": (
        "aligned",
        {"batch_size": 2, "task": MaskedLM("question", 16, rows="sentences", pairs="next_sentence")},
    ),
    "one row": (
        "row",
        {"batch_size": 1, "task": MaskedLM("context", 8, rows="documents", pairs="next_sentence")},
    ),
    "classes": ("aligned", {"batch_size": 2, "task": Classify("question", "context", seq_length=12)}),
    "tags": ("aligned", {"batch_size": 2, "task": Tag(seq_length=6)}),
    "answers": ("aligned", {"batch_size": 2, "task": QA(seq_length=14, doc_stride=3, max_question=4)}),
    "named": ("named", {"batch_size": 4, "task": CausalLM("text", 3, packing=None)}),
}


def squares():
    for number in range(30):
        yield {"text": f"{number} squared is {number**2}"}


def data_for(kind):
    if kind == "named":  # It is built anew by each release.
        entry = catalog.Entry(name="squares", splits={"train": catalog.Split(squares)})
        return catalog.prepare(entry).split("train[:20]+train[25:]").encode(text=textfeed.Text(end="</s>"))
    dataset = textfeed.open(HERE / "version_1" / ("dataset" if kind in ("dataset", "mix") else "aligned"))
    if kind == "mix":
        return textfeed.mix([dataset[:30], dataset[30:]], [1, 2], unit="tokens")
    return dataset[-1:] if kind == "row" else dataset


def loader_for(name):
    kind, options = LOADERS[name]
    return Loader(data_for(kind), shuffle=True, seed=7, **options)


def digest(batch):
    arrays = [batch.rows, *(batch[key] for key in sorted(batch) if isinstance(batch[key], np.ndarray))]
    return digest_bytes(b"".join(array.tobytes() for array in arrays))[:8]


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("file", ["states.json", "states_of_version_1.json"])
def test_a_state_resumes_with_the_same_batches_however_often_it_is_saved(file, name):
    stored = json.loads((HERE / "version_2" / file).read_text())[name]
    loader, expected = loader_for(name), stored["batches"].split()
    loader.load_state_dict(stored["state"])
    seen = []
    for _ in range(2):
        for batch in loader:
            seen.append(digest(batch))
            if len(seen) % 4 == 1 and len(seen) < len(expected):
                again = loader_for(name)
                again.load_state_dict(loader.state_dict())
                assert digest(next(iter(again))) == expected[len(seen)]
    assert seen == expected
    assert loader.state_dict()["version"] == stored["state"]["version"]


def test_a_state_from_among_looks_resumes():
    stored, loader = (
        json.loads((HERE / "version_2" / "states.json").read_text())["looks"],
        loader_for("split"),
    )
    loader.load_state_dict(stored["state"])
    assert [digest(batch) for _ in range(2) for batch in loader] == stored["batches"].split()
