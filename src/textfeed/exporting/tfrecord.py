"""`write_tfrecord`, which writes rows as a TFRecord file that `read` and TensorFlow can read."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from textfeed._base.files import StorageOptions, place_of
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import inputs_of, refuse_inputs
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, show
from textfeed.exporting.tf_examples import write_tables
from textfeed.reading import CHUNK_BYTES


def write_tfrecord(data: Any, path: FilePath, *, storage_options: StorageOptions = None) -> int:
    """Write each row as a `tf.Example` in a TFRecord file. TensorFlow is not needed.

    The file appears whole or not at all, and never replaces one that the dataset was made from.

    Args:
        data: A `Dataset`, or a table with the Arrow stream interface, such as one of PyArrow or Polars. Its
            columns hold strings, bytes, numbers, or lists of those. A null leaves its key out of the record,
            and the fields of a struct get keys such as `name/field`.
        path: A path or URL. The file is compressed if it ends in `.gz`. Missing folders are made.
        storage_options: Options for the URL's file system, such as credentials.

    Returns:
        The number of records.

    Example:
        ```python
        count = textfeed.write_tfrecord(textfeed.read("examples/data/train.jsonl"), "train.tfrecord")
        assert len(textfeed.read("train.tfrecord")) == count
        ```
    """
    place = place_of(path, storage_options)
    if isinstance(data, Dataset):
        refuse_inputs([place], inputs_of(data._origin()))
        tables = (chunk.load() for chunk in data.rows.chunks(CHUNK_BYTES))
    elif hasattr(data, "__arrow_c_stream__"):
        tables = (pa.Table.from_batches([batch]) for batch in pa.RecordBatchReader.from_stream(data))
    else:
        raise UsageError(f"write_tfrecord takes a Dataset or an Arrow table, not {show(data)}")
    if isinstance(place, Path):
        place.parent.mkdir(parents=True, exist_ok=True)
    return write_tables(tables, place)
