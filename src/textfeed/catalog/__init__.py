"""Named datasets, and `textfeed.load`.

`registry` turns a name into an `Entry`, which `builtin`, `hub` or the user declared. `prepare` finds the
entry's files (`locating`, `downloads`), reads and checks their rows (`split_source`, `conforming`) and caches
them (`stored_split`). A split string then picks rows (`split_grammar`, `selecting`).

May import `dataset`, `storage`, `reading`, `encoding` and `_base`.
"""

from textfeed.catalog.columns import ClassLabel, Column, Scalar, Sequence, String, Translation
from textfeed.catalog.downloads import Download, DownloadError, NotDownloadedError, UnverifiedWarning, fetch
from textfeed.catalog.entry import Entry, Split, UnknownDatasetError
from textfeed.catalog.extraction import extract
from textfeed.catalog.loading import load
from textfeed.catalog.locating import data_folder
from textfeed.catalog.prepared import Prepared, prepare
from textfeed.catalog.registry import entries, names, register, resolve
from textfeed.catalog.split_grammar import Span, SplitSpec, Term, even_splits, spans_of

__all__ = [
    "ClassLabel",
    "Column",
    "Download",
    "DownloadError",
    "Entry",
    "NotDownloadedError",
    "Prepared",
    "Scalar",
    "Sequence",
    "Span",
    "Split",
    "SplitSpec",
    "String",
    "Term",
    "Translation",
    "UnknownDatasetError",
    "UnverifiedWarning",
    "data_folder",
    "entries",
    "even_splits",
    "extract",
    "fetch",
    "load",
    "names",
    "prepare",
    "register",
    "resolve",
    "spans_of",
]
