import contextlib
import csv
import io
import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from textfeed.errors import DataError
from textfeed.reading import open_source

CLEAN = {"text": ["a b", "c"], "label": ["1", "0"]}
cell = st.text(st.sampled_from('a é,;\t"\n\r\\'), max_size=6) | st.sampled_from(["x" * 63, 'y"' * 40])
rows = st.lists(st.tuples(cell, cell, st.just("z")), min_size=1, max_size=6)


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([("a", "b", "c"), *rows])
    return text.getvalue()


def as_rows(columns):
    return list(zip(*columns.values(), strict=True))


@given(rows, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.integers(1, 99))
def test_reads_what_python_writes(read, write, rows, delimiter, quoting, size):
    path = write("a.csv", saved(rows, delimiter=delimiter, quoting=quoting))
    assert as_rows(read(path, sizes=[size])) == rows


@given(rows)
@example([("\n", "\t\t", "z")])
def test_a_quoted_tsv_is_read_right_or_refused(read, write, rows):
    try:
        assert as_rows(read(write("a.tsv", saved(rows, delimiter="\t")), sizes=[9])) == rows
    except DataError as error:
        assert "quoting=" in str(error)


@settings(max_examples=200)
@given(st.text(st.sampled_from('a,"\n'), max_size=14))
def test_what_is_accepted_agrees_with_python(read, write, body):
    path = write("a.csv", f"x,y\n{body}")
    try:
        columns = read(path, sizes=[3, 99])
    except DataError:
        return
    expected = [tuple(row[:2]) for row in csv.reader(io.StringIO(body), strict=True) if any(row)]
    assume(all(len(row) == 2 for row in expected))
    assert as_rows(columns) == expected


VALID_CELLS = ["", "a", 'a"', 'a""b"', '""', '""""', '"a,b"', '"a,"', '"a\n"', '"a\r\n""b"', '"a""\nb"']
TRICKY_CELLS = [*VALID_CELLS, '"a"b', '"a" ', '"a']


@settings(max_examples=300)
@example([('"a', 'a"'), ("a", '"a"b')], 40, "\n", ", ")  # Two faults, of which the first is reported.
@given(
    st.lists(st.tuples(*[st.sampled_from(TRICKY_CELLS)] * 2), min_size=1, max_size=3),
    st.integers(40, 64),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([",", ", "]),
)
def test_quotes_near_a_64_byte_border_read_as_in_python(read, refusal, write, rows, lead, end, comma):
    """The same rows, or else an error that names a line of the first row that Python's reader refuses."""
    text = "".join(comma.join(row) + end for row in [("a", "b", "c"), *(("x" * lead, *row) for row in rows)])
    path, expected, line = write("a.csv", text), [], 1
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=comma != ",")
    with contextlib.suppress(csv.Error):
        for row in reader:
            if len(row) != 3:
                assume(any(row[3:]) or len(row) < 3)  # Blank cells at the end may be padding.
                break
            expected.append(tuple(row))
            line = reader.line_num + 1
        else:
            assert as_rows(read(path, sizes=[7, 999], delimiter=",")) == expected[1:]
            return
    named = int(re.match(r"a.csv, line (\d+)", refusal(path, sizes=[7, 999], delimiter=","))[1])
    assert line <= named <= reader.line_num


@given(st.lists(st.tuples(*[st.sampled_from(VALID_CELLS)] * 2), min_size=10), st.integers(8, 80))
def test_a_plain_file_is_cut_where_a_full_scan_cuts_it(write, rows, size):
    """Only the bytes near each cut of a plain file are scanned. `skip_bad_rows` scans all."""
    path = write("a.csv", "a,b,c\n" + "".join(f"{one},x,{two}\n" for one, two in rows))
    seeking, scanning = (
        [len(chunk.load()) for chunk in open_source(path, skip_bad_rows=skips).chunks(size)]
        for skips in (None, True)
    )
    assert seeking == scanning
    assert sum(seeking) == len(rows)


def test_the_first_of_several_misplaced_quotes_is_reported(refusal, write):
    rows = '"a b",1\n' * 30
    path = write("a.csv", f'x,y\n{rows}"a" b,1\n{rows}"open,1\n')
    assert "line 32: the cell that starts here" in refusal(path, sizes=range(20, 600, 29))


@pytest.mark.parametrize(
    "content",
    [
        "text;label\na b;1\nc;0\n",
        '"text";"label"\n"a b";"1"\n"c";"0"\n',
        "text\tlabel\na b\t1\nc\t0",
        "sep=;\r\ntext;label\r\na b;1\r\nc;0\r\n",
        "text,label\r\r\na b,1\r\r\nc,0\r\r\n",
        "\n,\ntext,label\n\na b,1\n,\n  \nc,0\n\n",
        "text,label,,\na b,1,,\nc,0,,\n",
        "text,label\na b,1,\nc,0,\n",
        " text , label\na b,1\nc,0\n",
        "Survey of 2024\n\ntext,label\na b,1\nc,0\n",
        "Survey;\nSpring;\n;\ntext;label\na b;1\nc;0\n",
        "text,label\ra b,1\rc,0\r",
        'text, label\na b, "1"\nc, 0\n',
        "# exported\ntext,label\na b,1\nc,0\n",
    ],
)
def test_files_as_people_save_them(read, write, content):
    assert read(write("a.csv", content)) == CLEAN


def test_a_title_needs_a_sign(read, refusal, write):
    path = write("a.csv", "Survey\nen,de\none,eins\n")
    assert "skip_lines=1" in refusal(path)
    assert read(path, skip_lines=1) == read(path, columns=["en", "de"]) == {"en": ["one"], "de": ["eins"]}


@pytest.mark.parametrize(
    ("above", "lines"),
    [('"the\ntext",label\n', 1), ('"the\ntext",label\n', 2), ('x\nt,"a\r\n\r\nb"\r\n', 2), ('"Survey\n', 1)],
)
def test_skipped_lines_end_with_a_whole_row(read, write, above, lines):
    assert read(write("a.csv", above + '"a b",1\nc,0\n'), names=list(CLEAN), skip_lines=lines) == CLEAN


def test_a_header_of_two_rows(read, write):
    assert read(write("a.csv", "Details,,Values\ntext,x,label\na b,,1\nc,,0\n"), columns=list(CLEAN)) == CLEAN


def test_decimal_commas(read, refusal, write):
    assert read(write("a.csv", "text;score\na;1,5\n")) == {"text": ["a"], "score": ["1,5"]}
    path = write("b.csv", "a;1,5\nb;2,5\n")
    assert "delimiter=';'" in refusal(path, names=["text", "score"])
    assert read(path, names=["text", "score"], delimiter=";")["score"] == ["1,5", "2,5"]


def test_columns_are_found_chosen_and_renamed(read, refusal, write):
    path = write("a.csv", ",Text ,LABEL\n0,a b,1\n1,c,0\n")
    assert list(read(path)) == ["column_1", "Text", "LABEL"]
    assert read(path, columns=["text", "label"]) == CLEAN
    assert read(path, columns={"y": "label"}) == {"y": ["1", "0"]}
    assert "no column 'body'; the columns are 'column_1', 'Text', 'LABEL'" in refusal(path, columns="body")


def test_files_of_a_pattern_may_order_their_columns_differently(read, refusal, write):
    write("1.csv", "text,label\na b,1\n")
    write("2.csv", "Label;text\n0;c\n")
    assert read("*.csv") == CLEAN
    write("3.csv", "text,label,more\n")
    assert refusal("*.csv").startswith("3.csv, line 1")
    assert read("*.csv", columns=["text", "label"]) == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n3\n", {}, "line 3: the row '3' has 1 cell"),
        ("a,b\n1,2\nslipped, row,\n", {}, "line 3: the row 'slipped, row,' has 3 cells"),
        ("a,b,\n1,2,x\n", {}, "line 2"),
        ('a,b\n1,2\n"open,2\n3,4\n', {}, "line 3: the quote that opens a cell here is never closed"),
        ('a,b\n"x" y,2\n', {}, "line 2: the cell that starts here goes on after its closing quote"),
        ("a,a\n1,2\n", {}, "more than one column is named 'a'"),
        ("A,b\n1,2\n", {"names": ["a", "b"]}, "line 1: names= is for a file without a header"),
        ("Details,,Values\na,b,c\n1,2,3\n", {}, "line 1: a column has no name"),
        (b"caf\xe9,b\n1,2\n", {}, "line 1: b'\\xe9' is not valid UTF-8"),
        ("", {}, "is empty"),
    ],
)
def test_refusals(refusal, write, content, options, message):
    assert message in refusal(write("a.csv", content), **options)


def test_a_quote_cannot_reach_into_the_next_file(refusal, write):
    paths = [write("1.csv", 'a\n"x\n'), write("2.csv", 'a\ny"\n')]
    assert refusal(paths).startswith("1.csv, line 2")


def test_empty_cells_and_empty_tables(read, write):
    assert read(write("a.csv", 'text\n""\n\nb\n')) == {"text": ["", "b"]}
    assert read(write("b.csv", "a,b\n,1\n")) == {"a": [""], "b": ["1"]}
    assert read(write("c.csv", "a,b")) == read(write("d.csv", ""), names=["a", "b"]) == {"a": [], "b": []}


def test_tsv_quoting_is_decided_by_the_whole_file(read, refusal, write):
    start = 'text\ty\n"Hello"\t1\n' + "plain\t0\n" * 200_000
    assert "line 2" in refusal(write("a.tsv", start), sizes=[10**6])
    for end, first in [('"a ""b"""\t1\n', "Hello"), ('a "b"\t1\n', '"Hello"'), ('"a" b\t1\n', '"Hello"')]:
        assert read(write("a.tsv", start + end), sizes=[10**5])["text"][0] == first


def test_the_error_in_a_quoted_tsv_is_the_real_one(refusal, write):
    assert "line 4" in refusal(write("a.tsv", 'a\tb\n"x\ny"\t1\nshort\n'))


def test_rows_are_located_by_physical_line(places, write):
    path = write("a.csv", '\ufeffTitle\n\na,b\n"x\ny",1\n\nz,2\n')
    assert places(path) == ["a.csv, line 4", "a.csv, line 7"]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_file_reads_the_same_after_one_with_its_header(read, write, suffix):
    bodies = [
        "1,2\n",
        "1,2,,\n3,4,,\n",
        ",\n1,2,\n",
        '"x\n""y""",2\r\n',
        '"x,""\n",2,\n',
        "\n1,2",
        'x"y,2\n',
        "",
    ]
    texts = [f"a,b\n{body}".replace(",", {"csv": ",", "tsv": "\t"}[suffix]) for body in bodies]
    paths = [write(f"{number}.{suffix}", text) for number, text in enumerate(texts)]
    for first in paths:
        for second in paths:
            alone = read(first, [99]), read(second, [99])
            assert read([first, second], [99]) == {name: alone[0][name] + alone[1][name] for name in "ab"}


def test_a_header_is_studied_once(read, write, monkeypatch):
    from textfeed.reading.formats.csv import header

    calls, study = [], header._read_head
    monkeypatch.setattr(header, "_read_head", lambda *given: calls.append(1) or study(*given))
    paths = [write(f"{number}.tsv", f"a\tb\n{number}\tx\n") for number in range(20)]
    assert read(paths, [999])["a"] == list(map(str, range(20)))
    assert len(calls) == 1
