"""The benchmark command on a tiny corpus, with whichever peers are installed. No test looks at a time."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(autouse=True)
def benchmarks_on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def corpus(tmp_path):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdeÉßж語'.,", k=chance.randint(1, 6))) for _ in range(300)]

    def text(longest):
        return " ".join(chance.choices(words, k=chance.randint(1, longest)))

    pairs = [{"premise": text(12), "hypothesis": text(6), "label": chance.choice("xyz")} for _ in range(300)]
    files = {
        "en.txt": [text(30) for _ in range(300)],
        "nli.jsonl": map(json.dumps, pairs),
        "lm.jsonl": [json.dumps({"text": text(300)}) for _ in range(100)],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    return tmp_path


def run_command(corpus, *arguments):
    output = corpus / "report.json"
    command = [sys.executable, "-m", "benchmarks", corpus, *arguments, "--runs", "1", "--json", output]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, json.loads(output.read_text("utf-8"))["jobs"]


@pytest.mark.slow
def test_jobs_run_and_agree_with_their_peers(corpus):
    names = ["words", "wordpiece", "wordpiece-multi", "batches", "fill", "scale"]
    text, jobs = run_command(corpus, *names, "--rows", "200", "--peers", "polars,tokenizers,numpy")

    assert "multi.txt is not there" in jobs.pop("wordpiece-multi")["skipped"]
    assert all(job["targets"] for job in jobs.values())
    for name in ("words", "wordpiece", "batches"):
        assert len({run["digest"] for side in jobs[name]["sides"] for run in side["runs"]}) == 1
    assert "times as fast as NumPy by hand" in text
    assert "times as fast as tokenizers (" in text
    assert "not among --peers" in text
    for side in jobs["fill"]["sides"]:
        assert side["figures"]["fill %"] <= side["figures"]["bound %"] <= 100


@pytest.mark.slow
def test_repeated_text_is_labelled(corpus):
    text, jobs = run_command(corpus, "words", "--repeat", "3", "--peers", "none")
    assert "REPEATED 3 times" in text
    assert jobs["words"]["input MB"] == 3 * (corpus / "nli.jsonl").stat().st_size / 1e6


def test_a_ratio_needs_equal_results(tmp_path):
    from benchmarks.job import Job, Ratio, Side
    from benchmarks.runner import Measured
    from benchmarks.verdicts import judge

    digests = {"textfeed": "a", "same": "a", "other": "b"}
    measured = [
        Measured(Side(name, print), [{"seconds": 1 if name == "textfeed" else 3, "digest": digest}])
        for name, digest in digests.items()
    ]
    job = Job("", tmp_path, "s", [], [Ratio("same", 2, 4), Ratio("other", 2), Ratio("absent", 2)])
    same, other = judge(job, measured)
    assert (same.value, same.meets(same.must), same.meets(same.goal)) == (3, True, False)
    assert (other.value, other.meets(other.must)) == (None, None)


def test_a_missing_peer_is_named_and_skipped(tmp_path):
    from benchmarks.job import Job, Side
    from benchmarks.runner import measure

    job = Job("", tmp_path, "s", [Side("peer", print, peer="no-such-library")])
    (measured,) = measure(job, 1, None, tmp_path)
    assert measured.skipped == "not installed: no-such-library"


@pytest.mark.parametrize(
    ("lengths", "fewest"),
    [([], 0), ([5, 5, 5], 2), ([6, 6, 6], 3), ([6, 6, 4, 4], 2), ([7, 7, 7, 4, 4], 4)],
)
def test_bound_on_packing(lengths, fewest):
    from benchmarks.jobs.fill import fewest_sequences

    assert fewest_sequences(np.array(lengths, np.int64), 10) == fewest
