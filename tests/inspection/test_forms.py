"""Users' text stays text in the terminal, in JSON, on the page and in a notebook."""

import json
import re
from html.parser import HTMLParser

import pytest

import textfeed
from textfeed import Label, Text
from textfeed.inspection.notebook import dataset_html
from textfeed.inspection.terminal import as_text

SCRIPT = "<script>document.title='x'</script>"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def is_harmless(text):
    return text.replace("\n", "").isprintable()


def test_terminal(odd_report):
    coloured = as_text(odd_report, colour=True)
    assert re.sub(r"\x1b\[\d+m", "", coloured) == str(odd_report) != coloured
    assert is_harmless(str(odd_report))
    assert r"\x1b[2J\x07\x9b" in coloured and r"a\u202eb\u2066c" in coloured


def test_json_keeps_the_text_as_it_is(odd_report):
    text = odd_report.to_json()
    assert text.isascii() and text.isprintable()
    assert "a\u202eb\u2066c" in json.loads(text)["labels"][0]["splits"][odd_report.first]["counts"]


def test_page(odd_report):
    matplotlib = pytest.importorskip("matplotlib")
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        html = odd_report.to_html()
    page = Parsed(html)
    assert is_harmless(html)
    assert not page.tags & {"script", "img", "link", "a", "use", "image"}
    assert not page.attributes & {"src", "href", "xlink:href", "onload"} and "url(" not in html
    assert {SCRIPT, r"$\frac{1}{$", "{{7*7}}", r"a\u202eb\u2066c"} <= set(page.texts)
    for chart in re.findall("<svg.*?</svg>", html, re.S):
        assert all(re.fullmatch(r"[\w .;%]*", text.strip()) for text in Parsed(chart).texts)


def test_notebook():
    rows = [{"text": f"{SCRIPT} \u202e $x$", SCRIPT: "\x1b", "label": "yes"}] * 1200
    raw = textfeed.read(rows)
    encoded = raw.encode(text=Text(), label=Label())
    for data in (raw, encoded, encoded[::-1]):
        page = Parsed(html := dataset_html(data))
        assert "script" not in page.tags and is_harmless(html) and "mathjax_ignore" in html
        assert page.texts.count(rf"{SCRIPT} \u202e $x$") == page.texts.count("yes") == 5
    assert " · 1,200 rows" in page.texts and "3 █ 3 tokens in the first 1,000 rows" in page.texts
    assert " · 0 rows" in Parsed(dataset_html(encoded[:0])).texts


def test_a_notebook_builds_nothing_and_reads_little(write, home, monkeypatch):
    path = write("a.jsonl", [{"text": f"row {n}"} for n in range(5000)])
    with path.open("a") as file:
        file.write("{broken\n")
    data = textfeed.read(path)
    assert "row 4" in Parsed(dataset_html(data)).texts
    path.write_text("{broken\n")
    assert "cannot be read" in dataset_html(data)
    monkeypatch.setattr("textfeed.inspection.notebook._MOST_BYTES", 2)
    assert "streamed" in dataset_html(data)
    assert not list(home.iterdir())
