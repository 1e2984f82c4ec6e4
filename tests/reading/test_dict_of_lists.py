"""A dict of lists in memory, and how it is told from parallel files (case 84)."""

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed.errors import DataError, MissingFileError, UsageError


@pytest.mark.parametrize(
    "data",
    [
        {"text": ["a good film", "a bad one."], "label": [1, 0]},
        {"text": ["good", "bad"], "label": ["pos", "neg"]},
        {"text": ["one"]},
        {"url": ["https://a.example/b.html"], "text": ["x" * 5000 + "\0"]},
        {"tokens": [["a", "b"], []], "meta": [{"a": 1}, None]},
        {"text": [], "label": []},
        {"n": list(range(9000))},
    ],
)
def test_the_lists_are_columns(read, data):
    assert read(data, sizes=[4096]) == data


def test_arrays_tuples_and_a_choice_of_columns():
    data = {"a": np.array(["x", "y"]), "b": np.eye(2, dtype=int), "c": (1, 2), "d": pa.array([0.5, None])}
    assert textfeed.read(data)[1] == {"a": "y", "b": [0, 1], "c": 2, "d": None}
    assert textfeed.read({"m": [{"k": 1}], "odd": [object()]}, columns={"k": "M.k"})[0] == {"k": 1}


def test_mistakes_are_named():
    with pytest.raises(UsageError, match="equally long, but 'text' has 2, 'label' has 1"):
        textfeed.read({"text": ["a b", "c"], "label": [1]})
    with pytest.raises(UsageError, match=r"for a single row, pass \[data\]"):
        textfeed.read({"text": "a b", "label": 1})
    with pytest.raises(DataError, match="row 1, column 'text': the text is missing"):
        textfeed.read({"text": ["a b", None]}).encode(text=textfeed.Text())


def test_lists_of_paths_stay_parallel_files(write, read):
    assert read({"de": [write("de", "ja\n")], "en": [write("en", "yes\n")]}) == {"de": ["ja"], "en": ["yes"]}
    for data in ({"de": ["de"], "en": ["misspelt"]}, {"de": ["my data/a.de"], "en": ["data/en"]}):
        with pytest.raises(MissingFileError, match=r"does not exist.*pass pyarrow.table\(data\)"):
            textfeed.read(data)
        assert read(pa.table(data)) == data
