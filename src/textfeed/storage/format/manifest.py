"""`manifest.json`, which makes a folder of shards a dataset. docs/storage.md describes the format."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place, sync, write_whole
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.ragged import dtype_of, is_list, one_array, split_lists
from textfeed._base.remote import Remote
from textfeed.encoding import Feature
from textfeed.encoding.features.kinds import KINDS, stored_kind
from textfeed.errors import DamagedError, DataError
from textfeed.reading.titles import Title
from textfeed.storage.format.checksums import CheckedFile, FileRecord, PendingFile
from textfeed.storage.format.edges import Edges
from textfeed.storage.format.fingerprints import fingerprint, join_fingerprints

FILE_NAME = "manifest.json"
SKIPPED_NAME = "skipped.jsonl"
RECEIPT = ".receipt"
ROW = "row"  # The one column of a cache entry that only chooses rows.
FORMAT = "textfeed dataset"
FORMAT_VERSION = 1

_NUMBER_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}
# The first key of the JSON is the checksum of all the bytes after it.
_BEGINNING = re.compile(rb'\{"checksum": "([0-9a-f]{32})",')


class NumberColumn(NamedTuple):
    """A column that batches are gathered from: a number in each row, or a list of them."""

    dtype: str
    is_list: bool
    values: int
    fingerprint: int

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> NumberColumn:
        rows = one_array(column)
        values = split_lists(rows)[1] if is_list(rows.type) else rows
        return cls(dtype_of(values.type).name, is_list(rows.type), len(values), fingerprint(rows))

    @staticmethod
    def joined(parts: Sequence[NumberColumn], rows: Sequence[int]) -> NumberColumn:
        """The description of a whole column, from those of its parts and their numbers of rows."""
        whole = join_fingerprints(zip((part.fingerprint for part in parts), rows, strict=True))
        return parts[0]._replace(values=sum(part.values for part in parts), fingerprint=whole)


class Chosen(NamedTuple):
    """Describes the rows of another dataset whose numbers an entry holds."""

    starts: list[int]  # For each shard, the row from which its numbers count. Empty if all rows are chosen.
    numbers: dict[str, NumberColumn]
    is_ascending: bool
    route: Any = None  # How to find those rows among the cache's entries; see `view.route_to`.

    @classmethod
    def parse(cls, starts: list[int], numbers: dict[str, Any], *rest: Any) -> Chosen:
        described = {name: NumberColumn(*each) for name, each in numbers.items()}
        return cls(list(map(operator.index, starts)), described, *rest)


class Manifest(NamedTuple):
    columns: list[str]
    numbers: dict[str, NumberColumn]
    shards: list[FileRecord]
    features: list[dict[str, Any]]
    # A digest of the input files, carried through every step since they were read.
    inputs: str
    # What the last step did. The cache key is its digest.
    recipe: dict[str, Any]
    # The list of the input's rows that `skip_bad_rows` left out, if any.
    skipped: FileRecord | None
    edges: Edges
    # What the reader skipped above the headers of the files that the last step read.
    titles: tuple[Title, ...]
    chosen: Chosen | None = None
    # Files of a cache entry that are only there for later builds. The first lists the parts.
    kept: tuple[str, ...] = ()

    @property
    def attachments(self) -> list[FileRecord]:
        """The features' files, such as vocabularies and tokenizers."""
        return [FileRecord(**record) for feature in self.features for record in feature["files"].values()]

    @property
    def files(self) -> list[FileRecord]:
        return self.shards + self.attachments + ([self.skipped] if self.skipped else [])

    def write(self, folder: Place) -> None:
        content: dict[str, Any] = {"format": FORMAT, "version": FORMAT_VERSION} | self._asdict()
        content["numbers"] = {name: column._asdict() for name, column in self.numbers.items()}
        content["shards"] = [shard._asdict() for shard in self.shards]
        content["skipped"] = self.skipped and self.skipped._asdict()
        for optional in ("skipped", "titles", "chosen", "kept"):
            if not content[optional]:
                del content[optional]
        rest = json.dumps(content, indent=1).encode()[1:]
        sync(folder)  # The shards' names must reach the disk before the manifest that lists them.
        write_whole(folder / FILE_NAME, b'{"checksum": "%s",%s' % (digest_bytes(rest).encode(), rest))

    @classmethod
    def parse(cls, data: bytes, path: Place) -> Manifest:
        beginning = _BEGINNING.match(data)
        if not beginning or beginning[1].decode() != digest_bytes(data[beginning.end() :]):
            raise DamagedError(f"{path} is damaged, or not textfeed's: it does not match its checksum")
        try:
            content = json.loads(data)
            if content["version"] > FORMAT_VERSION:
                raise DataError(f"{path} has format {content['version']}, of a later textfeed; upgrade it")
            titles, chosen = content.get("titles", ()), content.get("chosen")
            manifest = cls(
                list(content["columns"]),
                {name: NumberColumn(**column) for name, column in content["numbers"].items()},
                [FileRecord(**shard) for shard in content["shards"]],
                content["features"],
                content["inputs"],
                content["recipe"],
                FileRecord(**content["skipped"]) if "skipped" in content else None,
                {name: list(map(operator.index, ids)) for name, ids in content.get("edges", {}).items()},
                tuple(Title(str(file), int(lines), str(text)) for file, lines, text in titles),
                chosen and Chosen.parse(*chosen),
                tuple(map(str, content.get("kept", ()))),
            )
            if not manifest.shards or not all(map(is_sound, manifest.files)):
                raise ValueError("its list of files is wrong")
            if not _columns_agree(manifest):
                raise ValueError("its columns are wrong")
        except DataError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DamagedError(f"{path} is damaged: {error!r}") from None
        return manifest


def is_manifest(path: Place) -> bool:
    if isinstance(path, Remote):
        return _BEGINNING.match(path.read_range(0, 64)) is not None
    return path.is_file()


def is_sound(record: FileRecord) -> bool:
    has_counts = type(record.rows) is type(record.size) is int and 0 <= record.rows < 1 << 40
    stays_in_folder = re.fullmatch(r"\w[\w.-]*", record.name) is not None
    return has_counts and stays_in_folder and len(record.checksums) == 16 * record.blocks > 0


def _columns_agree(manifest: Manifest) -> bool:
    "".join([*manifest.columns, manifest.inputs]).encode()  # Raises unless all are valid strings.
    encoded = {name for feature in manifest.features for name in feature["columns"]}
    numbers = manifest.numbers.values()
    return (
        len(set(manifest.columns)) == len(manifest.columns)
        and manifest.numbers.keys() == encoded & set(manifest.columns)
        and all(each.dtype in _NUMBER_TYPES and type(each.is_list) is bool for each in numbers)
        and all(type(each.values) is type(each.fingerprint) is int for each in numbers)
        and all(0 <= each.values <= sum(shard.size for shard in manifest.shards) for each in numbers)
    )


def by_feature(features: Mapping[str, Feature]) -> list[tuple[Feature, list[str]]]:
    """Each feature object, with the columns that share it."""
    groups: dict[int, tuple[Feature, list[str]]] = {}
    for column in sorted(features):
        groups.setdefault(id(features[column]), (features[column], []))[1].append(column)
    return list(groups.values())


def write_features(features: Mapping[str, Feature], folder: Place) -> list[dict[str, Any]]:
    described = []
    for number, (feature, columns) in enumerate(by_feature(features)):
        settings, attachments = feature.export()
        files = {}
        for role, content in attachments.items():
            path = folder / f"{role}-{number}.{'ipc' if isinstance(content, pa.Table) else 'bin'}"
            files[role] = PendingFile.write(path, content).publish()._asdict()
        kind = stored_kind(feature)
        described.append({"kind": kind, "columns": columns, "settings": settings, "files": files})
    return described


def write_skipped(lines: bytes, folder: Place) -> FileRecord | None:
    if not lines:
        return None
    return PendingFile.write(folder / SKIPPED_NAME, lines).publish()._replace(rows=lines.count(b"\n"))


def _check_settings(settings: dict[str, Any]) -> None:
    """Check the values that `restore` does not, and that would otherwise fail later, in a loader."""
    tokens = [*settings.get("tokens", {}).values(), *settings.get("vocab", {}).values()]
    "".join([*settings.get("names", ()), *(each for each in tokens if each is not None)]).encode()
    if "facts" in (tokenizer := settings.get("tokenizer", {})):
        size, roles = tokenizer["facts"]["size"], tokenizer["facts"]["roles"]
        special = [each for role in {"start", "end", "pad", "unk", "eos", *roles} for each in roles[role]]
        if not all(type(each) is int and 0 <= each < size <= 2**32 for each in [size - 1, *special]):
            raise ValueError("its tokenizer's ids are wrong")


def read_features(
    manifest: Manifest, folder: Place, open_file: Callable[[FileRecord], CheckedFile]
) -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for described in manifest.features:
        attachments = {}
        for role, record in described["files"].items():
            file = open_file(FileRecord(**record))
            attachments[role] = file.read_table() if file.path.suffix == ".ipc" else file.read_bytes()
        try:
            _check_settings(described["settings"])
            feature = KINDS[described["kind"]].restore(described["settings"], attachments)
            features |= dict.fromkeys(described["columns"], feature)
        except (ValueError, KeyError, TypeError, AttributeError, re.error) as error:
            raise DamagedError(f"{folder / FILE_NAME} is damaged: {error!r}") from None
    return {name: features[name] for name in manifest.columns if name in features}
