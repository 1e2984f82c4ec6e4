"""The interface between features and the build."""

import copy
import pickle
import subprocess
import sys

import pyarrow.compute as pc
import pytest

import textfeed
from textfeed import Build, DataError, Number, Text
from textfeed.encoding.features.kinds import KINDS


class PerHour(Number):
    other_columns = ("hours",)

    def finish(self, draft):
        return super().finish(pc.divide(*draft.flatten()))


def test_a_new_feature_needs_only_its_line_among_the_kinds(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "PerHour", PerHour)
    textfeed.read([{"pay": 30.0, "hours": 4.0}]).encode(pay=PerHour()).save(tmp_path / "saved")
    opened = textfeed.open(tmp_path / "saved")
    assert opened["pay"] == [7.5] and type(opened.features["pay"]) is PerHour


@pytest.mark.parametrize("kind", ["learned", "given", "pretrained"])
def test_every_kind_of_text_is_a_text_that_copies_and_reopens(tmp_path, wordpiece, kind):
    text = {"learned": Text(), "given": Text(vocab=["<pad>", "a", "b"]), "pretrained": Text(wordpiece)}[kind]
    data = textfeed.read([{"text": "a b"}]).encode(text=text)
    data.save(tmp_path / "saved")
    fitted, opened = data.features["text"], textfeed.open(tmp_path / "saved").features["text"]
    for other in opened, copy.copy(fitted), copy.deepcopy(fitted), pickle.loads(pickle.dumps(fitted)):
        assert type(other) is Text and repr(other) == repr(fitted) and other.gives_same_ids(fitted)
        assert other.encode("a b") == text.encode("a b") == data[0]["text"].tolist()


def test_a_chunk_without_columns_keeps_its_rows_or_is_refused(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"a": 1}\n' + "{}\n" * 200)
    textfeed.read(path).save(tmp_path / "saved", Build(chunk_bytes=100))
    assert textfeed.open(tmp_path / "saved")["a"] == [1] + [None] * 200
    with pytest.raises(DataError, match="no columns"):
        textfeed.read(path).map(lambda row: {"b": 1}, Build(chunk_bytes=100))


def test_a_word_tokenizer_imports_nothing_for_pretrained_ones():
    program = (
        "import sys, textfeed\n"
        "data = textfeed.read([{'text': 'a b'}]).encode(text=textfeed.Text())\n"
        "next(iter(textfeed.Loader(data, 1)))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "textfeed.encoding.codecs.words" in loaded
    assert "textfeed.encoding.tokenizers.pretrained" not in loaded


def test_a_feature_without_a_kind_is_refused(monkeypatch):
    monkeypatch.delitem(KINDS, "Number")
    with pytest.raises(textfeed.UsageError, match="Number cannot be stored"):
        textfeed.read([{"pay": 1.5}]).encode(pay=Number())


def test_a_label_with_many_classes_shows_whole_names():
    shown = repr(textfeed.Label([f"a long class name {number}" for number in range(99)]))
    assert shown.startswith("Label(['a long class name 0', ") and shown.endswith("', ...])")
