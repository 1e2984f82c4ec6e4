import sys

import pytest

from tests.storage.build.ray.test_cluster import run_apart  # noqa: F401

pytestmark = pytest.mark.slow

PROGRAM = """
import random, sys, textfeed
from textfeed.cleaning.matches import ColumnsJob

rng = random.Random(0)
with open(sys.argv[1], "w") as file:
    file.writelines(" ".join(rng.choices(["a", "A", "bé", "中", "d"], k=5)) + "\\n" for _ in range(3000))

def cleaned(**options):
    build = textfeed.Build(chunk_bytes=10_000, **options)
    data = textfeed.read(sys.argv[1]).dedup("text", build)
    data = data.dedup("text", build, near=True, against=data[:20])
    data = data.decontaminate("text", build, against=textfeed.read([{"text": "d 中 d"}]))
    assert not data.report.hit
    return data["text"], *map(list, data.report.removed)

expected = cleaned(cache=False)
del ColumnsJob._step  # The nodes still have it.
assert all(expected) and cleaned(executor="ray") == expected
"""


def test_the_nodes_read_the_text_and_give_the_same_result(run_apart, tmp_path):  # noqa: F811
    run_apart(sys.executable, "-c", PROGRAM, tmp_path / "corpus.txt")
