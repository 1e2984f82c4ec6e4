"""Labels that can be read in more than one way: -1, lists written as text, and class numbers with names."""

import collections
import json
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, DataError, Label, Number, Text, UsageError
from textfeed.planning.splitting import shares_of, split_rows

SMALL = Build(chunk_bytes=64)


def encode(values, feature, *build):
    return textfeed.read([{"y": value} for value in values]).encode(*build, y=feature)


def lists_of(dataset):
    return [row.tolist() for row in dataset["y"]]


def named(dataset):
    names = dataset.features["y"].names
    return [[names[each] for each in row] if np.ndim(row) else names[row] for row in dataset["y"]]


@pytest.mark.parametrize("names", [None, ["neg", "neutral", "pos"]])
@pytest.mark.parametrize("values", [[-1, 0, 1], ["-1.0", "0", "1"] * 30, [-1] * 8 + [0, 1] * 46])
def test_case_52_a_common_minus_one_is_never_guessed(values, names):
    for build in (Build(), SMALL):
        with pytest.raises(DataError, match=r"column 'y'.*names=\[-1, 0, 1\].*unlabelled=-1"):
            encode(values, Label(names), build)
    numbers = [int(float(each)) for each in values]
    assert encode(values, Label([-1, 0, 1]))["y"] == [each + 1 for each in numbers]
    assert encode(values, Label(names, unlabelled=-1))["y"] == numbers


@pytest.mark.parametrize("names", [None, ["ham", "spam"]])
def test_case_52_a_rare_minus_one_beside_a_single_class(names):
    with pytest.raises(DataError, match=r"names=\[-1, 1\]"):
        encode([1] * 99 + [-1], Label(names))


def test_case_52_minus_one_that_can_only_mean_unlabelled(tmp_path):
    train = encode([0, 1] * 20 + [-1], Label())
    assert train["y"][-1] == -1 and train.features["y"].names == ["0", "1"]
    assert encode([-1, -1], Label())["y"] == encode([-1, -1], Label(["a", "b"]))["y"] == [-1, -1]
    assert encode([-1, 0, 1], Label(["a", "b"]))["y"] == [-1, 0, 1]
    train.save(tmp_path / "train")
    for features in (train.features, textfeed.open(tmp_path / "train").features):
        assert encode([-1, -1, 1], features["y"])["y"] == [-1, -1, 1]


@pytest.mark.parametrize(
    ("cells", "lists", "expected"),
    [
        (["0", "0,1", "1"], ",", [["0"], ["0", "1"], ["1"]]),
        (["joy", "joy, fear", "fear,"], ",", [["joy"], ["joy", "fear"], ["fear"]]),
        (["Drama|War", "Comedy|Drama"], "|", [["Drama", "War"], ["Comedy", "Drama"]]),
        (["O O  B", "B I"], " ", [["O", "O", "B"], ["B", "I"]]),
        (["['a', \"it's\"]", "[]"], True, [["a", "it's"], []]),
        (["['a' 'b']", "[np.str_('c')]"], True, [["a", "b"], ["c"]]),
        (['["\\u00e9,"]', "[joy, fear]"], True, [["é,"], ["joy", "fear"]]),
        (["(0, 1)", "{'a'}"], True, [["0", "1"], ["a"]]),
        (["[2 0\n 1]", "[1.]"], True, [["2", "0", "1"], ["1"]]),
        (["a", "b", "a/b"], "/", [["a"], ["b"], ["a", "b"]]),
        (["喜", "怒", "喜、怒"], "、", [["喜"], ["怒"], ["喜", "怒"]]),
    ],
)
def test_case_53_labels_that_are_lists_written_as_text(cells, lists, expected, tmp_path):
    option = json.dumps(lists, ensure_ascii=False) if isinstance(lists, str) else lists
    with pytest.raises(DataError, match="lists=False") as raised:
        encode(cells, Label())
    assert f"Label(lists={option})" in str(raised.value)
    assert named(encode(cells, Label(lists=False))) == cells
    encode(cells, Label(lists=lists), SMALL).save(tmp_path / "saved")
    assert named(encode(cells, textfeed.open(tmp_path / "saved").features["y"])) == expected


def test_case_51_votes_for_each_class_are_no_list_of_classes():
    raw = textfeed.read([{"text": "a", "label": votes} for votes in ([0, 3, 1], [2, 0, 0])])

    def labels(feature):
        data = raw.encode(text=Text(), label=feature)
        return next(iter(textfeed.Loader(data, 2, task=textfeed.tasks.Classify())))["labels"].tolist()

    with pytest.raises(UsageError, match=r"row 1.*Number\(\)"):
        labels(Label())
    assert labels(Number()) == raw["label"]


def test_case_53_a_list_among_known_classes_is_not_skipped_as_bad(tmp_path):
    (path := tmp_path / "a.tsv").write_text("t\ty\na\tjoy\nb\tjoy,fear\n")
    with pytest.raises(DataError, match=r'line 3.*Label\(lists=","\)'):
        textfeed.read(path, skip_bad_rows=True).encode(y=Label(["joy", "fear"]))
    assert textfeed.read(path, skip_bad_rows=True).encode(y=Label(["joy"]))["y"] == [0]


def test_case_53_classes_that_only_hold_a_separator():
    for cells in (
        ["very good", "very bad", "good", "bad"],
        ["Arts, Culture", "Arts"],
        ["door to door", "by phone", "in a shop"],
        ["Cause-Effect(e1,e2)", "Cause-Effect(e2,e1)", "Member-Collection(e1,e2)", "Other"],
        ["$1,000-$5,000", "$5,000 or more", "Sci/Tech", "Tech", "C++", "C#", "C"],
        ["[deleted]", "a;b", "Bora Bora", "(0, 5]", "(1)"],
    ):
        assert named(encode(cells, Label())) == cells


@pytest.mark.parametrize(
    ("cells", "lists", "expected"),
    [
        (["[0.5, 1e1]", "[1 0]"], True, [[0.5, 10], [1, 0]]),
        (["1,0,0", "0,0,1"], ",", [[1, 0, 0], [0, 0, 1]]),
        (["0", "0,1", "1"], ",", [[0], [0, 1], [1]]),
        (["0.25 0.75"], " ", [[0.25, 0.75]]),
    ],
)
def test_case_53_numbers(cells, lists, expected):
    with pytest.raises(DataError, match=rf"Number\(lists=.?{lists}"):
        encode(cells, Number())
    assert lists_of(encode(cells, Number(lists=lists))) == expected


def test_case_53_tokens():
    cells = ["['New York', 'sleeps']", "", '["sleeps"]']
    whole = encode(cells, Text(lists=False))
    assert whole.features["y"].decode(whole["y"][0]) == cells[0]
    with pytest.raises(DataError, match=r"column 'y'.*Text\(lists=True\).*Text\(lists=False\)"):
        encode(cells, Text())
    tokens = encode(cells, Text(lists=True))
    assert list(map(tokens.features["y"].vocab.decode, tokens["y"])) == [
        ["New York", "sleeps"],
        [],
        ["sleeps"],
    ]
    assert len(encode(["[1]", "[1] is a footnote"], Text())) == 2


@pytest.mark.slow
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_case_53_conversations(write):
    chat = [{"role": "user", "content": "it's [1]"}, {"role": "assistant", "content": "é"}]
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with pytest.raises(DataError, match=r"Text\(lists=True\)"):
        encode([write(chat)], Text(model))
    assert lists_of(encode([write(chat)], Text(model, lists=True))) == lists_of(encode([chat], Text(model)))


@pytest.mark.parametrize("bad", ["a", "[1, 2", "[[1], [2]]", "[1 2 ... 8 9]", "['\\ud800']", "[{open('x')}]"])
def test_case_53_a_cell_that_is_no_list_names_its_row(bad):
    with pytest.raises(DataError, match="row 2, column 'y': lists=True takes"):
        encode(["[1]", "[1]", bad], Label(lists=True))
    with pytest.raises(DataError, match="row 1, column 'y': '' is not"):
        encode(["1,0", "1,,0"], Number(lists=","))
    with pytest.raises(UsageError, match="lists="):
        Label(lists="")


def as_datasets_writes(path, values, names, wrap=lambda feature: feature):
    features = {
        "y": wrap({"names": names, "_type": "ClassLabel"}),
        "id": {"dtype": "int64", "_type": "Value"},
    }
    table = pa.table({"y": values, "id": range(len(values))})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path
    )
    return textfeed.read(path)


def test_case_54_stored_names_last_while_the_numbers_do(tmp_path):
    raw = as_datasets_writes(tmp_path / "a.parquet", [0, 1, -1] * 700, ["pos", "neg", "unused"])
    raw.save(tmp_path / "saved", SMALL := Build(chunk_bytes=9000))
    for each in (
        raw,
        raw[5::-1],
        raw.split(0.5, stratify="y")[1],
        raw.select("y"),
        raw.filter(lambda row: row["y"] == 1),
        raw.map(lambda row: row | {"more": 1}),
        raw.encode(id=Number()),
        textfeed.open(tmp_path / "saved"),
        textfeed.read(raw.to_arrow()),
        textfeed.read(tmp_path / "a.parquet", skip_bad_rows=True),
    ):
        encoded = each.encode(SMALL, y=Label())
        assert (encoded.features["y"].names, encoded["y"]) == (["pos", "neg", "unused"], each["y"])
    renamed = textfeed.read(tmp_path / "a.parquet", columns={"label": "y"}).encode(label=Label())
    assert renamed.features["label"].names == ["pos", "neg", "unused"]
    changed = raw.map(lambda row: {"y": 2} if row["id"] == 2000 else {}, SMALL)
    assert changed.encode(SMALL, y=Label(unlabelled=-1)).features["y"].names == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("stored", "names", "ids"),
    [
        (["neg", "pos"], ["POS", "NEG"], [1, 0, -1]),
        (["neg", "pos"], ["bad", "good"], [0, 1, -1]),
        (["neg", "pos"], ["neutral", "pos", "neg"], [2, 1, -1]),
        (["1", "2"], ["1", "2"], [0, 1, -1]),
        (["2", "1"], [1, 2], [1, 0, -1]),
        (["1", "2"], None, [0, 1, -1]),
    ],
)
def test_case_54_a_class_keeps_its_name(tmp_path, stored, names, ids):
    raw = as_datasets_writes(tmp_path / "a.parquet", [0, 1, -1], stored)
    train = raw.encode(y=Label(names))
    assert train["y"] == raw[:].encode(**train.features)["y"] == ids


def test_case_54_files_that_number_their_classes_differently(tmp_path):
    train = as_datasets_writes(tmp_path / "a.parquet", [0, 1], ["neg", "pos"]).encode(y=Label())
    dev = as_datasets_writes(tmp_path / "b.parquet", [0, 1], ["pos", "neg"]).encode(**train.features)
    assert named(dev) == ["pos", "neg"]
    for build in (Build(), Build(chunk_bytes=1)):
        with pytest.raises(DataError, match=r"stand for \['neg', 'pos'\], and others have \['pos', 'neg'\]"):
            textfeed.read(str(tmp_path / "*.parquet")).encode(build, y=Label())
    with pytest.raises(DataError, match="'7' has no name"):
        as_datasets_writes(tmp_path / "c.parquet", [0, 7], ["neg", "pos"]).encode(y=Label())


@pytest.mark.parametrize("names", [None, 3, [["a"]], ["\ud800"]])
def test_case_54_names_that_make_no_sense_are_no_names(tmp_path, names):
    assert named(as_datasets_writes(tmp_path / "a.parquet", [0, 1], names).encode(y=Label())) == ["0", "1"]


@pytest.mark.slow
def test_case_54_as_datasets_writes_them(tmp_path):
    datasets = pytest.importorskip("datasets")
    classes = datasets.ClassLabel(names=["neg", "pos"])
    features = {"y": classes, "tags": datasets.List(classes), "meta": {"z": classes}}
    rows = {"y": [1, 0], "tags": [[1], [0, 1, 1]], "meta": [{"z": 1}, {"z": 0}]}
    made = datasets.Dataset.from_dict(rows, datasets.Features(features))
    made.to_parquet(tmp_path / "a.parquet")
    made.save_to_disk(tmp_path / "disk")
    for data in (made, tmp_path / "a.parquet", *(tmp_path / "disk").glob("*.arrow")):
        for path, expected in {"y": "pos", "tags": ["pos"], "meta.z": "pos"}.items():
            assert named(textfeed.read(data, columns={"y": path}).encode(y=Label()))[0] == expected
    renamed = made.cast_column("y", datasets.ClassLabel(names=["no", "yes"]))
    for data, expected in ((made, ["pos", "neg"]), (renamed, ["yes", "no"])):
        assert named(textfeed.read(data).encode(y=Label())) == expected


def test_case_62_rare_classes_are_in_the_first_part():
    raw = textfeed.read([{"y": each} for each in "aaaaaaabcd"])
    for seed in range(10):
        first, second = raw.split(0.8, stratify="y", seed=seed)
        assert (set(first["y"]), second["y"]) == (set("abcd"), ["a", "a"])
    pairs = textfeed.read([{"y": each} for each in "aabbccdd"])
    assert {pairs.split([7, 1], stratify="y", seed=seed)[1]["y"][0] for seed in range(40)} == set("abcd")


def test_case_62_any_classes_and_shares():
    rng = random.Random(0)
    for seed in range(400):
        counts = rng.choices([1, 1, 2, 3, 5, 40, 300], k=rng.randint(1, 12))
        strata = np.repeat(np.arange(len(counts)), counts)
        shares = shares_of(rng.choices(range(1, 20), k=rng.randint(2, 3)))
        parts = split_rows(len(strata), shares, seed, strata)
        assert sorted(np.concatenate(parts)) == list(range(len(strata)))
        assert len(set(strata[parts[0]])) == len(counts) or len(parts[0]) < len(counts)
        for part, share in zip(parts, shares, strict=True):
            assert abs(len(part) - share * len(strata)) <= 1
            found = collections.Counter(strata[part].tolist())
            assert all(abs(found[at] - share * count) <= 2 + len(counts) for at, count in enumerate(counts))


def test_case_67_a_large_label_costs_nothing(tmp_path):
    raw = textfeed.read([{"text": "a", "y": 9_999_999}] * 2)
    raw[:1].encode(text=Text(), y=Label(["9999999"]))  # Imports and compiles.
    tracemalloc.start()
    raw.encode(text=Text(), y=Label()).save(tmp_path / "saved")
    dataset = textfeed.open(tmp_path / "saved")
    label = dataset.features["y"]
    assert encode([5, -1], label)["y"] == [5, -1]
    with pytest.raises(DataError, match="'10000000' is not among"):
        encode([10**7], label)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (dataset["y"], len(label.names), label.names[-1]) == ([9_999_999] * 2, 10**7, "9999999")
    assert peak < 30e6


@pytest.mark.parametrize("wrap", [lambda cell: cell, lambda cell: [b"ok", cell]])
def test_case_68_a_binary_label_that_is_not_utf8(tmp_path, wrap):
    pq.write_table(pa.table({"y": [wrap("é".encode()), wrap(b"\xff")]}), path := tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet, row 2, column 'y': the label b'\\xff' is not UTF-8"):
        textfeed.read(path).encode(y=Label())
