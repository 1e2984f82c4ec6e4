import gzip
import inspect
import json
from pathlib import Path

import openpyxl
import pytest

import textfeed
from textfeed.cli.inputs import READER_OPTIONS


def decoded(folder, column="text"):
    data = textfeed.open(folder)
    return [data.features[column].decode(ids) for ids in data[column]]


def test_the_summary_counts_what_is_in_the_file(run):
    rows = [json.loads(line) for line in Path("train.jsonl").read_text("utf-8").splitlines()]
    words = [word for row in rows for word in row["text"].split()]
    summary = run("prepare train.jsonl").summary
    assert summary["rows"] == str(len(rows))
    assert summary["tokens"] == f"{len(words)} in text"
    assert summary["vocabulary"] == f"{len(set(words)) + 2} tokens"
    assert summary["classes"] == "2 in label: negative, positive"
    assert summary["size"].endswith("kB") and summary["time"].endswith(" s")


def test_it_says_why_it_built(run):
    assert run("prepare train.jsonl").summary["cache"] == "miss: it was not built before"
    assert run("prepare train.jsonl").summary["cache"] == "hit"
    assert "min_freq changed from 1 to 2" in run("prepare train.jsonl --min-freq 2").summary["cache"]


def test_python_finds_what_the_command_prepared(run):
    run("prepare train.jsonl --text text --label label --tokenizer basic_english --max-size 50 --workers 1")
    words = textfeed.Text("basic_english", max_size=50)
    assert textfeed.read("train.jsonl").encode(text=words, label=textfeed.Label()).report.hit


def test_the_progress_bar_goes_to_standard_error(run):
    assert "100%" in run("prepare train.jsonl --progress").err
    assert run("prepare dev.jsonl").err == ""


def test_text_columns_share_a_vocabulary(run):
    Path("pairs.csv").write_text("a,b,score,note\nThe cat,the dog,2.5,x\n")
    summary = run("prepare pairs.csv --text a --text b --lower --number score --dtype float64 -o out").summary
    assert (summary["tokens"], summary["not encoded"]) == ("4 in a, b", "note")
    assert summary["numbers"] == "float64 in score"
    row = textfeed.open("out")[0]
    assert row["a"][0] == row["b"][0] and row["score"] == 2.5


def test_plain_text_needs_no_column_option(run):
    Path("a.txt").write_text("one\n\ntwo\n")
    Path("b.txt.gz").write_bytes(gzip.compress(b"three\n"))
    run("prepare a.txt b.txt.gz --skip-blank --file-label x --file-label y -o out")
    assert decoded("out") == ["one", "two", "three"]
    assert textfeed.open("out")["label"] == [0, 0, 1]


def test_parallel_files_can_have_one_vocabulary_or_two(run):
    Path("de").write_text("eins\n")
    Path("en").write_text("one\n")
    sides = "--parallel de=de --parallel en=en"
    assert run(f"prepare {sides}").summary["vocabulary"] == "4 tokens"
    run(f"prepare {sides} --text de -o half")
    run("prepare half --text en -o both")
    features = textfeed.open("both").features
    assert [features[side].vocab.tokens[2:] for side in ("de", "en")] == [["eins"], ["one"]]


def test_class_folders(run):
    for name in ("bad", "good", "unsure"):
        Path("reviews", name).mkdir(parents=True)
        Path("reviews", name, "1.txt").write_text(name)
    assert run("prepare reviews --classes bad,good").summary["classes"] == "2 in label: bad, good"


@pytest.mark.parametrize(
    ("name", "content", "flags", "texts"),
    [
        ("a.dat", b"x|caf\xe9\n", "--format csv --names y,text --delimiter '|' --encoding cp1252", ["café"]),
        ("a.csv", b"title\ntext\ty\na,b\t1\n", "--skip-lines 1 --delimiter tab", ["a,b"]),
        ("a.tsv", b'text\ty\n"a\t1\nb"\t0\n', "--no-quoting", ['"a', 'b"']),
        ("a.tsv", b'text\ty\n"a\t1\nb"\t0\n', "--quoting", ["a 1 b"]),
        ("a.json", b'{"rows": [{"in": {"body": "a"}}]}', "--field rows --columns text=in.body", ["a"]),
        ("a.txt", b"1_!_a,b\n", "--format csv --names y,text --delimiter _!_", ["a,b"]),
        ("a.json", b'{"data": {"text": ["a", "b"], "id": [1, "x"]}}', "--field data", ["a", "b"]),
        ("a.json", b'[{"text": "a", "qas": [{"n": 1}, {"n": 2}]}]', "--field qas", ["a", "a"]),
        ("a.conll", b"# id = 1\n# # # O\na b c O\n", "--columns text=tokens", ["# a"]),
        ("a.txt", b"a\rb\r", "--newline cr", ["a", "b"]),
        ("a.txt", b"a\nb\n\nc\n", "--unit paragraph --max-expansion 5", ["a b", "c"]),
        ("a.txt", b"", "", []),
    ],
)
def test_reader_options(run, name, content, flags, texts):
    Path(name).write_bytes(content)
    run(f"prepare {name} {flags} -o out")
    assert decoded("out") == texts


def test_a_workbook(run):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text"])
    workbook.active.append(["first"])
    workbook.create_sheet("2024").append(["text"])
    workbook["2024"].append(["second"])
    workbook.save("a.xlsx")
    run("prepare a.xlsx -o one")
    run("prepare a.xlsx --sheet 2024 -o two")
    assert (decoded("one"), decoded("two")) == (["first"], ["second"])


def test_every_option_of_read_has_a_flag():
    without_flag = {"data", "storage_options"}  # Credentials stay out of command lines.
    without_flag |= {"version", "depends_on", "build"}  # These are for generator functions.
    keywords = set(inspect.signature(textfeed.read).parameters) - without_flag
    assert {option.name for option in READER_OPTIONS} == keywords


def test_vocabulary_options_shape_the_batches(run):
    Path("a.txt").write_text("a zebra b c\n")
    Path("words").write_text("[P]\n[U]\n[S]\n[E]\na\nb\n")
    run("prepare a.txt --vocab words --pad [P] --unk [U] --start [S] --end [E] --max-length 4 -o out")
    assert next(iter(textfeed.Loader(textfeed.open("out"), 1)))["text"].tolist() == [[2, 4, 1, 3]]
    run("prepare a.txt --special '<mask>' -o out --overwrite")
    assert textfeed.open("out").features["text"].vocab["<mask>"] == 2


def test_label_options(run):
    Path("a.csv").write_text("text,label\na,Yes\nb,yes\nc,\nd,no\n")
    run("prepare a.csv --label-case merge --unlabelled '' --label-names yes,no -o out")
    assert textfeed.open("out")["label"] == [0, 0, -1, 1]


def test_like_gives_the_ids_of_another_dataset(run):
    key = run("prepare train.jsonl --tokenizer basic_english -o train").summary["key"]
    run("prepare dev.jsonl --like train -o dev")
    expected = textfeed.read("dev.jsonl").encode(**textfeed.open("train").features)
    assert textfeed.open("dev").to_arrow() == expected.to_arrow()
    assert run(f"prepare dev.jsonl --like {key}").summary["cache"] == "hit"

    Path("test.txt").write_text("Wonderful zebra\n")
    run("prepare test.txt --like train --text text -o test")
    assert decoded("test") == ["wonderful <unk>"]


def test_no_cache_keeps_only_the_output(run, home):
    assert "key" not in run("prepare train.jsonl --no-cache -o out").summary
    assert len(textfeed.open("out")) == 60
    assert not (home / "datasets").exists()
