import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfeed.reading import limits

texts = st.lists(st.sampled_from(["a", "é", " ", "\t", "\r", "\n", "\r\n", "\n\n", "x" * 62])).map("".join)


@given(texts, st.integers(1, 99), st.booleans())
def test_units_match_their_definitions(read, write, text, size, is_packed):
    path = write("a.txt.gz", gzip.compress(text.encode())) if is_packed else write("a.txt", text)

    def rows(**options):
        return read([path, path], sizes=[size], newline="\n", **options)["text"]

    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []
    marked = "".join(f"{line}\n" if line.strip() else "\0" for line in lines)
    assert rows() == lines * 2
    assert rows(skip_blank=True) == [line for line in lines if line.strip()] * 2
    assert rows(unit="paragraph") == [run[:-1] for run in re.findall("[^\0]+", marked)] * 2
    assert rows(unit="file") == [text.replace("\r\n", "\n")] * 2


def test_a_label_for_each_path(read, write):
    paths = [write("a.txt", "a\nb\n"), write("b.txt", "c")]
    assert read(paths, label=[0, 1]) == {"text": ["a", "b", "c"], "label": [0, 0, 1]}
    assert read("*.txt", label="x", columns={"y": "label"}) == {"y": ["x"] * 3}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030", "utf-8-sig"])
def test_encodings(read, write, encoding):
    assert read(write("a.txt", "café\r\nb\n".encode(encoding)), encoding=encoding) == {"text": ["café", "b"]}


@pytest.mark.parametrize(
    ("content", "options", "line"),
    [
        (b"a\n\ncaf\xe9\n", {}, 3),
        (b"\xef\xbb\xbf\n\n\xff", {}, 3),
        ("a\nb\n".encode("utf-16"), {}, 1),
        ("ab\ncd\n".encode("utf-16-le"), {}, 1),
        (b"a\nb\x81\n", {"encoding": "cp1252"}, 2),
    ],
)
def test_a_wrong_encoding_is_named_with_its_line(refusal, write, content, options, line):
    message = refusal(write("a.txt", content), **options)
    assert message.startswith(f"a.txt, line {line}:") and "encoding=" in message


def test_lines_that_end_with_cr_alone(read, refusal, write):
    path = write("a.txt", "a\rb\r")
    assert "newline=" in refusal(path)
    assert read(path, newline="\r") == {"text": ["a", "b"]}


def test_rows_are_located_by_physical_line(places, write):
    paths = [write("a.txt", "\ufeffa\n\nb\nc"), write("b.txt.gz", gzip.compress(b"\n\nd\n"))]
    assert places(paths, unit="paragraph") == ["a.txt, line 1", "a.txt, line 3", "b.txt.gz, line 3"]
    assert places([write("empty.txt", ""), "a.txt"], unit="file") == ["empty.txt, line 1", "a.txt, line 1"]


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl", "a.csv", "a.tsv", "a.conll"])
def test_a_record_past_the_limit_is_refused(refusal, write, monkeypatch, name):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1 << 20)
    content = b"{}\n\n" + b"x" * (4 << 20)
    message = refusal(write(name, gzip.compress(content) if "gz" in name else content), sizes=[9, 10**5])
    assert message == f"{name}, line 3: the record that starts here is longer than the limit of 1 MiB"


def test_parallel_files_skip_lines_that_are_blank_in_all(read, places, refusal, write):
    files = {"de": write("1.de", "a\n\n\nb\n\n"), "en": write("1.en", "A\n\nx\nB\n\n \n")}
    assert read(files) == {"de": ["a", "", "b"], "en": ["A", "x", "B"]}
    assert places(files)[1] == "1.de and 1.en, line 3"
    write("2.de", "c\n")
    assert "2.de has no partner" in refusal({"de": "*.de", "en": "*.en"})
    write("2.en", "C\n")
    assert read({"de": "*.de", "en": "*.en"}, columns="en") == {"en": ["A", "x", "B", "C"]}
    assert read({"de": write("0.de", ""), "en": write("0.en", "")}) == {"de": [], "en": []}


def test_conll(read, places, write):
    path = write("a.conll", "-DOCSTART- -X- O\n\nEU   NNP B-ORG \r\n# SYM O\n \n\nso RB O")
    assert read(path) == {
        "tokens": [["EU", "#"], ["so"]],
        "column_2": [["NNP", "SYM"], ["RB"]],
        "tags": [["B-ORG", "O"], ["O"]],
    }
    assert read([path, path], names=["word", "pos", "ner"], columns="pos") == {
        "pos": [["NNP", "SYM"], ["RB"]] * 2
    }
    assert places(path) == ["a.conll, line 3", "a.conll, line 7"]


def test_conll_with_tabs(read, refusal, write):
    path = write("a.conll", '# id = 1\n#\tO\nNew York\tB  \n\t\n"\tO\n')
    assert read(path) == {"tokens": [["#", "New York"], ['"']], "tags": [["O", "B"], ["O"]]}
    assert "line 3: 'c' has 1 column, not 2" in refusal(write("b.conll", "a\tO\n\nc\n"))
    assert read(write("c.conll", "")) == {"tokens": [], "tags": []}


def test_conllu_keeps_words_only(read, write):
    words = [("1-2", "don't"), ("1", "do"), ("2", "n't"), ("2.1", "gap"), ("3", "#")]
    content = "# text = don't\n" + "".join(f"{number}\t{form}" + "\t_" * 8 + "\n" for number, form in words)
    assert read(write("a.conllu", content), columns=["form"]) == {"form": [["do", "n't", "#"]]}
