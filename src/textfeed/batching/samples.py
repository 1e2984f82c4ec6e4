"""What a user's task is given at each step: its rows, column by column, and a way to pad them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textfeed.batching.columns import row_lists, single_values
from textfeed.batching.fields import Schema
from textfeed.batching.share import Share
from textfeed.errors import UsageError, show, show_all
from textfeed.planning.window import Batching


class ShareColumns:
    """Gathers a column for all of a share's steps when it is first wanted."""

    def __init__(self, share: Share, schema: Schema) -> None:
        self.share, self.schema = share, schema
        self._gathered: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._gathered:
            self.schema.require_column(name, "the task reads")
            if self.schema.is_list(name):
                self._gathered[name] = row_lists(self.share, self.schema.field(name))
            else:
                self._gathered[name] = single_values(self.share, name, self.schema)
        return self._gathered[name]


class Samples:
    """The rows of one step on one rank, as `Task.collate` gets them. `len(samples)` is their number.

    `samples[name]` is a column, with one entry for each row:

    - For text, it is a list of int64 arrays. Each has the start and end tokens of its `Text`, and is cut to
      that feature's `max_length`. Lists of labels or numbers are lists of arrays too.
    - For a `Label` or a `Number`, it is an array.
    - For a column that is not encoded, it is a list of Python values.

    The loader makes this object. Changing its arrays does not harm the dataset. But as with a dict, each read
    of a column gives the same arrays, so copy those that serve as both inputs and labels.

    Example:
        ```python
        class FirstTokens(textfeed.tasks.Task):
            def collate(self, samples, rng):
                starts = [ids[:8] for ids in samples["text"]]
                return {"input_ids": samples.pad(starts), "labels": samples["label"]}
        ```
    """

    def __init__(self, columns: ShareColumns, step: int, batching: Batching) -> None:
        self._columns, self._step, self._batching = columns, step, batching
        self._has_padded = False

    def __len__(self) -> int:
        return int(self._columns.share.heights[self._step])

    def __getitem__(self, name: str) -> Any:
        share = self._columns.share
        own, real_lines = self._columns[name][self._step], share.real_lines[self._step]
        if real_lines == len(self):
            return own
        # Filler repeats a real row, so that the task and the model never meet an empty one.
        first_row = ShareColumns(share.first_row_of(self._step), self._columns.schema)[name][0]
        if isinstance(own, list):
            return own[:real_lines] + first_row
        return np.concatenate([own[:real_lines], first_row])

    def pad(self, sequences: Iterable[ArrayLike], value: float = 0) -> NDArray[Any]:
        """Pads sequences to one length, following the loader's `pad_side`, `pad_to_multiple` and `bucket`.

        Args:
            sequences: Arrays or lists of numbers. There may be more or fewer of them than rows.
            value: The number to pad with, such as the id of the padding token, or -100 for labels.

        Returns:
            A matrix with one line for each sequence.
        """
        arrays = _checked(sequences)
        mask, filled = self._mask(arrays), [array for array in arrays if len(array)]
        values = np.concatenate(filled) if filled else np.empty(0, np.int64)
        values = values.astype(np.int64) if values.dtype.kind in "iu" else values
        padded = np.full(mask.shape, value, np.result_type(values, value))
        padded[mask] = values
        return padded

    def mask(self, sequences: Iterable[ArrayLike]) -> NDArray[np.int64]:
        """Gives the attention mask that goes with `pad`: 1 for each token and 0 for padding.

        Args:
            sequences: The same sequences that `pad` is given.
        """
        return self._mask(_checked(sequences)).astype(np.int64)

    def _mask(self, arrays: list[NDArray[Any]]) -> NDArray[np.bool_]:
        self._has_padded = True
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        longest, buckets = int(lengths.max(initial=1)), self._batching.bucket_lengths
        if buckets and longest > buckets[-1]:
            raise UsageError(
                f"the task pads a sequence of {longest:,} tokens, but the longest bucket is {buckets[-1]:,}"
            )
        positions = np.arange(self._batching.padded(np.array([longest]))[0])
        return (positions[::-1] if self._columns.share.pad_left else positions) < lengths[:, None]

    def _refuse_ignored_padding(self) -> None:
        batching = self._batching
        options = {
            "pad_side=": self._columns.share.pad_left,
            "pad_to_multiple=": batching.pad_to_multiple > 1,
            "a list in bucket=": batching.bucket_lengths,
        }
        if not self._has_padded and (given := [name for name, is_given in options.items() if is_given]):
            raise UsageError(f"{given[0]} applies only if the task's collate pads with samples.pad")

    def __contains__(self, name: object) -> bool:
        return name in self._columns.schema.columns

    def __iter__(self) -> Any:
        raise UsageError(
            f"samples holds columns, not rows. Take one by name: {show_all(self._columns.schema.columns)}"
        )


def _checked(sequences: Iterable[ArrayLike]) -> list[NDArray[Any]]:
    arrays = list(map(np.asarray, sequences))
    for array in arrays:
        if array.ndim != 1 or array.dtype.kind not in "biuf":
            raise UsageError(f"samples.pad takes flat sequences of numbers, not {show(array.tolist())}")
    return arrays
