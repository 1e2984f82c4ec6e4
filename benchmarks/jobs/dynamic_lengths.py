"""Training speed with dynamic lengths against fixed padding, through `textfeed train`, on the same records.

The model is small enough for a CPU. TEXTFEED_BENCHMARK_TRAIN takes a `--params_override` for both sides,
which sets its size, the batch, the precision and `trainer.train_steps`. A first quarter is not timed.
"""

import json
import os
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.masked import PREDICTIONS, UNCASED, WIDTH

FIXED = "textfeed, fixed padding"
SMALL = {
    "task": {
        "model": {
            "encoder": {
                "bert": {
                    "hidden_size": 256,
                    "num_layers": 4,
                    "num_attention_heads": 4,
                    "intermediate_size": 1024,
                }
            }
        },
        "train_data": {"global_batch_size": 4},
    },
    "trainer": {"train_steps": 60},
}


def job(corpus: Corpus) -> Job:
    needs = ["torch", "transformers", "accelerate"]
    sides = [
        Side(OURS, train, {"experiment": "bert/pretraining_dynamic"}, needs=needs, setups=[save_records]),
        Side(FIXED, train, {"experiment": "bert/pretraining"}, needs=needs, setups=[save_records]),
    ]
    options = {
        "tokenizer": corpus.tokenizer(UNCASED),
        "override": os.environ.get("TEXTFEED_BENCHMARK_TRAIN", ""),
    }
    title = f"Pretraining on records of up to {WIDTH} tokens, in TF-NLP's four buckets"
    return Job(title, corpus.file("docs.txt"), "examples/s", sides, [Ratio(FIXED)], options)


def save_records(run: Run) -> None:
    import textfeed
    from textfeed.cli import main

    tokens = textfeed.Text(run.options["tokenizer"]).vocab.tokens
    (vocab := run.kept / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")
    flags = {
        "input_file": run.file,
        "output_file": run.kept / "records",
        "vocab_file": vocab,
        "dupe_factor": 1,
    }
    flags |= {"max_seq_length": WIDTH, "max_predictions_per_seq": PREDICTIONS}
    if main(["create-pretraining-data", *(f"--{name}={value}" for name, value in flags.items())]):
        raise RuntimeError("the records could not be made")


def train(run: Run, experiment: str) -> dict[str, Any]:
    from textfeed.tfnlp import get_data_loader
    from textfeed.training.overrides import parse_configuration
    from textfeed.training.run import run_experiment

    config = parse_configuration(experiment, [], [SMALL, run.options["override"]])
    data, trainer = config.task.train_data, config.trainer
    data.input_path = str(run.kept / "records")
    trainer.summary_interval = quarter = max(trainer.train_steps // 4, 1)
    trainer.train_steps = trainer.checkpoint_interval = trainer.steps_per_loop = 4 * quarter
    run_experiment(config, "train", str(run.scratch / "model"))
    run.stop()
    _, *timed = map(json.loads, Path(run.scratch, "model", "train", "metrics.jsonl").read_text().splitlines())
    batches = zip(get_data_loader(data).load(to="numpy"), range(4 * quarter), strict=False)
    masks = [batch["input_mask"] for batch, step in batches if step >= quarter]
    return {
        "seconds": sum(quarter / row["steps_per_second"] for row in timed),
        "amount": (examples := sum(map(len, masks))),
        "mean width": sum(mask.size for mask in masks) / examples,
        "mean length": sum(int(mask.sum()) for mask in masks) / examples,
        "last loss": timed[-1]["training_loss"],
        "digest": str(examples),
    }


JOBS = {"dynamic-lengths": job}
