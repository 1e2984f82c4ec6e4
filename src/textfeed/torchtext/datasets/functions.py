"""The datasets of torchtext 0.9 and later, which are functions that take `split=`."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import warnings
from abc import ABCMeta
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from textfeed._base.files import expanded
from textfeed.errors import MissingFileError, UsageError, show
from textfeed.torchtext.datasets.corpora import CORPORA, split_in

if TYPE_CHECKING:
    from textfeed.catalog import Entry
    from textfeed.storage.rows import Rows

# torchtext's other datasets, which the catalog lacks.
ABSENT = (
    *("AmazonReviewFull", "AmazonReviewPolarity", "CC100", "CNNDM", "CoNLL2000Chunking", "DBpedia"),
    *("EnWik9", "SogouNews", "YahooAnswers", "YelpReviewFull", "YelpReviewPolarity"),
)


class ArgumentError(UsageError, TypeError):
    """torchtext raises a TypeError for an unknown split or option."""


def load(name: str, root: Any = None, split: Any = None, **options: Any) -> Any:
    """What `AG_NEWS(...)` and the other datasets that take `split=` call.

    Args:
        name: The dataset, as in `DATASETS`.
        root: The folder in which the files are looked for, before they are downloaded. By default, those
            that torchtext used.
        split: A split's name for that split, or a tuple of names for a tuple. By default, all splits.
        **options: `language_pair` for translation, and `valid_set` and `test_set` for IWSLT2016.
    """
    corpus = CORPORA[name]
    if split is None:
        split = corpus.splits if len(corpus.splits) > 1 else corpus.splits[0]
    wanted = split if isinstance(split, tuple | list) else [split]
    if not all(each in corpus.splits for each in wanted):
        raise ArgumentError(f"{name} has the splits {corpus.splits}, not {show(split)}")
    known = ["root", "split", *inspect.signature(corpus.reading).parameters]
    if unknown := options.keys() - known:
        raise ArgumentError(f"{name} takes {', '.join(known)}, as in torchtext 0.18, and not {min(unknown)}")
    entry, columns, shape = corpus.reading(**options)
    from textfeed.torchtext.datasets.pipes import SplitPipe

    pipes = []
    for each in wanted:
        rows = _stored(name, _redirected(entry, MODULES[name], each), split_in(entry, each), root)
        is_unlabelled = corpus.unlabelled_test and each == "test"
        kept = [column for column in columns if not (is_unlabelled and column == "label")]
        pipes.append(SplitPipe(name, rows, kept, shape))
    return pipes[0] if isinstance(split, str) else tuple(pipes)


def _folders(name: str, root: Any) -> list[Path]:
    """Where the versions of torchtext kept a dataset's files, the latest first."""
    from torch.hub import get_dir

    usual = [Path(get_dir()).parent / "text", Path("~/.torchtext/cache"), Path(".data")]
    roots = usual if root is None else [root]
    return [expanded(each) / below / name for each in roots for below in ("datasets", "")]


def _stored(name: str, entry: Entry, split: str, root: Any) -> Rows:
    """A split's rows from the cache, made of the files under `root` or else of the catalog's download."""
    from textfeed import catalog

    entry, folders = dataclasses.replace(entry, order="file"), _folders(name, root)
    folder = next(filter(None, (_with_files(name, entry, split, each) for each in folders)), None)
    try:
        rows = catalog.prepare(entry, manual_dir=folder, splits=()).split(split).rows
    except (catalog.DownloadError, MissingFileError) as error:
        if folder is not None:
            raise
        # The catalog's advice names manual_dir=, which these functions lack.
        files = CORPORA[name].outer_archive or " and ".join(_downloads_of(entry, split))
        advice = entry.manual_instructions.replace("unpack it", "put it")
        reasons = "".join(re.findall(r"(?<=could not be downloaded) \(.*\)", str(error)))
        message = f"{name} needs {files} in {folders[0]}, since it could not be downloaded{reasons}. {advice}"
        raise type(error)(message.rstrip()) from error
    if folder is not None and (size := entry.splits[split].size) not in (None, len(rows)):
        message = (
            f"{name} has {len(rows):,} examples for {split} in {folder}; the official files have {size:,}"
        )
        warnings.warn(message, stacklevel=4)
    return rows


def _with_files(name: str, entry: Entry, split: str, folder: Path) -> Path | None:
    """`folder` if it holds the split's files, or the place to which its archive of archives is unpacked."""
    from textfeed import catalog
    from textfeed.catalog.locating import ManualFolder

    try:
        for spec in entry.splits[split].files:
            ManualFolder(entry, folder).find(spec)
    except MissingFileError:
        outer = folder / CORPORA[name].outer_archive
        return catalog.extract(outer, catalog.data_folder()) if outer.is_file() else None
    return folder


def _downloads_of(entry: Entry, split: str) -> list[str]:
    first_choices = (spec if isinstance(spec, str) else spec[0] for spec in entry.splits[split].files)
    return list(dict.fromkeys(path.partition("/")[0] for path in first_choices))


def _redirected(entry: Entry, module: ModuleType, split: str) -> Entry:
    """The entry with the address and checksum that a program has set, as in `multi30k.URL["train"] = ...`."""
    url, digits = (each.get(split) if isinstance(each, dict) else each for each in (module.URL, module.MD5))
    downloads = {each.name: each for each in entry.downloads}
    for name in downloads.keys() & _downloads_of(entry, split_in(entry, split)):
        download = downloads[name]
        if url:
            download = dataclasses.replace(download, urls=list(dict.fromkeys([url, *download.urls])))
        if digits:  # Multi30k's MD5 holds SHA-256 sums.
            md5, sha256 = (digits, None) if len(digits) == 32 else (None, digits)
            download = dataclasses.replace(download, size=None, md5=md5, sha256=sha256)
        downloads[name] = download
    return dataclasses.replace(entry, downloads=list(downloads.values()))


def _module(name: str) -> ModuleType:
    """torchtext has a module for each dataset, in which programs replace addresses that no longer work."""

    def attribute(wanted: str) -> Any:
        if wanted != "NUM_LINES" or name in ABSENT:
            raise AttributeError(f"module {module.__name__!r} has no attribute {wanted!r}")
        entry = CORPORA[name].reading().entry
        return {split: entry.splits[split_in(entry, split)].size for split in CORPORA[name].splits}

    module = ModuleType(f"{__package__}.{name.lower()}")
    vars(module).update(DATASET_NAME=name, URL={}, MD5={}, __getattr__=attribute)
    return module


MODULES = {name: _module(name) for name in (*CORPORA, *ABSENT)}


def function(name: str) -> Callable[..., Any]:
    def dataset(root: Any = None, split: Any = None, **options: Any) -> Any:
        return load(name, root, split, **options)

    dataset.__name__ = dataset.__qualname__ = name
    dataset.__module__ = str(__package__)
    dataset.__doc__ = f"torchtext's {name}, with the splits {CORPORA[name].splits}."
    return dataset


def absent(name: str) -> Callable[..., Any]:
    """Can be imported, so that a program that merely offers this dataset among others still runs."""

    def dataset(*args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(
            f"textfeed's catalog lacks {name}. Read your own copy with textfeed.read(path), or one on the "
            f"Hugging Face Hub with textfeed.load('owner/name'). These are provided: {', '.join(CORPORA)}"
        )

    dataset.__name__ = dataset.__qualname__ = name
    dataset.__module__ = str(__package__)
    return dataset


class AlsoFunction(ABCMeta):
    """For a classic class whose name later became a function. A call with no field means the function."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        is_ours = cls.__module__.startswith(str(__package__))
        if is_ours and all(map(_is_plain, (*args, *kwargs.values()))) and len(args) <= 2:
            return load(cls.__name__, *args, **kwargs)
        return super().__call__(*args, **kwargs)


def _is_plain(value: Any) -> bool:
    values = value if isinstance(value, tuple | list) else [value]
    return all(each is None or isinstance(each, str | int | os.PathLike) for each in values)
