import contextlib
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, Label, Number, Text
from textfeed.cli import main
from textfeed.errors import DataError, UsageError
from textfeed.reading import parts_of
from textfeed.reading.formats.text.parsing import TextChunk
from textfeed.storage.build.builder import Builder
from textfeed.storage.build.chunk_work import ChunkWork

BUILDS = (
    Build(chunk_bytes=1, workers=2, cache=False),
    Build(chunk_bytes=50, cache=False),
    Build(cache=False),
)
TABLE = b'text,y,n\na b,yes,1\nshort\n"two\nlines",no,2\n\nrare,maybe,3\n'
TABLE += b"rarer,no,n/a\nb\xff,no,4\nb c,no,5,6\nc,no,7"
CLEAN = 'text,y,n\na b,yes,1\n"two\nlines",no,2\nc,no,7'


def listed(data):
    lines = data.report.skipped_file.read_text(encoding="utf-8").splitlines() if data.report.skipped else []
    assert len(lines) == data.report.skipped
    return list(map(json.loads, lines))


def split_at_spaces(text):
    return text.split()


def features():
    return {"text": Text(), "y": Label(["no", "yes"]), "n": Number()}


def skipping(data, make=lambda: {"text": Text()}, **options):
    """The texts that are kept and the rows that are not, which must be the same in every build."""
    results = []
    for build in BUILDS:
        encoded = textfeed.read(data, skip_bad_rows=True, **options).encode(make(), build)
        name, text = next(iter(encoded.features.items()))
        results.append(([text.decode(ids) for ids in encoded[name]], listed(encoded), text.vocab.tokens))
    assert results[0] == results[1] == results[2]
    return results[0][:2]


def refusal(data, make=lambda: {"text": Text()}, **options):
    messages = set()
    for build in BUILDS:
        with pytest.raises(DataError) as caught:
            textfeed.read(data, skip_bad_rows=True, **options).encode(make(), build)
        messages.add(str(caught.value))
    [message] = messages
    return message


def test_bad_rows_stop_a_build_by_default(write):
    for options in ({}, {"skip_bad_rows": False}):
        with pytest.raises(DataError, match=r"a\.csv, line 3"):
            textfeed.read(write("a.csv", TABLE.replace(b"\xff", b"")), **options).encode(features())
    with pytest.raises(UsageError, match="True or False"):
        textfeed.read("a.csv", skip_bad_rows="no")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_each_bad_row_is_listed_with_its_line_cause_and_text(write, name):
    texts, bad = skipping(write(name, gzip.compress(TABLE) if name.endswith("gz") else TABLE), features)
    assert texts == ["a b", "two lines", "c"]
    assert [(row["file"], row["line"], row["text"]) for row in bad] == [
        (name, 3, "short"),
        (name, 7, "rare,maybe,3"),
        (name, 8, "rarer,no,n/a"),
        (name, 9, r"b\xff,no,4"),
        (name, 10, "b c,no,5,6"),
    ]
    for row, cause in zip(bad, ["1 cell", "'maybe'", "'n/a'", "UTF-8", "4 cells"], strict=True):
        assert cause in row["cause"]


@pytest.mark.parametrize("tokenizer", ["split", "basic_english", lambda text: text.split()])
def test_the_result_is_the_clean_files(write, tokenizer):
    def encoded(path, **options):
        return textfeed.read(path, **options).encode(features() | {"text": Text(tokenizer)})

    dirty, clean = encoded(write("a.csv", TABLE), skip_bad_rows=True), encoded(write("b.csv", CLEAN))
    assert dirty.to_arrow() == clean.to_arrow()
    assert dirty.features["text"].vocab.to_table() == clean.features["text"].vocab.to_table()
    assert (clean.report.skipped, clean.report.skipped_file) == (0, None)


def test_a_skipped_row_adds_no_class(write):
    path = write("a.csv", "y,n\na,1\nb,x\n")
    assert textfeed.read(path, skip_bad_rows=True).encode(y=Label(), n=Number()).features["y"].names == ["a"]


@pytest.mark.parametrize("columns", [None, ["text", "n"]])
def test_json_lines(write, columns):
    lines = ['{"text": "cut', '{"text": "a", "n": "n/a"}', '{"text": "b", "n": 1}', "", "[1]", '{"n": 2}']
    lines += ['{"text": 5, "n": 3}', '{"text": ["c"], "n": 4.5}', '{"text": "\x1b\u202e']
    path = write("a.jsonl", "\r\n".join(lines))
    texts, bad = skipping(path, lambda: {"text": Text(), "n": Number()}, columns=columns)
    assert texts == ["b", "c"]
    assert {row["line"]: row["text"] for row in bad} == {line: lines[line - 1] for line in (1, 2, 5, 6, 7, 9)}


def test_the_list_holds_no_control_character(write):
    data = textfeed.read(write("a.csv", "a,b\n1,2\n\x1b\x9b\u2028\né\n"), skip_bad_rows=True)
    assert len(data) == 1
    first, second, _ = data.report.skipped_file.read_text(encoding="utf-8").split("\n")
    assert (first.isprintable(), "é" in second) == (True, True)


@pytest.mark.parametrize(
    ("name", "content", "options", "line"),
    [
        ("a.txt", b"a\n\xe9\nb", {}, 2),
        ("a.txt", b"\xef\xbb\xbfa\n\nx\n\xe9\n\n\nb\n", {"unit": "paragraph"}, 3),
        ("a.txt", b"a\nx\x81\nb", {"encoding": "cp1252"}, 2),
        ("a.json", b'[{"text": "a"},\n7,\n{"text": "b"}]', {}, 2),
        ("a.conll", b"a O\n\n-DOCSTART- O\n\nx O\ny\n\nb O\n", {"names": ["text", "tags"]}, 5),
        ("a.csv", b"x\xe9;1\na;1\nb;2\n", {"names": ["text", "y"]}, 1),
        ("a.csv", b"a;1\nx\nb;2\n", {"names": ["text", "y"]}, 2),
        ("a.tsv", b'"text"\ty\n"a"\t1\n"x,"\n"b"\t2\n', {}, 3),
    ],
)
def test_other_formats(write, name, content, options, line):
    texts, [bad] = skipping(write(name, content), **options)
    assert (texts, bad["line"]) == (["a", "b"], line)


def test_whole_files_parallel_files_and_tables(write):
    for name, content in {"x/1.txt": b"a", "x/2.txt": b"\xe9\n\xe9\n\xe9\n\xe9\n", "y/3.txt": b""}.items():
        write(f"classes/{name}", content)
    texts, [bad] = skipping("classes")
    assert (texts, bad["file"][-5:]) == (["a", ""], "2.txt")

    texts, [bad] = skipping({"text": write("a.en", "a\nx\nb\n"), "de": write("a.de", b"1\n\xe4\n3\n")})
    assert (texts, bad["line"], json.loads(bad["text"])) == (["a", "b"], 2, {"text": "x", "de": r"\xe4"})

    rows = [{"text": "a", "n": 1}, {"text": None, "n": 2}, {"text": "b", "n": 3}]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    textfeed.write_tfrecord(pa.Table.from_pylist(rows), "a.tfrecord")
    for data, unit, number in ((rows, "row", 1), ("a.parquet", "row", 2), ("a.tfrecord", "record", 2)):
        texts, [bad] = skipping(data)
        assert (texts, bad[unit], json.loads(bad["text"])) == (["a", "b"], number, rows[1])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.csv",
            b'text,y\nshort\n"open,1\nb,2\n',
            "line 3: the quote that opens a cell here is never closed",
        ),
        ("a.csv", b'text,y\n"open,1\n"b",2\nc,3\n', "line 2: the cell that starts here goes on"),
        ("a.tsv", b'text\ty\n"open\t1\nshort\nb\t2\n', "pass quoting="),
        ("a.json", b'[{"text": "a}, {"text": "b}, {"text": "c"}]', "not valid JSON"),
        ("a.txt", "a\ncafé\nb\nnaïve\ndéjà\n".encode("cp1252"), r"line 2: b'\xe9' is not valid UTF-8"),
        ("a.txt", "a\nb\n".encode("utf-16"), "utf-16"),
        (
            "a.csv",
            b"text,y\n1,2,3\n4\n",
            "every row of a.csv is bad, so none is skipped. a.csv, line 2: the row",
        ),
        ("a.jsonl", b'{"text": null}\n{"text": null}\n', "every row"),
    ],
)
def test_what_puts_the_rest_in_doubt_still_stops_the_build(write, name, content, cause):
    assert cause in refusal(write(name, content))


def test_an_ambiguous_number_is_not_bad(write):
    def make():
        return {"text": Text(), "n": Number()}

    assert "Number(decimal=" in refusal(write("a.csv", "text;n\na;1,234\nb;x\n"), make)
    data = textfeed.read(write("b.csv", "text;n\na;1,250\nb;x\nc;0,5\n"), skip_bad_rows=True).encode(make())
    assert (data["n"], data.report.skipped) == ([1.25, 0.5], 1)


def test_a_wrong_column_is_named(write):
    with pytest.raises(UsageError, match="no column 'txt'"):
        textfeed.read(write("a.csv", TABLE), skip_bad_rows=True).encode(txt=Text())


def test_the_count_survives_the_cache_later_steps_and_saving(write):
    raw = textfeed.read(write("a.csv", TABLE), skip_bad_rows=True)
    first, again = raw.encode(features()), raw.encode(features())
    assert (first.report.hit, again.report.hit, again.report.skipped) == (False, True, 5)
    assert (len(list(raw)), len(raw.to_arrow()), raw.report.skipped) == (5, 5, 3)
    assert listed(raw.filter(lambda row: False)) == listed(raw.select("y")) == listed(raw)
    first.save("saved")
    first.save("saved", overwrite=True)
    assert listed(textfeed.open("saved").select("y")) == listed(first)
    with pytest.raises(DataError):
        textfeed.read("a.csv").encode(features())


def test_a_resumed_build_remembers_them(write, monkeypatch):
    def build():
        return textfeed.read("a.csv", skip_bad_rows=True).encode(features(), Build(chunk_bytes=30))

    write("a.csv", TABLE)
    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(Builder, "write_manifest", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build()
    monkeypatch.delattr(ChunkWork, "_from_chunk")
    resumed = build()
    assert (resumed.report.hit, [row["line"] for row in listed(resumed)]) == (False, [3, 7, 8, 9, 10])


def tries(write, lines, fault_in):
    """The number of rows in each try, and of those kept."""
    tried = []

    def step(table):
        tried.append(len(table))
        if (row := fault_in(table["text"].to_pylist())) is not None:
            raise textfeed.errors.RowError(row, "bad")
        return table

    source = textfeed.reading.open_source(write("a.txt", "\n".join(lines)), skip_bad_rows=True)
    return tried, next(source.chunks(1 << 20)).sift(step).skipped.good_rows


def first_bad(cells):
    return next((cells.index(bad) for bad in ("worse", "bad") if bad in cells), None)


def first_clash(cells):
    return next((row for row, cell in enumerate(cells) if cell != cells[0]), None)


@pytest.mark.parametrize(("fault_in", "last", "kept"), [(first_bad, "worse", 1), (first_clash, "bad", 2)])
def test_the_work_grows_with_the_rows_not_with_their_square(write, fault_in, last, kept):
    def rows_tried(count):
        tried, good_rows = tries(write, ["good", "bad"] * (count - 1) + ["good", last], fault_in)
        assert good_rows == kept * count
        return sum(tried)

    assert rows_tried(800) < 12 * rows_tried(100)


def test_a_bad_row_costs_three_tries(write):
    tried, good_rows = tries(write, (["good"] * 99 + ["bad"]) * 100, first_bad)
    assert good_rows == 9900 and len(tried) < 320 and sum(tried) < 60_000


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("csv", [b"short", b"a,,1", b"a,maybe,1", b"a,no,n/a"]),
        (
            "jsonl",
            [b'{"cut', b"[1]", b'{"text": "a", "n": 1}', b'{"text": 5, "y": "no", "n": "n/a"}'],
        ),
    ],
)
@pytest.mark.parametrize("files", [1, 20])
def test_many_bad_rows_cost_no_more_parses_than_few(write, monkeypatch, name, bad, files):
    header, good = (b"text,y,n\n", b"a,no,1") if name == "csv" else (b"", b'{"text": "a", "y": "no", "n": 1}')
    load, loads = TextChunk.load, []
    monkeypatch.setattr(TextChunk, "load", lambda chunk: loads.append(1) or load(chunk))
    monkeypatch.setattr("textfeed.storage.build.jobs._GLANCE_BYTES", 1)  # Count only the build itself.

    def causes(repeats, build):
        loads.clear()
        for file in range(files):
            write(f"{file}.{name}", header + b"\n".join([good] * 30 + [*bad, good] * repeats))
        data = textfeed.read(f"*.{name}", skip_bad_rows=True).encode(features(), build)
        assert len(data) == files * (30 + repeats)
        return [row["cause"] for row in listed(data)]

    alone = causes(1, Build(chunk_bytes=1, cache=False) if files == 1 else Build(cache=False))
    assert causes(200, Build(cache=False)) == alone * 200
    assert len(loads) < 60 * len(list(parts_of(textfeed.read(f"*.{name}")._origin())))


def test_a_row_with_another_spelling_of_the_key_is_not_skipped_with_those_that_lack_it(write):
    lines = ['{"text": "a", "y": "no"}', '{"text": "b"}', '{"text": "c", "Y": "no"}']
    with pytest.raises(DataError, match="line 3"):
        textfeed.read(write("a.jsonl", "\n".join(lines)), skip_bad_rows=True).encode(y=Label())


def test_the_command_counts_them(write, capsys):
    write("a.csv", TABLE)
    command = ["prepare", "a.csv", "--skip-bad-rows", "--text", "text", "--number", "n"]
    for extra, where in (([], "skipped.jsonl"), ([], "hit"), (["--no-cache", "-o", "out"], "out")):
        assert main(command + extra) == 0
        output = capsys.readouterr().out
        assert "4 bad rows, listed in" in output
        assert where in output
    assert main(["peek", "out"]) == main(["peek", "a.csv", "--skip-bad-rows"]) == 0
    assert "4 bad rows" in capsys.readouterr().out


@pytest.mark.parametrize("odd", [5, {"a": 1}, [1, 2]])
@pytest.mark.parametrize("tokenizer", ["vocab.txt", split_at_spaces])
def test_mixed_types_in_the_sampled_rows(write, tokenizer, odd):
    write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n")
    path = write("a.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in (odd, "a b", odd, "b")))
    texts, bad = skipping(path, lambda: {"text": Text(tokenizer)})
    assert (texts, [row["line"] for row in bad]) == (["a b", "b"], [1, 3])


def test_export_counts_them(write, capsys):
    write("a.jsonl", '{"text": 5}\n{"text": "a"}\n{"cut\n')
    command = ["export", "a.jsonl", "--skip-bad-rows", "-o", "a.parquet", "--overwrite"]
    for extra, where in (([], "skipped.jsonl"), (["--no-cache"], "only with the cache")):
        assert main(command + extra) == 0
        output = capsys.readouterr().out
        assert "2 bad rows, listed" in output and where in output
    assert pq.read_table("a.parquet").num_rows == 1


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_an_ambiguous_number_in_a_row_that_is_bad_anyway_stops_nothing(write, chunk_bytes):
    raw = textfeed.read(write("a.csv", 'n,y\n"2,5",no\n"2,5",\n"1,500",\n"2,5",no\n'), skip_bad_rows=True)
    data = raw.encode(Build(chunk_bytes=chunk_bytes, cache=False), n=Number(), y=Label(["no"]))
    assert data["n"] == [2.5, 2.5] and data.report.skipped == 2


@pytest.mark.parametrize(
    ("feature", "good", "bad"),
    [
        (Label(["no"]), "no", "x{}"),
        (Label(["no"], lists=" "), "no no", "no x{0} y{0}"),
        (textfeed.Number("int8"), "1", "n/a {}"),
        (textfeed.Number("int8"), "1", "9{}99"),
    ],
)
def test_different_bad_values_are_found_together(write, monkeypatch, feature, good, bad):
    load, loads = TextChunk.load, []
    monkeypatch.setattr(TextChunk, "load", lambda chunk: loads.append(1) or load(chunk))
    write("a.csv", "n,y\n" + "".join(f"1,{good}\n2,{bad.format(number)}\n" for number in range(20)))
    raw = textfeed.read("a.csv", skip_bad_rows=True)
    together = listed(raw.encode(Build(cache=False), y=feature))
    assert len(together) == 20 and len(loads) < 20
    assert together == listed(raw.encode(Build(chunk_bytes=1, cache=False), y=feature))


@pytest.mark.parametrize("bad", ["{}", "{}.5", "[{}]"])
def test_different_numbers_among_texts_are_found_together(write, monkeypatch, bad):
    load, loads = TextChunk.load, []
    monkeypatch.setattr(TextChunk, "load", lambda chunk: loads.append(1) or load(chunk))
    monkeypatch.setattr("textfeed.storage.build.jobs.Encode.adapt", lambda *_: False)  # It sifts a sample.
    values = [each for number in range(60) for each in ('"a"', '"b"', bad.format(number))]
    write("a.jsonl", "".join(f'{{"text": {value}}}\n' for value in [*values, "7"]))
    raw = textfeed.read("a.jsonl", skip_bad_rows=True)
    together = listed(raw.encode(Build(cache=False), text=Text()))
    assert len(together) == 61 and len(loads) < 60
    assert together == listed(raw.encode(Build(chunk_bytes=1, cache=False), text=Text()))
