"""Rows of data are no title, and a title that is skipped is reported."""

import gzip
import shutil
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from textfeed import Build, DataError, Text, TitleWarning
from textfeed.cli import main

TITLED = "Survey of 2024\n\ntext,label\ngood,1\nbad,0\n"
TOLD = r"a\.csv: skipped 2 lines above the header as a title, 'Survey of 2024'\. Pass skip_lines=2"

pytestmark = pytest.mark.filterwarnings("error::textfeed.TitleWarning")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("text\ngood film\nbad film\n\nwell, fine\nok, sure\n", 5),
        ("text\ngood film\nbad film\n\nwell,fine\nok,sure\n", 5),
        ("text\ngood film\n\n" + "well, fine\nok, sure\n" * 30, 4),
        ("text\n\nwell, fine\nok, sure\n", 3),
        ("text\n\nwell,fine\n", 3),
        ("score\n1\n2\n\n1,5\n2,5\n", 5),
        ("#tag\n#love\nwell, fine\nok, sure\n", 3),
    ],
)
def test_case_65_rows_of_data_are_no_title(refusal, write, content, line):
    assert f"a.csv, line {line}: the row" in refusal(write("a.csv", content))


def test_case_65_with_other_delimiters_and_skipping(read, refusal, write):
    assert "line 5" in refusal(write("a.tsv", "text\ngood\nbad\n\nwell\tfine\nok\tsure\n"))
    assert len(read(write("a.csv", "text\ngood\nbad\n\nwell; fine\nok; sure\n"))["text"]) == 4
    data = textfeed.read(write("b.csv", "text\ngood\nbad\n\nwell, fine\nok, sure\n"), skip_bad_rows=True)
    assert (data["text"], data.report.skipped) == (["good", "bad"], 2)
    in_doubt = write("c.csv", "Pairs\nof 2024\n\nen,de\none,eins\ntwo,zwei\n")
    assert "line 4: this row may be the header" in refusal(in_doubt, skip_bad_rows=True)


@given(st.lists(st.sampled_from(["", "good", "# no", "a,b", "c, d", "e,1", "f;2", "g,"]), max_size=7))
def test_every_line_is_a_row_the_header_or_reported(write, lines):
    data = textfeed.read(write("a.csv", "".join(f"{line}\n" for line in ["text", *lines])))
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            rows = list(data)
        except DataError:
            return
    above = data._origin().titles.found[0].lines if told else 0
    assert len(rows) + 1 == sum(map(bool, ["text", *lines][above:]))


@pytest.mark.parametrize(
    "use",
    [
        list,
        len,
        lambda data: data.to_arrow(),
        lambda data: data.encode(text=Text()),
        lambda data: data.encode(Build(cache=False), text=Text()),
        lambda data: data.filter(lambda row: True),
        lambda data: data.save("saved", overwrite=True),
        textfeed.inspect,
    ],
)
@pytest.mark.parametrize("skips", [False, True])
def test_case_65_a_title_is_reported_cold_and_warm(write, use, skips):
    for _ in range(2):
        with pytest.warns(TitleWarning, match=TOLD) as told:
            use(textfeed.read(write("a.csv", TITLED), skip_bad_rows=skips))
        assert len(told) == 1


def test_a_hit_names_the_file_that_was_given(write):
    with pytest.warns(TitleWarning):
        textfeed.read(write("old.csv", TITLED)).encode(text=Text())
    with pytest.warns(TitleWarning, match=TOLD):
        report = textfeed.read(shutil.move("old.csv", "a.csv")).encode(text=Text()).report
    assert report.hit and report.titles == (("a.csv", 2, "Survey of 2024"),)


def test_many_titles_are_listed_and_few_are_warned_of(write):
    paths = [write(f"{number}.csv.gz", gzip.compress(TITLED.encode())) for number in range(20)]
    for _ in range(2):
        with pytest.warns(TitleWarning) as told:
            report = textfeed.read(paths).encode(text=Text()).report
        assert [title.file for title in report.titles] == paths
        assert len(told) == 6 and "report.titles" in str(told[-1].message)


@pytest.mark.parametrize(
    "above", ["# a\n#b: c\n", "sep=,\nSurvey\n\n", "\ufeff\nSurvey,\r\nSpring,\r\n,\r\n", '"two\nlines"\n\n']
)
def test_the_advice_reads_the_same_rows_in_silence(write, above):
    path = write("a.csv", f"{above}text,label\ngood,1\nbad,0\n")
    with pytest.warns(TitleWarning):
        data = textfeed.read(path).select("text")
    with pytest.warns(TitleWarning):
        [title] = textfeed.read(path).encode(text=Text()).report.titles
    assert textfeed.read(path, skip_lines=title.lines)["text"] == data["text"] == ["good", "bad"]


@pytest.mark.parametrize("command", ["peek", "prepare", "inspect --json", "export -o a.jsonl --overwrite"])
def test_case_65_commands_report_a_title(write, capsys, command):
    warnings.simplefilter("default")
    for _ in range(2):
        assert main([*command.split(), write("a.csv", TITLED)]) == 0
        warning, flag = capsys.readouterr().err.splitlines()
        assert warning.startswith("Warning: a.csv: skipped 2 lines") and flag.endswith("--skip-lines 2")


def test_inspect_has_a_finding_for_a_title(write):
    with pytest.warns(TitleWarning):
        findings = textfeed.inspect(write("a.csv", TITLED)).findings
    assert ["Survey of 2024" in each.message for each in findings if each.kind == "title"] == [True]


@pytest.mark.parametrize("above", ["# Exported in March\n", "# a\n# b\n", "My reviews\n\n", "Reviews\n\n"])
def test_case_65_a_title_above_one_column_is_not_its_header(write, above):
    path = write("a.csv", f"{above}text\ngood film\nbad film\n")
    with pytest.raises(DataError, match=r"a\.csv, line 1: .* may be a title .* skip_lines="):
        list(textfeed.read(path))
    assert textfeed.read(path, skip_lines=above.count("\n"))["text"] == ["good film", "bad film"]
    assert textfeed.read(path, skip_lines=0).columns == [above.splitlines()[0]]


@pytest.mark.parametrize(
    "content",
    [
        "text\n\ngood\nbad\n",
        "text\n\ngood film\nbad film\n",
        "my text\n\ngood\n\nbad\n",
        "# of items\n1\n2\n",
        "#\na\nb\n",
        "#tag\na\nb\n",
    ],
)
def test_the_plain_header_of_one_column(write, content):
    header, *cells = filter(None, content.splitlines())
    assert textfeed.read(write("a.csv", content))[header] == cells
