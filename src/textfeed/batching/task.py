"""What a loader asks of a task, and the task that it has by default."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.encoding import Label, Number
from textfeed.encoding.chat.feature import Conversations
from textfeed.encoding.chat.mask import mask_column
from textfeed.errors import UsageError
from textfeed.planning.layout import Layout
from textfeed.planning.padded import Padded
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching
from textfeed.storage.rows import Rows

# For each key of a batch, its value at each step of a share.
Values = dict[str, Sequence[Any]]


class Task(ABC):
    """Says which columns are read, how their rows are laid out, and what a batch is made of."""

    # The keys that a model is trained to predict.
    targets: ClassVar[tuple[str, ...]] = ("labels",)
    # Whether they line up with the inputs, for a model that shifts them by one token itself.
    model_shifts: ClassVar[bool] = False

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Task:
        """This task for one loader's data. A task that keeps something of the data returns a copy."""
        return self

    @abstractmethod
    def fields(self, schema: Schema) -> list[Field]:
        """The columns whose lengths the plan is made from."""

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        return Padded(stream, batching, seed)

    @property
    def can_pad_left(self) -> bool:
        return True

    @abstractmethod
    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values: ...

    @abstractmethod
    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        """How many terms the loss has at each step of the share."""

    def steps_with_filler(self, share: Share, fields: list[Field]) -> NDArray[np.bool_]:
        """The steps at which the loss must leave a line out, or may have no terms."""
        return share.real_lines < share.heights

    def label_keys(self) -> Sequence[str]:
        """The keys that a loss may take as its target."""
        return self.targets

    def truncated(self, share: Share, fields: list[Field]) -> I64:
        """How many tokens were cut from the rows at each step."""
        dropped = np.zeros(len(share.spans), np.int64)
        for field in fields:
            stored = share.locate(field).lengths
            dropped += stored - field.kept(stored)
        return share.sum_by_step(np.where(share.starts == 0, dropped, 0))

    def origins(self, share: Share) -> list[I64] | None:
        """Each step's `Batch.origins`, if the task has them."""
        return None

    def settings(self) -> dict[str, Any]:
        """What a saved state must agree on."""
        options = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"name": type(self).__name__} | options


class Columns(Task):
    """Each column under its own name. Lists are padded and come with their lengths."""

    targets = ()
    _labels: Sequence[str] = ()

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Task:
        task = copy.copy(self)
        task._labels = [name for name, each in schema.features.items() if isinstance(each, Label | Number)]
        return task

    def label_keys(self) -> Sequence[str]:
        return self._labels

    def fields(self, schema: Schema) -> list[Field]:
        for name in schema.columns:
            schema.refuse_disagreement(name)
        lists = [name for name in schema.features if schema.numbers[name].is_list]
        for name in lists:
            if f"{name}_lengths" in schema.columns:
                raise UsageError(f"the column '{name}_lengths' would be hidden by the lengths of {name!r}")
        return list(map(schema.field, lists))

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        values: Values = {}
        planned = {field.column: index for index, field in enumerate(fields)}
        masks = {
            mask_column(name): index
            for name, index in planned.items()
            if isinstance(schema.features[name], Conversations)
        }
        for name in schema.columns:
            if name in planned:
                grid = share.grid(planned[name])
                values[name] = grid.split(grid.gather(fields[planned[name]]))
                values[f"{name}_lengths"] = share.by_line(grid.lengths, filler=1)
            elif name in masks:
                grid = share.grid(masks[name])
                values[name] = grid.split(grid.gather(Field(name, holds_ids=False)))
            elif name in schema.features:
                values[name] = share.scalars(Field.of(name, schema.features[name]))
            else:
                values[name] = share.split_lines(_as_they_are(share, name))
        return values

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines


def _as_they_are(share: Share, column: str) -> list[Any]:
    cells = np.full(share.first_lines[-1], None, object)
    cells[share.lines] = share.cells(column)
    return list(cells)


VectorizedTask = Task
