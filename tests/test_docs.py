"""Runs each page's Python blocks as one script, and its `textfeed` commands, beside the example data.

A block after `<!-- not run -->` is left out, and one after `<!-- slow -->` runs only with the slow tests.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from textfeed.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|slow) -->\s*)?```(?P<kind>\w*)\n(?P<code>.*?)^```", re.M | re.S
)


def code_of(page, kind, marks):
    """Each line keeps its number, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text := page.read_text("utf-8")):
        if block["kind"] == kind and block["mark"] in marks:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n")) + block["code"]
    return code


def cases(kind, start=""):
    for page in PAGES:
        for mark, tier in {None: (), "slow": pytest.mark.slow}.items():
            if re.search(rf"^{start}\S", code_of(page, kind, {mark}), re.M):
                name = f"{page.name}-{mark or 'quick'}"
                yield pytest.param(code_of(page, kind, {None, mark}), marks=tier, id=name)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """The data is both here and in examples/data."""
    for folder in (tmp_path, tmp_path / "examples" / "data"):
        shutil.copytree(ROOT / "examples" / "data", folder, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", list(cases("python")))
def test_python_blocks(code):
    Path("page.py").write_text(code, "utf-8")
    assert subprocess.call([sys.executable, "page.py"]) == 0


@pytest.mark.parametrize("code", list(cases("sh", "textfeed ")))
def test_commands(code):
    for line in re.findall(r"^textfeed (.*)", code.replace("\\\n", ""), re.M):
        assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    missing = [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "src/textfeed"))
    ]
    assert paths and not missing
