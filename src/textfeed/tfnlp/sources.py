"""From a `DataConfig` to the core's datasets, and to one input pipeline's `Loader` of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed import tfds
from textfeed._base.ragged import Ragged
from textfeed.batching.task import Task
from textfeed.dataset import Dataset
from textfeed.errors import DataError, MissingFileError, UsageError, check_choice
from textfeed.loading import Loader, mix
from textfeed.opening import read
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.paths import FoundFile, compression_of, find_files
from textfeed.reading.formats.registry import FORMATS, check_options
from textfeed.reading.formats.tfrecord.examples import Examples
from textfeed.reading.formats.tfrecord.frames import HEAD, TAIL
from textfeed.reading.formats.tfrecord.reader import RecordReader
from textfeed.reading.tables.buffers import table_of
from textfeed.tfds.chains import Chain
from textfeed.tfnlp.config_definitions import DataConfig, Paths
from textfeed.tfnlp.input_context import InputContext

RECORD_TYPES = ("tfrecord", "tfrecord_compressed")
_FILE_TYPES = tuple(dict.fromkeys([*RECORD_TYPES, *FORMATS]))
_ONLY_SOURCE = "data"


def _listed(given: Paths) -> list[str]:
    parts = given if isinstance(given, list | tuple) else [given]
    return [each.strip() for part in parts for each in os.fspath(part).split(",") if each.strip()]


def _entries(input_path: Paths) -> list[FoundFile]:
    if not (patterns := _listed(input_path)):
        raise UsageError(f"input_path: {input_path!r} names no file")
    try:
        return [entry for pattern in patterns for entry in find_files(pattern)]
    except MissingFileError as error:
        raise UsageError(f"input_path: {error}") from None


def match_files(input_path: Paths) -> list[str]:
    return [entry.name for entry in _entries(input_path)]


def matching_patterns(input_path: Paths) -> list[str]:
    """The patterns, for a reader that expands them itself. One that matches nothing is an error here."""
    _entries(input_path)
    return _listed(input_path)


def _record_entries(input_path: Paths, file_type: str) -> list[FoundFile]:
    entries = _entries(input_path)
    if file_type != "tfrecord_compressed":
        return entries
    # The reader detects compression by the suffix, which TF-NLP's compressed files may lack.
    return [
        each if compression_of(each.name) else each._replace(name=f"{each.name}, read as .gz")
        for each in entries
    ]


def read_files(input_path: Paths, file_type: str, columns: Sequence[str] | None = None) -> Dataset:
    if check_choice("file_type", file_type, _FILE_TYPES) in RECORD_TYPES:
        options = check_options("tfrecord", {"columns": columns})
        return Dataset(FileSource(_record_entries(input_path, file_type), options))
    return read(matching_patterns(input_path), format=file_type, columns=columns)


def read_serialised(input_path: Paths, file_type: str) -> Dataset:
    """Each record's bytes, unparsed, in the column `record`."""
    entries, options = _record_entries(input_path, file_type), check_options("tfrecord", {})
    return Dataset(FileSource(entries, options, _SerialisedReader(options), {"serialised": True}))


class _SerialisedReader(RecordReader):
    def to_table(self, batch: Examples) -> pa.Table:
        data, borders = batch.frames
        # The even spans are the records, and the odd ones are the framing between them.
        offsets = np.column_stack([borders[:-1] + HEAD, borders[1:] - TAIL]).ravel()
        records = Ragged(offsets if len(batch) else borders, data).take(2 * np.arange(len(batch)))
        column = records.as_strings().view(pa.large_binary()).cast(pa.binary())
        return table_of({"record": column}, len(batch))


def open_sources(params: DataConfig, of_files: Callable[[Paths], Dataset]) -> dict[str, Dataset]:
    """Each source by its name. A named dataset is a `Chain`."""
    given = params.input_path or params.tfds_name
    named: dict[str, Any] = given if isinstance(given, dict) else {_ONLY_SOURCE: given}
    return {
        name: of_files(each) if params.input_path else _named_dataset(each, params)
        for name, each in named.items()
    }


def _named_dataset(name: str, params: DataConfig) -> Chain:
    skipped = _listed(params.tfds_skip_decoding_feature)
    chain: Chain = tfds.load(
        name,
        split=params.tfds_split,
        data_dir=params.tfds_data_dir or None,
        manual_dir=params.tfds_manual_dir or None,
        as_supervised=params.tfds_as_supervised,
        decoders=dict.fromkeys(skipped, tfds.decode.SkipDecoding()) or None,
    )
    return chain


def open_loader(
    params: DataConfig,
    datasets: Mapping[str, Dataset],
    task: Task,
    context: InputContext,
    rows: int,
    *,
    bucket: Sequence[int] | bool = False,
    cuts_rows: bool = False,
) -> Loader:
    """A loader with a batch size of `rows`. `cuts_rows` says that a row may give several sequences."""
    for name, dataset in datasets.items():
        if not len(dataset):
            which = f"the source {name!r}" if params.has_named_sources else "the data"
            raise DataError(f"{which} has no examples: {dataset.rows.name}")
    rank, ranks, seed = context.input_pipeline_id, context.num_input_pipelines, params.seed or 0
    if not (params.sharding or params.enable_tf_data_service):
        # Each pipeline reads all the data, in an order of its own unless a seed is set.
        rank, ranks, seed = 0, 1, rank if params.seed is None else seed
    weights = params.mix_weights
    if not params.is_training:
        data = mix(datasets, weights, exhausted="continue")
    elif cuts_rows:
        data = mix(datasets, weights, unit="tokens" if weights else "examples")
    else:
        # An epoch borrows from the next to fill its last batch, so that training loses no example.
        total = sum(map(len, datasets.values()))
        data = mix(datasets, weights, length=total + -total % (rows * ranks))
    return Loader(
        data,
        rows,
        shuffle=bool(params.is_training) and params.shuffle_buffer_size > 1,
        seed=seed,
        bucket=bucket,
        drop_last=bool(params.is_training) or params.drop_remainder,
        rank=rank,
        world_size=ranks,
        task=task,
    )
