import pickle

import pytest

import textfeed
from textfeed import Build, Text, UsageError

LINES = ["one two", "x", "one two", "One, two!", "the secret answer", "three"]


def cleaned(folder, build=Build(), n=13):  # noqa: B008
    data = textfeed.read(folder / "corpus.txt").filter(lambda row: len(row["text"]) > 1, build)
    data = data.dedup("text", build).dedup("text", build, near=True)
    return data.decontaminate("text", build, against=textfeed.read(folder / "test.txt"), n=n)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(LINES))
    (tmp_path / "test.txt").write_text("secret answer")
    return tmp_path


def test_the_report_explains_every_removed_row_also_after_later_steps(folder):
    for is_hit in False, True:
        data = cleaned(folder).encode(text=Text())
        assert data.report.hit is is_hit and len(data) == 2
        steps = [(each.step, each.count, each.total) for each in data.report.removed]
        assert steps == [("filter", 1, 6), ("dedup", 1, 5), ("near dedup", 1, 4), ("decontaminate", 1, 3)]
        assert [
            (row["values"]["text"], row["match_values"]) for each in data.report.removed for row in each
        ] == [
            ("x", None),
            ("one two", {"text": "one two"}),
            ("One, two!", {"text": "one two"}),
            ("the secret answer", {"text": "secret answer"}),
        ]
    assert data.report.removed[0].to_arrow().to_pylist() == [{"row": 1, "against": None, "match": None}]
    copy = pickle.loads(pickle.dumps(data)).report.removed[1]
    with pytest.raises(UsageError, match="only the counts"):
        list(copy)


def test_a_second_run_builds_nothing_and_a_change_is_noticed(folder, home):
    assert not cleaned(folder).report.hit
    entries = set(home.glob("datasets/*"))
    assert cleaned(folder).report.hit and set(home.glob("datasets/*")) == entries
    (folder / "test.txt").write_text("three or four")
    assert cleaned(folder)["text"] == ["one two", "the secret answer", "three"]
    assert cleaned(folder, n=1)["text"] == ["one two", "the secret answer"]


def test_without_a_cache_nothing_is_kept(folder, home):
    assert cleaned(folder, Build(cache=False))["text"] == ["one two", "three"]
    assert not list(home.glob("datasets/*"))


def test_no_rows():
    empty = textfeed.read([{"text": "a"}])[:0]
    for data in (
        empty.dedup(),
        empty.dedup(near=True),
        empty.decontaminate(against=textfeed.read([{"text": "a"}])),
    ):
        assert len(data) == 0 and list(data.report.removed[0]) == [] and data.columns == ["text"]


def test_removals_outlast_slices_splits_and_joins():
    one = textfeed.read([{"text": each} for each in "abcda"]).dedup()
    other = textfeed.read([{"text": "x"}] * 3).dedup()
    joined = textfeed.concat([*one[1:].split(0.5), other, textfeed.read([{"text": "y"}])])
    for data in joined, joined.as_chat(text="text"), joined.encode(text=textfeed.Text()):
        assert [each.count for each in data.report.removed] == [1, 2]


def test_text_is_not_compared_with_numbers_in_silence(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\na,1\nb,0\n")
    train, dev = textfeed.read(tmp_path / "train.csv"), textfeed.read([{"text": "a", "label": 1}])
    with pytest.raises(textfeed.UsageError, match="'label' holds text, but numbers in against="):
        train.dedup(against=dev)
    assert train.dedup("text", against=dev)["text"] == ["b"]
