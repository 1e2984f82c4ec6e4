"""Trains, evaluates and predicts. Further arguments are checkpoints to resume from."""

import sys

import numpy as np
import torch
import transformers
from common import documents, folder, name, report, tiny_gpt2

from textfeed import Loader
from textfeed.interop.transformers import Trainer
from textfeed.tasks import CausalLM


class Recording(Trainer):
    def compute_loss(self, model, inputs, *rest, **options):
        if model.training:
            self.rows.extend(inputs.rows[inputs.rows >= 0].tolist())
            self.steps += 1
            assert inputs.get("use_cache", False) is False and ("use_cache" in inputs) == self.is_packed
        return super().compute_loss(model, inputs, *rest, **options)


def trainer_for(model, loader, run, compute_metrics=None, **arguments):
    defaults = {
        "use_cpu": True,
        "optim": "sgd",
        "learning_rate": 0.1,
        "logging_steps": 1,
        "disable_tqdm": True,
    }
    arguments = transformers.TrainingArguments(folder / run, **(defaults | arguments))
    trainer = Recording(model, arguments, train_dataset=loader, compute_metrics=compute_metrics)
    trainer.rows, trainer.steps, trainer.is_packed = [], 0, isinstance(loader.task, CausalLM)
    return trainer


def losses_of(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def language_model(checkpoint=None, **arguments):
    task = CausalLM("text", 16, packing="best_fit")
    loader = Loader(documents, global_batch_size=4, shuffle=True, task=task, to="torch")
    options = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "save_steps": 1} | arguments
    trainer = trainer_for(tiny_gpt2(), loader, name, **options)
    trainer.train(checkpoint and str(folder / checkpoint))
    loss = trainer.evaluate(loader)["eval_loss"]
    report(
        run=checkpoint or "whole",
        losses=losses_of(trainer),
        rows=trainer.rows,
        steps=trainer.steps,
        eval_loss=loss,
    )


class Classifier(torch.nn.Module):
    """Its loss is the mean over its own lines. As a regression, it cannot tell filler by the label."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.scores = torch.nn.Embedding(32, 1)

    def forward(self, text, text_lengths, label, name):
        logits = self.scores(text[:, 0])
        return {"loss": torch.nn.functional.mse_loss(logits[:, 0], label.float()), "logits": logits}


def classifier():
    budget = 48 // Loader(documents, 1).world_size
    loaders = (
        Loader(documents, max_tokens=budget, shuffle=True, seed=seed, to="torch") for seed in range(99)
    )
    uneven = next(each for each in loaders if len(each.at_epoch(1)) > len(each))
    trainer = trainer_for(Classifier(), uneven, "uneven", num_train_epochs=4, save_strategy="no")
    trainer.train()
    report(run="uneven", rows=trainer.rows)

    def metrics(given):
        return {
            "rows": len(given.label_ids),
            "error": np.mean((given.predictions[:, 0] - given.label_ids) ** 2),
        }

    # 41 rows leave the second rank only filler in an epoch's last step.
    loader = Loader(documents, global_batch_size=4, shuffle=True, bucket=True, to="torch")
    trainer = trainer_for(Classifier(), loader, "classifier", metrics, max_steps=14, save_strategy="no")
    trainer.train()
    output = trainer.predict(loader)
    report(run="classifier", losses=losses_of(trainer), labels=output.label_ids.tolist(), **output.metrics)


language_model()
for checkpoint in sys.argv[4:]:
    language_model(checkpoint, save_strategy="no")
classifier()
