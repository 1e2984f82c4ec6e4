"""`export`, which passes a dataset's rows to the writer of a format, a chunk at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textfeed._base.files import StorageOptions, naming, place_of, writing
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import inputs_of
from textfeed._base.progress import Progress
from textfeed.batching.fields import Field, Schema
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError, show
from textfeed.exporting import tables, tokens
from textfeed.exporting.rows import Part, Written, of_dataset, of_mix, present
from textfeed.exporting.target import Target
from textfeed.exporting.tf_examples import write_tables
from textfeed.operations.columns import names_in
from textfeed.operations.handover import blank_table, with_types_of
from textfeed.reading import CHUNK_BYTES

if TYPE_CHECKING:
    from textfeed.loading.mix import Mix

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
    dataset: Dataset | Mix,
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
        dataset: The rows to write, in their order. Of a `mix`, one epoch is written, without shuffling.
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
    datasets = [dataset] if isinstance(dataset, Dataset) else _checked_mix(dataset).datasets
    origins = [each._origin() for each in datasets]  # This drops a cached copy whose files have changed.
    target = Target.at(place_of(path, storage_options), format, overwrite, inputs_of(*origins))
    if special_tokens and not target.holds_only_ids:
        raise UsageError(f"special_tokens= is for megatron and bin; {target.format} holds the ids as stored")
    schema = _schema_of(dataset) if isinstance(dataset, Dataset) else dataset.schema()
    names = _chosen(schema, select, target)
    if target.holds_only_ids:
        column, text = _text_column(schema, names, target.format, is_chosen=select is not None)
        is_bare = special_tokens is not None and not special_tokens
        fields = [Field(column, stripped=Template() if is_bare else tokens.template_of(column, text))]
    else:
        fields = [Field(name) for name in names if isinstance(schema.features.get(name), Text)]
    written = of_dataset(dataset.rows) if isinstance(dataset, Dataset) else of_mix(dataset, fields)
    exported = Exported(target.format, tuple(map(str, target.files)), written.rows)
    target.files[0].parent.mkdir(parents=True, exist_ok=True)
    with Progress(target.files[0].name, written.size, progress) as bar, naming(target.files[0]):
        parts = _parts(written, target, bar)
        if not target.holds_only_ids:
            _write_rows(datasets, names, parts, target)
            return exported
        count, dtype = _write_ids(fields[0], schema.numbers[column].dtype, written.rows, parts, target)
    template = fields[0].stripped
    return dataclasses.replace(
        exported, tokens=count, dtype=dtype, start_ids=template.start, end_ids=template.end
    )


def _checked_mix(given: object) -> Mix:
    from textfeed.loading.mix import Mix  # It brings in the loader, which other exports can do without.

    if not isinstance(given, Mix):
        raise UsageError(f"export takes a Dataset, such as textfeed.read gives, or a mix, not {show(given)}")
    return given


def _schema_of(dataset: Dataset) -> Schema:
    return Schema(dataset.columns, dataset.features, dataset.rows.store.manifest.numbers, {})


def _chosen(schema: Schema, columns: str | Sequence[str] | None, target: Target) -> list[str]:
    names = list(schema.columns) if columns is None else names_in(columns, schema.columns, "select=")
    if columns is None and target.holds_only_ids and _texts_in(schema):
        return names  # Only that text is written, so the sources of a mix need not agree on the rest.
    for name in names:
        schema.refuse_disagreement(name)
    return names


def _texts_in(schema: Schema) -> dict[str, Text]:
    return {name: each for name, each in schema.features.items() if isinstance(each, Text)}


def _text_column(schema: Schema, names: list[str], format: str, *, is_chosen: bool) -> tuple[str, Text]:
    if not (texts := _texts_in(schema)):
        raise UsageError(
            f"{format} holds token ids, and no column is encoded as Text or Ids; call encode first"
        )
    candidates = names if is_chosen else list(texts)
    if len(candidates) > 1 or candidates[0] not in texts:
        raise UsageError(f"{format} holds one column of token ids; pass select= with one of {list(texts)}")
    return candidates[0], texts[candidates[0]]


def _parts(written: Written, target: Target, bar: Progress) -> Iterator[Part]:
    for part in written.parts(_ROW_GROUP_BYTES if target.format == "parquet" else CHUNK_BYTES):
        yield part
        bar.advance(part.size)
    if target.is_local:  # Some remote file systems show our own file while it is being written.
        target.check_free()  # Another program may have taken the name meanwhile.


def _write_ids(field: Field, dtype: str, rows: int, parts: Iterable[Part], target: Target) -> tuple[int, str]:
    documents = (tokens.surrounded(part.ids(field), field.stripped) for part in parts)
    if target.format == "bin":
        with writing(target.files[0]) as file:
            return tokens.write_ids(documents, file), dtype
    dtype = "uint16" if dtype == "uint16" else "int32"  # Megatron has no uint32. The bytes are the same.
    ids_path, index_path = target.files
    # The old index is removed first and the new one named last, so that no index is beside the wrong ids.
    with target.spool() as spool, writing(index_path) as index_file, writing(ids_path) as ids_file:
        indexed = tokens.with_megatron_index(documents, rows, dtype, index_file, spool)
        count = tokens.write_ids(indexed, ids_file)
        index_file.flush()
        ids_file.flush()
        index_path.unlink(missing_ok=True)
    return count, dtype


def _write_rows(datasets: Sequence[Dataset], names: list[str], parts: Iterable[Part], target: Target) -> None:
    stored, (path,) = (part.table(names) for part in parts), target.files
    if target.format != "jsonl" or datasets[1:]:  # JSON needs no common types, but every row's keys.
        blank = blank_table((each.rows, present(each.rows, names)) for each in datasets).select(names)
        stored = (with_types_of(blank, table) for table in stored)
    if target.format == "jsonl":
        tables.write_json_lines(stored, datasets[0].stored_features, path)
    elif target.format == "tfrecord":
        write_tables(stored, path)
    else:
        with writing(path) as file:
            tables.write_parquet(stored, blank.schema, file)
