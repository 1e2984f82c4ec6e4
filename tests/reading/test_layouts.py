"""Cases 77 to 81 and 85. A file is read rightly, or refused with advice that works as it stands."""

import ast
import gzip
import io
import json
import re
import sys
import tarfile
import warnings
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from tests.storage.build.ray.test_cluster import run_apart  # noqa: F401
from textfeed import DataError, Text, TextfeedError, TitleWarning
from textfeed.cli import main

_OPTION = re.compile(r"\b([a-z_]+)=('[^']*'|\[.*?]|\d+|True|False)")
_FIRST_ADVICE = re.compile(r"\bpass (?=\w+=)(.*?)(?:, or |\. |$)")
_EXAMPLE_PATH = re.compile(r"as in '([^']+)'")


def advice_in(message):
    """The first path and the first options that a refusal suggests."""
    path = _EXAMPLE_PATH.search(message)
    offered = _FIRST_ADVICE.search(message.partition(", or pass")[0] if path else message)
    options = {
        name: ast.literal_eval(value) for name, value in _OPTION.findall(offered[1] if offered else "")
    }
    assert path or options, message
    return path and path[1], options


def flags_for(options):
    for name, value in options.items():
        yield f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        if not isinstance(value, bool):
            yield ",".join(value) if isinstance(value, list) else str(value)


@pytest.fixture
def follow(capsys):
    """Takes each refusal's advice, in Python and on the command line. Gives the rows and the options."""

    def follow(path):
        options = {}
        for _ in range(4):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                code = main(["peek", "-n", "999", str(path), *flags_for(options)])
                told = capsys.readouterr().err
                try:
                    rows = list(textfeed.read(path, **options))
                except TextfeedError as error:
                    message = str(error)
                else:
                    assert code == 0, told
                    return rows, options
            other, more = advice_in(message)
            assert code == 1 and message in told
            assert all(f"--{name.replace('_', '-')}" in told for name in more)
            path, options = other or path, options | more
        raise AssertionError(f"the advice leads nowhere: {message}")

    return follow


def cells(rows):
    return [tuple(row.values()) for row in rows]


def packed(files, suffix):
    stream = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            for name, text in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(text)
                archive.addfile(info, io.BytesIO(text.encode()))
    return stream.getvalue()


BODIES = ["good film,1\nbad film,0\n", "good,pos\nbad,neg\n"]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    "title",
    [
        "Reviews, March export,\n\n",
        "Reviews, March export\n\n",
        "Reviews, March export\n,\n",
        "Reviews, March, final\n\n",
        "Exported:,2024-03-01,\n\n",
        "Reviews, March export\nBy Ann, in Oslo\n\n",
        "Reviews of March\n",
        "Reviews of March,\n",
        "Reviews\n",
        "Reviews, March export\n",
        "Report,Reviews\nDate,2024-03-01\nAuthor,Ann\n\n",
        "These are the reviews of March.\nThey are final.\n",
    ],
)
def test_case_77_titles(follow, write, title, body):
    rows, _ = follow(write("a.csv", f"{title}text,label\n{body}"))
    assert rows == [dict(zip(["text", "label"], line.split(","), strict=True)) for line in body.splitlines()]


@pytest.mark.parametrize("body", [*BODIES, ""])
@pytest.mark.parametrize("options", [{}, {"columns": ["text"]}])
def test_case_77_needs_no_option(write, body, options):
    path = write("a.csv", f"Reviews, March export,\n\ntext,label\n{body}")
    with pytest.warns(TitleWarning, match="skip_lines=2"):
        assert len(textfeed.read(path, **options)["text"]) == body.count("\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '"3","Fears for pension","Unions say so."\n"4","The race is on","A team sets a date."\n'),
        ("a.tsv", "gj04\t1\t\tThe pond froze.\ngj04\t0\t*\tThe pond froze me.\n"),
        ("a.tsv", "体验巅峰\t8\n铁树开花\t5\n"),
        ("a.csv", "ham,see you\nspam,win now\nham,ok\nham,yes\nspam,free\n"),
        ("a.tsv", "Go.\tVa !\nHi.\tSalut.\n"),
        ("a.csv", "0,1,what a fine film it was\n1,0,what a dull film it was\n"),
        ("a.csv", "2024-01-05,fine\n2024-01-06,dull\n2024-02-01,good\n"),
        ("a.csv", "it was a very fine film\nit was a very dull film\n"),
        ("a.csv", "fine;1\n"),
        ("a.csv", "fine,True\ndull,False\nslow,False\n"),
        ("a.csv", "https://a.example/x,news\nhttps://b.example/y,sport\n"),
        ("a.csv", "Who left the gate open?\nIt rained all day.\nWe stayed in.\n"),
    ],
)
def test_case_78_no_row_is_lost_to_the_header(follow, write, name, content):
    rows, options = follow(write(name, content))
    assert (len(rows), list(options)) == (content.count("\n"), ["names"])
    assert len(textfeed.read(name, skip_lines=0)) == len(rows) - 1


def test_case_78_a_title_above_a_table_without_a_header(follow, write):
    assert cells(follow(write("a.csv", "Survey\n\ngood,1\nbad,0\n"))[0]) == [("good", "1"), ("bad", "0")]


@pytest.mark.parametrize(
    "content",
    [
        "0,1\ngood,1\nbad,0\n",
        ",0\n0,good\n1,bad\n",
        "country,2019,2020\nPeru,1200,1300\nChad,1400,1500\n",
        "Timestamp,What did you think of it?\n1/5/2024 9:10,It was fine.\n1/6/2024 9:12,It was dull.\n",
        "word,kind\nword,noun\nrun,verb\n",
        "text,label\ngood,1\ntext,label\nbad,0\n",
        "text, label\n\ngood,pos\nbad,neg\n",
        "en,de\n\ntwo,zwei\none,eins\n",
        "What did you think of it?,Would you come again?\nIt was a fine day.,Yes\nIt was dull.,No\n",
        "Name,Describe the fault in a few words\nAnn,The printer is out of ink\nBob,I can not log in\n",
        "Term,Desc.\ncat,A small animal that purrs.\ndog,A large animal that barks.\n",
        "message,spam\nwin now,spam\nhello,ham\nhi,ham\nbuy,spam\n",
        "essay,0,1,2\ngood,0,1,0\nbad,1,0,0\n",
        "text,0,1\ngood,0.2,0.8\nbad,0.9,0.1\n",
        "country,1990,2000\nPeru,1200,1300\nChad,14,15\n",
        "item,price\nkind,EUR\ntea,2\nmilk,1\n",
    ],
)
def test_a_header_stays_one(write, content):
    assert len(textfeed.read(write("a.csv", content))) == len(content.split("\n")) - 2 - ("\n\n" in content)


def test_spaces_after_all_delimiters_but_those_before_quotes(write):
    path = write("a.csv", 'id, text, label\n1,"good, very", pos\n2, bad, neg\n')
    assert cells(textfeed.read(path)) == [("1", "good, very", "pos"), ("2", "bad", "neg")]


def test_a_tagged_table_with_a_header_is_no_conll(write):
    assert (
        len(
            textfeed.read(write("a.tsv", "WORD\tPOS\na\tDT\ncat\tNN\n\nthe\tDT\ndog\tNN\nthe\tDT\ndog\tNN\n"))
        )
        == 6
    )


@pytest.mark.parametrize("title", ["Reviews\n\n", "Reviews of March\n"])
def test_case_77_above_one_column(refusal, write, title):
    assert "may be a title" in refusal(write("a.csv", f"{title}text\ngood\nbad\n"))


@pytest.mark.parametrize("before", [1, 100])
def test_case_78_cells_in_unnamed_columns(follow, write, before):
    content = "v1,v2,,,\n" + "ham,ok,,,\n" * before + 'spam,win,"now, too",,\nham,yes,,,\n'
    rows, options = follow(write("spam.csv", content))
    assert (cells(rows)[-2:], options) == ([("spam", "win"), ("ham", "yes")], {"skip_surplus": True})


def test_a_stray_delimiter_is_not_blamed_on_a_title(follow, write):
    rows, options = follow(write("a.csv", "text,label\ngood,1\nwell, fine,1\nbad,0\n"))
    assert (len(rows), options) == (2, {"skip_bad_rows": True})


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_tables_with_other_columns_in_one_folder(follow, write, names):
    write(f"set/{names[0]}.csv", "text,label\ngood,1\n"), write(f"set/{names[1]}.csv", "text\ngood\n")
    assert follow("set") == ([{"text": "good"}] * 2, {"columns": ["text"]})


ROWS = [{"text": "good, very", "label": 1}, {"text": "bad", "label": 0}]
JSON_LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)
FASTTEXT = "__label__tea is it hot\n__label__milk is it cold\n"
TAGGED = [(["Oslo", "sleeps"], ["B-LOC", "O"]), (["It", "rains"], ["O", "O"])]
PAIRS = [("good, very", "1"), ("bad", "0")]
MOODS = [("i am low", "sad"), ("i am up", "joy"), ("i cry", "sad"), ("i sing", "joy"), ("i sigh", "sad")]


def parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("names", "content", "expected"),
    [
        ("a.txt a.train a.csv", FASTTEXT, [("is it hot", "tea"), ("is it cold", "milk")]),
        ("a.txt a.tsv", "is it hot\t__label__tea\n", [("is it hot", "tea")]),
        ("a.txt a.tsv", "Oslo\tB-LOC\nsleeps\tO\n\nIt\tO\nrains\tO\n", TAGGED),
        ("eng.testa", "-DOCSTART- O\n\nOslo B-LOC\nsleeps O\n\n# id = 2\nIt O\nrains O\n\n", TAGGED),
        ("a.txt", "Oslo B-LOC\r\nsleeps O\r\n", TAGGED[:1]),
        (
            "a.txt",
            "a DT\ncat NN\n\nthe DT\ndog NN\n",
            [(["a", "cat"], ["DT", "NN"]), (["the", "dog"], ["DT", "NN"])],
        ),
        ("a.txt", "good, very\t1\nbad\t0\n", PAIRS),
        ("a.txt", "\ufefftext\tlabel\ngood, very\t1\nbad\t0\n", PAIRS),
        ("a.txt", "good day\tguten Tag\nthanks\tdanke", [("good day", "guten Tag"), ("thanks", "danke")]),
        ("a.txt a.jsonl a.json a.parquet", 'text,label\n"good, very",1\nbad,0\n', PAIRS),
        ("a.txt", "".join(f"{text};{mood}\n" for text, mood in MOODS), MOODS),
        ("a.txt", "good, very_!_1\nbad_!_0\n" * 2, PAIRS * 2),
        ("a.txt", "das Haus ||| the house\nja ||| yes\n", [("das Haus", "the house"), ("ja", "yes")]),
        ("a.txt", "B-LOC\tOslo\nO\tsleeps\n\nO\tIt\nO\trains\n", [row[::-1] for row in TAGGED]),
        ("a.txt", "Oslo B_LOC\nsleeps O\n", [(["Oslo", "sleeps"], ["B_LOC", "O"])]),
        ("a.txt part-00000 a.csv a.tsv a.conll", JSON_LINES, cells(ROWS)),
        ("a.txt a.csv a.jsonl", json.dumps(ROWS, indent=1), cells(ROWS)),
        ("a.txt", json.dumps({"data": ROWS}), cells(ROWS)),
        ("a.txt", json.dumps(ROWS * 400), cells(ROWS * 400)),
        ("a.txt a.jsonl", 2 * f'{{"text": "{"long " * 4000}"}}\n', [("long " * 4000,)] * 2),
        ("a.txt a.csv", parquet(), cells(ROWS)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_case_79_another_layout_than_the_suffix_says(follow, write, names, content, expected):
    for name in names.split():
        assert cells(follow(write(name, content))[0]) == expected


@pytest.mark.parametrize("name", ["a.txt", "a.conll", "a.tsv"])
def test_case_79_conllu(follow, write, name):
    content = "# text = It is\n1\tIt\tit\tPRON\t_\t_\t2\tnsubj\t_\t_\n2\tis\tbe\tAUX\t_\t_\t0\troot\t_\t_\n\n"
    assert [row["form"] for row in follow(write(name, content))[0]] == [["It", "is"]]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('<?xml version="1.0"?>\n<seg>Hello</seg>\n', "XML.* generator function"),
        ("2 5\ncat 0.1 -0.2 3e-05 0.4 0\ndog 0.5 0.6 0.7 0.8 0.9\n", "textfeed.Vectors"),
    ],
)
def test_layouts_that_no_format_reads(follow, refusal, write, content, named):
    assert re.search(named, refusal(write("a.txt", content)))
    assert cells(follow("a.txt")[0]) == [(line,) for line in content.splitlines()]


def test_a_workbook_or_document_under_another_name(follow, refusal, write):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for row in [("text", "label"), *PAIRS]:
        workbook.active.append(row)
    workbook.save(stream := io.BytesIO())
    assert cells(follow(write("a.csv", stream.getvalue()))[0]) == PAIRS
    assert cells(follow(write("a.xls", "text\tlabel\ngood, very\t1\nbad\t0\n"))[0]) == PAIRS
    for content in (b"%PDF-1.7\n", packed({"word/document.xml": ""}, "zip")):
        assert "generator function" in refusal(write("a.doc", content))


def test_binary_data_is_not_blamed_on_the_encoding(refusal, write):
    assert "binary data" in refusal(write("a.bin", bytes(range(1, 256))))
    assert "'utf-16'" in refusal(write("a.txt", "".join(map(chr, range(0x4E00, 0x4F00))).encode("utf-16")))


def test_case_79_by_every_route(follow, write):
    from fsspec.implementations.memory import MemoryFileSystem

    MemoryFileSystem().pipe("/layouts/a.txt", JSON_LINES.encode())
    paths = ["memory://layouts/a.txt", write("a.txt.gz", gzip.compress(JSON_LINES.encode()))]
    paths += [write(f"a.{kind}", packed({"a.txt": JSON_LINES}, kind)) for kind in ("zip", "tgz")]
    for path in paths:
        assert follow(path) == (ROWS, {"format": "jsonl"})
    with pytest.raises(DataError, match="format='jsonl'"):
        len(textfeed.read(write("wide.txt", JSON_LINES.encode("utf-16")), encoding="utf-16"))
    with pytest.raises(DataError, match=r"gzip.* add \.gz to its name"):
        len(textfeed.read(write("a.txt", gzip.compress(b"one\n"))))


@pytest.mark.parametrize("path", ["a.txt", "a.zip"])
def test_a_given_format_is_obeyed_and_its_cache_entry_hides_nothing(write, path):
    write("a.txt", FASTTEXT), write("a.zip", packed({"a.txt": FASTTEXT}, "zip"))
    for _ in range(2):
        for options in ({"format": "text"}, {"unit": "line"}):
            assert len(textfeed.read(path, **options).encode(text=Text())) == 2
        with pytest.raises(DataError, match="format='fasttext'"):
            textfeed.read(path).encode(text=Text())


def test_one_odd_file_decides_nothing_in_a_large_corpus(write):
    for number in range(40):
        write(f"prose/{number:02}.txt", "Call me early.\nCall me late.\n" if number else FASTTEXT)
        write(f"labelled/{number:02}.txt", FASTTEXT if number else "")
    assert len(textfeed.read("prose")) == 80
    for paths in ("labelled", ["prose/01.txt", "prose/00.txt"]):
        with pytest.raises(DataError, match=r"apart from the others, and pass format='fasttext'"):
            len(textfeed.read(paths))


@pytest.mark.parametrize(
    "content",
    [
        "The wind is low, the sea is still\nThe lamp is lit, the night is chill\nWe sleep, we wake\n",
        "so much\nto do\n\nso little\nto say\n\nso long\nO me\n",
        "\tIt was late.\n\tShe left, slowly.\n\tHe stayed.\n",
        "It was late.\t\nShe left.\t\n",
        "1.\tBuy milk\n2.\tCall home\n",
        "•\tBuy milk\n•\tCall home\n",
        "ANN:\tWho is there?\nBOB:\tIt is I.\n",
        "apple\nbanana\n\ncherry\n",
        "New York\nSan Jose\n\nEl Paso\nNew York\n",
        "Austin, TX\nDallas, TX\nWaco, TX\n\nReno, NV\nEly, NV\nElko, NV\n",
        "我爱你,中国\n我爱你,家乡\n" * 3,
        "Keys\nThese are the keys.\nEach has a name.\n" + "F1\thelp\nF2\trename\n" * 20,
        "Vitamin B\nPlan B\n",
        "1,000\n2,500\n10,000\n",
        "It costs 1,200\nThey paid 3,400\nWe owe 5,600\n",
        "今天下雨,我不出门\n明天天晴,我去公园\n后天有风,我在家里\n",
        "2024-01-05 10:00:01,123 INFO up\n2024-01-05 10:00:02,456 INFO on\n2024-01-05 10:00:03,001 WARN x\n",
        "2024-01-05T10:00:01Z\tINFO\tup\n2024-01-05T10:00:02Z\tWARN\tdown\n",
        "[INFO] up\n[WARN] down\n",
        "int a = 1;\nint b = 2;\nint c = 3;\n",
        "f(a,1);\nf(b,2);\nf(c,3);\n",
        "all: a.o\n\tcc a.o\n\tstrip a\n",
        "std::sort(a);\nstd::sort(b);\nstd::sort(c);\n",
        "| a | b |\n|---|---|\n| 1 | 2 |\n",
        '{"Well," he said}\nand left.\n',
        "Begin each line with __label__ and a name.\nSo write __label__tea for tea.\nThat is all.\n",
        "<p>Hello</p>\n<p>Bye</p>\n",
        '<?xml version="1.0"?>\n<html>\n<p>Hello</p>\n</html>\n',
    ],
)
def test_prose_is_never_refused(write, content):
    assert textfeed.read(write("a.txt", content))["text"] == content.splitlines()


_WORDS = st.sampled_from(
    ["O", "I", "a", "the", "text", "label", "sea", "US", "1,200", "3.5", "x-ray", '"so"', "雨"]
)
_CLAUSES = st.lists(_WORDS, min_size=3, max_size=6).map(" ".join)
_SENTENCES = st.builds(
    lambda indent, clauses, joint, end: indent + joint.join(clauses) + end,
    st.sampled_from(["", "\t", "\t\t", "  "]),
    st.lists(_CLAUSES, min_size=1, max_size=3),
    st.sampled_from([", ", "; ", ": ", " | "]),
    st.sampled_from(["", ".", ",", ";", "?"]),
)


@given(st.lists(_SENTENCES | st.just(""), max_size=12) | st.lists(_WORDS), st.integers(1, 4))
def test_any_sentences_or_words_are_read_as_lines(table, write, lines, times):
    path = write("a.txt", "".join(f"{line}\n" for line in lines * times))
    assert table(path)["text"].to_pylist() == lines * times


def test_the_projects_own_code_and_docs_are_read_as_lines(table):
    root = Path(__file__).parents[2]
    for path in [
        *root.glob("docs/*.md"),
        *root.glob("src/textfeed/reading/**/*.py"),
        root / "pyproject.toml",
    ]:
        assert table(path).column_names == ["text"]


@pytest.mark.parametrize(
    "card",
    ["README.md", "readme.txt", "README", "README_zh.md", "LICENSE", "LICENSE-MIT", "dataset_infos.json"],
)
def test_case_80_a_card_is_no_data(write, card):
    write(f"set/{card}", "About\n"), write("set/train.txt", "one\n"), write("set/readme_of_ann.txt", "two\n")
    write(f"tables/{card}", "About\n"), write("tables/train.csv", "text\ntwo\none\n")
    write(f"classes/a/{card}", "About\n"), write("classes/a/1.txt", "two"), write("classes/b/1.txt", "one")
    for path in ("set", "set/*", "tables", "classes"):
        with pytest.warns(UserWarning, match=f"left out '.*{card}'"):
            assert textfeed.read(path)["text"] == ["two", "one"]
    for path in (f"set/{card}", f"set/{card[:-1]}?", "set/**"):
        assert "About" in textfeed.read(path, format="text")["text"]


@pytest.mark.parametrize("kind", ["zip", "tgz"])
def test_case_80_in_an_archive(follow, write, kind):
    path = write(f"a.{kind}", packed({"README.md": "About\n", "train.txt": "one\n"}, kind))
    assert textfeed.read(path)["text"] == textfeed.read(f"{path}/*")["text"] == ["one"]
    files = {f"set/{split}/{label}/1.txt": label for split in ("train", "test") for label in ("neg", "pos")}
    path = write(f"b.{kind}", packed({"set/README": "About"} | files, kind))
    assert cells(follow(f"{path}/set")[0]) == [("neg", "neg"), ("pos", "pos")]


@pytest.mark.parametrize("folders", ["test train", "train", "extra train val", "de en"])
def test_case_80_splits_are_no_classes(follow, write, folders):
    for folder in folders.split():
        write(f"set/{folder}/pos/1.txt", "good"), write(f"set/{folder}/neg/1.txt", "bad")
    assert cells(follow("set")[0]) == [("bad", "neg"), ("good", "pos")]
    assert sorted(set(textfeed.read("set", format="folders")["label"])) == folders.split()


def test_case_80_data_beside_other_folders(follow, write):
    write("set/train.txt", "one\n"), write("set/scripts/get.py", "pass"), write("set/docs/use.md", "Use it")
    assert follow("set")[0] == [{"text": "one"}]


def test_a_class_may_be_called_like_a_split(write):
    write("set/train/1.txt", "rails"), write("set/bus/1.txt", "roads")
    assert textfeed.read("set")["label"] == ["bus", "train"]


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
SUFFIXES = "txt parquet csv tsv json jsonl jsonl.zst txt.gz arrow tfrecord conll zip tar.gz"


@pytest.mark.parametrize("suffix", SUFFIXES.split())
@pytest.mark.parametrize("options", [{}, {"skip_bad_rows": True}, {"format": "text"}])
def test_case_81_a_git_lfs_pointer(write, suffix, options):
    with pytest.raises(DataError, match=rf"a\.{suffix} is a Git LFS pointer"):
        len(textfeed.read(write(f"a.{suffix}", POINTER), **options))


def test_case_81_by_every_route(write):
    from fsspec.implementations.memory import MemoryFileSystem

    MemoryFileSystem().pipe("/pointers/a.txt", POINTER.encode())
    for number in range(40):
        write(f"set/pos/{number}.txt", POINTER.replace("\n", "\r\n") if number == 17 else "good")
    write("set/neg/1.txt", "bad"), write("a.zip", packed({"a.txt": POINTER}, "zip")), write("b.zip", POINTER)
    pair = {"de": write("de.txt", "a\nb\nc\n"), "en": write("en.txt", POINTER)}
    for data in ("set", "set/pos", "a.zip", "b.zip/*.txt", "memory://pointers/a.txt", pair):
        with pytest.raises(DataError, match="Git LFS"):
            len(textfeed.read(data))
    for load, name in [
        (textfeed.Vectors, "glove.txt"),
        (textfeed.Vocab.load, "vocab.json"),
        *((Text, name) for name in ("tokenizer.json", "spiece.model", "vocab.txt")),
    ]:
        with pytest.raises(DataError, match="Git LFS"):
            load(write(f"./{name}", POINTER))
    assert len(textfeed.read(write("about.txt", f"{POINTER}is one.\n"))) == 4


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gb2312", "今天天气很好"),
        ("big5", "今天天氣很好"),
        ("shift_jis", "今日は晴れです"),
        ("euc_kr", "오늘은 맑습니다"),
        ("cp1251", "хороший фильм"),
        ("cp1250", "dobrý večer"),
        ("cp1256", "فيلم جيد"),
        ("latin-1", "déjà vu"),
    ],
)
def test_case_85_the_advice_names_an_encoding_that_works(refusal, write, encoding, text):
    path = write("a.txt", content := f"{text}\n".encode(encoding))
    named = re.findall(r"'([\w-]+)'", refusal(path).partition("encoding=")[2])
    right = [name for name in named if content.decode(name, "replace") == f"{text}\n"]
    assert textfeed.read(path, encoding=right[0])["text"] == [text]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("ag_news/test.csv", 7600),
        ("glue/CoLA/dev.tsv", 1043),
        ("glue/MRPC/dev_ids.tsv", 408),
        ("glue/MRPC/msr_paraphrase_test.txt", 1725),
        ("thucnews/dev.txt", 10000),
        ("wnut17/emerging.test.annotated", 1287),
        ("glue/MNLI", 32),
    ],
)
def test_real_files_at_a_first_try(follow, shared_data, name, rows):
    assert len(follow(shared_data / name)[0]) == rows


ON_RAY = """
import os, sys, textfeed
os.chdir(sys.argv[1])
ray, text = textfeed.Build(executor="ray", workers=2, cache="cache"), textfeed.Text("split")
print(textfeed.read("a.txt", format="fasttext").encode(ray, text=text)["label"])
for path in ("a.txt", "a.tgz", "b.parquet"):
    try:
        textfeed.read(path).encode(ray, text=textfeed.Text("split"))
    except textfeed.DataError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_cluster_gives_the_same_answers(run_apart, write, tmp_path):  # noqa: F811
    write("ray_bootstrap_config.yaml", "")  # In HOME, it keeps Ray from looking for a cloud.
    write("a.txt", FASTTEXT), write("a.tgz", packed({"a.txt": FASTTEXT}, "tgz")), write("b.parquet", POINTER)
    labels, plain, member, pointer = run_apart(sys.executable, "-c", ON_RAY, tmp_path).splitlines()[-4:]
    assert labels == "['tea', 'milk']"
    assert "format='fasttext'" in plain and member == f"a.tgz/{plain}" and "Git LFS" in pointer
