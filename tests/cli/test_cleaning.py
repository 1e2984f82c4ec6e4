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
