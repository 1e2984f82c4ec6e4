"""The modes of `textfeed train`: when to step, report, evaluate and save."""

from __future__ import annotations

import contextlib
import itertools
import math
import posixpath
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import accelerate
import transformers

from textfeed._base.files import place_of
from textfeed._base.overwriting import find_inputs
from textfeed.errors import DataError, TextfeedError, UsageError, check_choice, check_count
from textfeed.tfnlp import InputContext, get_data_loader
from textfeed.training import MODES
from textfeed.training.devices import accelerator_for
from textfeed.training.experiments import ExperimentConfig, MaskedLMConfig
from textfeed.training.learner import Learner
from textfeed.training.model_dir import ModelDir
from textfeed.training.overrides import as_yaml

_POLL_SECONDS = 2
# Checking all ranks for SIGTERM synchronizes their devices, so it is done only this often.
_SIGNAL_CHECK_STEPS = 10


class StoppedError(TextfeedError):
    """Training ended before `train_steps`."""


def run_experiment(
    config: ExperimentConfig, mode: str, model_dir: str, say: Callable[[str], None] = print
) -> dict[str, float]:
    """Train or evaluate, as `textfeed train` does. A run resumes from the last checkpoint in `model_dir`.

    Args:
        config: The result of `parse_configuration`.
        mode: `"train"`, `"eval"`, `"train_and_eval"`, `"train_and_post_eval"` or `"continuous_eval"`.
        model_dir: A folder or URL for the checkpoints and metrics. All ranks must be able to read it.
        say: Called with each line of progress, on the first rank only.

    Returns:
        The metrics of the last evaluation, or an empty dict if there was none.

    Raises:
        StoppedError: After SIGTERM, if the loss diverges, or if `continuous_eval` times out.

    Example:
        ```python
        # not run
        config = parse_configuration("bert/sentence_prediction", ["glue_mrpc.yaml"])
        metrics = run_experiment(config, "train_and_eval", "runs/mrpc")
        ```
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    run = _Run(config, check_choice("mode", mode, MODES), ModelDir(place_of(model_dir)), say)
    if run.trains:
        run.train()
    if mode == "continuous_eval":
        run.evaluate_continuously()
    elif mode != "train" and not run.metrics:
        run.evaluate()
    return run.metrics


class _Run:
    def __init__(
        self, config: ExperimentConfig, mode: str, folder: ModelDir, say: Callable[[str], None]
    ) -> None:
        self._config, self._trainer, self._mode, self._folder = config, config.trainer, mode, folder
        self.trains = "train" in mode
        self.metrics: dict[str, float] = {}
        self._check()
        self._accelerator = accelerator_for(config.runtime)
        self._is_first: bool = self._accelerator.is_main_process
        self._say = say if self._is_first else lambda line: None
        self._train_data: Any = self._load("train_data") if self.trains else None
        self._validation_data: Any = self._load("validation_data") if mode != "train" else None
        step = 0 if mode == "continuous_eval" else self._from_first_rank(folder.latest)
        # init_checkpoint supplies no classification head, so only a pretraining task can evaluate it.
        is_pretrained = config.task.init_checkpoint and isinstance(config.task, MaskedLMConfig)
        if mode == "eval" and not step and not is_pretrained:
            raise UsageError(f"{folder} has no checkpoint to evaluate")
        # A resumed run loads its own checkpoint, so init_checkpoint need not exist any more.
        self._learner = Learner(
            config.replace(task={"init_checkpoint": ""}) if step else config, self._accelerator, self._say
        )
        self._check_first_batches()
        self._exports_best = bool(self._trainer.best_checkpoint_export_subdir)
        if self._exports_best:
            known = ("validation_loss", *self._learner.objective.metric_names)
            check_choice(
                "trainer.best_checkpoint_eval_metric", self._trainer.best_checkpoint_eval_metric, known
            )
        if step:
            self._restore(folder.checkpoint(step))

    def _check(self) -> None:
        task, trainer = self._config.task, self._trainer
        self._config.validate()
        if self.trains:
            check_count("trainer.train_steps", trainer.train_steps, least=1)
            task.train_data.check("task.train_data.")
            if not task.train_data.is_training:
                raise UsageError("task.train_data.is_training must be true")
        if self._mode != "train":
            task.validation_data.check("task.validation_data.")
            if trainer.validation_steps != -1 or task.validation_data.is_training:
                check_count("trainer.validation_steps", trainer.validation_steps, least=1)
        subdir = trainer.best_checkpoint_export_subdir  # Other checkpoints in it get deleted.
        if subdir and re.match(r"\.\.?(/|$)|/|ckpt-", posixpath.normpath(subdir)):
            raise UsageError(
                f"trainer.best_checkpoint_export_subdir is a folder of its own in model_dir, not {subdir!r}"
            )
        if "checkpoint" in self._folder.names():
            raise UsageError(f"{self._folder} has TensorFlow's checkpoints; choose a new model_dir")

    def _load(self, key: str) -> Any:
        context = InputContext(self._accelerator.num_processes, self._accelerator.process_index)
        with _errors_prefixed(key):
            return get_data_loader(self._config.task.get(key)).load(context, to="numpy")

    def _check_first_batches(self) -> None:
        """Fail now if the data does not fit the model, not at the first evaluation."""
        objective = self._learner.objective
        for key, data in (("train_data", self._train_data), ("validation_data", self._validation_data)):
            for batch in itertools.islice(data or (), 1):
                if len(batch["input_mask"]):
                    with _errors_prefixed(key):
                        objective.train(key == "train_data").inputs(batch)

    def _from_first_rank(self, find: Callable[[], int]) -> int:
        """Call `find` on the first rank, and broadcast its result."""
        return int(accelerate.utils.gather_object([find() if self._is_first else 0])[0])

    def _restore(self, checkpoint: ModelDir) -> None:
        self._learner.load_weights(checkpoint)
        self._exports_best &= "loader" in checkpoint.state()  # An export has no loader state.
        if self._train_data is not None:
            self._learner.load_optimizer(checkpoint)
            try:
                if self._trainer.allow_data_changes:
                    for change in self._train_data.continue_from(checkpoint.state()["loader"]):
                        self._say(f"The data goes on: {change}")
                else:
                    self._train_data.load_state_dict(checkpoint.state()["loader"])
            except UsageError as error:
                raise UsageError(
                    f"{checkpoint}: {error}. Here trainer.allow_data_changes asks for continue_from. To "
                    "train its weights on other data, choose a new model_dir, "
                    "and name the old one in task.init_checkpoint"
                ) from None
        self._say(f"Restored {checkpoint}")

    def _report(self, kind: str, values: Mapping[str, float], summary: str | None) -> None:
        step = self._learner.step
        self._say(
            f"{kind} | step {step} | " + ", ".join(f"{name} {value:.5g}" for name, value in values.items())
        )
        if summary is not None and self._is_first:
            (self._folder / summary).summarise({"step": step, **values})

    def train(self) -> None:
        trainer, learner = self._trainer, self._learner
        if any(find_inputs([self._folder.place / "params.yaml"])):
            self._say("params.yaml is an input of this run, so it stays as it is")
        elif self._is_first:
            self._folder.write("params.yaml", as_yaml(self._config))
        self._say(f"Training on {self._accelerator.num_processes} x {self._accelerator.device.type}")
        began, reported = time.perf_counter(), learner.step

        def is_due(interval: int) -> bool:
            return learner.step % interval == 0 or learner.step == trainer.train_steps

        with _catching_sigterm(trainer.preemption_on_demand_checkpoint) as signalled:
            for batch in itertools.islice(self._train_data, max(trainer.train_steps - learner.step, 0)):
                learner.train(batch)
                stops = self._any_rank_signalled(signalled) and learner.step < trainer.train_steps
                saves = stops or is_due(trainer.checkpoint_interval)
                summarises = is_due(trainer.summary_interval)
                evaluates = self._mode == "train_and_eval" and is_due(trainer.validation_interval)
                if not (saves or summarises or evaluates or is_due(trainer.steps_per_loop)):
                    continue
                means = learner.take_means()
                means["steps_per_second"] = (learner.step - reported) / (time.perf_counter() - began)
                self._report("train", means, "train" if summarises else None)
                self._refuse_divergence(means["training_loss"])
                if evaluates:  # Before saving, so that a run that resumes has missed no evaluation.
                    self.evaluate()
                if saves:
                    self._save(self._folder, {"loader": self._train_data.state_dict()}, trainer.max_to_keep)
                if stops:
                    raise StoppedError(
                        f"terminated after step {learner.step}; the same command goes on from there"
                    )
                began, reported = time.perf_counter(), learner.step

    def _any_rank_signalled(self, signalled: threading.Event) -> bool:
        if self._accelerator.num_processes == 1:
            return signalled.is_set()
        if signalled.is_set():
            self._accelerator.set_trigger()
        return self._learner.step % _SIGNAL_CHECK_STEPS == 0 and self._accelerator.check_trigger()

    def _refuse_divergence(self, loss: float) -> None:
        step, trainer = self._learner.step, self._trainer
        if math.isnan(loss) or (loss > trainer.loss_upper_bound and step >= trainer.recovery_begin_steps):
            raise StoppedError(f"the loss is {loss:g} at step {step}, beyond trainer.loss_upper_bound")

    def _save(self, folder: ModelDir, state: Mapping[str, Any], keep: int) -> None:
        learner = self._learner
        if self._is_first:
            with folder.saving(learner.step, {**learner.state(), **state}, keep) as local:
                learner.save(local, with_optimizer="loader" in state)
            self._say(f"Saved {folder.checkpoint(learner.step)}")
        self._accelerator.wait_for_everyone()

    def evaluate(self) -> None:
        trainer, data = self._trainer, self._validation_data
        steps = None if trainer.validation_steps == -1 else trainer.validation_steps
        self.metrics = self._learner.evaluate(itertools.islice(data, steps))
        self._report("eval", self.metrics, trainer.validation_summary_subdir)
        if self._exports_best and self._learner.step:
            best = self._folder / trainer.best_checkpoint_export_subdir
            if self._from_first_rank(lambda: self._beats(best)):
                self._save(best, {"metrics": self.metrics}, keep=1)

    def _beats(self, best: ModelDir) -> bool:
        name = self._trainer.best_checkpoint_eval_metric
        sign = 1 if self._trainer.best_checkpoint_metric_comp == "higher" else -1
        earlier = best.checkpoint(step).state()["metrics"] if (step := best.latest()) else {}
        return name not in earlier or bool(sign * self.metrics[name] > sign * earlier[name])

    def evaluate_continuously(self) -> None:
        """Evaluate each new checkpoint, until that of `train_steps` or until the timeout."""
        learner, trainer = self._learner, self._trainer
        deadline = time.monotonic() + trainer.continuous_eval_timeout
        while not 0 < trainer.train_steps <= learner.step:
            if (step := self._from_first_rank(self._folder.latest)) > learner.step:
                self._restore(self._folder.checkpoint(step))
                self.evaluate()
                deadline = time.monotonic() + trainer.continuous_eval_timeout
            elif self._from_first_rank(lambda: time.monotonic() > deadline):  # noqa: B023 - called at once
                raise StoppedError(f"no new checkpoint came to {self._folder} within continuous_eval_timeout")
            else:
                time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _errors_prefixed(key: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, DataError) as error:
        error.args = (f"task.{key}: {error}",)
        raise


@contextlib.contextmanager
def _catching_sigterm(is_wanted: bool) -> Iterator[threading.Event]:
    """An event that SIGTERM sets, in place of ending the process."""
    signalled = threading.Event()
    if not is_wanted or threading.current_thread() is not threading.main_thread():
        yield signalled
        return
    before = signal.signal(signal.SIGTERM, lambda *_: signalled.set())
    try:
        yield signalled
    finally:
        signal.signal(signal.SIGTERM, before)
