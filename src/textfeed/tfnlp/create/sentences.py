"""Records of one text or two, for classification, regression and retrieval."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import one_array, to_numpy
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Label, Number
from textfeed.errors import DataError
from textfeed.tasks.classify import Classify
from textfeed.tfnlp.create.finetuning import Processor, RecordOptions, Records
from textfeed.tfnlp.create.outputs import Features


def sentence_records(
    options: RecordOptions, data: Dataset, texts: Sequence[str], of_rows: Features
) -> Iterator[Features]:
    """A record for each row of the encoded `data`. `of_rows` adds features of one number per row."""
    task = Classify(*texts, label=None, seq_length=options.seq_length)
    for batch, features in options.batches(data, task):
        features |= {name: values[batch.rows] for name, values in of_rows.items()}
        yield features | {"is_real_example": np.ones_like(batch.rows)}


def numbers_in(data: Dataset, column: str) -> NDArray[Any]:
    numbers = one_array(data.rows.take(np.arange(len(data)), [column]).column(0))
    if not len(data) or np.ndim(numbers[0].as_py()) == 0:
        return to_numpy(numbers)
    raise DataError(f"{column!r} has lists, and a record takes one number")


@dataclass(frozen=True)
class Labels:
    """A task's labels. `classes` maps each class name to its id, and is None for regression."""

    classes: Mapping[str, int] | None
    kind: type[int] | type[float] = int

    @classmethod
    def named(cls, names: Iterable[str]) -> Labels:
        return cls({name: number for number, name in enumerate(names)})

    @property
    def feature(self) -> Feature:
        return Number(self.kind) if self.classes is None else Label(list(self.classes))

    def values(self, data: Dataset, column: str, is_test: bool) -> NDArray[Any]:
        """Each row's label. An unlabelled test row gets 0, because TF-NLP's loaders need one."""
        labels = numbers_in(data, column)
        if self.classes is None:
            return np.zeros_like(labels) if is_test and (labels == -1).all() else labels
        if not is_test and len(unlabelled := np.flatnonzero(labels < 0)):
            advice = "--tfds_params leaves such rows out with skip_label=-1"
            raise DataError(f"{data.rows.name}, row {unlabelled[0]} has no label; {advice}")
        return np.array([*self.classes.values(), 0], self.kind).take(labels)


@dataclass(frozen=True)
class Labelled:
    """The `Records` of one file. `label` names a column, or is a constant label for all rows."""

    datasets: Callable[[], Iterable[Dataset]]
    texts: Sequence[str]
    labels: Labels
    label: str | float = "label"
    weight: str | None = None
    is_test: bool = False

    def __call__(self, options: RecordOptions) -> Iterator[Features]:
        features: dict[str, Feature] = dict.fromkeys(self.texts, options.text())
        features |= {self.label: self.labels.feature} if isinstance(self.label, str) else {}
        features |= {self.weight: Number()} if self.weight else {}
        first = 0
        for raw in self.datasets():
            data = raw.encode(features, options.build)
            of_rows = {"example_id": first + np.arange(len(data))}
            if isinstance(self.label, str):
                of_rows["label_ids"] = self.labels.values(data, self.label, self.is_test)
            else:
                of_rows["label_ids"] = np.full(len(data), self.label, self.labels.kind)
            of_rows |= {"weight": numbers_in(data, self.weight)} if self.weight else {}
            yield from sentence_records(options, data, self.texts, of_rows)
            first += len(data)


class Classification(Processor):
    @classmethod
    def of(
        cls, name: str, labels: Labels, splits: Mapping[str, Records | Mapping[str, Records]], **more: Any
    ) -> Processor:
        if labels.classes is None:
            more |= {"task_type": "bert_regression", "label_type": labels.kind.__name__}
        else:
            more |= {"task_type": "bert_classification", "num_labels": len(set(labels.classes.values()))}
        return cls(name, splits, {"processor_type": name} | more)

    def size_meta(self, sizes: Mapping[str, Any], seq_length: int) -> dict[str, Any]:
        flat = dict(sizes)
        if isinstance(flat.get("test"), dict):
            flat |= {f"test_{language}": size for language, size in flat.pop("test").items()}
        return super().size_meta(flat, seq_length)
