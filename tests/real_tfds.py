"""Runs a function beside real TFDS. That looks for Google's storage by itself, so it gets loopback alone."""

import importlib
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def answer_of(function, question, work):
    """The result of `function(tensorflow_datasets, question, work)` in another process, through JSON."""
    import pytest

    if not all(map(importlib.util.find_spec, ("tensorflow", "tensorflow_datasets"))):
        pytest.skip("tensorflow and tensorflow-datasets are not both installed")
    if (
        not shutil.which("unshare")
        or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    ):
        pytest.skip("TFDS may only run with loopback alone, and `unshare` cannot make such a network here")
    (work / "question.json").write_text(json.dumps(question))
    command = [*LOOPBACK_ONLY, sys.executable, "-m", __name__, function.__module__, function.__name__, work]
    # TFDS reads its folder once, at import, and the default is in the user's home.
    environment = os.environ | {"NO_GCE_CHECK": "true", "TFDS_DATA_DIR": str(work / "theirs")}
    root = Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((work / "answer.json").read_text())


def plain(value):
    """Arrays as lists and bytes as text, as JSON has them."""
    return json.loads(
        json.dumps(value, default=lambda each: each.decode() if isinstance(each, bytes) else each.tolist())
    )


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit("this must run in a network namespace with loopback alone")
    import tensorflow_datasets

    tensorflow_datasets.core.utils.gcs_utils._is_gcs_disabled = True
    module, name, work = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    question = json.loads((work / "question.json").read_text())
    answer = getattr(importlib.import_module(module), name)(tensorflow_datasets, question, work)
    (work / "answer.json").write_text(json.dumps(plain(answer)))
