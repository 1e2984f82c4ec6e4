"""Rows out as a TFRecord file. `read` takes them back in."""

from typing import Any

import pyarrow as pa

from textfeed._base.files import StorageOptions, place_of
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import inputs_of, refuse_inputs
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, show
from textfeed.reading import CHUNK_BYTES


def write_tfrecord(data: Any, path: FilePath, *, storage_options: StorageOptions = None) -> int:
    """Write each row of a dataset or an Arrow-speaking table as a `tf.Example`, and return their number.

    The file is compressed if the path or URL ends in `.gz`. It appears whole or not at all, and never
    replaces a file that the dataset was made from.
    """
    from textfeed.exporting.tf_examples import write_tables

    place = place_of(path, storage_options)
    if isinstance(data, Dataset):
        refuse_inputs([place], inputs_of(data._origin()))
        tables = (chunk.load() for chunk in data.rows.chunks(CHUNK_BYTES))
    elif hasattr(data, "__arrow_c_stream__"):
        tables = (pa.Table.from_batches([batch]) for batch in pa.RecordBatchReader.from_stream(data))
    else:
        raise UsageError(f"write_tfrecord takes a Dataset or an Arrow table, not {show(data)}")
    return write_tables(tables, place)
