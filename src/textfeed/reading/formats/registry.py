"""The list of file formats. `read` and the command line know a format only through its line here."""

import importlib
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from textfeed.errors import UsageError, show_all
from textfeed.reading.files.paths import compression_of, suffix_of
from textfeed.reading.formats.reader import Reader
from textfeed.reading.options import Options, codec_name, parse_options


class Format(NamedTuple):
    name: str  # The value of `format=`.
    suffixes: str  # With spaces between them.
    options: Set[str]  # The arguments of `read` that apply.
    reader: str  # "module:Class", below this package. It is imported only when rows are wanted.
    defaults: Mapping[str, Any] = {}


_ANY = {"columns", "skip_bad_rows"}
_FILE = _ANY | {"max_expansion"}
_TEXT = _FILE | {"encoding", "newline"}
_PLAIN = _TEXT | {"unit", "skip_blank"}
_TABLE = {"names", "skip_lines", "skip_surplus"}
_DELIMITED = _TEXT | _TABLE | {"delimiter", "quoting"}

_FORMATS = [
    Format("text", "", _PLAIN | {"label"}, "plain_text:PlainText", {"unit": "line"}),
    Format("folders", "", _PLAIN | {"classes"}, "plain_text:PlainText", {"unit": "file"}),
    Format("csv", ".csv", _DELIMITED, "csv.reader:Delimited"),
    Format("tsv", ".tsv .tab", _DELIMITED, "csv.reader:Delimited"),
    Format("excel", ".xlsx .xlsm .xlsb .xls .ods", _FILE | _TABLE | {"sheet"}, "excel.reader:Workbook"),
    Format("jsonl", ".jsonl .ndjson", _TEXT | {"field"}, "json.reader:Json"),
    Format("json", ".json", _TEXT | {"field"}, "json.reader:Json"),
    Format("conll", ".conll", _TEXT | {"names", "delimiter"}, "conll:Conll"),
    Format("conllu", ".conllu", _TEXT | {"names"}, "conll:Conll"),
    Format("fasttext", "", _TEXT, "fasttext:FastText"),
    Format("parquet", ".parquet .pq", _FILE, "arrow.reader:Columnar"),
    Format("arrow", ".arrow .arrows .feather .ipc", _FILE, "arrow.reader:Columnar"),
    Format("tfrecord", ".tfrecord .tfrecords .tf_record .tfrec", _FILE, "tfrecord.reader:ExampleReader"),
]
FORMATS = {format.name: format for format in _FORMATS}
_BY_SUFFIX = {suffix: format.name for format in _FORMATS for suffix in format.suffixes.split()}
# These inputs have a source of their own, and `format=` cannot name them.
_OTHER_INPUTS = {"parallel": Format("parallel", "", _TEXT, ""), "memory": Format("memory", "", _ANY, "")}


def format_of(file_name: str) -> str:
    """By the suffix, ignoring that of a compression. An unknown suffix means plain text."""
    suffix = suffix_of(file_name.rpartition(".")[0] if compression_of(file_name) else file_name)
    # A shard's suffix is like `.tfrecord-00000-of-00004`.
    return _BY_SUFFIX.get(suffix.partition("-")[0] if "-of-" in suffix else suffix, "text")


def formats_taking(option: str) -> list[str]:
    return [format.name for format in _FORMATS if option in format.options]


def check_options(kind: str, given: Mapping[str, Any]) -> Options:
    """Refuses options that are malformed, or that do not apply to this format or kind of input."""
    format = FORMATS.get(kind) or _OTHER_INPUTS[kind]
    given = {**given, "encoding": codec_name(given.get("encoding"))}
    chosen = {name: value for name, value in given.items() if value is not None}
    for name in sorted(chosen.keys() - format.options):
        takers = show_all(formats_taking(name))
        raise UsageError(f"{name}= does not apply to {kind} input; it needs a format= of {takers}")
    return parse_options(kind, {**format.defaults, **chosen})


def reader_for(options: Options) -> Reader:
    module, _, name = FORMATS[options.format].reader.partition(":")
    reader: Reader = getattr(importlib.import_module(f"{__package__}.{module}"), name)(options)
    return reader
