"""What a loader yields."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field
from textfeed.batching.frameworks import moved
from textfeed.batching.share import Share
from textfeed.batching.task import VectorizedTask
from textfeed.errors import UsageError


class Details(NamedTuple):
    real: NDArray[np.bool_]
    rows: I64
    sources: I64
    boundaries: NDArray[np.int32] | None
    # A function where counting runs the user's code for the other ranks, and None once that was pickled.
    loss_tokens: int | Callable[[], int] | None
    truncated: int
    origins: I64 | None
    answers: Any = None


class Describer:
    """Computes the attributes of a share's batches on first use, since few loops read them."""

    def __init__(self, share: Share, task: VectorizedTask, fields: list[Field]) -> None:
        self._share, self._task, self._fields = share, task, fields

    @cached_property
    def _loss_tokens(self) -> I64:
        return self._task.loss_tokens(self._share.whole, self._fields)

    @cached_property
    def _truncated(self) -> I64:
        return self._task.truncated(self._share, self._fields)

    @cached_property
    def _origins(self) -> list[I64] | None:
        return self._task.origins(self._share)

    @cached_property
    def _answers(self) -> Sequence[Any] | None:
        return self._task.reference_answers(self._share)

    @cached_property
    def _borders(self) -> tuple[I64, I64]:
        if not self._fields:
            return np.arange(self._share.first_lines[-1] + 1), self._share.first_lines
        grid = self._task.grid(self._share, self._fields)
        return grid.borders, grid.firsts

    def mark_filler(self, batches: list[Batch]) -> None:
        """Keep filler out of the losses of torch, where a model's labels are all that it is told."""
        task, first = self._task, batches[0]
        if any(type(first.get(key)).__module__ == "torch" for key in task.label_keys()):
            for step in np.flatnonzero(task.steps_with_filler(self._share, self._fields)).tolist():
                batches[step].guard_labels(task.label_keys(), int(self._share.real_lines[step]))

    def __call__(self, step: int) -> Details:
        share, (borders, firsts) = self._share, self._borders
        spans = slice(share.first_spans[step], share.first_spans[step + 1])
        real = np.arange(share.heights[step]) < share.real_lines[step]
        filler = np.full(np.count_nonzero(~real), -1)
        rows, sources = (
            np.append(values[spans], filler) for values in (share.spans.rows, share.spans.sources)
        )
        first, last = np.searchsorted(borders, firsts[step : step + 2])
        boundaries = (borders[first : last + 1] - firsts[step]).astype(np.int32)
        counts = int(self._loss_tokens[step]), int(self._truncated[step])
        origins, answers = (each[step] if each else None for each in (self._origins, self._answers))
        return Details(real, rows, sources, boundaries, *counts, origins, answers)


class Batch(dict[str, Any]):
    """What a `Loader` yields: a dict of arrays that is yours to keep or change.

    Facts about the batch are attributes rather than keys, so that `model(**batch)` works.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
        batch = next(iter(textfeed.Loader(train, batch_size=4, shuffle=True)))
        print(batch["text"].shape, batch.rows)
        ```
    """

    __slots__ = ("describe", "step")
    describe: Callable[[int], Details]
    step: int

    @property
    def _details(self) -> Details:
        if not hasattr(self, "describe"):
            raise AttributeError("this batch was rebuilt from its items, and has lost its attributes")
        return self.describe(self.step)

    @property
    def real(self) -> NDArray[np.bool_]:
        """For each line or pair, False if it is filler, which only keeps the ranks' batches the same size."""
        return self._details.real

    @property
    def rows(self) -> I64:
        """The row of the dataset that each line holds, or each document when packed; -1 for filler."""
        return self._details.rows

    @property
    def sources(self) -> I64:
        """For each entry of `rows`, the number of its dataset in a mix."""
        return self._details.sources

    @property
    def boundaries(self) -> NDArray[np.int32]:
        """The offsets at which documents and runs of padding begin and end in the flattened batch."""
        if (boundaries := self._details.boundaries) is None:
            raise AttributeError("the batches of your own task have no boundaries")
        return boundaries

    @property
    def loss_tokens(self) -> int:
        """The number of terms in this step's loss, over all ranks. Without a task, that of real rows."""
        if (count := self._details.loss_tokens) is None:
            raise UsageError(
                "with your own task or transform on several ranks, a batch from a DataLoader's worker has no "
                "loss_tokens. Iterate without workers, or sum the ranks' own counts with all_reduce"
            )
        return count() if callable(count) else count

    @property
    def truncated(self) -> int:
        """The number of tokens that were cut from this batch's rows."""
        return self._details.truncated

    @property
    def origins(self) -> I64:
        """With `Tag` or `QA`, for each position: the word, or the context's token, that it holds; else -1."""
        if (origins := self._details.origins) is None:
            raise AttributeError("only the batches of Tag and QA have origins")
        return origins

    @property
    def answers(self) -> Any:
        """With `Prompts(answer=)`, each line's reference answer: a list, or an array if they are encoded."""
        if (answers := self._details.answers) is None:
            raise AttributeError("only the batches of Prompts(answer=) have answers")
        return answers

    def guard_labels(self, keys: Iterable[str], real_lines: int) -> None:
        """Makes torch's losses leave out the filler in these labels, and give 0 if nothing else is there."""
        for key in keys:
            if type(self.get(key)).__module__ == "torch":
                from textfeed.batching.filler import Labels

                self[key] = Labels.of(self[key], real_lines)

    def with_values(self, values: Any) -> Batch:
        batch = Batch(values)
        if hasattr(self, "describe"):
            batch.describe, batch.step = self.describe, self.step
        return batch

    def to(self, device: Any, non_blocking: bool = True) -> Batch:
        """Returns the batch with its tensors on another device.

        Args:
            device: A device of the loader's framework, or its name, such as `"cuda:0"`.
            non_blocking: Whether to return before the copy is done. A copy to CUDA is from pinned memory.
        """
        if any(isinstance(value, np.ndarray) for value in self.values()):
            raise UsageError(
                'NumPy arrays have no device; make the Loader with to="torch", "jax" or "tensorflow"'
            )
        return self.with_values({key: moved(value, device, non_blocking) for key, value in self.items()})

    def __copy__(self) -> Batch:
        return self.with_values(self)

    def copy(self) -> Batch:
        return self.with_values(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self, "describe"):
            return Batch, (dict(self),)
        details = self._details
        if callable(details.loss_tokens):  # Counting would repeat all ranks' work in every worker.
            details = details._replace(loss_tokens=None)
        return Batch, (dict(self),), (None, {"describe": [details].__getitem__, "step": 0})


def batches_of(values: dict[str, Any], describe: Describer) -> list[Batch]:
    keys = tuple(values)
    batches = [Batch(zip(keys, members)) for members in zip(*values.values(), strict=True)]  # noqa: B905
    for step, batch in enumerate(batches):
        batch.describe = describe
        batch.step = step
    describe.mark_filler(batches)
    return batches
