import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(example, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / example, *arguments], text=True)


def stored(home):
    return {path: path.stat().st_mtime_ns for path in home.glob("datasets/*/*")}


def test_quickstart():
    first, second = run("quickstart.py"), run("quickstart.py")
    assert "60 rows" in first and first.count("batch of") == 4
    assert second == first.replace("tokenized now", "from the cache") != first


@pytest.mark.slow
def test_the_sst2_classifier_learns_and_its_second_run_tokenizes_nothing(shared_data, home):
    pytest.importorskip("torch")
    first = run("sst2_classifier.py", shared_data / "glue" / "SST-2")
    assert "train: 67,349 rows, tokenized now" in first
    assert float(re.findall(r"dev accuracy ([\d.]+)%", first)[-1]) >= 78

    before = stored(home)
    second = run("sst2_classifier.py", shared_data / "glue" / "SST-2")
    assert second.count("from the cache") == 2
    assert stored(home) == before != {}
