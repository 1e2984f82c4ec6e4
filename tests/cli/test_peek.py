from pathlib import Path

import textfeed
from textfeed.encoding import Ids


def test_a_raw_file_is_read_only_at_its_head(run, home):
    Path("a.jsonl").write_text('{"text": "héllo", "n": 1, "none": null}\n' * 20_000 + "broken\n", "utf-8")
    lines = run("peek a.jsonl -n 2").out.splitlines()
    row = ['  text  "héllo"', "  n     1", "  none  null"]
    assert lines == ["row 0", *row, "row 1", *row]
    assert not list(home.iterdir())


def test_more_rows_than_one_chunk_holds(run):
    Path("a.txt").write_text("".join(f"{number:01000}\n" for number in range(100)))
    assert run("peek a.txt -n 90 --full").out.splitlines()[-2:] == ["row 89", f'  text  "{89:01000}"']


def test_long_values_are_shortened(run):
    Path("a.txt").write_text("x" * 5000)
    assert run("peek a.txt").out.splitlines()[1] == '  text  "' + "x" * 199 + "..."


def test_an_empty_file(run):
    Path("a.txt").touch()
    assert run("peek a.txt").out == "There are no rows.\n"


def test_prepared_rows_are_decoded(run):
    Path("a.csv").write_text("text,label\nb a a,yes\na,\n")
    key = run("prepare a.csv --unlabelled '' -o out").summary["key"]
    shown = run("peek out").out
    assert [line.strip() for line in shown.partition("\n\n")[2].splitlines()] == [
        *["row 0", 'text   "b a a"', "[3, 2, 2]", 'label  "yes"', "0"],
        *["row 1", 'text   "a"', "[2]", "label  null", "-1"],
    ]
    assert run(f"peek {key}").out == shown


def test_batches_show_padding_and_tags(run):
    Path("a.conll").write_text("Ada B\nruns O\n\nGo O\n")
    run("prepare a.conll --text tokens --label tags -o out")
    shown = run("peek out --batch-size 2").out
    assert "int64 (2, 2)" in shown and '"Go <pad>"' in shown
    assert "-100" in shown and '["O", null]' in shown


def test_batches_are_the_loaders(run):
    run("prepare train.jsonl -o out")
    data = textfeed.open("out")
    shown = run("peek out --batch-size 4 --shuffle --bucket --seed 3 -n 2 --full").out
    batches = list(textfeed.Loader(data, 4, shuffle=True, bucket=True, seed=3))[:2]
    texts = [f'"{data.features["text"].decode(ids)}"' for batch in batches for ids in batch["text"]]
    assert [line.strip() for line in shown.splitlines() if line.strip().startswith('"')] == texts


def test_ids_without_a_tokenizer_are_shown_as_they_are(run):
    textfeed.read([{"ids": [5, 8]}]).encode(ids=Ids()).save("out")
    assert run("peek out").out.endswith("row 0\n  ids  [5, 8]\n")
    assert "[[5 8]]" in run("peek out --batch-size 1").out
    assert "Text(tokenizer), not Ids" in run("inspect out", 1).err
