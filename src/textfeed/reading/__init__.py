"""The first step: files, URLs, tables in memory and generators become Arrow tables, a chunk at a time.

- `source` defines `Source` and `Chunk`, which is all that later steps know of the input. `parts`
  divides a source into smaller ones, which are read and cached apart.
- `opening` turns the arguments of `read` into a source: `file_source`, `parallel` or `memory`. `generators`
  has the source for a generator function. `changed` and `skipping` wrap another source.
- `files` finds and opens the inputs, `formats` parses them, and `tables` has helpers for Arrow tables.

May import `_base`.
"""

from textfeed.reading.changed import Changed
from textfeed.reading.formats.registry import FORMATS, check_options
from textfeed.reading.opening import open_source
from textfeed.reading.parts import parts_of
from textfeed.reading.source import CHUNK_BYTES, Chunk, Source
from textfeed.reading.tables.columns import match_column
from textfeed.reading.tables.joining import concat_tables
from textfeed.reading.tables.values import MIXED, table_from_rows

__all__ = [
    "CHUNK_BYTES",
    "FORMATS",
    "MIXED",
    "Changed",
    "Chunk",
    "Source",
    "check_options",
    "concat_tables",
    "match_column",
    "open_source",
    "parts_of",
    "table_from_rows",
]
