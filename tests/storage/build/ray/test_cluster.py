"""Ray only ever runs with loopback alone here, among processes that end together."""

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.paths import ROOT

pytestmark = pytest.mark.slow

APART = [
    "unshare", "--net", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc",
    "sh", "-c", 'ip link set lo up && "$@"', "sh",
]  # fmt: skip


@pytest.fixture
def run_apart(tmp_path):
    if not importlib.util.find_spec("ray"):
        pytest.skip("ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*APART, "true"], capture_output=True).returncode:
        pytest.skip("Ray may only run with loopback alone, and `unshare` cannot make such a network here")

    def run(*command):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        with tempfile.TemporaryDirectory(prefix="ray") as short:
            environment |= {"RAY_TMPDIR": short, "HOME": str(tmp_path)}
            options = {"cwd": ROOT, "env": environment, "timeout": 600}
            done = subprocess.run([*APART, *command], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout[-12000:] + done.stderr[-4000:]
        return done.stdout

    return run


def test_on_two_nodes(run_apart, tmp_path, monkeypatch):
    with contextlib.suppress(OSError):  # The cluster has no network, so this is fetched beforehand.
        hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer_config.json")
        monkeypatch.setenv("SMOLLM3_TOKENIZER", hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json"))
    tests = Path(__file__).with_name("on_two_nodes.py")
    report = run_apart(sys.executable, "-m", "pytest", "-q", "-rs", f"--basetemp={tmp_path / 'tmp'}", tests)
    if skipped := re.findall("SKIPPED.*", report):
        pytest.skip(f"all passed, but for: {skipped}")


OWN_CLUSTER = """
import ray, signal, textfeed
signal.signal(signal.SIGTERM, lambda *_: print("our handler", end=" "))
words = textfeed.read([{"text": "b a b"}]).encode(textfeed.Build(executor="ray"), text=textfeed.Text())
signal.raise_signal(signal.SIGTERM)
print(ray.is_initialized(), words[0]["text"].tolist())
"""


STARTED_BY_A_THREAD = """
import concurrent.futures, textfeed
def encode(text):
    return textfeed.read([{"text": text}]).encode(textfeed.Build(executor="ray"), text=textfeed.Text())
with concurrent.futures.ThreadPoolExecutor() as threads:
    threads.submit(encode, "a").result()
print(encode("b a b")[0]["text"].tolist())
"""


def test_a_cluster_outlasts_the_thread_that_started_it(run_apart):
    """Several large files are hashed from threads, and so come to start the cluster."""
    assert run_apart(sys.executable, "-c", STARTED_BY_A_THREAD).splitlines()[-1] == "[2, 3, 2]"


def test_a_cluster_that_we_start_stays_on_loopback(run_apart, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg",
        "-o",
        tmp_path / "calls",
    ]
    printed = run_apart(*trace, sys.executable, "-c", OWN_CLUSTER)  # It ends when every process has.
    assert printed.splitlines()[-1] == "our handler True [2, 3, 2]"
    found = re.findall(r'sin6?_port=htons\((\d+)\).*?"([^"]*)"', (tmp_path / "calls").read_text())
    assert {"::ffff:127.0.0.1"} <= {host for _, host in found} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "53" not in {port for port, _ in found}  # A name server may be on loopback too.
