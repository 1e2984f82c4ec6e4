import json

import numpy as np
import pytest

import textfeed
from textfeed import Label, Text, UsageError


@pytest.fixture
def sources():
    text = Text(vocab=["<pad>", "<unk>", "</s>", "a", "b"], end="</s>")
    short = [{"text": "a " * (at % 5), "id": at} for at in range(900)]
    long = [{"text": "b " * (at % 40 + 1), "id": -at, "note": "long"} for at in range(1, 60)]
    return [textfeed.read(rows).encode(text=text) for rows in (short, long)]


@pytest.mark.parametrize("exhausted", ["repeat", "stop", "continue"])
@pytest.mark.parametrize("unit", ["examples", "tokens"])
def test_a_mix_is_written_as_a_loader_gives_it(sources, tmp_path, unit, exhausted):
    mixed = textfeed.mix(sources, [1, 3], unit=unit, exhausted=exhausted)
    rows = [row[row != 0] for batch in textfeed.Loader(mixed, 1) for row in batch["text"]]
    done = textfeed.export(mixed, tmp_path / "mix.idx")
    assert done.rows == len(rows)
    assert np.fromfile(tmp_path / "mix.bin", done.dtype).tolist() == np.concatenate(rows).tolist()


@pytest.mark.parametrize("name", ["mix.jsonl", "mix.parquet"])
def test_a_table_has_the_columns_of_every_source(sources, tmp_path, name):
    textfeed.export(textfeed.mix(sources, [2, 1]), tmp_path / name)
    rows = list(textfeed.read(tmp_path / name))
    assert json.dumps(rows[:2]) == json.dumps(
        [{"text": [], "id": 0, "note": None}, {"text": [4, 4], "id": -1, "note": "long"}]
    )
    assert [row["id"] for row in rows if not row["note"]] == list(range(639)) and len(rows) == 959


def test_only_the_columns_that_are_written_must_be_encoded_alike(sources, tmp_path):
    mixed = textfeed.mix([sources[0], sources[1].encode(note=Label())])
    with pytest.raises(UsageError, match="has no encoded column 'note'"):
        textfeed.export(mixed, tmp_path / "mix.parquet")
    assert textfeed.export(mixed, tmp_path / "mix.bin").rows == 959
    other = textfeed.read([{"text": "c"}]).encode(text=Text(end="</s>"))
    with pytest.raises(UsageError, match="encode 'text' differently"):
        textfeed.export(textfeed.mix([sources[0], other]), tmp_path / "other.bin")
