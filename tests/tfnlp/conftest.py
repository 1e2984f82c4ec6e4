import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.runner import LOOPBACK_ONLY


@pytest.fixture(scope="session")
def run_with_tf_nlp():
    """Runs a script of this folder, cut off from the network."""
    if not all(map(importlib.util.find_spec, ["official", "tensorflow_text"])):
        pytest.skip("tf-models-official is not installed")
    if not shutil.which("unshare") or subprocess.call([*LOOPBACK_ONLY, "true"]):
        pytest.skip("TF-NLP may only run with loopback alone")

    def run(script, *arguments, **options):
        command = [*LOOPBACK_ONLY, sys.executable, Path(__file__).with_name(script), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr[-4000:]

    return run
