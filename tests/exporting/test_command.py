import shlex
import shutil
from pathlib import Path

import pytest

import textfeed
from textfeed.cli import main
from textfeed.exporting import export


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives what `textfeed export` printed, with single spaces."""
    shutil.copytree(Path(__file__).parents[2] / "examples" / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(["export", *shlex.split(line)]) == code
        return " ".join("".join(capsys.readouterr()).split())

    return run


def test_from_raw_files_a_key_and_a_saved_dataset_alike(run, corpus, dataset):
    shutil.copy(corpus[0] / "texts.txt", ".")
    shutil.copy(corpus[0] / "tokenizer.json", ".")
    done = export(dataset, "api.idx")
    said = run("texts.txt --tokenizer tokenizer.json -o raw.idx")
    assert f"wrote raw.bin and raw.idx format megatron rows 502 tokens {done.tokens:,}" in said
    assert f"dtype {done.dtype} end id {corpus[2]}" in said
    run(f"{said.split(' key ')[1].split()[0]} -o key --to megatron")
    dataset.save("saved")
    run("saved -o saved.idx")
    for suffix in (".bin", ".idx"):
        assert len({Path(name + suffix).read_bytes() for name in ("api", "raw", "key", "saved")}) == 1


def test_feature_flags_select_and_overwrite(run):
    textfeed.read("train.jsonl").encode(text=textfeed.Text(min_freq=2), label=textfeed.Label()).save("train")
    dev = textfeed.read("dev.jsonl").encode(**textfeed.open("train").features)
    run("dev.jsonl --like train -o dev.parquet")
    assert textfeed.read("dev.parquet")["text"] == [ids.tolist() for ids in dev["text"]]
    assert "--overwrite" in run("dev.jsonl --like train -o dev.parquet --select label", 1)
    run("dev.jsonl --like train -o dev.parquet --select label --overwrite")
    assert textfeed.read("dev.parquet").to_arrow().to_pydict() == {"label": dev["label"]}


def test_a_vocabulary_of_words_needs_an_end_or_none(run):
    assert "--no-special-tokens" in run("train.jsonl -o x.bin", 1)
    assert "end id" not in run("train.jsonl -o x.bin --no-special-tokens")
    assert "end id 2" in run("train.jsonl -o y.bin --end '</s>'")
    assert Path("y.bin").stat().st_size == Path("x.bin").stat().st_size + 2 * 60


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("train.jsonl -o x", 2, "choose one with --to"),
        ("train.jsonl -o x.bin --max-length 9", 2, "every token"),
        ("train.jsonl -o x.jsonl --no-special-tokens", 2, "ids as stored"),
        ("train.jsonl -o x.jsonl --end '</s>'", 2, "ids as stored"),
        ("train.jsonl -o dev.jsonl", 1, "dev.jsonl exists"),
    ],
)
def test_mistakes_are_refused_before_any_work(run, home, line, code, message):
    assert message in run(line, code)
    assert not any(home.iterdir())


def test_build_options_are_for_tokenizing(run, home):
    assert " key " not in run("train.jsonl -o x.parquet --no-cache --workers 1")
    assert not any(home.glob("datasets/*"))
    textfeed.read("train.jsonl").encode(text=textfeed.Text()).save("saved")
    assert "is for tokenizing" in run("saved -o y.parquet --workers 1", 2)


@pytest.mark.slow
def test_from_a_url_to_a_url(run, dataset, s3, s3_server):
    dataset.save(f"{s3}/saved")
    run(f"{s3}/saved -o {s3}/x.idx")
    for file in map(Path, export(dataset, "x.idx").files):
        assert s3_server.filesystem.cat_file(f"{s3}/{file}") == file.read_bytes()
