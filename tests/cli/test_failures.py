import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "textfeed"]
HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b1m\u202e\x08"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, pipes or file names")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("prepare missing.txt", 1, "missing.txt"),
        ("prepare train.jsonl --text body", 1, "there is no column 'body'"),
        ("prepare train.jsonl --tokenizer bert", 1, "no built-in tokenizer"),
        ("prepare train.jsonl --min-freq 0", 1, "min_freq= is --min-freq N"),
        ("prepare train.jsonl --quoting", 1, "does not apply to jsonl"),
        ("prepare train.jsonl -o dev.jsonl", 1, "overwrite=True is --overwrite"),
        ("prepare train.jsonl -o dev.jsonl/out", 1, "dev.jsonl"),
        ("prepare train.jsonl --vocab .", 1, "Error: .: "),
        ("prepare train.jsonl --like missing", 1, "is neither"),
        ("prepare", 2, "FILES or --parallel"),
        ("prepare train.jsonl --columns body=text", 2, "--text"),
        ("prepare train.jsonl --columns a=text,a=label", 2, "the same name"),
        ("prepare train.jsonl --text text --label text", 2, "named twice"),
        ("prepare train.jsonl --label-names 1,01", 2, "--label-names"),
        ("prepare train.jsonl --text text --label-case keep", 2, "--label-case needs a --label column"),
        ("prepare train.jsonl --dtype int8", 2, "--dtype needs a --number column"),
        ("prepare train.jsonl --like x --min-freq 2", 2, "--min-freq cannot change"),
        ("prepare train.jsonl --max-length 5", 2, "--max-length needs --output"),
        ("peek train.jsonl --batch-size 2", 2, "textfeed prepare"),
        ("peek train.jsonl --shuffle", 2, "--shuffle needs --batch-size"),
        ("cache verify missing", 1, "1 of 1 dataset failed"),
        ("cache prune --older-than 30", 2, "such as 30d"),
        ("cache prune --all --max-size 1GB", 2, "cannot be combined with --all"),
        ("cache prune abcdef --all", 2, "cannot be combined with KEYS"),
        ("cache prune ../datasets", 1, "has no entry"),
    ],
)
def test_a_mistake_is_one_message(run, line, code, words):
    error = run(line, code).err
    assert error.startswith("Error: ") and words in error
    assert len(error.splitlines()) <= 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'text\tlabel\n"a\t1\nb"\t0\n', "quoting=True is --quoting; quoting=False is --no-quoting"),
        (b"text\tlabel\na\tYes\nb\tyes\n", 'Label(case="merge") is --label-case merge'),
        (b"text\tlabel\na\t-5\n", "Label(names=) is --label-names"),
        (b"text\tlabel\na\t\nb\t1\n", "is --unlabelled ''"),
        (b"text\tlabel\ncaf\xe9\t1\n", "encoding= is --encoding"),
        (b"text\tlabel\na\t1\nb\t0\textra\n", "a.tsv, line 3"),
    ],
)
def test_a_fault_in_the_data_names_the_flag_that_helps(run, content, words):
    Path("a.tsv").write_bytes(content)
    assert words in run("prepare a.tsv", 1).err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "__label__a hot tea\n__label__b cold tea\n__label__a warm\n"),
        ("a.csv", "1,good film\n0,bad film here\n1,fine\n"),
        ("a.csv", "v1,v2,,,\nham,hi,,,\nspam,a,b,,\n"),
        ("a.json", '["a b", "c d"]'),
    ],
)
def test_the_advice_can_be_pasted(run, name, content):
    Path(name).write_text(content)
    for advice in run(f"peek {name}", 1).err.splitlines()[1].split("; "):
        assert run(f"peek {name} {advice.partition(' is ')[2]}").out


def test_a_url_in_a_cell_is_not_taken_for_advice(run):
    Path("a.tsv").write_text("text\tscore\na\tx?format=1&overwrite=True\n")
    assert "--" not in run("prepare a.tsv --text text --number score", 1).err


@posix_only
def test_control_characters_never_reach_the_terminal(run):
    name = f"{HOSTILE}\r\n.csv"
    Path(name).write_text(f"text,label,{HOSTILE}\n{HOSTILE},{HOSTILE},{HOSTILE}\n", "utf-8")
    results = [
        run(f"prepare '{name}' -o '{HOSTILE}' --progress"),
        run(f"peek '{name}'"),
        run(f"peek '{HOSTILE}'"),
        run(f"peek '{HOSTILE}' --batch-size 1"),
        run(f"peek 'no{name}'", 1),
        run(f"peek '--{HOSTILE}'", 2),
        run("cache list"),
        run("cache verify"),
    ]
    for result in results:
        shown = result.out + result.err.replace("\r", "")  # The bar redraws its line.
        assert "[2J" in shown and shown.replace("\n", "").isprintable()


def test_a_signed_url_keeps_its_secret(run):
    assert "secret" not in run(f"peek 'memory://missing.txt?signature={'secret' * 100}'", 1).err


def test_a_terminal_that_knows_only_ascii(tmp_path):
    (tmp_path / "a.txt").write_text("猫\n", "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u732b" in subprocess.check_output([*COMMAND, "peek", tmp_path / "a.txt"], env=environment)


@posix_only
def test_a_closed_pipe_ends_it_quietly(tmp_path):
    (tmp_path / "a.txt").write_text("a line\n" * 50_000)
    arguments = [*COMMAND, "peek", tmp_path / "a.txt", "-n", "50000"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"row 0\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


@posix_only
def test_ctrl_c(tmp_path):
    os.mkfifo(tmp_path / "words")  # The command waits here for its vocabulary.
    (tmp_path / "a.txt").write_text("a\n")
    arguments = [*COMMAND, "prepare", tmp_path / "a.txt", "--vocab", tmp_path / "words"]
    # Under a shell's `&`, children would inherit that SIGINT is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, before)
        with (tmp_path / "words").open("w"):
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == ("Interrupted.", 130)
