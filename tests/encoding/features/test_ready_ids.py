"""Columns that were tokenized elsewhere, with their tokenizer as a `Text` and without it as `Ids`."""

import copy
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, Ids, Loader, Text
from textfeed.errors import DataError, UsageError
from textfeed.tasks import CausalLM, Classify, MaskedLM, Seq2Seq

ROWS = [[5, 6, 7], [], [2, 9, 3], [8]] * 20
WORDS = ["<pad>", "<unk>", "<s>", "</s>", *"abcdef"]
SMALL = Build(chunk_bytes=200)


def json_lines(path, cells):
    path.write_text("".join(json.dumps({"ids": cell}) + "\n" for cell in cells))
    return textfeed.read(path)


def lists(data, column="ids"):
    return [ids.tolist() for ids in data[column]]


def batches(data, task):
    loader = Loader(data, 4, task=task, seed=1)
    return [{key: np.asarray(value).tolist() for key, value in batch.items()} for batch in loader]


@pytest.mark.parametrize("form", ["memory", "jsonl", "parquet", "fixed", "tfrecord", "csv"])
@pytest.mark.parametrize(("size", "dtype"), [(10, "uint16"), (65_536, "uint16"), (None, "uint32")])
def test_ids_are_stored_as_they_are(tmp_path, form, size, dtype):
    rows, path = [[1, 9]] * 80 if form == "fixed" else ROWS, tmp_path / f"rows.{form}"
    raw = textfeed.read([{"ids": row} for row in rows])
    if form == "csv":
        path.write_text("ids,n\n" + "".join(f'"{row}",1\n' for row in rows))
    elif form == "fixed":
        pq.write_table(
            pa.table({"ids": pa.array(rows, pa.list_(pa.int8(), 2))}), path := tmp_path / "a.parquet"
        )
    elif form != "memory":
        textfeed.export(raw, path)
    raw = raw if form == "memory" else textfeed.read(path)
    feature = Ids(vocab_size=size, eos=3, max_length=9, lists=form == "csv" or None)
    raw.encode(SMALL, ids=feature).save(tmp_path / "saved")
    opened = textfeed.open(tmp_path / "saved")
    assert lists(opened) == rows
    assert opened.to_arrow()["ids"].type.value_type == pa.from_numpy_dtype(np.dtype(dtype))
    for other in opened.features["ids"], pickle.loads(pickle.dumps(feature)), copy.copy(feature):
        assert type(other) is Ids and other.export() == feature.export() and repr(other) == repr(feature)


@pytest.mark.parametrize("feature", [Ids(vocab_size=10), Text(vocab=WORDS)], ids=repr)
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ([4, 10], "the id 10 is outside the vocabulary, 0 to 9"),
        ([4, -100], "the id -100 is outside"),
        ([4, 2**40], "is outside"),
        ([4, 1.5], "an id is an integer, not 1.5"),
        ([4, None], "an id is missing"),
        (None, "the list of ids is missing"),
    ],
)
def test_a_bad_id_names_its_line_or_is_skipped(tmp_path, feature, cell, cause):
    raw = json_lines(path := tmp_path / "rows.jsonl", [*ROWS[:50], cell, *ROWS[50:]])
    with pytest.raises(DataError, match=f"rows.jsonl, line 51, column 'ids': .*{cause}"):
        raw.encode(SMALL, ids=feature)
    assert lists(textfeed.read(path, skip_bad_rows=True).encode(SMALL, ids=feature)) == ROWS


@pytest.mark.parametrize("cell", ["5 6", 5, ["5"], [True], [[5]]])
def test_ids_refuses_other_cells(tmp_path, cell):
    with pytest.raises(DataError, match=r"line 1, column 'ids': .* integers?, not"):
        json_lines(tmp_path / "rows.jsonl", [cell]).encode(ids=Ids())


@pytest.mark.parametrize(
    "task",
    [None, CausalLM("a", 7), Seq2Seq("a", "b"), Classify("a", "b", label=None), MaskedLM("a", 9)],
    ids=["columns", "causal", "translation", "pairs", "masks"],
)
def test_ready_ids_give_the_batches_of_their_text(wordpiece, task):
    text, texts = Text(wordpiece), ["tea", "[CLS] green tea [SEP]", "milk, please"] * 5
    expected = batches(textfeed.read([{"a": each, "b": each} for each in texts]).encode(a=text, b=text), task)
    raw = textfeed.read([{"a": text.encode(each), "b": text.encode(each)} for each in texts])
    assert batches(raw.encode(a=text, b=text), task) == expected
    ids = Ids(pad=0, bos=2, eos=3, mask=4, vocab_size=text.vocab_size)
    found = batches(raw.encode(a=ids, b=ids), task)
    if isinstance(task, MaskedLM):  # Random replacements differ, as Ids does not know that [UNK] is special.
        assert any(4 in row for batch in found for row in batch["input_ids"])
        found, expected = ([batch["labels"] for batch in each] for each in (found, expected))
    assert found == expected


def test_a_text_suits_itself_to_each_column_and_dataset(tmp_path):
    text = Text(lambda line: line.split(), vocab=WORDS)
    both = textfeed.read([{"ids": [4, 5], "words": "a b"}]).encode(ids=text, words=text)
    assert lists(both) == lists(both, "words") == [[4, 5]]
    assert both.features["ids"].decode([4, 5]) == "a b"
    assert lists(textfeed.read([{"ids": "c d"}]).encode(ids=both.features["ids"])) == [[6, 7]]


def test_numerals_stay_words_and_a_column_holds_one_or_the_other(tmp_path):
    text = Text(vocab=["<pad>", "<unk>", "1", "0"], lists=True)
    assert lists(textfeed.read([{"ids": "[0, 1]"}]).encode(ids=text)) == [[3, 2]]
    for name, cells in {"a": [["0", "1"]] * 60_000, "b": [[0, 1]]}.items():
        json_lines(tmp_path / f"{name}.jsonl", cells)
    with pytest.raises(DataError, match=r"b\.jsonl, line 1"):
        textfeed.read(tmp_path / "*.jsonl").encode(ids=text)
    with pytest.raises(DataError, match=r"use Ids\(\)"):
        textfeed.read(tmp_path / "b.jsonl").encode(ids=Text())


@pytest.mark.parametrize(("eos", "expected"), [(None, [5, 6, 3, 70_000]), (3, [5, 6, 3, 70_000, 3])])
def test_export_takes_ids(tmp_path, eos, expected):
    data = textfeed.read([{"ids": [5, 6, 3]}, {"ids": [70_000]}]).encode(ids=Ids(eos=eos))
    exported = textfeed.export(data, tmp_path / "ids.bin", "bin")
    assert np.fromfile(tmp_path / "ids.bin", exported.dtype).tolist() == expected


def test_what_ids_cannot_do_is_refused(wordpiece):
    raw = textfeed.read([{"ids": [5, 6]}])
    mistakes = {
        "has no tokenizer": lambda: Ids().decode([5]),
        r"Ids\(vocab_size=\)": lambda: Ids().vocab_size,
        "eos=10 is outside": lambda: Ids(eos=10, vocab_size=10),
        "pad=": lambda: Ids(pad=None),
        r"Ids\(mask=\)": lambda: batches(raw.encode(ids=Ids(vocab_size=9)), MaskedLM("ids")),
        "at most": lambda: Ids(vocab_size=2**32),
        "not for ids": lambda: raw.encode(ids=Text(wordpiece, align="words")),
        "no such id": lambda: raw.encode(ids=Ids(vocab_size=7)).map(lambda row: {"ids": row["ids"] + 1}),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(UsageError, match=message):
            mistake()
