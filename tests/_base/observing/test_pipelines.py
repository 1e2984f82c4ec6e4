"""Whatever its functions do, a program gives what plain Python gives: cold, warm and without a cache."""

import json
import subprocess
import sys

import pytest

from tests._base.observing import pipelines


@pytest.mark.parametrize("tier", ["quick", pytest.param("slow", marks=pytest.mark.slow)])
def test_random_pipelines_equal_plain_python(tier, tmp_path, home):
    def run(mode, world):
        command = [sys.executable, pipelines.__file__, mode, str(world), tier]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    expected = [run("plain", world) for world in (0, 1)]
    entries = []
    for mode, world in [("uncached", 0), ("cached", 0), ("cached", 0), ("cached", 1)]:
        for number, (given, right) in enumerate(zip(run(mode, world), expected[world], strict=True)):
            assert given == right, (mode, world, number)
        entries.append(len(list(home.glob("datasets/*/manifest.json"))))
    assert entries[0] < entries[1] == entries[2] < entries[3]
