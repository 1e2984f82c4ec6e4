"""Several datasets as one, in set proportions."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from textfeed._base.identity.digests import digest_json
from textfeed.batching.fields import Field, Schema
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.planning.stream import Exhausted, Proportions, Unit
from textfeed.storage.format.manifest import NumberColumn


@dataclass(frozen=True)
class Mix:
    """What `mix` returns, for a `Loader`. `batch.sources` indexes `names`."""

    names: tuple[str, ...]
    datasets: tuple[Dataset, ...]
    proportions: Proportions

    def schema(self) -> Schema:
        first = self.datasets[0]
        features = {name: each for name, each in first.features.items() if not self.disagreement(name)}
        encoded = {name for dataset in self.datasets for name in dataset.features}
        columns = dict.fromkeys(name for dataset in self.datasets for name in dataset.columns)
        problems = {name: self.disagreement(name) for name in encoded - features.keys()}
        return Schema(list(columns), features, first.rows.store.manifest.numbers, problems)

    def disagreement(self, column: str) -> str:
        first = self.datasets[0]
        for name, dataset in zip(self.names, self.datasets, strict=True):
            if column not in dataset.features:
                return f"the mix's source {name!r} has no encoded column {column!r}"
            if dataset is not first and not _batch_alike(column, first, dataset):
                return (
                    f"the mix's sources {self.names[0]!r} and {name!r} encode {column!r} differently. "
                    "Encode them with the same features, as in encode(**first.features)"
                )
        return ""

    def settings(self) -> dict[str, Any]:
        """What a saved state must agree on. It does not depend on how the rows are cut into shards."""
        described: dict[str, Any] = {"dataset": identity(self.datasets[0])}
        if len(self.datasets) > 1 or self.proportions != Proportions():
            described = {
                f"source {name!r}": identity(each)
                for name, each in zip(self.names, self.datasets, strict=True)
            }
            described["mix"] = dataclasses.asdict(self.proportions) | {"names": self.names}
        return described


def _batch_alike(column: str, one: Dataset, other: Dataset) -> bool:
    first, second = one.features[column], other.features[column]
    shapes = {each.rows.store.manifest.numbers[column].is_list for each in (one, other)}
    is_aligned_alike = first.companions(column).keys() == second.companions(column).keys()
    if type(first) is not type(second) or len(shapes) > 1 or not is_aligned_alike:
        return False
    if (
        isinstance(first, Text)
        and isinstance(second, Text)
        and first.target_template != second.target_template
    ):
        return False
    return first is second or (
        Field.of(column, first) == Field.of(column, second) and first.gives_same_ids(second)
    )


def content_of(numbers: Mapping[str, NumberColumn]) -> str:
    return digest_json({name: column.fingerprint for name, column in numbers.items()})


def identity(dataset: Dataset) -> dict[str, Any]:
    rows, store = dataset.rows, dataset.rows.store
    return {
        "rows": len(rows),
        "input files": store.manifest.inputs,
        "selection": rows.recipe()["rows"],
        "content": content_of(store.manifest.numbers) if store.manifest.numbers else store.digest,
    }


def mix(
    datasets: Sequence[Dataset] | Mapping[str, Dataset],
    weights: Sequence[float] | Mapping[str, float] | None = None,
    *,
    unit: Unit = "examples",
    exhausted: Exhausted = "repeat",
    length: int | None = None,
) -> Mix:
    """Interleaves datasets in set proportions, for a `Loader`. They must be encoded with the same features.

    Args:
        datasets: A list of datasets, or a dict of them by name.
        weights: The share of each, as a list or by name. By default, the datasets' numbers of rows.
        unit: What the weights count: `"examples"` (rows) or `"tokens"`.
        exhausted: What happens when a source runs out. With `"repeat"` it starts again, `"stop"` ends the
            epoch, and with `"continue"` the others go on without it.
        length: With `"repeat"`, the length of an epoch in units. By default, that of all sources together.

    Returns:
        The mix. `batch.sources` gives each row's source, as an index into its `names`.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
        extra = textfeed.read("dev.jsonl").encode(**train.features)
        mixed = textfeed.mix({"train": train, "extra": extra}, weights=[7, 3])
        print(next(iter(textfeed.Loader(mixed, batch_size=10))).sources)
        ```
    """
    named = (
        dict(datasets)
        if isinstance(datasets, Mapping)
        else {str(at): each for at, each in enumerate(datasets)}
    )
    for name, dataset in named.items():
        if not isinstance(dataset, Dataset) or not len(dataset.rows):
            raise UsageError(f"the mix's source {name!r} is empty, or not a Dataset")
    if not named:
        raise UsageError("mix needs at least one dataset")
    check_choice("unit", unit, ("examples", "tokens"))
    check_choice("exhausted", exhausted, ("repeat", "stop", "continue"))
    if length is not None:
        length = check_count("length", length, least=1)
        if exhausted != "repeat":
            raise UsageError(
                f"with exhausted={exhausted!r}, the sources decide an epoch's length, not length="
            )
    if weights is None:
        if unit == "tokens":
            raise UsageError('unit="tokens" says what weights= counts, so it needs weights=')
        weights = [len(dataset.rows) for dataset in named.values()]
    elif isinstance(weights, Mapping):
        if weights.keys() != named.keys():
            raise UsageError(f"weights= names {list(weights)}, but the sources are {list(named)}")
        weights = [weights[name] for name in named]
    if (
        not isinstance(weights, Sized)
        or len(weights) != len(named)
        or not all(isinstance(each, numbers.Real) and 0 < each < math.inf for each in weights)
    ):
        raise UsageError(
            f"weights= needs a positive number for each of the {len(named)} sources, not {weights!r}"
        )
    proportions = Proportions(tuple(map(float, weights)), unit, exhausted, length)
    return Mix(tuple(named), tuple(named.values()), proportions)
