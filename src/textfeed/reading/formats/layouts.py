"""Refuses a file whose first lines plainly show another layout than its suffix says.

Prose, verse, code, logs and lists of words have no layout here, so each test errs towards finding none.
"""

import contextlib
import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from textfeed.errors import DataError, TextfeedError
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.header_signs import (
    are_classes,
    is_number,
    is_patterned,
    names_advice,
    usual_names,
    weigh,
)
from textfeed.reading.formats.csv.long_delimiters import long_delimiter
from textfeed.reading.formats.registry import FORMATS
from textfeed.reading.options import Options

_SAMPLED_FILES = 8
_HEAD_BYTES = 1 << 14
_LINES = 200
_TABLE_ROWS = 24
_TITLE_ROWS = 3
_NEARLY_ALL = 0.9

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_XML_START = re.compile(r"(?!.*<html)(<\?xml\s|<\w+ xmlns=)", re.DOTALL)
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__[^\s,;|]+,?(?!\S)")
_VECTOR = re.compile(r"\S+( -?\d+\.\d+(e[-+]?\d+)?| -?\d+(e[-+]?\d+)?){5,} ?")
_SPAN_TAG = re.compile(r"O|[BIELSUM]([-_]\S+)?|[A-Z]{3,}")
_WORD_CLASS = re.compile(r"[A-Z]{2,6}\$?|\W+")
_TIME_STAMP = re.compile(r"\W?[\w/-]+[ T]+(\d+ )?\d\d:\d\d:\d\d|\W?\d\d:\d\d:\d\d")
_LIST_MARK = re.compile(r"\(?(\d+(\.\d+)*|[a-zA-Z]|[ivxIVX]+)[.)]|\W+|.*:")
_CONTROL_KINDS = 16
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


class Layout(NamedTuple):
    description: str
    formats: tuple[str, ...]  # Those that read it rightly. The advice names the first.
    more: str = ""  # The rest of the advice.
    is_text: bool = True


_JSON_LINES = Layout("JSON Lines", ("jsonl", "json"))
_JSON = Layout("JSON", ("json",))
_JSON_OBJECT = Layout("JSON", ("json", "jsonl"))
_CONLL = Layout("CoNLL, a token on each line", ("conll", "conllu"))
_PARSE_IT = "pass `read` a generator function that parses it"
_XML = Layout("XML", (), _PARSE_IT)
_VECTORS = Layout("word vectors", (), "load them with textfeed.Vectors")
_BINARY = Layout("binary data", (), "pass its format=, or load word vectors with textfeed.Vectors", False)
_WORKBOOK = Layout("a workbook", ("excel",))
_BY_MAGIC = {
    rb"PAR1\x15": Layout("Parquet", ("parquet",)),
    rb"ARROW1\0|\xff{4}.{4}\x10\0{3}": Layout("Arrow", ("arrow",)),
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/(work|_rels|theme)|opendocument\.spreadsheet)": _WORKBOOK,
    rb"%PDF-\d|PK\x03\x04.*word/(document|_rels)": Layout("a PDF or Word document", (), _PARSE_IT),
    **{
        magic: Layout(f"packed with {name}", (), f"add {suffix} to its name")
        for name, suffix, magic in [
            ("zip", ".zip", rb"PK\x03\x04"),
            ("gzip", ".gz", rb"\x1f\x8b\x08"),
            ("bzip2", ".bz2", rb"BZh\d1AY&SY"),
            ("xz", ".xz", rb"\xfd7zXZ\0"),
            ("zstd", ".zst", rb"\x28\xb5\x2f\xfd"),
        ]
    },
}


def sample_of(count: int) -> list[int]:
    """The indices of a few files, evenly spread. The others are not opened."""
    return sorted({count * number // _SAMPLED_FILES for number in range(_SAMPLED_FILES if count else 0)})


def check_layouts(files: Sequence[Input], count: int, options: Options) -> None:
    """`files` is a sample of `count`. In a large corpus one odd file decides nothing, but most do."""
    misfits = [(file, found) for file in files if (found := _misfit(file, options))]
    if not misfits or (count > _SAMPLED_FILES and 2 * len(misfits) <= len(files)):
        return
    file, layout = misfits[0]
    advice = f"pass format={layout.formats[0]!r}{layout.more}" if layout.formats else layout.more
    if len(misfits) < len(files):
        advice = f"name such files apart from the others, and {advice}"
    if options.format == "text" and layout.is_text:
        advice += ". To read its lines as they are, pass format='text'"
    raise DataError(f"{file.name} seems to be {layout.description}, not {_called(options.format)}; {advice}")


def _called(format: str) -> str:
    return "plain text" if format == "text" else f"{format} as its suffix says"


def _misfit(file: Input, options: Options) -> Layout | None:
    with contextlib.suppress(TextfeedError), file.open() as stored:  # The reader reports it in its turn.
        layout = _layout_of(file.unpacked(stored).read(_HEAD_BYTES), options)
        return layout if layout and options.format not in layout.formats else None
    return None


def _layout_of(head: bytes, options: Options) -> Layout | None:
    if options.format == "excel" and head.startswith(b"PK"):  # Its parts may come in any order.
        return None
    for magic, known in _BY_MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return known._replace(is_text=False)
    format, is_cut = options.format, len(head) == _HEAD_BYTES
    try:
        text = head.decode(options.encoding or "utf-8", "replace").removeprefix("\ufeff")
    except UnicodeError:  # Some codecs fail whatever `errors` says.
        return None
    if "\0" in text[:4]:  # It may be UTF-16, for which the reader has advice.
        return None
    if format == "text" and _is_binary(text):
        return _BINARY
    lines = text.split(options.newline or "\n")
    lines = [line.rstrip("\r") for line in lines[: min(len(lines) - is_cut, _LINES)]]
    filled = [line for line in lines if line.strip()]
    if _JSON_START.match(text):
        return _json_layout(text, filled, is_cut)
    if _XML_START.match(text.lstrip()):
        return _XML
    if _is_fasttext(filled):
        return Layout("fastText's labelled lines", ("fasttext",))
    layout = _tagged_layout(lines)
    if "quoting" in FORMATS[format].options:  # Their reader finds the delimiter.
        return None if filled and usual_names(filled[0].split("\t")) else layout
    if layout or format in ("conll", "conllu"):
        return layout
    if _is_vectors(filled):
        return _VECTORS
    if delimiter := long_delimiter(text.encode(errors="replace")):
        rows = [line.split(delimiter) for line in filled[:_TABLE_ROWS]]
        return _described(rows, delimiter) if _is_table(rows, delimiter) else None
    return _table_layout(lines) if len(filled) > 1 else None


def _is_binary(text: str) -> bool:
    """Text has few kinds of control character, unless it is UTF-16 that begins with its mark."""
    return not text.startswith("\ufffd\ufffd") and len(set(_CONTROL.findall(text))) > _CONTROL_KINDS


def _json_layout(text: str, lines: list[str], is_cut: bool) -> Layout | None:
    if len(lines) > 1 and _nearly_all(line.lstrip()[0] == "{" and _is_json(line, False) for line in lines):
        return _JSON_LINES
    # Of long rows the head may hold just one, or only part of one.
    if not _is_json(text, is_cut) and not (is_cut and len(lines) == 1 and _is_json(lines[0], False)):
        return None
    return _JSON_OBJECT if len(lines) < 2 and text.lstrip()[0] == "{" else _JSON


def _is_json(text: str, is_cut: bool) -> bool:
    try:
        json.loads(text, parse_int=str)  # Python refuses very long integers.
    except json.JSONDecodeError as error:
        return is_cut and (error.pos > len(text) - 16 or error.msg.startswith("Unterminated string"))
    except RecursionError:
        return False
    return True


def _is_fasttext(lines: list[str]) -> bool:
    """A table with such labels has a header that has none, and prose about them has them in few lines."""
    labelled = [bool(_FASTTEXT_LABEL.search(line)) for line in lines]
    return any(labelled[:1]) and 2 * sum(labelled) > len(labelled)


def _is_vectors(lines: list[str]) -> bool:
    rows = lines[1:]  # The first line may give the sizes.
    is_regular = len({len(row.split(" ")) for row in rows}) == 1 and all("." in row for row in rows)
    return is_regular and _nearly_all(
        _VECTOR.fullmatch(row) and not is_number(row.split()[0]) for row in rows
    )


def _tagged_layout(lines: list[str]) -> Layout | None:
    """CoNLL is told from short lines of verse by its tags, and from a table by them or its blank lines."""
    lines = [line.strip() for line in lines if not re.match(r"#[^\t]*$|-DOCSTART-", line)]
    has_tabs = any("\t" in line for line in lines)
    rows = [line.split("\t" if has_tabs else None) for line in lines if line]
    if len(rows) < 2 or (width := _usual_width(rows)) < 2:
        return None
    if width == 10 and has_tabs and rows[0][0][:2] in ("1", "1-") and rows[1][0] in ("1", "2"):
        is_conllu = _nearly_all(row[6:7] == ["_"] or "".join(row[6:7]).isdecimal() for row in rows)
        return Layout("CoNLL-U", ("conllu",)) if is_conllu else None
    rows = [row for row in rows if len(row) == width]
    if not _nearly_all(" " not in cell for row in rows for cell in row):
        return None
    first, *others = zip(*rows, strict=True)
    has_gap = "" in lines[lines.index(next(filter(None, lines))) : -1]
    has_sentences = has_gap and 3 * lines.count("") <= len(lines)
    if any(_are_spans(column, has_sentences) for column in others):
        return _CONLL
    if has_sentences and not "".join(first).isupper() and any(map(_are_word_classes, others)):
        return _CONLL
    if has_sentences and width == 2 and "O" in first and _are_spans(first, False):
        return _CONLL._replace(more=" and names=['tags', 'tokens']")
    return None


def _are_spans(tags: Sequence[str], has_sentences: bool) -> bool:
    is_marked = any(tag[1:2] in ("-", "_") for tag in tags) or (has_sentences and "O" in tags)
    return is_marked and all(map(_SPAN_TAG.fullmatch, tags))


def _are_word_classes(tags: Sequence[str]) -> bool:
    """They change from word to word, where the codes in a list of places stay the same for many lines."""
    changes = sum(tag != following for tag, following in itertools.pairwise(tags))
    is_tagged = all(map(_WORD_CLASS.fullmatch, tags)) and any(map(str.isalpha, "".join(tags)))
    return is_tagged and are_classes(tags) and 2 * changes >= len(tags)


def _table_layout(lines: list[str]) -> Layout | None:
    for delimiter in "\t,;|":
        for quote in ('"', None) if delimiter == "\t" else ('"',):
            with contextlib.suppress(csv.Error):
                cells = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, quotechar=quote)
                rows = [row for row in cells if "".join(row).strip()]
                width = _usual_width(rows) if len(rows) > 1 else 0
                # A document may hold a long table, but it does not begin with one.
                opening = [row for row in rows if not row[0].startswith("#")][:_TITLE_ROWS]
                if width > 1 and width in map(len, opening or rows):
                    rows = [row for row in rows if len(row) == width][:_TABLE_ROWS]
                    if _is_table(rows, delimiter):
                        return _described(rows, delimiter)
    return None


def _is_table(rows: list[list[str]], delimiter: str) -> bool:
    """Whether rows of one width are a table, and no indented text, list, log or sentences with commas."""
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    has_header = usual_names(rows[0]) > 0
    if not _nearly_all(len(cells) > 1 for cells in filled) or all(_TIME_STAMP.match(row[0]) for row in rows):
        return False
    if delimiter in ("\t", " ||| "):
        return has_header or not all(_LIST_MARK.fullmatch(cells[0].strip()) for cells in filled)
    if 2 * sum(row[1].startswith(" ") for row in rows) > len(rows):
        return False
    different = dict.fromkeys(map(tuple, rows[1:]))  # A song's refrain is no recurring label.
    columns = [[cell.strip() for cell in column] for column in zip(*different, strict=True)]
    has_words = any(map(str.isalpha, "".join(map("".join, rows))))
    return has_words and (
        has_header or (len(rows) > 2 and any(map(_is_regular, columns)) and not _splits_numbers(rows))
    )


def _is_regular(column: list[str]) -> bool:
    """Whether it holds numbers, ids, dates or labels."""
    is_plain = all(re.fullmatch(r"[\w./-]*\w", cell) for cell in column)
    return is_plain and (all(map(is_number, column)) or is_patterned(column) or are_classes(column))


def _splits_numbers(rows: list[list[str]]) -> bool:
    """As in "It costs 1,200"."""
    return all(re.search(r" \W?\d+$", row[0]) and row[1][:1].isdecimal() for row in rows)


def _described(rows: list[list[str]], delimiter: str) -> Layout:
    format, signs = "tsv" if delimiter == "\t" else "csv", weigh(rows[0], rows[1:])
    names = f" and {names_advice(len(rows[0]))}"
    more = "" if signs.is_header else names if signs.is_data else f"{names}, unless its first line names them"
    more = f", delimiter={delimiter!r}{more}" if len(delimiter) > 1 else more
    return Layout(f"a table of {len(rows[0])} columns", (format,), more)


def _usual_width(rows: list[list[str]]) -> int:
    """The number of cells that nearly all rows have, or 0."""
    [(width, count)] = Counter(map(len, rows)).most_common(1)
    return width if count >= _NEARLY_ALL * len(rows) else 0


def _nearly_all(flags: Iterable[object]) -> bool:
    found = list(map(bool, flags))
    return sum(found) >= _NEARLY_ALL * len(found)
