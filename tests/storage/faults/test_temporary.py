"""What builds with `cache=False`, and training runs, leave behind."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import textfeed
from textfeed import Build, Text
from textfeed.cli import main

HOLDER = """
import textfeed
data = textfeed.read([{"text": "a"}]).encode(textfeed.Build(cache=False), text=textfeed.Text())
print(data.report.folder, flush=True)
input()
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (root := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(root))
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    return root


def build():
    return textfeed.read([{"text": "b"}]).encode(Build(cache=False), text=Text())


def holding():
    return subprocess.Popen([sys.executable, "-c", HOLDER], stdin=-1, stdout=-1, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("later", [build, lambda: main(["cache", "prune"])], ids=["build", "prune"])
def test_a_later_run_removes_the_folders_of_the_dead_alone(root, later):
    (foreign := root / "textfeed-notes").mkdir()
    with holding() as dead, holding() as living:
        gone, kept = (Path(each.stdout.readline().strip()) for each in (dead, living))
        dead.terminate()
        dead.wait()
        assert gone.exists()
        later()
        assert not gone.parent.exists() and kept.exists() and foreign.exists()
        living.communicate("\n")
    assert not kept.parent.exists()


def test_builds_go_on_after_the_system_cleared_its_temporary_files():
    shutil.rmtree(build().report.folder.parent)
    assert len(build()) == 1


def test_a_later_run_removes_the_checkpoint_that_a_killed_one_was_saving(root, tmp_path):
    saver = """
import os, pathlib, sys
from textfeed.training.model_dir import ModelDir
with ModelDir(pathlib.Path(sys.argv[1])).saving(1, {}, keep=1) as local:
    (local / "weights").touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", saver, tmp_path / "run"], check=True)
    assert list(root.rglob("weights"))
    build()
    assert not list(root.rglob("weights"))
