import collections
import csv
import json
import random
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


def test_t5_knows_the_corrupted_spans_as_those_of_its_pretraining(shared_data):
    pytest.importorskip("transformers")
    output = output_of("t5_span_corruption.py", shared_data / "iliad" / "butler.txt", "--steps", "3")
    losses = re.findall(r"loss (\S+) on 104 tokens", output)  # Four lines of 19 hidden tokens in 6 spans.
    assert len(losses) == 3 and max(map(float, losses)) < 6  # Guessing would give 10.4.


def test_multiple_choice_learns_which_sentence_follows_from_a_premise(tmp_path, shared_data):
    pytest.importorskip("transformers")
    hypotheses, rng, rows = collections.defaultdict(dict), random.Random(0), []
    for row in map(json.loads, (shared_data / "snli" / "snli_1.0_dev.jsonl").read_text().splitlines()):
        hypotheses[row["sentence1"]][row["gold_label"]] = row["sentence2"]
    for premise, by_label in hypotheses.items():
        if by_label.keys() == {"entailment", "neutral", "contradiction"}:
            order = rng.sample(sorted(by_label), 3)
            rows.append([premise, *map(by_label.get, order), order.index("entailment")])
    for name, part in {"train.csv": rows[:320], "dev.csv": rows[320:420]}.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([["startphrase", "ending0", "ending1", "ending2", "label"], *part])
    output = output_of("multiple_choice.py", tmp_path / "train.csv", tmp_path / "dev.csv")
    assert float(output.split()[-1]) > 0.55  # Guessing would give a third.
