"""Delimiters of several characters (case 84)."""

import random

import pytest

DELIMITERS = ["_!_", "::", " +++$+++ ", "|||", " ||| ", "<SEP>", "§", "，", "\t\t"]


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_cells_are_those_of_split(write, read, delimiter):
    rng = random.Random(delimiter)
    pieces = ["a", "_", "!", "é", ":x", "|x", "+", "word " * 9, 'say "hi"', ",", "ÿ"]
    rows = [["x" + "".join(rng.choices(pieces, k=rng.randrange(5))) + "y" for _ in "abc"] for _ in range(40)]
    rows = [row for row in rows if not any(delimiter in cell for cell in row)] + [["x", "", "y"]]
    path = write("a.csv", "".join(delimiter.join(row) + "\r\n" for row in [list("abc"), *rows]))
    assert read(path, delimiter=delimiter) == dict(
        zip("abc", map(list, zip(*rows, strict=True)), strict=True)
    )


def test_quotes_are_text_unless_they_enclose_cells(write, read):
    path = write("a.txt", '1_!_"Up" is out_!_x\n2_!_"open_!_y\n')
    found = read(path, format="csv", delimiter="_!_", names=["id", "text", "y"])
    assert found["text"] == ['"Up" is out', '"open']
    path = write("a.csv", 'id::text\n1::"a::b\n""c"""\n2::d\n')
    assert read(path, delimiter="::")["text"] == ['a::b\n"c"', "d"]


def test_errors_show_the_row_as_it_was_written(write, refusal):
    message = refusal(write("a.csv", "a::b\n1::2\n3::4::5\n"), delimiter="::")
    assert message.startswith("a.csv, line 3: the row '3::4::5' has 3 cells")
    assert refusal(write("b.csv", b"a::b\n1::\xff\n"), delimiter="::").startswith("b.csv, line 2:")


def test_many_small_files_and_conll(write, read):
    paths = [write(f"{number}.csv", f"a::b\n{number}:::x\n") for number in range(3)]
    assert read(paths, delimiter="::") == {"a": ["0", "1", "2"], "b": [":x"] * 3}
    assert read(write("a.conll", "to|||O\n#|||B\n"), delimiter="|||") == {
        "tokens": [["to", "#"]],
        "tags": [["O", "B"]],
    }


@pytest.mark.parametrize("delimiter", ["_!_", "::", " +++$+++ ", "|||", " ||| "])
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt"])
def test_the_first_error_names_it(write, read, refusal, name, delimiter):
    rows = [["id", "text", "label"], ["1", "Well, fine", "a"], ["2", "no", "b"], ["3", "yes, yes", "a"]]
    path = write(name, "".join(delimiter.join(row) + "\n" for row in rows))
    assert f"delimiter={delimiter!r}" in refusal(path)
    assert read(path, format="csv", delimiter=delimiter)["text"] == [row[1] for row in rows[1:]]


def test_empty_columns_and_text_are_no_long_delimiter(write, read):
    assert read(write("a.csv", "text;y;;\na;1;;\nb;0;;\n")) == {"text": ["a", "b"], "y": ["1", "0"]}
    assert read(write("a.csv", "a::b,y\nc::d,1\ne::f,0\n"), skip_lines=0)["y"] == ["1", "0"]
