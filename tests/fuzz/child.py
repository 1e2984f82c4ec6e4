"""Kernels check no bounds and a refusal may come too late, so these tests run in a child with caps."""

import subprocess
import sys
from pathlib import Path

import pytest

# The memory is private memory, which leaves out mapped files and libraries. The seconds are user time.
# System time gets more room: in a virtual machine, fresh pages cost five times as much in some runs.
CAPS = """
import gc, resource, signal
gc.set_threshold(700)  # As users have it.
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
signal.setitimer(signal.ITIMER_VIRTUAL, {seconds})
resource.setrlimit(resource.RLIMIT_CPU, (3 * {seconds}, 3 * {seconds}))
"""


def run_capped(code, *arguments, memory=2 << 30, seconds=60):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")
    program = CAPS.format(memory=memory, seconds=seconds) + code
    command = [sys.executable, "-X", "faulthandler", "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-8000:]
    return done.stdout
