import json
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import textfeed
from textfeed import catalog
from textfeed.cli import main
from textfeed.inspection import inspect


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the output, or for a failure the message."""
    shutil.copytree(Path(__file__).resolve().parents[2] / "examples" / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"it asked for {host}"))

    def run(line, code=0):
        status, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert status == code, err
        return err if code else json.loads(out) if "--json" in line else out

    return run


def test_every_form_is_the_report_of_the_api(run):
    pytest.importorskip("matplotlib")
    report = inspect(["train.jsonl", "dev.jsonl"], textfeed.Text("basic_english", min_freq=2))
    line = "inspect dev.jsonl train.jsonl --tokenizer basic_english --min-freq 2"
    assert run(line) == f"{report}\n"
    assert "text (guessed)" in str(report) and "label (guessed)" in str(report)
    assert run(f"{line} --json --html page.html") == json.loads(report.to_json())
    assert Path("page.html").read_text("utf-8") == report.to_html()


def test_named_columns_are_no_guesses(run):
    assert run("inspect train.jsonl --text text --json")["columns"] == {
        "text": ["text"], "label": [], "other": ["label"], "guessed": []
    }  # fmt: skip
    assert run("inspect train.jsonl --label label --json")["columns"]["guessed"] == ["text"]


def test_prepared_datasets(run):
    key = run("prepare train.jsonl --min-freq 2 -o train").split("key")[1].split()[0]
    run("prepare dev.jsonl --like train -o dev")
    raw = run("inspect train.jsonl dev.jsonl --min-freq 2 --json")
    prepared = run("inspect train dev --json")
    assert all(prepared[part] == raw[part] for part in ("rows", "texts", "labels", "batches"))
    assert prepared["vocabularies"][0]["splits"]["dev"]["unknown_words"] is None
    assert list(run(f"inspect {key} --json")["rows"].values()) == [60]
    like = run("inspect dev.jsonl --like train --json")["vocabularies"][0]["splits"]["dev"]
    assert like["unknown_words"] == raw["vocabularies"][0]["splits"]["dev"]["unknown_words"]
    assert "--lower / --no-lower does not apply to a prepared dataset" in run("inspect train --lower", 2)


def test_the_api_finds_a_saved_dataset_as_the_command_does(run, tmp_path):
    run(f"prepare train.jsonl -o memory://{tmp_path.name}/train")
    shutil.copy("dev.jsonl", "~dev.jsonl")
    for name in (f"memory://{tmp_path.name}/train", "~dev.jsonl"):
        assert json.loads(inspect(name).to_json()) == run(f"inspect {name} --json")


def test_ways_to_make_splits(run, write):
    write("other/train.jsonl", [{"text": "a"}])
    for name in ("de", "en"):
        Path(f"{name}.txt").write_text("a b\nc\n")
    assert run("inspect train.jsonl other/train.jsonl --json")["rows"] == {"train 1": 60, "train 2": 1}
    assert list(run("inspect train.jsonl dev.jsonl --join --json")["rows"].values()) == [72]
    assert list(run("inspect '*.jsonl' --json")["rows"].values()) == [72]
    assert run("inspect --parallel de=de.txt --parallel en=en.txt --json")["columns"]["text"] == ["de", "en"]
    labelled = run("inspect de.txt en.txt --file-label x --file-label y --json")
    assert [each["counts"] for each in labelled["labels"][0]["splits"].values()] == [{"x": 2, "y": 2}]
    assert "give a pattern in quotes" in run("inspect" + " de.txt" * 13, 1)


def test_a_named_dataset(run, monkeypatch):
    monkeypatch.setattr(catalog.registry, "_registered", {})
    splits = {
        name: catalog.Split(lambda file=f"{name}.jsonl": textfeed.read(file)) for name in ("dev", "train")
    }
    features = {"text": catalog.String(), "label": catalog.ClassLabel(["positive", "negative"])}
    catalog.register(catalog.Entry(name="reviews", splits=splits, features=features))
    report = run("inspect reviews --json")
    assert (report["title"], list(report["rows"].items())) == ("reviews", [("train", 60), ("dev", 12)])
    assert list(report["labels"][0]["splits"]["train"]["counts"]) == ["positive", "negative"]
    assert run("inspect reviews --split train[:10] --json")["rows"] == {"train[:10]": 10}
    assert inspect("reviews").rows == inspect(textfeed.load("reviews")).rows == report["rows"]
    assert "does not apply to a named dataset" in run("inspect reviews --encoding latin-1", 2)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("", 2, "name the input"),
        ("data/train.tsv", 1, "data/train.tsv does not exist\n"),
        ("private/notes", 1, "private/notes does not exist"),
        ("sst22", 1, "did you mean sst2"),
        ("train.jsonl --seq-length 8", 2, "--seq-length needs --task"),
        ("train.jsonl --split train", 1, "is for a named dataset"),
        ("train.jsonl --text body", 1, "there is no column 'body'"),
        ("train.jsonl --task masked-lm", 1, "--special"),
    ],
)
def test_failures(run, line, code, message):
    assert message in run(f"inspect {line}", code)


def test_no_cache(run, home):
    run("inspect train.jsonl --no-cache")
    assert not list(home.rglob("manifest.json"))


def test_only_the_page_needs_the_extra(run):
    code = """
import sys
sys.modules.update(matplotlib=None, jinja2=None)
from textfeed.cli import main
main(["inspect", "dev.jsonl"])
main(["inspect", "dev.jsonl", "--html", "page.html"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert b"Findings" in done.stdout
    assert done.stderr.strip() == b"Error: The HTML page needs jinja2: pip install jinja2"


def test_skipped_rows_are_a_finding(run):
    rows = [
        '{"text": 5, "label": "x"}',
        '{"text": "a", "label": "x"}',
        '{"cut',
        '{"text": "b", "label": "z"}',
    ]
    Path("a.jsonl").write_text("\n".join([*rows, '{"text": "c", "label": "y"}']))
    options = "--skip-bad-rows --label label --label-names x,y"
    run(f"prepare a.jsonl {options} -o saved")
    for line in (f"a.jsonl {options}", f"a.jsonl {options} --no-cache", "saved"):
        report = run(f"inspect {line} --json")
        (finding,) = [each for each in report["findings"] if each["kind"] == "skipped"]
        assert "3 bad rows" in finding["message"] and "line 1: column 'text'" in finding["advice"]
        assert (sum(report["rows"].values()), *(each["rows"] for each in report["skipped"].values())) == (
            2,
            3,
        )


def test_skipping_without_the_cache_keeps_nothing(run, monkeypatch):
    monkeypatch.setenv("TEXTFEED_HOME", str(Path("home").absolute()))
    Path("a.csv").write_text("text,label\na,x\nshort\n")
    assert "1 bad row skipped" in run("inspect a.csv --skip-bad-rows --no-cache")
    assert not list(Path("home").rglob("*.arrow"))


def test_the_page_does_not_replace_data(run):
    pytest.importorskip("matplotlib")
    before = Path("train.jsonl").read_bytes()
    assert "would replace train.jsonl" in run("inspect --html train.jsonl dev.jsonl", 2)
    assert Path("train.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "a.jsonl is empty"),
        ("a.jsonl", '{"title": "Normans", "paragraphs": [{"context": "a b"}]}', "within 'paragraphs'"),
        ("a.tsv", "gj04\t1\t\tOne more.\ngj04\t0\t*\tMore one.\n", "names"),
    ],
)
def test_what_cannot_be_guessed_is_explained(run, name, content, message):
    Path(name).write_text(content)
    assert message in run(f"inspect {name}", 1)


def test_a_table_read_as_plain_text(run):
    Path("a.txt").write_text("体验2D巅峰\t8\n60年铁树开花\t5\n", "utf-8")
    assert "format='tsv'" in run("inspect a.txt", 1)
    assert [each["kind"] for each in run("inspect a.txt --format text --json")["findings"]] == ["tabs"]
    assert not run("inspect a.txt --format tsv --names text,label --json")["skipped"]["a"]["rows"]


def test_a_file_of_bad_rows_is_not_called_empty(run):
    Path("a.csv").write_text("text,label\na\nb\n")
    assert "every row of a.csv is bad" in run("inspect a.csv --skip-bad-rows", 1)


def test_the_answers_of_qa_count_as_used(wordpiece):
    row = {
        "id": "1",
        "question": "who?",
        "context": "a hen",
        "answers": {"text": ["hen"], "answer_start": [2]},
    }
    assert inspect([row], wordpiece(), task="qa").columns.other == ["id"]
