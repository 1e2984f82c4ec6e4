"""`concat`: a source that reads other sources in turn."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.overwriting import InputFiles, inputs_of
from textfeed._base.ragged import is_string
from textfeed.encoding import Feature
from textfeed.errors import UsageError
from textfeed.reading import Chunk, Source
from textfeed.reading.changed import Changed, unchanged
from textfeed.reading.parts import parts_of
from textfeed.reading.skipping import Skipping, first_rows
from textfeed.reading.tables.class_names import namings_of
from textfeed.storage.build.prepare import BuildReport
from textfeed.storage.rows import Rows

_NAMED = 3
_GLANCE_BYTES = 16 << 10


class Concatenated:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources: list[Source] = [
            each
            for source in sources
            for each in (source.sources if isinstance(source, Concatenated) else [source])
        ]
        names = [source.name for source in self.sources]
        self.name = " + ".join(names[:_NAMED]) + (
            f" + {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
        )

    @property
    def input_files(self) -> InputFiles:
        return inputs_of(*self.sources)

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources)

    def recipe(self) -> dict[str, Any]:
        return {"content": digest_json(["concat", [source.recipe() for source in self.sources]])}

    def parts(self) -> Iterator[Source]:
        return (part for source in self.sources for part in parts_of(source))

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return (chunk for source in self.sources for chunk in source.chunks(chunk_bytes))


def can_skip_as_one(sources: Sequence[Source]) -> bool:
    """If all were read with `skip_bad_rows`, their join can also skip the rows that cannot be encoded."""
    return all(isinstance(each, Skipping) and each.change is unchanged for each in sources)


def joined(sources: Sequence[Source]) -> Source:
    """Either all sources skip bad rows, or none does."""
    inner = [each.source if isinstance(each, Skipping) else each for each in sources]
    fields = [field for each in sources for field in first_rows(each, _GLANCE_BYTES).schema]
    texts = {field.name for field in fields if is_string(field.type)}
    names = sorted(texts.intersection(field.name for field in fields if _is_plain_number(field)))
    change = partial(_as_text, names) if names else unchanged
    described = {f"column {name!r} as text": True for name in names}
    if isinstance(sources[0], Skipping):
        return Skipping(Concatenated(inner), change, described)
    return Changed(Concatenated(inner), change, described) if names else Concatenated(inner)


def joined_report(reports: Sequence[BuildReport | None]) -> BuildReport | None:
    """One report for the datasets that lost rows, if any did. Parts of one dataset share their removals."""
    cleaned = [each for each in reports if each and each.removed]
    if not cleaned:
        return None
    removed = tuple(dict.fromkeys(removal for each in cleaned for removal in each.removed))
    return dataclasses.replace(next((each for each in cleaned if not each.hit), cleaned[0]), removed=removed)


def _is_plain_number(field: pa.Field) -> bool:
    """Class numbers that have names would lose them as text."""
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return any(is_kind(field.type) for is_kind in kinds) and not any(namings_of(field))


def _as_text(names: list[str], table: pa.Table) -> pa.Table:
    """CSV has only text, so a column that is numbers in another format must become text to join it."""
    for place, field in enumerate(table.schema):
        if field.name in names and _is_plain_number(field):
            table = table.set_column(place, field.name, table.column(place).cast(pa.string()))
    return table


def common_features(features: Sequence[Mapping[str, Feature]], rows: Sequence[Rows]) -> dict[str, Feature]:
    """The features of the datasets, which must agree. `rows` has those of each that is encoded."""
    first = features[0]
    for number, others in enumerate(features):
        for name in sorted(first.keys() ^ others.keys()):
            has, lacks = (0, number) if name in first else (number, 0)
            raise UsageError(
                f"dataset {has} has the encoded column {name!r}, and dataset {lacks} does not. "
                "Encode after concat, or encode each with the same features"
            )
    for name, feature in first.items():
        for number, (others, stored) in enumerate(zip(features, rows, strict=True)):
            shapes = {
                each.store.manifest.numbers[name][:2] for each in (rows[0], stored)
            }  # The type, and is_list.
            if len(shapes) > 1 or not _are_alike(feature, others[name]):
                raise UsageError(
                    f"datasets 0 and {number} encode {name!r} differently. "
                    "Encode after concat, or with the same features, as in encode(**first.features)"
                )
    return dict(first)


def _are_alike(one: Feature, other: Feature) -> bool:
    """In their ids, and in what a batch makes of those."""
    in_batches = ("template", "document_template", "max_length", "truncate_side")
    return one is other or (
        type(one) is type(other)
        and one.gives_same_ids(other)
        and all(getattr(one, each, None) == getattr(other, each, None) for each in in_batches)
    )
