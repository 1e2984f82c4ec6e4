import sys

import pytest

from tests.storage.build.ray.test_cluster import run_apart  # noqa: F401

pytestmark = pytest.mark.slow

ONE_MORE_FILE = """
import gzip, json, os, pathlib, random, sys, textfeed
os.chdir(sys.argv[1])

def write(name, number):
    noise = random.Random(number).randbytes
    rows = ({"text": noise(8).hex() + f" w{at % 50}" * (at % 5)} for at in range(8000 + number))
    pathlib.Path(name).write_bytes(gzip.compress("".join(json.dumps(row) + "\\n" for row in rows).encode()))

def steps(build):
    kept = textfeed.read("*.jsonl.gz").filter(lambda row: " " in row["text"], build)
    mapped = kept.map(lambda row: {"text": row["text"].upper()}, build)
    return kept, mapped, mapped.encode(build, text=textfeed.Text("split", min_freq=2))

for number in range(1, 5):
    write(f"{number}.jsonl.gz", number)
steps(on_ray := textfeed.Build(executor="ray", workers=2, cache="cache"))
write("0.jsonl.gz", 0)
for found, cold in zip(steps(on_ray), steps(textfeed.Build(cache=False))):
    assert found.to_arrow() == cold.to_arrow()
    files = list(found.report.folder.glob("words-*")) or found.report.folder.glob("shard-*")
    print(sorted(file.stat().st_nlink for file in files))
"""


def test_a_cluster_works_only_on_the_new_file(run_apart, tmp_path):  # noqa: F811
    (tmp_path / "ray_bootstrap_config.yaml").touch()  # In HOME, it keeps Ray from looking for a cloud.
    assert (
        run_apart(sys.executable, "-c", ONE_MORE_FILE, tmp_path).splitlines()[-3:] == ["[1, 2, 2, 2, 2]"] * 3
    )
