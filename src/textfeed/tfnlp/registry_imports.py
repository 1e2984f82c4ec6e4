"""Importing this module makes TF-NLP's own tasks take their batches from textfeed's loaders.

Its config classes stay as they are. Only the loaders that are registered for them change.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import importlib.util
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from textfeed.errors import MissingExtraError
from textfeed.tfnlp.data_loader import DataLoader
from textfeed.tfnlp.data_loader_factory import LOADERS, get_data_loader

# The trainer that is asking for a dataset, if any.
_trainer: ContextVar[Any] = ContextVar("trainer", default=None)


class _Translating(DataLoader):
    """One of our loaders, for the config of the same name in either library."""

    def __init__(self, kind: type[Any], params: Any) -> None:
        if not isinstance(params, kind):
            known, defaults = {field.name for field in dataclasses.fields(kind)}, type(params)().as_dict()
            # A field that only a later TF-NLP has is refused, unless it has its default.
            given = params.as_dict().items()
            params = kind(
                {key: each for key, each in given if key in known or each != defaults.get(key, each)}
            )
        self._loader = get_data_loader(params)

    def load(self, input_context: Any = None, **options: Any) -> Any:
        if trainer := _trainer.get():
            # Its checkpoints hold no position in the data, and are restored only after this call.
            options.setdefault("steps_done", lambda: int(trainer.global_step.numpy()))
        return self._loader.load(input_context, **options)


def _noting_the_trainer(distribute_dataset: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(distribute_dataset)
    def noting(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        token = _trainer.set(trainer)
        try:
            return distribute_dataset(trainer, *args, **kwargs)
        finally:
            _trainer.reset(token)

    return noting


def _register() -> None:
    if not importlib.util.find_spec("official"):
        raise MissingExtraError("registry_imports is for TF-NLP's tasks: pip install tf-models-official")
    # Their decorator refuses to replace an entry.
    theirs = importlib.import_module("official.nlp.data.data_loader_factory")._REGISTERED_DATA_LOADER_CLS
    for kind in list(LOADERS):
        package, _, module = kind.__module__.rpartition(".")
        if package == __package__:
            original = getattr(importlib.import_module(f"official.nlp.data.{module}"), kind.__name__)
            theirs[original] = theirs[kind] = LOADERS[original] = functools.partial(_Translating, kind)
    trainer = importlib.import_module("official.core.base_trainer").Trainer
    trainer.distribute_dataset = _noting_the_trainer(trainer.distribute_dataset)


_register()
