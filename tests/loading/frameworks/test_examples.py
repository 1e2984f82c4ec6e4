import json
import re
import subprocess
import sys

import pytest

from tests.paths import ROOT

pytestmark = pytest.mark.slow


def output_of(example, *arguments):
    script = ROOT / "examples" / example
    return subprocess.run(
        [sys.executable, script, *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def write_rows(path, count):
    rows = (
        {"text": f"w{row % 2} w{2 + row % 7} w{9 + row % 5}", "label": "ab"[row % 2]} for row in range(count)
    )
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_packed_gpt2_learns_and_goes_on_from_its_checkpoint(tmp_path, tokenizer):
    pytest.importorskip("transformers")
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    arguments = [write_rows(tmp_path / "corpus.jsonl", 600), "--tokenizer", tmp_path / "tokenizer.json"]
    arguments += ["--checkpoint", tmp_path / "run.pt", "--epochs"]
    first, second = (
        dict(re.findall(r"epoch (\d): loss (\S+)", output_of("packed_gpt2.py", *arguments, epochs)))
        for epochs in "13"
    )
    assert (list(first), list(second)) == (["0"], ["1", "2"])
    assert float(second["2"]) < float(second["1"]) < float(first["0"])


def test_keras_classifier_learns(tmp_path):
    pytest.importorskip("tensorflow")
    files = write_rows(tmp_path / "train.jsonl", 600), write_rows(tmp_path / "dev.jsonl", 70)
    assert output_of("keras_classifier.py", *files).endswith("accuracy 1.000\n")
