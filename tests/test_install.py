"""textfeed installs with only its declared dependencies, and works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("textfeed-*.whl"))


def test_an_installed_copy_runs_the_main_job(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(program, *arguments):
        return subprocess.check_output([programs / program, *arguments], cwd=tmp_path, text=True)

    run("python", "-m", "pip", "install", "--quiet", "--no-compile", wheel(tmp_path))
    installed = {each["name"] for each in json.loads(run("python", "-m", "pip", "list", "--format=json"))}
    assert not installed & {"jax", "tensorflow", "torch", "transformers"}
    package = Path(run("python", "-c", "import textfeed; print(textfeed.__file__)").strip()).parent
    assert package.resolve().is_relative_to(tmp_path.resolve()) and (package / "py.typed").exists()

    assert run("python", "examples/quickstart.py").count("batch of") == 4
    arguments = ["examples/data/train.jsonl", "--tokenizer=basic_english", "--min-freq=2", "--output=out"]
    assert " hit\n" in run("textfeed", "prepare", *arguments)
    assert "text_lengths" in run("textfeed", "peek", "out", "--batch-size=2")

    if (ROOT / ".git").exists():  # What is committed is enough, too.
        run("python", "-m", "pip", "uninstall", "--quiet", "--yes", "textfeed")
        run("python", "-m", "pip", "install", "--quiet", "--no-compile", f"git+{ROOT.as_uri()}")
        assert run("python", "examples/quickstart.py").count("batch of") == 4
        assert " hit\n" in run("textfeed", "prepare", *arguments[:-1], "--output=again")
