"""A loader under Lightning's `Trainer`. Nothing here imports it.

Lightning gives a loader its state back only from a checkpoint in mid-epoch, tells a DataLoader's dataset
nothing, and asks for an epoch's length only once. So the loader looks up which of its loops is calling.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
import weakref
from typing import Any, NamedTuple

from textfeed.errors import UsageError

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_SETUP, _EPOCH_START = ("_FitLoop.setup_data", "_TrainingEpochLoop.on_run_start")
# The checkpoint that each loader has restored from already. Lightning keeps its states for the whole run.
_loaded: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


class Loop(NamedTuple):
    trainer: Any
    caller: str

    @property
    def is_training(self) -> bool:
        return self.caller in (_SETUP, _EPOCH_START)

    @property
    def epoch(self) -> int:
        """Every evaluation runs the same epoch, so that its figures compare."""
        return self.trainer.current_epoch if self.is_training else 0

    @property
    def progress(self) -> tuple[int, int | None]:
        """The epoch and the step of the next batch. None is the epoch's end."""
        fit = self.trainer.fit_loop
        epochs, batches = fit.epoch_progress.current, fit.epoch_loop.batch_progress
        if self.caller != _SETUP or epochs.started <= epochs.completed:
            return self.epoch, 0
        # The checkpoint was saved before Lightning had counted its epoch as complete.
        if fit.restarting and not batches.is_last_batch:
            return self.epoch, batches.current.processed
        if fit.restarting and batches.total.completed == batches.total.processed:
            return self.epoch, None  # It enters that epoch once more, and would take a batch too many.
        return self.epoch + 1, 0

    @property
    def has_checkpoint(self) -> bool:
        return self.trainer.ckpt_path is not None

    def hand_state_to(self, loader: Any) -> None:
        """Loads the checkpoint's state, if it fits. Lightning would not, for one saved between epochs."""
        fit = self.trainer.fit_loop
        states = fit._combined_loader_states_to_load
        if self.caller != _SETUP or fit._combined_loader is None or _loaded.get(loader) is states:
            return
        stateful = [each for each in fit._combined_loader.flattened if hasattr(each, "load_state_dict")]
        for number, (each, state) in enumerate(zip(stateful, states, strict=False)):
            if each is loader:
                _loaded[loader] = states
                with contextlib.suppress(*(() if loader.allow_changes else (UsageError,))):
                    states[number] = self._resume(loader, state)
            elif getattr(each, "dataset", None) is loader and self.progress[1] == 0:
                # A StatefulDataLoader would give the old epoch's empty rest as the new one.
                states[number] = {}

    def _resume(self, loader: Any, state: Any) -> Any:
        """Returns the state that Lightning is to load after this, in the loader's present settings."""
        from textfeed.loading.resuming import resume

        trainer = self.trainer
        trainer.accumulate_grad_batches = resume(loader, state, trainer.accumulate_grad_batches)
        own = loader.state_dict()
        counts = trainer.fit_loop.epoch_loop.batch_progress.current
        for name in ("ready", "started", "processed", "completed") if own["cursor"] else ():
            setattr(counts, name, getattr(counts, name) + own["step"] - state["step"])
        return own

    def mend_counts(self) -> None:
        """Lightning miscounts epochs after some checkpoints, and would then skip or repeat batches."""
        fit, callbacks = self.trainer.fit_loop, self.trainer.callbacks
        if self.caller != _SETUP or not self.has_checkpoint:
            return
        if all(each.on_train_batch_start is not _count_as_running for each in callbacks):
            package = sys.modules[type(fit).__module__.partition(".loops")[0]]
            callbacks.append(package.callbacks.LambdaCallback(on_train_batch_start=_count_as_running))
        epochs, is_under_way = fit.epoch_progress, fit.restarted_mid_epoch or fit.restarted_on_epoch_start
        if fit.restarting and not is_under_way and epochs.current.ready == epochs.current.completed > 0:
            # Saved after `fit`. It would begin the next epoch at the step that this one had reached.
            epochs.current.completed -= 1
            epochs.total.completed -= 1

    def ask_for_each_length(self) -> None:
        """Otherwise Lightning cuts epochs longer than the first, and skips validation in shorter ones."""
        if not self.is_training:
            return
        self.trainer.reload_dataloaders_every_n_epochs = 1
        steps = self.trainer.fit_loop.epoch_loop
        if getattr(steps, "restarted_on_train_batch_end", False) and steps.batch_progress.is_last_batch:
            # It tells that the checkpoint's epoch is over by comparing this with the next one's length.
            steps.batch_progress.current.completed = sys.maxsize


def _count_as_running(trainer: Any, *_: object) -> None:
    """Without this, checkpoints after a resume from an epoch's last step all seem to be between epochs."""
    epochs = trainer.fit_loop.epoch_progress
    for counts in (epochs.current, epochs.total):
        counts.ready = counts.started = counts.completed + 1
        counts.processed = counts.completed


def calling_loop() -> Loop | None:
    """The loop that is setting up an epoch. A callback or a module's hook is the user's own code."""
    if not any(package in sys.modules for package in _PACKAGES):
        return None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, name = str(frame.f_globals.get("__name__")), frame.f_code.co_qualname
        if not module.startswith(_PACKAGES):
            continue
        if module.endswith(".trainer.call") or name == "_TrainingEpochLoop.advance":
            break
        if name.startswith((_SETUP, _EPOCH_START, "_EvaluationLoop.", "_PredictionLoop.")):
            return Loop(frame.f_locals["self"].trainer, name)
    return None
