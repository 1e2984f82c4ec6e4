import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import textfeed

LINES = ["one two", "three", "one two", "One, two!", "what is two and two then", "four"]


@pytest.fixture(autouse=True)
def files(run):
    Path("web.txt").write_text("\n".join(LINES))
    Path("dev.txt").write_text("four")
    Path("quiz.jsonl").write_text('{"question": "What is two and two?", "answer": "three"}')


def test_prepare_counts_and_lists_what_it_removes(run):
    flags = "--dedup --near --dedup-against dev.txt --decontaminate quiz.jsonl --removed removed.jsonl"
    summary = run(f"prepare web.txt {flags} -o clean").summary
    assert (summary["near dedup"], summary["decontaminate"]) == ("removed 3 of 6 rows", "removed 1 of 3 rows")
    data = textfeed.open("clean")
    assert [data.features["text"].decode(ids) for ids in data["text"]] == LINES[:2]
    listed = list(map(json.loads, Path("removed.jsonl").read_text().splitlines()))
    assert [(each["step"], each["values"]["text"], each["against"], each["match"]) for each in listed] == [
        ("near dedup", "one two", None, 0),
        ("near dedup", "One, two!", None, 0),
        ("near dedup", "four", "dev.txt", 0),
        ("decontaminate", LINES[4], "quiz.jsonl", 0),
    ]
    assert run(f"prepare web.txt {flags}").summary["cache"] == "hit"
    assert run("prepare web.txt --decontaminate quiz.jsonl --ngram 1").summary["rows"] == "1"
    assert run("prepare train.jsonl --dedup --dedup-column label").summary["rows"] == "2"


def test_export_cleans_files_and_prepared_datasets(run):
    run("prepare web.txt -o whole")
    for name in "web.txt", "whole":
        assert (
            run(f"export {name} --dedup -o out.parquet --overwrite").summary["dedup"] == "removed 1 of 6 rows"
        )
        assert pq.read_table("out.parquet").num_rows == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--near", "needs --dedup"),
        ("--dedup --similarity 0.8", "needs near=True"),
        ("--ngram 8", "needs --decontaminate"),
        ("--removed list.jsonl", "needs --dedup or --decontaminate"),
        ("--dedup --removed web.txt", "is an input"),
        ("--decontaminate quiz.jsonl --removed quiz.jsonl", "is an input"),
        ("--dedup --removed out/list.jsonl -o out", "apart from --output"),
    ],
)
def test_mistakes(run, flags, message):
    code = 1 if message in ("is an input", "needs near=True") else 2
    assert message in run(f"prepare web.txt {flags}", code).err


def test_export_mixes_files_and_cleans_them_together(run):
    Path("more.csv").write_text("text\nthree\nfive\nsix\n")
    out = run(
        "export web.txt more.csv --weights 1,2 --mix-length 6 --dedup --removed r.jsonl -o a.parquet"
    ).out
    assert "removed 1 of 6 rows in web.txt" in out and "removed 1 of 3 rows in more.csv" in out
    last = json.loads(Path("r.jsonl").read_text().splitlines()[-1])
    assert (last["source"], last["against"], last["match"]) == ("more.csv", "web.txt", 1)
    web = textfeed.read("web.txt")
    sources = [web.dedup(), textfeed.read("more.csv").dedup(against=web)]
    features = textfeed.concat(sources).encode(text=textfeed.Text()).features
    textfeed.export(textfeed.mix([each.encode(features) for each in sources], [1, 2], length=6), "b.parquet")
    assert pq.read_table("a.parquet") == pq.read_table("b.parquet")


def test_export_mixes_prepared_datasets(run):
    run("prepare web.txt -o web")
    run("prepare dev.txt --like web -o dev")
    for sources in "web dev", "web dev.txt --like web":
        line = f"export {sources} --weights 1,1 --exhausted continue --shuffle 1 -o out.jsonl --overwrite"
        assert run(line).summary["rows"] == "7"
    for flags, message in [
        ("--weights 1", "one number for each"),
        ("--weights a,b", "not a list of numbers"),
        ("--weights 1,1 --lower", "does not apply to a prepared"),
        ("--shuffle 1", "needs --weights"),
    ]:
        assert message in run(f"export web dev {flags} -o other.jsonl", 2).err
