"""The first step: files, URLs and tables in memory become Arrow tables, a chunk at a time."""

from textfeed.reading.changed import Changed
from textfeed.reading.columns import match_column
from textfeed.reading.opening import open_source
from textfeed.reading.source import CHUNK_BYTES, Chunk, Source
from textfeed.reading.tables import concat_tables
from textfeed.reading.values import MIXED, table_from_rows

__all__ = [
    "CHUNK_BYTES",
    "MIXED",
    "Changed",
    "Chunk",
    "Source",
    "concat_tables",
    "match_column",
    "open_source",
    "table_from_rows",
]
