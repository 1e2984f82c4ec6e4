import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from textfeed import DataError, Label, Text

PIECES = [
    "__label__",
    "__label__a",
    "__label_",
    "_",
    "__",
    "b",
    "é",
    "x" * 70,
    " ",
    "  ",
    "\t",
    "\f",
    "\u00a1",
]
LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*", re.ASCII)


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)), st.sampled_from(["\n", "\r\n"]))
def test_labels_may_stand_anywhere(read, write, lines, ending):
    path = write("a.txt", ending.join(lines))
    lines = [line for line in lines if line.strip(" \t")]
    assert read(path, sizes=[9, 999], format="fasttext", columns=["text", "labels"]) == {
        "text": [LABEL.sub("", line).strip(" \t\f") for line in lines],
        "labels": [LABEL.findall(line) for line in lines],
    }


def test_a_label_ends_at_a_wide_space(read, write):
    path = write("a.txt", "__label__tea\u00a0is\u00a0hot\n__label__茶\u3000熱い\n")
    assert read(path, format="fasttext") == {"text": ["is\u00a0hot", "熱い"], "label": ["tea", "茶"]}


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("__label__tea is it hot\n\nis it __label__milk hot\nis it hot\n", ["tea", "milk", None]),
        ("__label__a __label__b is it hot\nis it hot __label__b\nis it hot", [["a", "b"], ["b"], []]),
        ("is it hot\n", [None]),
        ("", []),
    ],
)
def test_label_is_a_string_or_a_list(read, write, content, labels):
    columns = read(write("a.txt", content), format="fasttext")
    assert columns == {"text": ["is it hot"] * len(labels), "label": labels}


def test_several_labels_further_down_are_not_dropped(write):
    path = write("a.txt", f"__label__a {'hot ' * 300}\n" * 1000 + "__label__a __label__b cold\n")
    with pytest.raises(DataError, match=r"a\.txt, line 1001: .* columns=\['text', 'labels']"):
        len(textfeed.read(path, format="fasttext"))
    assert textfeed.read(path, format="fasttext", columns=["text", "labels"])[1000]["labels"] == ["a", "b"]


def test_the_first_file_decides_the_type_also_for_cached_parts(write):
    one, several = write("a.txt", "__label__a hot\n" * 9000), write("b.txt", "__label__a __label__b cold\n")
    other = write("c.txt", "__label__b warm\n")
    assert textfeed.read([other, one], format="fasttext").encode(text=Text())[1]["label"] == "a"
    assert textfeed.read([several, one], format="fasttext").encode(text=Text())[1]["label"] == ["a"]


def test_an_unlabelled_line_is_named_or_skipped(write):
    path = write("a.txt", "__label__tea hot\n\ncold\n__label__milk warm\n")
    with pytest.raises(DataError, match=r"a\.txt, line 3, .*label is missing"):
        textfeed.read(path, format="fasttext").encode(label=Label())
    data = textfeed.read(path, format="fasttext", skip_bad_rows=True).encode(label=Label())
    assert (list(data["label"]), data.report.skipped) == ([1, 0], 1)
