import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from textfeed.cli import main

EXAMPLE_DATA = Path(__file__).resolve().parents[2] / "examples" / "data"


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def summary(self):
        pairs = (line.partition("  ") for line in self.out.splitlines())
        return {name: value.strip() for name, _, value in pairs}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with the example data, and checks its exit status."""
    shutil.copytree(EXAMPLE_DATA, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        result = Result(main(shlex.split(line)), *capsys.readouterr())
        assert result.code == code, result
        return result

    return run
