"""A model and its optimizer on Accelerate's devices: a training step, an evaluation, saving and loading."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import accelerate
import numpy as np
import safetensors.torch
import torch

from textfeed.batching.frameworks import moved
from textfeed.errors import DamagedError, UsageError
from textfeed.planning.permutation import key_for
from textfeed.training import models
from textfeed.training.experiments import ExperimentConfig
from textfeed.training.model_dir import ModelDir
from textfeed.training.objectives import Arrays, Measures, objective_of
from textfeed.training.optimization_config import AdamWeightDecayConfig, SGDConfig

_OPTIMIZER = "optimizer.safetensors"


class Learner:
    def __init__(self, config: ExperimentConfig, accelerator: Any, say: Callable[[str], None]) -> None:
        self.accelerator, self.step = accelerator, 0
        self._seed = config.task.train_data.seed or 0
        self._parts = config.trainer.gradient_accumulation_steps
        self._optimization = config.trainer.optimizer_config
        self._schedule = self._optimization.schedule(max(config.trainer.train_steps, 1))
        self._reseed("weights")
        self.objective = objective_of(config.task, say)
        self._network = accelerator.prepare(self.objective)
        self._optimizer = accelerator.prepare(
            _optimizer(self._optimization.optimizer.chosen, self.objective, accelerator.device)
        )
        self._totals: dict[str, Any] = {}

    def _reseed(self, *stage: str | int) -> None:
        accelerate.utils.set_seed(key_for(self._seed, *stage) % (1 << 32))

    def _tensors(self, inputs: Arrays) -> dict[str, Any]:
        device = self.accelerator.device
        return {key: moved(torch.from_numpy(value), device, True) for key, value in inputs.items()}

    def _all_reduced(self, measures: Measures) -> Any:
        """The sums and counts over all ranks."""
        pairs = torch.stack(
            [torch.stack([total.detach().float(), count.float()]) for total, count in measures.values()]
        )
        return self.accelerator.reduce(pairs, "sum")

    def train(self, batch: Arrays) -> None:
        accelerator = self.accelerator
        # Seeding dropout from the step and the rank means that checkpoints need no RNG state.
        self._reseed("dropout", self.step, accelerator.process_index)
        self._network.train()
        count = min(self._parts, len(batch["input_mask"]))
        lines = {key: np.array_split(value, count) for key, value in batch.items()}
        parts = [self.objective.inputs({key: each[at] for key, each in lines.items()}) for at in range(count)]
        own = np.array([self.objective.terms(part) for part in parts], np.float32).sum(axis=0)
        terms = accelerator.reduce(self._tensors({"": own})[""], "sum").clamp(min=1e-6)
        sums: Measures = {}
        for part in parts:
            with contextlib.nullcontext() if part is parts[-1] else accelerator.no_sync(self._network):
                measures, _ = self._network(**self._tensors(part))
                # Divide by the global count, and undo the averaging over ranks, so all terms weigh the same.
                means = (measures[name][0] / terms[at] for at, name in enumerate(self.objective.losses))
                accelerator.backward(sum(means) * accelerator.num_processes)
            for name, (total, number) in measures.items():
                before = sums.get(name, (0, 0))
                sums[name] = before[0] + total.detach(), before[1] + number
        overall = dict(zip(sums, self._all_reduced(sums), strict=True))
        self._clip()
        for group in self._optimizer.param_groups:
            group["lr"] = self._schedule(self.step)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        self._totals = {name: self._totals.get(name, 0) + pair for name, pair in overall.items()}

    def _clip(self) -> None:
        chosen, weights = self._optimization.optimizer.chosen, list(self.objective.parameters())
        norms = [
            each for each in (chosen.get("gradient_clip_norm"), chosen.global_clipnorm) if each and each > 0
        ]
        if norms:
            self.accelerator.clip_grad_norm_(weights, min(norms))
        elif chosen.clipnorm or chosen.clipvalue:
            self.accelerator.unscale_gradients()
        if chosen.clipvalue:
            torch.nn.utils.clip_grad_value_(weights, chosen.clipvalue)
        for weight in weights if chosen.clipnorm else ():
            torch.nn.utils.clip_grad_norm_(weight, chosen.clipnorm)

    def _means(self, totals: Mapping[str, Any], loss: str) -> dict[str, float]:
        means = {name: float(total) / (float(count) or 1) for name, (total, count) in totals.items()}
        return {loss: sum(means.get(name, 0) for name in self.objective.losses)} | means

    def take_means(self) -> dict[str, float]:
        """The mean metrics of the steps since the last call. This synchronizes with the device."""
        totals, self._totals = self._totals, {}
        return self._means(totals, "training_loss") | {"learning_rate": self._schedule(self.step - 1)}

    def evaluate(self, batches: Iterable[Arrays]) -> dict[str, float]:
        self._network.eval()
        totals: Counter[str] = Counter()
        outputs = []
        # A rank's part of the last batch may be empty, so results are gathered only after the loop.
        for batch in filter(lambda batch: len(batch["input_mask"]), batches):
            inputs = self.objective.inputs(batch)
            with torch.no_grad(), self.accelerator.autocast():
                measures, logits = self.objective(**self._tensors(inputs))
            for name, pair in measures.items():
                totals[name] += np.array([float(each) for each in pair])
            outputs += [] if logits is None else [(logits.cpu().numpy(), inputs["labels"])]
        totals, of_ranks = Counter(), accelerate.utils.gather_object([(dict(totals), outputs)])
        for of_rank, _ in of_ranks:
            totals.update(of_rank)
        outputs = [each for _, of_rank in of_ranks for each in of_rank]
        scores = self.objective.scores(*map(np.concatenate, zip(*outputs, strict=True))) if outputs else {}
        return self._means(totals, "validation_loss") | scores

    # Checkpoints

    def state(self) -> dict[str, Any]:
        scaler = self.accelerator.scaler
        return {
            "step": self.step,
            "optimizer": self._optimization.optimizer.type,
            "scaler": scaler and scaler.state_dict(),
        }

    def save(self, folder: Path, *, with_optimizer: bool) -> None:
        self.objective.model.save_pretrained(folder)
        if with_optimizer:
            tensors = {
                f"{name}/{part}": tensor.cpu()
                for name, weight in self.objective.model.named_parameters()
                for part, tensor in self._optimizer.state.get(weight, {}).items()
            }
            safetensors.torch.save_file(tensors, folder / _OPTIMIZER)

    def load_weights(self, checkpoint: ModelDir) -> None:
        model = self.objective.model
        with checkpoint.fetched(models.MODEL_FILES) as folder:
            saved, new = models.load(type(model), model.config, folder, str(checkpoint))
            if new:
                raise UsageError(
                    f"{checkpoint} is of another model: it lacks {min(new)}. Choose a new model_dir"
                )
            model.load_state_dict(saved.state_dict())
        for layer in model.modules():
            if isinstance(layer, torch.nn.LayerNorm):
                layer.eps = saved.config.layer_norm_eps
        self.step = checkpoint.state()["step"]

    def load_optimizer(self, checkpoint: ModelDir) -> None:
        state = checkpoint.state()
        if state["optimizer"] != self._optimization.optimizer.type:
            raise UsageError(
                f"{checkpoint} was trained with {state['optimizer']}; keep that, or choose a new model_dir"
            )
        names = {weight: name for name, weight in self.objective.model.named_parameters()}
        weights = (weight for group in self._optimizer.param_groups for weight in group["params"])
        indices = {names[weight]: index for index, weight in enumerate(weights)}
        states: dict[int, dict[str, Any]] = {}
        with checkpoint.fetched(re.escape(_OPTIMIZER)) as folder:
            try:
                for key, tensor in safetensors.torch.load_file(folder / _OPTIMIZER).items():
                    name, _, part = key.partition("/")
                    states.setdefault(indices[name], {})[part] = tensor.clone()
            except (safetensors.SafetensorError, FileNotFoundError, KeyError) as error:
                raise DamagedError(f"{checkpoint}/{_OPTIMIZER} is missing or damaged: {error}") from None
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])


def _optimizer(config: Any, objective: Any, device: Any) -> Any:
    weights = dict(objective.model.named_parameters())
    if isinstance(config, SGDConfig):
        nesterov = config.nesterov and config.momentum > 0
        return torch.optim.SGD(weights.values(), momentum=config.momentum, nesterov=nesterov)
    decayed: set[str] = set()
    if isinstance(config, AdamWeightDecayConfig):
        decayed = weights.keys() - _matching(config.exclude_from_weight_decay, weights)
        decayed |= _matching(config.include_in_weight_decay, weights)
    rate = config.get("weight_decay_rate", 0.0)
    groups = [
        {"params": [weight for name, weight in weights.items() if name in decayed], "weight_decay": rate},
        {"params": [weight for name, weight in weights.items() if name not in decayed], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(
        groups,
        betas=(float(config.beta_1), float(config.beta_2)),
        eps=config.epsilon,
        amsgrad=config.amsgrad,
        fused=device.type in ("cpu", "cuda"),
    )


def _matching(patterns: Iterable[str] | None, names: Iterable[str]) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns or ():
        try:
            found = {name for name in names if re.search(pattern.replace("layer_norm", "LayerNorm"), name)}
        except re.error as error:
            raise UsageError(
                f"the weight decay pattern {pattern!r} is not a regular expression: {error}"
            ) from None
        if not found:
            raise UsageError(f"the weight decay pattern {pattern!r} matches no weight, such as {min(names)}")
        matched |= found
    return matched
