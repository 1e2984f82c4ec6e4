"""`export`, which passes a dataset's rows to the writer of a format, a chunk at a time."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from textfeed._base.files import StorageOptions, naming, place_of, writing
from textfeed._base.identity.digests import FilePath
from textfeed._base.kernels import I64
from textfeed._base.overwriting import inputs_of
from textfeed._base.progress import Progress
from textfeed.batching.fields import Field
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError, show
from textfeed.exporting import tables, tokens
from textfeed.exporting.target import Target
from textfeed.exporting.tf_examples import write_tables
from textfeed.reading import CHUNK_BYTES, concat_tables, match_column
from textfeed.storage.rows import Rows

_ROW_GROUP_BYTES = 16 << 20


@dataclass(frozen=True)
class Exported:
    """What `export` wrote. The last four attributes are set only for the formats `megatron` and `bin`.

    Attributes:
        format: The name of the format.
        files: The paths or URLs of the files.
        rows: The number of rows.
        tokens: The number of ids, special tokens included.
        dtype: The NumPy type of the ids, which a flat file does not record.
        start_ids: The ids before each document.
        end_ids: The ids after each document.
    """

    format: str
    files: tuple[str, ...]
    rows: int
    tokens: int | None = None
    dtype: str | None = None
    start_ids: tuple[int, ...] = ()
    end_ids: tuple[int, ...] = ()


def export(
    dataset: Dataset,
    path: FilePath,
    format: str | None = None,
    *,
    select: str | Sequence[str] | None = None,
    special_tokens: bool | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
    storage_options: StorageOptions = None,
) -> Exported:
    """Write a dataset in a format that another trainer reads.

    The files appear whole or not at all, and never replace one that the dataset was made from.

    Args:
        dataset: The rows to write, in their order.
        path: A path or URL. Missing folders are made. For `"megatron"`, the common prefix of its two files,
            or either of them.
        format: `"megatron"` or `"bin"`, which hold the ids of one text column; or `"tfrecord"`, `"parquet"`
            or `"jsonl"`, which hold the columns as they are stored. By default the suffix of `path` decides.
        select: The columns to write; by default all. `"megatron"` and `"bin"` need it if there are several
            text columns.
        special_tokens: For `"megatron"` and `"bin"`: False leaves out the start and end-of-text tokens that
            are otherwise put around each document.
        overwrite: Whether to replace files that exist.
        progress: Whether to show a progress bar. By default there is one in a terminal.
        storage_options: Options for the URL's file system, such as credentials.

    Returns:
        What was written.

    Example:
        ```python
        data = textfeed.read("examples/data/train.jsonl").encode(text=textfeed.Text(end="</s>"))
        done = textfeed.export(data, "train.bin")
        print(done.tokens, done.dtype)
        ```
    """
    if not isinstance(dataset, Dataset):
        raise UsageError(f"export takes a Dataset, from textfeed.read or textfeed.open, not {show(dataset)}")
    origin = dataset._origin()  # This also drops the dataset's cached copy if its files have changed since.
    target = Target.at(place_of(path, storage_options), format, overwrite, inputs_of(origin))
    if special_tokens and not target.holds_only_ids:
        raise UsageError(f"special_tokens= is for megatron and bin; {target.format} holds the ids as stored")
    names = _chosen(dataset, select)
    rows = dataset.rows
    exported = Exported(target.format, tuple(map(str, target.files)), len(rows))
    target.files[0].parent.mkdir(parents=True, exist_ok=True)
    with Progress(target.files[0].name, rows.size, progress) as bar, naming(target.files[0]):
        parts = _parts(rows, target, bar)
        if not target.holds_only_ids:
            _write_rows(dataset, names, parts, target)
            return exported
        column, text = _text_column(dataset, names, target.format, is_chosen=select is not None)
        is_bare = special_tokens is not None and not special_tokens
        template = Template() if is_bare else tokens.template_of(column, text)
        count, dtype = _write_ids(rows, column, template, parts, target)
    return dataclasses.replace(
        exported, tokens=count, dtype=dtype, start_ids=template.start, end_ids=template.end
    )


def _chosen(dataset: Dataset, columns: str | Sequence[str] | None) -> list[str]:
    if columns is None:
        return dataset.columns
    if not (asked := [columns] if isinstance(columns, str) else list(columns)):
        raise UsageError("select= needs at least one column")
    return list(dict.fromkeys(match_column(name, dataset.columns) for name in asked))


def _text_column(dataset: Dataset, names: list[str], format: str, *, is_chosen: bool) -> tuple[str, Text]:
    texts = {name: each for name, each in dataset.features.items() if isinstance(each, Text)}
    if not texts:
        raise UsageError(
            f"{format} holds token ids, and no column is encoded as Text or Ids; call encode first"
        )
    candidates = names if is_chosen else list(texts)
    if len(candidates) > 1 or candidates[0] not in texts:
        raise UsageError(f"{format} holds one column of token ids; pass select= with one of {list(texts)}")
    return candidates[0], texts[candidates[0]]


def _positions(rows: Rows, chunk_bytes: int) -> Iterator[tuple[I64, int]]:
    return ((np.arange(chunk.start, chunk.stop), chunk.size) for chunk in rows.chunks(chunk_bytes))


def _parts(rows: Rows, target: Target, bar: Progress) -> Iterator[I64]:
    for positions, size in _positions(rows, _ROW_GROUP_BYTES if target.format == "parquet" else CHUNK_BYTES):
        yield positions
        bar.advance(size)
    if target.is_local:  # Some remote file systems show our own file while it is being written.
        target.check_free()  # Another program may have taken the name meanwhile.


def _write_ids(
    rows: Rows, column: str, template: Template, parts: Iterable[I64], target: Target
) -> tuple[int, str]:
    field = Field(column, stripped=template)
    documents = (tokens.surrounded(field.locate(rows, each).lists(), template) for each in parts)
    dtype = rows.store.manifest.numbers[column].dtype
    if target.format == "bin":
        with writing(target.files[0]) as file:
            return tokens.write_ids(documents, file), dtype
    dtype = "uint16" if dtype == "uint16" else "int32"  # Megatron has no uint32. The bytes are the same.
    ids_path, index_path = target.files
    # The old index is removed first and the new one named last, so that no index is beside the wrong ids.
    with target.spool() as spool, writing(index_path) as index_file, writing(ids_path) as ids_file:
        indexed = tokens.with_megatron_index(documents, len(rows), dtype, index_file, spool)
        count = tokens.write_ids(indexed, ids_file)
        index_file.flush()
        ids_file.flush()
        index_path.unlink(missing_ok=True)
    return count, dtype


def _write_rows(dataset: Dataset, names: list[str], parts: Iterable[I64], target: Target) -> None:
    rows, encoded, (path,) = dataset.rows, dataset.stored_features, target.files
    stored = (rows.take(each, names) for each in parts)
    if target.format == "jsonl":
        tables.write_json_lines(stored, encoded, path)
        return
    blank = _blank(dataset, names)
    alike = (concat_tables([blank, table]) for table in stored)
    if target.format == "tfrecord":
        write_tables(alike, path)
    else:
        with writing(path) as file:
            tables.write_parquet(alike, blank.schema, file)


def _blank(dataset: Dataset, names: list[str]) -> pa.Table:
    """An empty table whose types fit every row. From JSON, a column's type may differ between shards."""
    rows, is_fixed = dataset.rows, set(names) <= dataset.stored_features.keys()
    parts = itertools.islice(_positions(rows, CHUNK_BYTES), 1 if is_fixed else None)
    schemas = dict.fromkeys(rows.take(positions, names).schema for positions, _ in parts)
    return concat_tables(
        pa.table([pa.nulls(0, kind) for kind in each.types], schema=each) for each in schemas
    )
