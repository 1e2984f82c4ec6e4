"""Datasets in the file formats of other trainers: `export` and `write_tfrecord`.

May import `dataset`, `batching` and the steps before it.
"""

from textfeed.exporting.run import Exported, export

__all__ = ["Exported", "export"]
