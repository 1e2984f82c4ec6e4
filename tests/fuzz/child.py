"""Kernels check no bounds and a refusal may come too late, so these tests run in a child with caps."""

import subprocess
import sys
from pathlib import Path

import pytest

# Private memory, which leaves out mapped files and libraries.
CAPS = """
import gc, resource
gc.set_threshold(700)  # As users have it.
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
"""


def run_capped(code, *arguments, memory=2 << 30, seconds=60):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")
    program = CAPS.format(memory=memory, seconds=seconds) + code
    command = [sys.executable, "-X", "faulthandler", "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-8000:]
    return done.stdout
