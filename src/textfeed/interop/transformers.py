"""The `Trainer` of transformers, for Loaders in place of datasets. docs/frameworks.md has an example."""

from __future__ import annotations

import copy
import functools
import json
import math
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from accelerate import skip_first_batches
from accelerate.utils import recursively_apply

from textfeed._base.extras import require_tested
from textfeed._base.identity.annotations import signature_of
from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import BORDER_KEYS, FLAT_KEYS
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.interop.packing import check_packing, is_packed, probe_packing
from textfeed.loading import Loader
from textfeed.loading.resuming import resume

__all__ = ["Trainer", "check_packing"]

STATE_FILE = "textfeed_loader.json"


def _has_lines(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, torch.Tensor) and value.ndim > 0)


def _skip_unless_restored(batches: Any, *rest: Any, **options: Any) -> Any:
    return batches if isinstance(batches, Loader) else skip_first_batches(batches, *rest, **options)


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that takes a `Loader` with `to="torch"` in place of each dataset.

    It has the arguments of its base class, except that `data_collator` is refused. The loaders decide the
    batches, so the training arguments for batch sizes, samplers and workers do not apply. Each checkpoint
    includes the loader's state, so a run resumes exactly and without replaying data. It may then trade
    batch size for accumulation, and with `Loader(allow_changes=True)` change its other settings too.

    Columns from `Loader(keep=)` reach `compute_loss`, where a subclass can use them. The model gets only
    those that its `forward` names.

    Raises:
        ImportError: If this version of transformers is untested. The class overrides private methods.

    Example:
        ```python
        import transformers

        from textfeed.interop.transformers import Trainer

        data = textfeed.read("examples/data/train.jsonl").encode(text=textfeed.Text(end="</s>"))
        loader = textfeed.Loader(data, 2, task=textfeed.tasks.CausalLM("text", 32), to="torch")
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16))
        Trainer(model, transformers.TrainingArguments("run", max_steps=2), train_dataset=loader).train()
        ```
    """

    _takes_borders: bool | None = None  # Unknown until the first packed batch.
    _kept: frozenset[str] = frozenset()  # The keys that `keep=` adds, in any of the loaders.

    @functools.wraps(transformers.Trainer.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_tested("transformers", "textfeed's Trainer")
        super().__init__(*args, **kwargs)

    def _checked_copy(self, loader: object) -> Loader:
        if not isinstance(loader, Loader) or loader.framework != "torch":
            raise UsageError('this Trainer takes a textfeed.Loader with to="torch" in place of each dataset')
        if not (
            self.data_collator is transformers.default_data_collator
            or isinstance(self.data_collator, transformers.DataCollatorWithPadding)
        ):
            raise UsageError("a Loader's batches are finished; give it a task= in place of data_collator=")
        sharing = self.get_tp_size() * self.get_cp_size() * self.get_sp_size()
        if loader.world_size != self.args.world_size or sharing > 1:
            raise UsageError(
                f"each of the Trainer's {self.args.world_size} process(es) must be one of the Loader's "
                f"{loader.world_size} rank(s), without tensor, context or sequence parallelism"
            )
        self._kept |= {key for name in loader.keep for key in (name, f"{name}_lengths")}
        return loader.at_epoch(loader._feed.layout.stream.first_epoch)

    def num_examples(self, dataloader: Loader) -> int:
        return dataloader.num_rows

    # Training. The base class assumes that all epochs have the same length, but packed ones differ.

    def _inner_training_loop(self, *, resume_from_checkpoint: str | None = None, **options: Any) -> Any:
        self._loader = self._checked_copy(self.train_dataset)
        self._steps_before = self._updates_before = 0  # Done before resuming: in this epoch; in all.
        self._padding: dict[int, int] = {}  # What to add to a resumed epoch's steps, for whole updates.
        if resume_from_checkpoint and not self.args.ignore_data_skip:
            self._resume(Path(resume_from_checkpoint, STATE_FILE))
        elif self.train_dataset._passes.next.is_restored:  # A new run, on data that goes on from another's.
            self._loader = copy.copy(self.train_dataset)
            state = self._loader.state_dict()
            self._padding = {state["epoch"]: -state["step"]}
        self._loader._accumulation = self.args.gradient_accumulation_steps
        # On resuming, the base class skips batches, and most versions have no method to override for that.
        with mock.patch.object(transformers.trainer, "skip_first_batches", _skip_unless_restored):
            return super()._inner_training_loop(resume_from_checkpoint=resume_from_checkpoint, **options)

    def _resume(self, path: Path) -> None:
        if not path.is_file():
            raise UsageError(f"{path} is missing. To begin an epoch afresh, set ignore_data_skip=True")
        saved = json.loads(path.read_bytes())
        accumulation = resume(self._loader, saved["loader"], self.args.gradient_accumulation_steps)
        self.args.gradient_accumulation_steps, state = accumulation, self._loader.state_dict()
        if state["epoch"] == self._loader.epoch:
            self._padding = {state["epoch"]: -state["step"] % accumulation}
            self._steps_before = state["step"] + self._padding[state["epoch"]]
        self._updates_before = saved["global_step"]

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self.args.should_save:
            saved = {"loader": self._loader.state_dict(), "global_step": self.state.global_step}
            Path(output_dir, STATE_FILE).write_text(json.dumps(saved), encoding="utf-8")

    def get_train_dataloader(self) -> Loader:
        return self._loader

    def _updates(self, steps: int) -> int:
        return math.ceil(steps / int(self.args.gradient_accumulation_steps))

    def set_initial_training_values(self, args: Any, dataloader: Loader) -> tuple[Any, ...]:
        epochs, updates, rows, _, _, steps, max_steps = super().set_initial_training_values(args, dataloader)
        if args.max_steps > 0:
            epochs = sys.maxsize
        else:
            max_steps = self._updates_before - self._updates(self._steps_before)
            for epoch in range(dataloader.epoch, epochs):
                length = steps if epoch == dataloader.epoch else len(dataloader.at_epoch(epoch))
                length += self._padding.get(epoch, 0)
                max_steps += math.ceil(self._updates(length) * min(args.num_train_epochs - epoch, 1))
        return epochs, updates, rows, rows * max_steps / updates, math.ceil(rows / updates), steps, max_steps

    def _init_training_state(self, max_steps: int, updates: int, epochs: int, *rest: Any) -> tuple[int, int]:
        epoch, _ = super()._init_training_state(max_steps, updates, epochs, *rest)
        if self.state.global_step >= max_steps:
            return epochs, 0
        return max(epoch * self.args.ignore_data_skip, self._loader.epoch), self._steps_before

    def _run_epoch(self, *, epoch: int, **options: Any) -> None:
        self._loader.set_epoch(epoch)
        steps = len(self._loader) + self._padding.get(epoch, 0)
        lengths = {"steps_in_epoch": steps, "num_update_steps_per_epoch": self._updates(steps)}
        super()._run_epoch(epoch=epoch, **(options | lengths))

    # The loss

    def _prepare_inputs(self, inputs: Batch) -> Batch:
        prepared = inputs.with_values(super()._prepare_inputs(inputs.to(self.args.device)))
        if self.args.n_gpu > 1:  # DataParallel would split these keys along their first axis.
            prepared = inputs.with_values({key: prepared[key] for key in prepared.keys() - FLAT_KEYS})
        if is_packed(prepared):
            if self._takes_borders is None:
                self._takes_borders = not probe_packing(self.model, prepared)
            if not self._takes_borders:
                prepared = inputs.with_values({key: prepared[key] for key in prepared.keys() - BORDER_KEYS})
        return self._without_filler(prepared)

    def _without_filler(self, batch: Batch) -> Batch:
        """Drop filler lines, but keep one if there is nothing else: every rank must run every step."""
        height, lines = len(batch.real), max(int(batch.real.sum()), 1)
        if lines == height:
            return batch
        arrays = {key: each for key, each in batch.items() if _has_lines(each)}
        if any(len(arrays[key]) != height for key in arrays.keys() - FLAT_KEYS - self._kept):
            return batch  # A user's code has its own layout. The labels still keep filler out of the loss.
        for key, each in arrays.items():
            if key in FLAT_KEYS:
                batch[key] = each[each <= lines * batch["input_ids"].shape[1]]
            else:  # Counted from the end: in a packed batch, a kept column has a value for each document.
                batch[key] = each[: lines - height]
        return batch

    def _for_model(self, inputs: Batch) -> dict[str, Any]:
        """Without the columns of `keep=` that the model's `forward` does not name."""
        model = self.model.get_base_model() if hasattr(self.model, "get_base_model") else self.model  # PEFT
        unused = self._kept.difference(signature_of(model.forward).parameters)
        return {key: each for key, each in inputs.items() if key not in unused}

    def _loss_terms(self, batch: Batch) -> Any:
        """How many terms the loss has on each rank."""
        labels, terms = batch.get("labels"), int(batch.real.sum())
        if terms and labels is not None and not labels.is_floating_point():
            terms = (labels != IGNORE).sum()
        return self.accelerator.gather(torch.as_tensor(terms, device=self.args.device).reshape(1))

    def compute_loss(
        self, model: Any, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        is_local_mean = num_items_in_batch is None or not (
            model.training or self.args.average_tokens_across_devices
        )
        terms = self._loss_terms(inputs) if is_local_mean else None
        loss, outputs = super().compute_loss(model, self._for_model(inputs), True, num_items_in_batch)
        if terms is not None:  # Weighted so that the mean over the ranks is that of the global batch.
            own = terms[self.args.process_index]
            loss = torch.where(own > 0, loss, 0) * (own * len(terms) / terms.sum().clamp(min=1))
        return (loss, outputs) if return_outputs else loss

    # Evaluation

    def get_eval_dataloader(self, eval_dataset: str | Loader | None = None) -> Loader:
        if isinstance(eval_dataset, str):
            return self._checked_copy(self.eval_dataset[eval_dataset])
        return self._checked_copy(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Loader) -> Loader:
        return self._checked_copy(test_dataset)

    def prediction_step(self, model: Any, inputs: Batch, *rest: Any, **options: Any) -> tuple[Any, ...]:
        if not (set(self.label_names) <= inputs.keys() if self.label_names else self.can_return_loss):
            # The base class will call the model without `compute_loss`.
            inputs = inputs.with_values(self._for_model(inputs))
        loss, *outputs = super().prediction_step(model, inputs, *rest, **options)
        real = torch.as_tensor(inputs.real, device=self.args.device)
        self._real_lines.extend(self.accelerator.gather(real).tolist())
        if loss is not None:
            terms, mean = self._loss_terms(inputs).sum(), self.accelerator.gather(loss.reshape(1)).mean()
            if terms:
                self._losses.append((mean.item(), terms.item()))

        def refilled(lines: Any) -> Any:
            """Pad back to the full batch size, because gathering needs the same shape on every rank."""
            if lines.ndim and len(lines) not in (len(real), max(int(inputs.real.sum()), 1)):
                raise UsageError(
                    f"an output has {len(lines):,} entries for a batch of {len(real):,} lines, so it cannot "
                    "be put in the dataset's order. Evaluate with a transform and task that keep one entry "
                    "for each line, or leave the output out with ignore_keys="
                )
            missing = len(real) - len(lines) if lines.ndim else 0
            return torch.cat([lines, lines.new_zeros(missing, *lines.shape[1:])]) if missing > 0 else lines

        return None, *recursively_apply(refilled, outputs)

    def evaluation_loop(self, dataloader: Loader, description: str, **options: Any) -> Any:
        """The loss is the mean over all terms. Outputs come without filler, in the dataset's order."""
        args, compute_metrics = self.args, self.compute_metrics
        if args.batch_eval_metrics or not args.eval_do_concat_batches or "loss" in args.include_for_metrics:
            raise UsageError(
                "with a Loader, outputs are put in order at the end, which rules out "
                'batch_eval_metrics=True, eval_do_concat_batches=False and include_for_metrics=["loss"]'
            )
        self._real_lines: list[bool] = []
        self._losses: list[tuple[float, int]] = []

        def in_order(outputs: Any) -> Any:
            try:
                lines = dataloader.restore_order(np.arange(len(self._real_lines)))
            except UsageError:  # Packed or mixed lines keep the order of the steps.
                lines = np.flatnonzero(self._real_lines)
            return recursively_apply(
                lambda array: array[lines], outputs, test_type=lambda each: isinstance(each, np.ndarray)
            )

        def ordered_metrics(given: Any) -> Any:
            outputs = in_order([given.predictions, given.label_ids, given.inputs])
            return compute_metrics(transformers.EvalPrediction(*outputs))

        self.compute_metrics: Any = compute_metrics and ordered_metrics
        try:
            output = super().evaluation_loop(dataloader, description, **options)
        finally:
            self.compute_metrics = compute_metrics
        if self._losses:
            losses, terms = np.transpose(self._losses)
            prefix = options.get("metric_key_prefix", "eval")
            output.metrics[f"{prefix}_loss"] = float(np.average(losses, weights=terms))
        predictions, labels = in_order([output.predictions, output.label_ids])
        return output._replace(predictions=predictions, label_ids=labels)
