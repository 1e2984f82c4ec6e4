"""The names of classes reach `Label()` from a repository's card, or else from its files."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Label


@pytest.mark.parametrize("in_card", [False, True])
def test_case_54_names_from_the_hub(hub, in_card):
    features = {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}
    metadata = {} if in_card else {"huggingface": json.dumps({"info": {"features": features}})}
    files = {}
    for split, labels in {"train": [1, 0], "test": [-1, -1]}.items():
        pq.write_table(pa.table({"label": labels}, metadata=metadata), buffer := io.BytesIO())
        files[f"{split}.parquet"] = buffer.getvalue()
    described = [{"name": "label", "dtype": {"class_label": {"names": ["neg", "pos"]}}}]
    hub.publish("me/data", files, {"dataset_info": {"features": described}} if in_card else None)
    for split, labels in {"train": [1, 0], "train[:1]+test": [1, -1, -1]}.items():
        encoded = textfeed.load("me/data", split=split).encode(label=Label())
        assert (encoded.features["label"].names, encoded["label"]) == (["neg", "pos"], labels)
    assert textfeed.load("me/data", split="train").encode(label=Label(["POS", "NEG"]))["label"] == [0, 1]
