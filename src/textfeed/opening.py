"""The two ways to get a `Dataset`: `read` takes raw data, and `open` a saved dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from textfeed._base.files import StorageOptions, place_of
from textfeed._base.identity.digests import FilePath
from textfeed._base.identity.user_code import Dependencies, UserCode
from textfeed.dataset import Dataset
from textfeed.errors import UsageError
from textfeed.reading import open_source
from textfeed.storage.options import Build, checked_build
from textfeed.storage.view import open_rows

if TYPE_CHECKING:
    from textfeed._base.remote import Remote

_GENERATOR_OPTIONS = ("version", "depends_on", "build")


def read(
    data: Any,
    *,
    format: str | None = None,
    columns: str | Sequence[str] | Mapping[str, str] | None = None,
    names: Sequence[str] | None = None,
    encoding: str = "utf-8",
    newline: Literal["\n", "\r"] | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    skip_lines: int | None = None,
    skip_surplus: bool | None = None,
    field: str | None = None,
    sheet: str | int | None = None,
    unit: Literal["line", "paragraph", "file"] | None = None,
    skip_blank: bool | None = None,
    label: str | int | Sequence[str | int] | None = None,
    classes: Sequence[str] | None = None,
    max_expansion: float | None = None,
    skip_bad_rows: bool | None = None,
    storage_options: StorageOptions = None,
    version: str | int | None = None,
    depends_on: Dependencies = (),
    build: Build | None = None,
) -> Dataset:
    r"""Make a dataset from files, URLs, a table in memory or a generator function.

    Files are found at once and parsed later, a chunk at a time. A generator function runs at once, and its
    rows are written to disk as they come; they are cached by the same rules as the results of `Dataset.map`.
    An option that does not apply to the input is an error.

    Args:
        data: A path, glob pattern, folder or URL, or a list of them; a dict of parallel text files, whose
            keys name the columns; a list of dicts or a dict of lists; an Arrow, pandas or Polars table; or a
            function without arguments that yields dicts, strings or tables. Compressed files are unpacked,
            and an archive is named like a folder: `"corpus.zip/train/*.txt"`.
        format: `"text"`, `"folders"`, `"csv"`, `"tsv"`, `"excel"`, `"jsonl"`, `"json"`, `"conll"`,
            `"conllu"`, `"fasttext"`, `"parquet"`, `"arrow"` or `"tfrecord"`. By default the suffix decides,
            and a file that plainly has another layout is refused. A format that you give is always obeyed.
        columns: The columns to read, or `{"new name": "name in the file"}`. `"a.b"` reaches into objects.
        names: The column names of a CSV, TSV or CoNLL file, or a sheet, that has no header.
        encoding: The text encoding of the files. It is never guessed.
        newline: `"\r"` if lines end with CR alone, or `"\n"` if a CR is text. LF and CRLF need no option.
        delimiter: What stands between the cells of a CSV, TSV or CoNLL file, such as `";"` or `"_!_"`. By
            default it is detected from the first rows.
        quoting: Whether `"` encloses cells. The default is True for CSV; a TSV file is scanned to find out.
        skip_lines: How many lines stand above the table in a CSV or TSV file, or rows in a sheet.
        skip_surplus: Ignore a table's cells after the last named column, which are otherwise an error.
        field: The key, or dotted path, of the rows in JSON. It may pass through arrays, as SQuAD's
            `"data.paragraphs.qas"` does, and each row then also gets the keys of the records around it.
            `"."` reads an object of whole columns, `"*"` a row for each key, and `""` the object as one row.
        sheet: The name of a workbook's sheet, or its position from 0. The default is the first visible one
            that is not empty.
        unit: What one row of plain text is: a `"line"` (the default), a `"paragraph"`, or a `"file"` (the
            default for `"folders"`).
        skip_blank: Drop the blank lines of plain text.
        label: A value for the `label` column of plain text, or a list with one value for each path.
        classes: The subfolders to read in the format `"folders"`, where each subfolder is a class.
        max_expansion: How many times its own size a compressed file may unpack to, once it is past 512 MiB.
            The default is 200.
        skip_bad_rows: Leave out rows that cannot be parsed or encoded, and list them in the dataset's
            `report`. By default such a row is an error.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.
        version: For a generator function: cache its rows although it keeps state or has effects, such as
            using the network. Pass a new version to make the rows again.
        depends_on: For a generator function: files or folders that it reads without Python's `open`, as
            compiled code does.
        build: For a generator function: where its rows are cached, and whether progress is shown.

    Raises:
        MissingFileError: A path or pattern matches no file.
        UsageError: An option is malformed, or does not apply to the input.

    Example:
        ```python
        train = textfeed.read("train.jsonl", columns=["text", "label"])
        print(len(train), train[0])


        def sums():
            for number in range(100):
                yield {"question": f"{number} + {number}", "answer": 2 * number}


        print(textfeed.read(sums)[21])
        ```
    """
    arguments = dict(locals())
    given = {
        name: arguments[name] for name, unset in _READ_DEFAULTS.items() if _differs(arguments[name], unset)
    }
    if not callable(data):
        if unused := [name for name in given if name in _GENERATOR_OPTIONS]:
            raise UsageError(f"{unused[0]}= applies only to a generator function")
        return Dataset(open_source(data, **given))
    if unused := [name for name in given if name not in _GENERATOR_OPTIONS]:
        raise UsageError(f"{unused[0]}= does not apply to a generator function")
    from textfeed.storage.build.generating import store_generated

    build = Build() if build is None else checked_build(build)
    rows, report = store_generated(UserCode(data, version, depends_on), build)
    return Dataset(rows, report=report)


_READ_DEFAULTS = read.__kwdefaults__ or {}


def _differs(value: object, default: object) -> bool:
    return type(value) is not type(default) or value != default  # An array's `!=` gives no truth value.


def open(path: FilePath | Remote, *, storage_options: StorageOptions = None) -> Dataset:
    """Open a dataset that `Dataset.save` or `textfeed prepare --output` wrote.

    Local files are memory-mapped, and those behind a URL are fetched as their rows are read.

    Args:
        path: The dataset's folder, as a path or a URL.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Raises:
        MissingFileError: No dataset is saved there.
        DamagedError: Its files are not as they were written.

    Example:
        ```python
        textfeed.read("train.jsonl").encode(text=textfeed.Text()).save("prepared")
        train = textfeed.open("prepared")
        print(len(train), train.features["text"].decode(train[0]["text"]))
        ```
    """
    rows = open_rows(place_of(path, storage_options))
    return Dataset(rows, rows.store.features())
