"""Inputs that broke other libraries."""

import json

import pytest

from textfeed.reading import CHUNK_BYTES, MIXED

LARGE = (1000, CHUNK_BYTES)


@pytest.mark.parametrize(("name", "rows"), [("MRPC/train", 3668), ("STS-B/train", 5749), ("QNLI/dev", 5463)])
def test_case_1_stray_quotes_in_glue_are_kept(read, shared_data, name, rows):
    path = shared_data / "glue" / f"{name}.tsv"
    lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")[1:]
    columns = read(path, sizes=(20_000, CHUNK_BYTES))
    assert ["\t".join(cells) for cells in zip(*columns.values(), strict=True)] == lines
    assert len(lines) == rows


@pytest.mark.parametrize("cell", ['say "hi"', "a\ttab", "two\nlines", "a, comma"])
def test_case_2_quoted_tsv_cells_are_read_as_written(read, write, cell):
    quoted = cell.replace('"', '""')
    path = write("a.tsv", f'text\ty\nplain\t0\n"{quoted}"\t1\n')
    assert read(path) == {"text": ["plain", cell], "y": ["0", "1"]}


def test_case_3_ambiguous_quoting_is_an_error(read, refusal, write):
    path = write("a.tsv", '"open\t1\nplain\t0\nshut"\t1\n')
    message = refusal(path, names=["text", "y"])
    assert "a.tsv, line 1" in message
    assert "quoting=True" in message and "(1 row)" in message and "(3 rows)" in message
    assert read(path, names=["text", "y"], quoting=True)["text"] == ["open\t1\nplain\t0\nshut"]
    assert read(path, names=["text", "y"], quoting=False)["text"] == ['"open', "plain", 'shut"']


def test_case_4_a_quoted_newline_at_any_chunk_border(read, write):
    path = write("a.csv", 'text,y\n"up\ndown, ""ok""",1\n')
    assert read(path, sizes=range(1, 32)) == {"text": ['up\ndown, "ok"'], "y": ["1"]}


def test_case_5_a_long_cell(read, write):
    cell = "é,\n" * 70_000
    assert read(write("a.csv", f'text,y\n"{cell}",1\nb,2\n'))["text"] == [cell, "b"]


@pytest.mark.parametrize(
    ("name", "layout"), [("a.txt", "a\n%s\nb\n"), ("a.jsonl", '{"text":"a"}\n{"text":"%s"}\n{"text":"b"}')]
)
def test_case_5_a_line_of_50_mb(table, write, name, layout):
    line = "word " * 10_000_000
    assert table(write(name, layout % line))["text"].to_pylist() == ["a", line, "b"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_case_6_text_stays_text(read, write, name):
    cells = ["null", "NA", "nan", "None", "007"]
    assert read(write(name, "\n".join(["text", *cells]))) == {"text": cells}


def test_case_7_only_line_feeds_end_lines(read, write):
    assert read(write("a.txt", "a\u2029b\nc\u2028d\x85e\n")) == {"text": ["a\u2029b", "c\u2028d\x85e"]}


def test_case_8_parallel_files(read, refusal, write):
    files = {"en": write("a.en", "one\rmore\r\ntwo\n"), "de": write("a.de", "eins\nzwei\n")}
    assert read(files) == {"en": ["one\rmore", "two"], "de": ["eins", "zwei"]}
    write("a.de", "eins\nzwei\ndrei\nvier\n")
    assert "a.en has 2 lines, a.de has 4 lines" in refusal(files)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '"text"\na\n'),
        ("a.jsonl", '{"text":"a"}\n'),
        ("a.json", '[{"text":"a"}]'),
        ("a.txt", "a\n"),
    ],
)
def test_case_9_a_byte_order_mark_is_not_text(read, write, name, content):
    path = write(name, f"\ufeff{content}")
    assert read([path, path]) == {"text": ["a", "a"]}


@pytest.mark.parametrize("step", [1, -1])
def test_case_10_null_for_many_blocks(read, write, step):
    values = [*[None] * 3000, "late"][::step]
    path = write("a.jsonl", "".join(json.dumps({"note": value}) + "\n" for value in values))
    assert read(path, sizes=LARGE) == {"note": values}


def test_case_11_a_broken_json_line(refusal, write):
    good = '{"text": "fine"}\n'
    path = write("a.jsonl", good * 5000 + '{"text": "cut\n' + good * 10)
    assert refusal(path, sizes=LARGE).startswith("a.jsonl, line 5001: this is not valid JSON")


def test_case_11_a_cell_too_many(refusal, write):
    path = write("a.csv", 'text,y\n"a\nb",1\n\nc,d,0\n')
    assert refusal(path).startswith("a.csv, line 5: the row 'c,d,0' has 3 cells")


def test_case_12_strings_beside_token_lists(read, table, write):
    values = ["a b", ["c", "d e"], None, [], "f"]
    path = write("a.jsonl", "\n".join(json.dumps({"text": value}) for value in values))
    assert read(path) == {"text": values}
    assert table(path)["text"].type == table(path, 1)["text"].type == MIXED
