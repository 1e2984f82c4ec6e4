"""Runs a user's task and transform, one batch at a time, and checks what they return.

They get copies and return plain arrays, so nothing that they do reaches a kernel. They run on the thread
that takes the batches, so they need not be thread-safe, and an error comes at the step that causes it.
"""

from __future__ import annotations

import copy
import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from textfeed._base.identity.annotations import signature_of
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.kernels import I64
from textfeed.batching.batch import Batch, Describer, Details
from textfeed.batching.columns import Values
from textfeed.batching.fields import Field, Schema, measure
from textfeed.batching.frameworks import converted
from textfeed.batching.samples import Samples, ShareColumns
from textfeed.batching.share import Share
from textfeed.batching.task import Task, VectorizedTask
from textfeed.encoding import Text
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError, show, show_all
from textfeed.planning.layout import Layout
from textfeed.planning.permutation import key_for
from textfeed.planning.stream import Stream
from textfeed.planning.window import LONGEST_LINE, Batching
from textfeed.storage.rows import Rows

Transform = Callable[[Batch, "np.random.Generator"], Mapping[str, Any]]  # Quoted, or it would be imported.
# The key under which a step's `Samples` wait for `collate`. No column can have it.
_SAMPLES: Any = object()
# The lengths of so many rows go into a loader's state, which then notices a changed `row_lengths`.
_SAMPLED_ROWS = 1000


class UserTask(VectorizedTask):
    """Plans a user's task as padded rows, and gathers its `Samples`."""

    _batching: Batching
    _digest: str

    def __init__(self, task: Task) -> None:
        self.task, self.targets = task, task.targets
        if not isinstance(task.targets, list | tuple):
            raise UsageError(f'{self.name}.targets is a tuple such as ("labels",), not {show(task.targets)}')
        self._attributes = _plain_attributes(task)

    @property
    def name(self) -> str:
        return type(self.task).__name__

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> UserTask:
        bound, fields = copy.copy(self), self.fields(schema)
        lengths = (self.measure(rows, fields, np.arange(min(len(rows), _SAMPLED_ROWS))) for rows in sources)
        bound._digest = digest_bytes(b"".join(each.astype("<i8").tobytes() for each in lengths))
        return bound

    def settings(self) -> dict[str, Any]:
        return self._attributes | {"class name": self.name, "row lengths": self._digest}

    def with_settings(self, settings: Mapping[str, Any]) -> UserTask:
        task = copy.copy(self.task)
        for name, own in self._attributes.items():
            if json.dumps(saved := settings.get(name, own)) != json.dumps(own):
                object.__setattr__(task, name, saved)  # It may be a frozen dataclass.
        return UserTask(task)

    def fields(self, schema: Schema) -> list[Field]:
        return [schema.field(name) for name, each in schema.features.items() if isinstance(each, Text)]

    def measure(self, rows: Rows, fields: Sequence[Field], positions: I64) -> I64:
        stored = measure(rows, fields, positions)
        if not fields:
            return stored
        given = self.task.row_lengths(dict(zip((field.column for field in fields), stored, strict=True)))
        lengths = np.atleast_2d(given)
        is_shaped = lengths.shape[1:] == positions.shape and len(lengths) and lengths.dtype.kind in "iu"
        if not is_shaped or lengths.min(initial=0) < 0 or lengths.max(initial=0) > LONGEST_LINE:
            raise UsageError(
                f"{self.name}.row_lengths must return an integer from 0 to {LONGEST_LINE:,} for each of the "
                f"{len(positions):,} rows that it is given, not {show(given)}"
            )
        return lengths.astype(np.int64)

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        self._batching = batching
        return super().layout(stream, batching, seed)

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        columns = ShareColumns(share, schema)
        for field in fields:
            share.locate(field)  # This waits for the disk, which a prefetching thread should do.
        return {_SAMPLES: [Samples(columns, step, self._batching) for step in range(len(share.steps))]}

    def collated(self, samples: Samples, rng: np.random.Generator) -> dict[str, Any]:
        batch = _checked_batch(self.task.collate(samples, rng), f"{self.name}.collate")
        samples._refuse_ignored_padding()
        if self.targets and not any(key in batch for key in self.targets):
            raise UsageError(
                f"{self.name}.collate returned {show_all(batch)}, and none of the task's targets "
                f"{self.targets}. Set `targets` to the keys that the loss is computed on, or to () for none"
            )
        for key in filter(batch.__contains__, self.targets):
            target = batch[key]
            if (
                not _is_numeric(target)
                or target.dtype.kind not in "if"
                or target.shape[:1] != (len(samples),)
            ):
                raise UsageError(
                    f"{self.name}.collate must return {key!r} as a NumPy array of signed integers or floats, "
                    f"with one line for each of the {len(samples)} rows, not {show(target)}"
                )
        return batch

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines


class UserSteps:
    """The steps of one share on their way through a user's task and transform.

    `seeds` has what each step's random generator follows from, but for the rank.
    """

    def __init__(
        self,
        task: VectorizedTask,
        transform: Transform | None,
        share: Share,
        values: Values,
        describer: Describer,
        seeds: Sequence[tuple[int, ...]],
    ) -> None:
        self._task, self._transform, self._share = task, transform, share
        self._values, self._describer, self._seeds = values, describer, seeds

    def arrays(self, step: int) -> dict[str, Any]:
        """The batch in NumPy. Call this once for each step: the user's code may change its input."""
        task, batch = self._task, {key: steps[step] for key, steps in self._values.items()}
        if isinstance(task, UserTask):
            collated = task.collated(batch.pop(_SAMPLES), self._rng("task", step))
            batch = with_kept(self._without_filler(collated, step, {}), batch)
        if self._transform is None:
            return batch
        filler = {key: batch[key].copy() for key in self._filler_keys(batch, step)}
        given = Batch(batch)
        given.describe, given.step = self._describer, step
        changed = _checked_batch(self._transform(given, self._rng("transform", step)), "transform=")
        return self._without_filler(changed, step, filler)

    def _rng(self, purpose: str, step: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(key_for(purpose, *self._seeds[step], self._share.rank)))

    @cached_property
    def _label_keys(self) -> list[str]:
        return list({*self._task.label_keys(), "labels"})

    def _filler_keys(self, batch: Mapping[str, Any], step: int) -> list[str]:
        """The labels that have a line of filler."""
        height = self._share.heights[step]
        if self._share.real_lines[step] == height:
            return []
        return [
            key
            for key in self._label_keys
            if _is_numeric(batch.get(key)) and batch[key].shape[:1] == (height,)
        ]

    def _without_filler(self, batch: dict[str, Any], step: int, before: Mapping[str, Any]) -> dict[str, Any]:
        """Takes filler out of the labels, with the values that the task had for it if they still fit."""
        for key in self._filler_keys(batch, step):
            labels = batch[key] = batch[key].copy()  # It may also be an input.
            if key not in before or (before[key].shape, before[key].dtype) != (labels.shape, labels.dtype):
                labels[-1] = IGNORE if labels.dtype.kind == "i" else 0
            elif labels.dtype.kind != "i" or not any(
                np.array_equal(line, before[key][-1]) for line in labels
            ):
                labels[-1] = before[key][-1]  # If a line still has that value, the transform only moved it.
        return batch

    def loss_terms(self, batch: Mapping[str, Any], step: int) -> int | None:
        """This rank's labels that count, or None if the task's own count holds."""
        for key in (*self._task.targets, "labels"):
            if _is_numeric(labels := batch.get(key)) and labels.dtype.kind == "i":
                count = int(np.count_nonzero(labels != IGNORE))
                # QA marks filler with a position past the end, so the lines bound the count.
                is_per_line = labels.shape == (self._share.heights[step],)
                return min(count, int(self._share.real_lines[step])) if is_per_line else count
        return None

    def batch(self, step: int, arrays: dict[str, Any], to: str, terms_of: Callable[[int], int]) -> Batch:
        """`terms_of(rank)` counts another rank's labels at this step."""
        share = self._share
        own_terms = self.loss_terms(arrays, step)

        def all_terms() -> int:
            return (own_terms or 0) + sum(terms_of(rank) for rank in range(share.ranks) if rank != share.rank)

        count = own_terms if share.ranks == 1 else cache(all_terms)

        def describe(step: int) -> Details:
            details = self._describer(step)
            if isinstance(self._task, UserTask):
                details = details._replace(boundaries=None)
            if own_terms is not None:
                details = details._replace(loss_tokens=count)
            return details

        values = converted({key: [value] for key, value in arrays.items()}, to)
        batch = Batch({key: value for key, (value,) in values.items()})
        batch.describe, batch.step = describe, step
        guarded = self._label_keys if own_terms == 0 else self._filler_keys(arrays, step)
        batch.guard_labels(guarded, int(share.real_lines[step]))
        return batch


def check_transform(transform: Any) -> None:
    try:
        if transform is not None:
            signature_of(transform).bind(None, None)
    except TypeError:
        raise UsageError(f"transform= takes a function of (batch, rng), not {show(transform)}") from None
    except ValueError:  # Compiled functions may have no signature.
        pass


def with_kept(own: dict[str, Any], kept: Mapping[str, Any]) -> dict[str, Any]:
    if clashes := own.keys() & kept.keys():
        raise UsageError(
            f"keep= would hide the task's own {show_all(sorted(clashes))}. Copy that column to another name "
            "with `map`, and keep the copy"
        )
    return own | dict(kept)


def _is_numeric(value: object) -> TypeGuard[NDArray[Any]]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _plain_attributes(task: Task) -> dict[str, Any]:
    """Copies of the public attributes that are small and survive JSON. Properties are not run."""

    def is_plain(value: object) -> bool:
        if isinstance(value, list | tuple):
            return len(value) <= 100 and all(map(is_plain, value))
        return isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))

    found = {}
    for name, value in inspect.getmembers_static(task):
        value = getattr(task, name, None) if inspect.ismemberdescriptor(value) else value  # A slot.
        value = value.item() if isinstance(value, np.generic) else value
        if not name.startswith("_") and is_plain(value):
            found[name] = copy.deepcopy(value)
    return found


def _checked_batch(given: object, author: str) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not given or not all(isinstance(key, str) for key in given):
        raise UsageError(f"{author} must return the batch, a dict with strings as keys, not {show(given)}")
    return {key: _convertible(value, key, author) for key, value in given.items()}


def _convertible(value: Any, key: str, author: str) -> Any:
    """Frameworks take neither arrays of strings nor reversed or read-only views."""
    if _is_numeric(value):
        return value if value.flags.carray and min(value.strides, default=0) >= 0 else value.copy()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping) or hasattr(value, "__dlpack__"):
        raise UsageError(
            f"{author} returned {key!r} as a {type(value).__name__}. Return a flat dict of NumPy arrays; "
            "the loader's to= converts them"
        )
    return value


def refuse_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> None:
    def comparable(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(comparable, value))
        if hasattr(value, "tolist"):
            return repr(value.tolist())
        return repr(value) if isinstance(value, str | int | float) else type(value)

    for key in first.keys() | second.keys():
        if comparable(first.get(key)) != comparable(second.get(key)):
            raise UsageError(
                f"the task or transform gave two different values of {key!r} for the same step, so a resumed "
                "run would get other batches. Draw random numbers only from the `rng` argument, and keep no "
                "state from one call to the next"
            )
