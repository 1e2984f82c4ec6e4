"""A new format takes one module and one line in the registry."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textfeed
from textfeed.reading import FORMATS, check_options
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.registry import reader_for
from textfeed.reading.options import Options

LINE = '    Format("toml", ".toml", _FILE, "toml:Toml"),\n'
MODULE = """
import tomllib

from textfeed.reading.formats.table_reader import TableReader
from textfeed.reading.tables.values import table_from_rows


class Toml(TableReader):
    def batches(self, file, chunk_bytes):
        with file.open() as stored:
            content = b"".join(iter(file.unpacked(stored).read, b""))
        for batch in table_from_rows(tomllib.loads(content.decode())["rows"]).to_batches():
            yield batch, 1.0
"""
PROGRAM = """
import gzip, pathlib, textfeed

pathlib.Path("b.toml.gz").write_bytes(gzip.compress(pathlib.Path("a.toml").read_bytes()))
print(list(textfeed.read(["a.toml", "b.toml.gz"], columns={"number": "n"})))
for wrong in (lambda: textfeed.read("a.toml", delimiter=","), lambda: len(textfeed.read("bad.toml"))):
    try:
        wrong()
    except textfeed.TextfeedError as error:
        print(error)
"""


def test_a_format_is_one_file_and_one_line(tmp_path, write):
    package = shutil.copytree(Path(textfeed.__file__).parent, tmp_path / "src" / "textfeed")
    (package / "reading/formats/toml.py").write_text(MODULE)
    registry = package / "reading/formats/registry.py"
    registry.write_text(registry.read_text().replace("_FORMATS = [\n", f"_FORMATS = [\n{LINE}"))
    for name in ("a.toml", "a.data"):
        write(name, 'rows = [{text = "first row", n = 1}, {text = "second row", n = 2}]')
    write("bad.toml", "rows = [{n = 1}, {n = 2024-03-01}]")

    def run(*arguments):
        variables = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, *arguments], env=variables, text=True)

    rows, refusal, fault = run("-c", PROGRAM).splitlines()
    assert rows == str([{"number": 1}, {"number": 2}] * 2)
    assert refusal.startswith("delimiter= does not apply to toml input")
    assert fault.startswith("bad.toml, row 2: in the column 'n'")
    run("-m", "textfeed", "prepare", "a.data", "--format", "toml", "--text", "text", "-o", "out")
    saved = textfeed.open("out")
    assert [saved.features["text"].decode(ids) for ids in saved["text"]] == ["first row", "second row"]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_has_a_reader_and_is_documented(name):
    assert isinstance(reader_for(check_options(name, {})), Reader)
    assert f'`"{name}"`' in textfeed.read.__doc__


def test_read_has_an_argument_for_each_option():
    others = {"data", "label", "storage_options", "version", "depends_on", "build"}
    assert inspect.signature(textfeed.read).parameters.keys() - others == set(Options._fields) - {"by_suffix"}


def test_a_bug_in_a_reader_is_not_blamed_on_the_file(monkeypatch, write):
    monkeypatch.setattr("textfeed.reading.formats.arrow.reader._seekable", lambda file: file.mistyped)
    with pytest.raises(AttributeError, match="mistyped"):
        len(textfeed.read(write("a.parquet", "")))
