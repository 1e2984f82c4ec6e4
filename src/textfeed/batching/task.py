"""`Task`, which users subclass; the wider interface of the built-in tasks; and the default task."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textfeed._base.kernels import I64
from textfeed.batching.columns import Values, padded_lists, single_values
from textfeed.batching.fields import Field, Schema, measure
from textfeed.batching.samples import Samples
from textfeed.batching.screening import Rule
from textfeed.batching.share import Grid, Share
from textfeed.encoding import Label, Number
from textfeed.encoding.companion import per_token_columns
from textfeed.errors import UsageError
from textfeed.planning.layout import Layout
from textfeed.planning.padded import Padded
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching
from textfeed.storage.rows import Rows

__all__ = ["Columns", "Task", "Values", "VectorizedTask"]


class Task(ABC):
    """Turns rows into batches. Subclass it and write `collate` for a kind of training of your own.

    The loader still chooses each step's rows, divides them among the ranks and resumes exactly. A saved
    state records the class's name and its public attributes that are numbers, strings or short lists of
    those, and is refused by a task in which they differ.

    Attributes:
        targets: The keys of the batch that the loss is computed on. The loader keeps filler out of them,
            and counts `batch.loss_tokens` from the first. Set it to `()` if the batches have no labels.

    Example:
        ```python
        import numpy as np

        class Reverse(textfeed.tasks.Task):
            def collate(self, samples, rng):
                texts = samples["text"]
                return {
                    "input_ids": samples.pad(texts),
                    "attention_mask": samples.mask(texts),
                    "labels": samples.pad([np.flip(ids) for ids in texts], -100),
                }

        train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
        batch = next(iter(textfeed.Loader(train, 8, task=Reverse())))
        ```
    """

    targets: tuple[str, ...] = ("labels",)

    @abstractmethod
    def collate(self, samples: Samples, rng: np.random.Generator) -> Mapping[str, Any]:
        """Makes one batch. The result must depend on nothing but the arguments.

        Args:
            samples: This rank's rows at this step. `samples["text"]` is a column.
            rng: The only source of random numbers to use. It follows from the loader's seed, the epoch,
                the step and the rank.

        Returns:
            A dict of NumPy arrays, which the loader converts for its framework. Other values, such as
            lists of strings, stay as they are. Each of the `targets` has one line for each row.
        """

    def row_lengths(self, lengths: Mapping[str, NDArray[np.int64]]) -> ArrayLike:
        """Says how long each row will be in a batch. `bucket=` and `max_tokens=` go by this.

        By default, each text column is taken to be padded on its own. Override this if the task joins
        columns, cuts rows or uses only some columns. It may be called on another thread.

        Args:
            lengths: For each text column, the numbers of tokens in some of the rows.

        Returns:
            An integer for each of those rows, or one such array for each matrix that the task pads.
        """
        return list(lengths.values())


class VectorizedTask(Task):
    """A task that gathers the batches of many steps at once, with kernels. The built-in tasks are such.

    This interface is private. It says which columns are read, how their rows are laid out, and what a batch
    is made of.
    """

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {"collate", "row_lengths"}:
            raise UsageError(
                f"the built-in tasks never call {name}. Derive {cls.__name__} from textfeed.tasks.Task, or "
                "change a built-in task's batches with Loader(transform=)"
            )

    @final
    def collate(self, samples: Samples, rng: np.random.Generator) -> Mapping[str, Any]:
        """A built-in task does not use this method. Change its batches with `Loader(transform=)`."""
        raise UsageError(f"{self.name} makes batches only in a Loader; Loader(transform=) can change them")

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def model_shifts(self) -> bool:
        """Whether the targets line up with the inputs, for a model that shifts them by one token itself."""
        return False

    @property
    def text_columns(self) -> Sequence[str]:
        """The columns that the task takes as text. They may hold ready ids."""
        return ()

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> VectorizedTask:
        """This task for one loader's data. A task that keeps something of the data returns a copy."""
        return self

    @abstractmethod
    def fields(self, schema: Schema) -> list[Field]:
        """The columns whose lengths the plan is made from."""

    def measure(self, rows: Rows, fields: Sequence[Field], positions: I64) -> I64:
        """The lengths that the plan is made from, with a line for each array that is padded on its own."""
        return measure(rows, fields, positions)

    def rules(self, fields: list[Field]) -> list[Rule]:
        """What every row must satisfy. If there are any, all rows are checked before the first step."""
        return []

    def _length_rule(self, fields: list[Field], seq_length: int, overflow: str) -> Rule:
        """That no planned length exceeds `seq_length`. With `overflow="drop"`, longer rows are left out."""

        def longest(rows: Rows, positions: I64) -> I64:
            lengths: I64 = self.measure(rows, fields, positions).max(axis=0)
            return lengths

        def cause(rows: Rows, row: int) -> str:
            others = "" if overflow == "drop" else ', or choose overflow="drop" or overflow="truncate"'
            taken = longest(rows, np.array([row]))[0]
            return f"it takes {taken:,} tokens, but seq_length is {seq_length:,}. Raise that{others}"

        return Rule(lambda rows, positions: longest(rows, positions) > seq_length, cause, overflow == "drop")

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        return Padded(stream, batching, seed)

    @property
    def can_pad_left(self) -> bool:
        return True

    @property
    def must_pad_left(self) -> bool:
        return False

    def grid(self, share: Share, fields: list[Field]) -> Grid:
        """The layout of the batch's first matrix, which `Batch.boundaries` describes."""
        return share.grid(0)

    @abstractmethod
    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        """For each key of the batch, its value at each of the share's steps. See `Share.grid`."""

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

    def reference_answers(self, share: Share) -> Sequence[Any] | None:
        """Each step's `Batch.answers`, if the task has them."""
        return None

    def settings(self) -> dict[str, Any]:
        """What a saved state must agree on."""
        options = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"name": self.name} | options

    def with_settings(self, settings: Mapping[str, Any]) -> VectorizedTask:
        """This task as it was when a state was saved."""
        task = copy.copy(self)
        vars(task).update({name: value for name, value in settings.items() if name in vars(self)})
        return task


class Columns(VectorizedTask):
    """Each column under its own name. Lists are padded and come with their lengths."""

    targets = ()
    _labels: Sequence[str] = ()

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Columns:
        task = copy.copy(self)
        task._labels = [name for name, each in schema.features.items() if isinstance(each, Label | Number)]
        return task

    def label_keys(self) -> Sequence[str]:
        return self._labels

    def fields(self, schema: Schema) -> list[Field]:
        for name in schema.columns:
            schema.refuse_disagreement(name)
        lists = [name for name in schema.features if schema.is_list(name)]
        for name in lists:
            if f"{name}_lengths" in schema.columns:
                raise UsageError(f"the column '{name}_lengths' would be hidden by the lengths of {name!r}")
        return list(map(schema.field, lists))

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        values: Values = {}
        planned = {field.column: index for index, field in enumerate(fields)}
        masks = {
            companion: index
            for name, index in planned.items()
            for companion in per_token_columns(name, schema.features[name])
        }
        for name in schema.columns:
            if name in planned:
                values |= padded_lists(share, share.grid(planned[name]), fields[planned[name]])
            elif name in masks:
                grid = share.grid(masks[name])
                values[name] = grid.split(grid.gather(Field(name, holds_ids=False)))
            else:
                values[name] = single_values(share, name, schema)
        return values

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines
