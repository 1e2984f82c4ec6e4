"""Each fault gives its finding and no other, and the columns of real files are found."""

import pytest

import textfeed
from textfeed import Text, UsageError
from textfeed.inspection import inspect


def rows(start, stop, label=lambda n: "ab"[n % 2], words=4):
    digits = (" ".join(f"{n:0{words}}") for n in range(start, stop))
    return [{"text": text, "label": label(n)} for n, text in enumerate(digits)]


TRAIN, DEV = rows(0, 200), rows(200, 300)
CASES = {
    "clean": (TRAIN, DEV, []),
    "leak": (TRAIN, DEV + TRAIN[:2], ["overlap"]),
    "blank": ([*TRAIN, {"text": " ", "label": "a"}], DEV, ["empty"]),
    "new words": (TRAIN, [row | {"text": row["text"] + " new"} for row in DEV], ["unknown"]),
    "no spaces": (
        [row | {"text": row["text"].replace(" ", "語語語")} for row in TRAIN],
        None,
        ["long tokens", "near duplicates"],
    ),
    "swallowed": ([*TRAIN, {"text": "0 " * 300, "label": "a"}], DEV, ["long row"]),
    "longer": (TRAIN, rows(200, 300, words=8), ["length shift", "near duplicates"]),
    "case": ([*TRAIN, *rows(300, 330, lambda n: "A")], None, ["label case"]),
    "width": ([*TRAIN, *rows(300, 330, lambda n: "ａ")], None, ["label case"]),
    "width in dev": (TRAIN, [*DEV, *rows(300, 301, lambda n: "ａ")], ["label case"]),
    "new label": (TRAIN, [*DEV, *rows(300, 301, lambda n: "c")], ["unseen label"]),
    "no label": ([*TRAIN, *rows(300, 301, lambda n: "")], DEV, ["unlabelled"]),
    "test without labels": (TRAIN, rows(200, 300, lambda n: -1), []),
    "from 1": (rows(0, 200, lambda n: 1 + n % 2), None, ["unused class"]),
    "one class": (rows(0, 200, lambda n: "a"), None, ["one class"]),
    "rare": (rows(0, 200, lambda n: "ab"[n % 20 == 7]), None, ["imbalance"]),
    "shift": (TRAIN, rows(200, 300, lambda n: "ab"[n % 4 == 0]), ["label shift"]),
    "sorted": (rows(0, 200, lambda n: "ab"[n < 100]), DEV, ["sorted"]),
    "copy": (TRAIN + TRAIN[:1], DEV, ["duplicates"]),
    "conflict": ([*TRAIN, TRAIN[0] | {"label": "b"}], DEV, ["conflicts", "duplicates"]),
    "ragged": ([{"text": "0 " * n} for n in range(1, 400)], None, ["near duplicates", "padding"]),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(case):
    train, dev, kinds = CASES[case]
    report = inspect({"train": train} | ({"dev": dev} if dev else {}))
    assert [finding.kind for finding in report.findings] == kinds


def test_findings_on_copies_name_the_calls_that_mend_them():
    def text(start, stop):
        return " ".join(f"w{number}" for number in range(start, stop))

    train = [text(n, n + 40) for n in range(0, 400, 40)]
    dev = [train[0], train[1].upper(), f"{text(80, 93)} {text(500, 540)}", text(600, 640)]
    splits = {"train": [*train, train[5], train[6] + " w0"], "dev": dev}
    splits = {name: textfeed.read([{"text": each} for each in texts]) for name, texts in splits.items()}
    report = inspect(splits)
    (overlap,) = report.repeats.overlaps
    found = overlap, overlap.near, overlap.runs, report.repeats.duplicates["train"].near
    assert [(each.rows, each.examples[0].row) for each in found] == [(1, 0), (1, 1), (1, 2), (1, 6)]
    calls = {each.kind: each.advice.partition(" with ")[2].rstrip(".") for each in report.findings}
    kinds = ["overlap", "near overlap", "shared runs", "duplicates", "near duplicates"]
    for kind in kinds:
        assert calls[kind].removeprefix("train.").startswith(("dedup('text'", "decontaminate('text'"))
        splits["train"] = eval("train." + calls[kind].removeprefix("train."), dict(splits))
        assert kind not in [each.kind for each in inspect(splits).findings]
    assert splits["train"]["text"] == train[3:]


def test_the_gravest_finding_comes_first():
    report = inspect({"train": TRAIN + TRAIN[:1], "dev": DEV + TRAIN[:2]}, Text(max_length=3))
    assert [(each.level, each.message) for each in report.findings] == [
        ("problem", "2 rows of dev (2.0%) are also in train."),
        ("warning", "Batches lose 25.0% of the tokens of train."),
        ("note", "1 row of train (0.5%) repeats an earlier row."),
    ]


@pytest.mark.parametrize(
    ("file", "options", "text", "label"),
    [
        ("glue/SST-2/dev.tsv", {}, ["sentence"], ["label"]),
        ("glue/MRPC/dev.tsv", {}, ["#1 String", "#2 String"], ["Quality"]),
        ("glue/QQP/dev.tsv", {}, ["question1", "question2"], ["is_duplicate"]),
        ("glue/STS-B/dev.tsv", {}, ["sentence1", "sentence2"], []),
        ("snli/snli_1.0_dev.jsonl", {}, ["sentence1", "sentence2"], ["gold_label"]),
        ("ag_news/test.csv", {"names": ["a", "b", "c"]}, ["b", "c"], ["a"]),
        ("thucnews/dev.txt", {"format": "tsv", "names": ["a", "b"], "quoting": False}, ["a"], ["b"]),
        ("wnut17/emerging.dev.conll", {}, ["tokens"], ["tags"]),
        ("ud_english_ewt/en_ewt-ud-dev.conllu", {}, ["form"], ["upos"]),
        ("bert/sample_text.txt", {}, ["text"], []),
    ],
)
def test_columns_of_real_files(shared_data, file, options, text, label):
    columns = inspect(textfeed.read(shared_data / file, **options)).columns
    assert (columns.text, columns.label, columns.guessed) == (text, label, text + label)


def test_a_file_without_a_header_is_noticed(tmp_path):
    for name in ("train", "dev"):
        (tmp_path / f"{name}.csv").write_text(f"1,it is a {name} row\n0,this is one more\n")
    with pytest.raises(textfeed.DataError, match="seems to have no header"):
        inspect(tmp_path / "train.csv")
    train, dev = (textfeed.read(tmp_path / f"{name}.csv", skip_lines=0) for name in ("train", "dev"))
    assert inspect(train).findings[0].kind == "header"
    with pytest.raises(UsageError, match=r"dev: there is no column .* pass names="):
        inspect({"train": train, "dev": dev})


def test_data_without_text():
    with pytest.raises(UsageError, match="no column holds text; the columns are 'id', 'meta'"):
        inspect([{"id": "7", "meta": {"body": "a b c"}}])
