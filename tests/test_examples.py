import gzip
import json
import re
import socket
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
def test_a_run_on_two_processes_anneals_on_one(tmp_path):
    pytest.importorskip("torch")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        launcher.append(f"--master-port={free.getsockname()[1]}")
    checkpoint = f"--checkpoint={tmp_path / 'run.pt'}"
    first = subprocess.check_output([*launcher, EXAMPLES / "anneal.py", "main", checkpoint], text=True)
    second = run("anneal.py", "anneal", checkpoint)
    assert "source 'best' was added" in second and "seq_length changed from 16 to 32" in second
    (before,), after = (list(map(int, re.findall(r"(\d+) tokens", each))) for each in (first, second))
    assert (before, sum(after)) == (5 * 4 * 16, 5 * 4 * 16 + 5 * 2 * 32)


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


@pytest.mark.slow
def test_a_raw_corpus_becomes_a_model_and_a_second_run_builds_nothing(
    shared_data, home, tmp_path, monkeypatch
):
    import pyarrow as pa
    import pyarrow.csv

    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    words = (shared_data / "iliad" / "butler.txt").read_text("utf-8").split()
    texts = [" ".join(words[start : start + 100]) for start in range(0, 24_000, 100)]
    web = [*texts[:180], "Too short.", texts[0], texts[1].upper() + " again"]
    with gzip.open("web.jsonl.gz", "wt") as file:
        file.writelines(json.dumps({"text": each, "url": "a"}) + "\n" for each in web)
    with pa.CompressedOutputStream("books.csv.zst", "zstd") as file:
        pyarrow.csv.write_csv(pa.table({"text": texts[180:]}), file)
    Path("benchmark.jsonl").write_text(json.dumps({"question": texts[200][50:250]}))

    def output():
        return run("corpus_to_model.py", "web.jsonl.gz", "books.csv.zst", "benchmark.jsonl")

    first, before = output(), stored(home)
    assert "web: kept 180 of 183 rows" in first and "books: kept 59 of 60 rows" in first
    losses = list(map(float, re.findall(r"loss (\S+)", first)))
    assert losses[-1] < losses[0] - 1
    assert output() == first and stored(home) == before != {}
    assert len((EXAMPLES / "corpus_to_model.py").read_text().splitlines()) < 40
