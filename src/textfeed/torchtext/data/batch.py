"""A batch: an attribute for each field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self


class Batch:
    """Some examples as tensors, with an attribute for each field.

    Args:
        data: A list of examples.
        dataset: The dataset whose fields process them.
        device: Where the tensors go.

    Attributes:
        batch_size: The number of examples.
        rows: In a batch from an iterator, each example's index in the dataset.
    """

    rows: Any = None

    def __init__(self, data: Sequence[Any] | None = None, dataset: Any = None, device: Any = None) -> None:
        if data is None:
            return
        self.batch_size = len(data)
        vars(self).update(header_of(dataset))
        for name, field in dataset.fields.items():
            if field is not None:
                setattr(self, name, field.process([getattr(each, name) for each in data], device=device))

    @classmethod
    def fromvars(cls, dataset: Any, batch_size: int, train: Any = None, **kwargs: Any) -> Self:
        batch = cls()
        vars(batch).update(header_of(dataset), batch_size=batch_size, **kwargs)
        return batch

    def __len__(self) -> int:
        return self.batch_size

    def __iter__(self) -> Iterator[Any]:
        """The inputs and the targets: each None, one value or a tuple."""
        for names in (vars(self)["input_fields"], vars(self)["target_fields"]):
            values = tuple(getattr(self, name) for name in names)
            yield values if len(values) > 1 else values[0] if values else None

    def __repr__(self) -> str:
        if not vars(self):
            return "Empty Batch"
        name = getattr(vars(self)["dataset"], "name", None)
        title = (
            f"\n[Batch of size {self.batch_size}{f' from {name.upper()}' if isinstance(name, str) else ''}]"
        )
        shown = [each for each in vars(self)["fields"] if each in vars(self)]
        return "\n".join([title, *(f"\t[.{each}]:{_summary(getattr(self, each))}" for each in shown)])


def header_of(dataset: Any) -> dict[str, Any]:
    """The attributes that all batches of a dataset share."""
    used = {name: field for name, field in dataset.fields.items() if field is not None}
    return {
        "dataset": dataset,
        "fields": list(dataset.fields),
        "input_fields": [name for name, field in used.items() if not field.is_target],
        "target_fields": [name for name, field in used.items() if field.is_target],
    }


def _summary(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_summary, value))})"
    if not hasattr(value, "is_cuda"):
        return str(value)
    place = f" (GPU {value.get_device()})" if value.is_cuda else ""
    return f"[{value.type()} of size {'x'.join(map(str, value.shape))}{place}]"
