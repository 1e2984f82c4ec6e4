"""No command and no call is written over what it reads."""

import shutil
import zipfile
from pathlib import Path

import pytest

import textfeed
from textfeed import Text, UsageError

BERT = "--vocab_file=vocab.txt --max_seq_length=16"
COLA = f"create-finetuning-data {BERT} --classification_task_name=CoLA --input_data_dir=cola"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def files(run):
    Path("link.jsonl").symlink_to("dev.jsonl")
    Path("hard.jsonl").hardlink_to("dev.jsonl")
    Path("page.html").write_text("<p>a b</p>\n")
    Path("vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n<pad>\n<unk>\na\n")
    Path("cola").mkdir()
    Path("cola/train.tsv").write_text("x\t1\t\ta a\n")
    Path("folder").mkdir()
    Path("alias").symlink_to("folder")
    shutil.copy("dev.jsonl", "folder")
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("dev.jsonl")
    run("prepare train.jsonl -o saved")
    return contents()


@pytest.mark.parametrize(
    "line",
    [
        "export dev.jsonl -o dev.jsonl --overwrite",
        "export dev.jsonl -o dev.jsonl",
        "export dev.jsonl -o link.jsonl --overwrite",
        "export link.jsonl -o folder/../dev.jsonl --overwrite",
        "export dev.jsonl -o hard.jsonl --overwrite",
        "export '*.jsonl' -o train.jsonl --overwrite",
        "export folder -o alias/dev.jsonl --overwrite",
        "export file://$PWD/dev.jsonl -o dev.jsonl --overwrite",
        "export dev.jsonl -o file://$PWD/dev.jsonl --overwrite",
        "export all.zip/dev.jsonl -o all.zip --to jsonl --overwrite",
        "export --parallel a=page.html -o page.html --to jsonl --overwrite",
        "export dev.jsonl --vocab vocab.txt -o vocab.txt --to jsonl --overwrite",
        "export dev.jsonl --tokenizer . -o vocab.txt --to bin --overwrite",
        "export saved -o saved/shard-00000.arrow --to parquet --overwrite",
        "export dev.jsonl --like saved -o saved/manifest.json --to jsonl --overwrite",
        "inspect page.html --html page.html",
        "inspect dev.jsonl --vocab page.html --html page.html --unk '<p>a b</p>' --pad '<p>a b</p>'",
        "prepare dev.jsonl -o dev.jsonl --overwrite",
        "prepare folder -o alias --overwrite",
        "prepare saved --label label -o saved --overwrite",
        "prepare dev.jsonl --like saved -o saved --overwrite",
        f"create-pretraining-data {BERT} --input_file=dev.jsonl --output_file=hard.jsonl",
        f"create-pretraining-data {BERT} --input_file=dev.jsonl --output_file=vocab.txt",
        f"{COLA} --train_data_output_path=cola/train.tsv --meta_data_file_path=meta.json",
        f"{COLA} --train_data_output_path=train.tfrecord --meta_data_file_path=cola/train.tsv",
    ],
)
def test_case_66_a_command_spares_its_inputs(run, files, line):
    assert "is an input" in run(line.replace("$PWD", Path.cwd().as_posix()), 1).err
    assert contents() == files


def test_case_66_a_call_spares_the_files_behind_every_step(files):
    encoded = textfeed.read("link.jsonl").encode(text=Text(vocab="vocab.txt"))
    derived = encoded.filter(lambda row: True).split(0.5)[0].select("text")
    calls = [
        lambda: textfeed.export(textfeed.read("dev.jsonl"), "dev.jsonl", overwrite=True),
        lambda: textfeed.export(derived, "dev.jsonl", overwrite=True),
        lambda: textfeed.export(derived, "vocab.txt", "jsonl", overwrite=True),
        lambda: textfeed.write_tfrecord(derived, "hard.jsonl"),
        lambda: textfeed.inspect("page.html").save_html("page.html"),
        lambda: textfeed.open("saved")[:5].save("saved", overwrite=True),
        lambda: textfeed.open("saved").select("text").save("saved", overwrite=True),
        lambda: textfeed.read("saved/*.arrow").save("saved", overwrite=True),
    ]
    for call in calls:
        with pytest.raises(UsageError, match="is an input"):
            call()
    assert contents() == files


def test_an_output_that_was_only_read_back_may_be_replaced(run, files):
    data = textfeed.read("dev.jsonl")
    for _ in range(2):
        textfeed.export(data, "out.jsonl", overwrite=True)
        data.save("copy", overwrite=True)
        assert len(textfeed.read("out.jsonl")) == len(textfeed.open("copy")) == 12
        run("export saved -o saved/out.parquet --overwrite")
