"""An open dataset takes no file descriptor of its own, and pruning still passes over it."""

import os
import subprocess
import sys

import pytest

import textfeed
from tests.fuzz.child import run_capped
from textfeed.storage.cache.entries import Cache

MANY = """
import resource, shutil, subprocess, sys, textfeed
from textfeed._base.files import home
from textfeed.storage.cache.entries import Cache
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
def make(number):
    return textfeed.read([{"text": "a " * number}]).encode(text=textfeed.Text())
def prune():
    subprocess.run([sys.executable, "-m", "textfeed", "cache", "prune", "--all"], capture_output=True)
    print(len(Cache(home()).entries()))
cached = [make(number) for number in range(100)]
cached[1].save(sys.argv[1])
saved = [textfeed.open(sys.argv[1]) for _ in range(2000)]
print(sum(len(each[0]["text"]) for each in saved))
again = [make(number) for number in range(30)]
prune()
del cached[:40]
prune()
print(sum(len(each[0]["text"]) for each in cached + again))
"""


def prune():
    subprocess.run([sys.executable, "-m", "textfeed", "cache", "prune", "--all"], check=True)


def test_case_69_thousands_of_datasets_open_under_a_limit_on_files(tmp_path):
    lengths = sum(range(30)) + sum(range(40, 100))
    assert run_capped(MANY, tmp_path / "saved").split() == ["2000", "100", "90", str(lengths)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_reader_keeps_the_entry_when_its_parent_lets_go(home):
    data = textfeed.read([{"text": "a"}]).encode(text=textfeed.Text())
    (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            os.close(to_child)
            os.write(to_parent, b"a")  # It has yet to read a row.
            os.read(from_parent, 1)
        finally:
            os._exit(0)
    try:
        os.close(to_parent)
        assert os.read(from_child, 1) == b"a"
        del data
        prune()
        assert len(Cache(home).entries()) == 1
    finally:
        for descriptor in (to_child, from_child, from_parent):
            os.close(descriptor)
        os.waitpid(child, 0)
    prune()
    assert not Cache(home).entries()
