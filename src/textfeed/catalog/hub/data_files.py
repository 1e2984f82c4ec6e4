"""Assigns the files of a Hub repository to splits, by the rules of Hugging Face `datasets`."""

import bisect
import collections
import posixpath
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from textfeed.errors import DataError, show, show_all

FilesBySplit = dict[str, list[str]]

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys(("parquet", "geoparquet", "gpq"), "parquet"),
    **dict.fromkeys(("jsonl", "json", "ndjson"), "json"),
    "arrow": "arrow",
    "csv": "csv",
    "tsv": "tsv",
    "txt": "text",
    "zip": "zip",
}
READ_FORMATS = set(_FORMAT_OF_SUFFIX.values()) - {"zip"}
# Data formats that `datasets` reads and we do not. If they dominate, a text file beside them is not the data.
_OTHER_SUFFIXES = {
    "avi", "bmp", "conll", "conllu", "fa", "fasta", "fastq", "flac", "gif", "h5", "hdf5", "jpeg", "jpg",
    "lance", "mkv", "mov", "mp3", "mp4", "nii", "ogg", "opus", "pdf", "png", "tar", "tif", "tiff", "wav",
    "webm", "webp", "xml",
}  # fmt: skip
_TIE_BREAKERS = ("csv", "json", "jsonl", "arrow", "parquet")
_NO_DATA = {
    "README.md",
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
}
_METADATA = {"metadata.csv", "metadata.jsonl", "metadata.parquet"}
_WORDS_OF_SPLIT = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_GAP = "[-._ 0-9]"
# Where a word such as `train` may occur in a path. A split's files are read in the order of these patterns.
_IN_FOLDER = ("(^|/){}/", "(^|/){}" + _GAP + ".*/", _GAP + "{}/", _GAP + "{}" + _GAP + ".*/")
_IN_FILE = ("(^|/){}" + _GAP + "[^/]*$", _GAP + "{}" + _GAP + "[^/]*$")
_SHARD = re.compile(r"data/([^/]+)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*")
_CONVERTED = re.compile(r"([^/]+)/([^/]+?)(?:-part([0-9]+))?/[^/]+\.parquet")


class OtherFormatError(DataError):
    """The repository has no data in a format that textfeed reads. The Hub may have a Parquet conversion."""


class DataFiles(NamedTuple):
    format: str
    splits: FilesBySplit


def data_files_of(paths: list[str], config: dict[str, Any]) -> DataFiles:
    """The format and the files of each split. `paths` must be sorted, and `config` is `{}` without a card."""
    folder = config.get("data_dir") or ""
    if config.get("data_files") is None:
        splits = _splits_by_names(_matching(paths, folder, "**"), _within(folder, ""))
    else:
        splits = _declared_splits(paths, folder, config["data_files"])
    if not (splits := {split: files for split, files in splits.items() if files}):
        raise OtherFormatError("it has no data files")
    formats = {split: _commonest_format(files) for split, files in splits.items()}
    if len(kinds := set(formats.values()) - {"zip"} or {"zip"}) > 1:
        raise OtherFormatError(f"its splits differ in format: {show_all(formats.items())}")
    if (format := kinds.pop()) not in _FORMAT_OF_SUFFIX.values():
        raise OtherFormatError(f"its data is in .{format} files")
    for split, files in splits.items():
        splits[split] = [path for path in files if {format, "zip"} & formats_of(path)]
        # Files of another format are skipped silently only if no card asks for them. A mix of CSV and TSV is
        # always an error, because `datasets` would read both.
        for path in sorted(set(files) - set(splits[split])):
            if config or {"csv", "tsv"} <= {format, *formats_of(path)}:
                raise DataError(f"{show(path)} is not {format}, as the rest of the split {show(split)} is")
    return DataFiles(format, splits)


def converted_files(paths: list[str]) -> dict[str, DataFiles]:
    """The files of the Hub's Parquet conversion, by config: `config/split[-partN]/0000.parquet`.

    A split's parts are joined. `partial-train` keeps its name, because it is not the whole split.
    """
    by_config: dict[str, DataFiles] = {}
    for found in sorted(filter(None, map(_CONVERTED.fullmatch, paths)), key=lambda found: int(found[3] or 0)):
        files = by_config.setdefault(found[1], DataFiles("parquet", {}))
        files.splits.setdefault(found[2], []).append(found[0])
    return by_config


def formats_of(path: str) -> set[str]:
    """Looks at all suffixes, so that `a.jsonl.gz` is JSON."""
    return {_FORMAT_OF_SUFFIX.get(suffix, suffix) for suffix in _data_suffixes(path)}


def _data_suffixes(path: str) -> list[str]:
    suffixes = path.rpartition("/")[2].split(".")[1:]
    return [each for each in suffixes if each in _FORMAT_OF_SUFFIX or each.lower() in _OTHER_SUFFIXES]


def _commonest_format(paths: Iterable[str]) -> str:
    counts = collections.Counter(
        (path.rpartition("/")[2] not in _METADATA, suffix.lower())
        for path in paths
        for suffix in _data_suffixes(path)
    )

    def rank(kind: tuple[bool, str]) -> tuple[Any, ...]:
        is_data, suffix = kind
        return is_data, counts[kind], _TIE_BREAKERS.index(suffix) if suffix in _TIE_BREAKERS else -1, suffix

    suffix = max(counts, key=rank)[1]
    return _FORMAT_OF_SUFFIX.get(suffix, suffix)


def _splits_by_names(paths: list[str], folder: str) -> FilesBySplit:
    """Splits from shard names like `data/train-00000-of-00001.*`, else folder names, else file names."""
    names = {path: path.removeprefix(folder) for path in paths}
    shards: FilesBySplit = {}
    for path, name in names.items():
        if shard := _SHARD.fullmatch(name):
            if not re.fullmatch(r"\w+(\.\w+)*", shard[1]):
                raise DataError(
                    f"{show(path)} is named as a shard of {show(shard[1])}, which no split can be called"
                )
            shards.setdefault(shard[1], []).append(path)
    if shards:
        return {split: shards[split] for split in (*_WORDS_OF_SPLIT, *sorted(shards)) if split in shards}
    for patterns in (_IN_FOLDER, _IN_FILE):
        splits = {}
        for split, words in _WORDS_OF_SPLIT.items():
            found: list[str] = []
            for word in words:
                near = [(path, name) for path, name in names.items() if word in name]
                for search in (re.compile(each.format(word)).search for each in patterns):
                    found += (path for path, name in near if search(name))
            splits[split] = list(dict.fromkeys(found))
        if any(splits.values()):
            return splits
    return {"train": paths}


def _declared_splits(paths: list[str], folder: str, data_files: Any) -> FilesBySplit:
    items = as_list(data_files)
    if not any(isinstance(item, dict) for item in items):
        items = [{"split": "train", "path": items}]
    splits: FilesBySplit = {}
    for item in items:
        if (split := str(item["split"])) in splits:
            raise DataError(f"its card has the split {show(split)} twice")
        splits[split] = []
        for pattern in as_list(item["path"]):
            found = _matching(paths, folder, pattern)
            if not found and not re.search(r"[*?\[]", pattern):
                raise DataError(f"its card names {show(pattern)}, which is no data file of the repository")
            splits[split] += found
    return splits


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _within(folder: str, pattern: str) -> str:
    return re.sub(r"(^|(?<=/))\.?/", "", posixpath.join(folder, pattern))


def _matching(paths: list[str], folder: str, pattern: str) -> list[str]:
    """The data files that match a pattern. Hidden files match only if the pattern names the hidden part."""
    from fsspec.utils import glob_translate

    # Older cards have `data/**.csv` and `data/train**`, which also match within subfolders.
    pattern = re.sub(r"\*\*(?=[^/])", "**/*", _within(folder, pattern))
    fits = re.compile(re.sub("\0", ".*", glob_translate(re.sub(r"(?<=[^/])\*\*+", "\0", pattern)))).match
    prefix = re.split(r"[*?\[]", pattern)[0]
    near = paths[bisect.bisect_left(paths, prefix) : bisect.bisect_left(paths, prefix + "\U0010ffff")]
    ignored, hidden = _NO_DATA - {pattern.rpartition("/")[2]}, _hidden_parts(pattern)
    return [
        path
        for path in filter(fits, near)
        if _data_suffixes(path) and path.rpartition("/")[2] not in ignored and _hidden_parts(path) == hidden
    ]


def _hidden_parts(path: str) -> tuple[int, int]:
    """How many names begin with a dot, and how many folders with two underscores."""
    return f"/{path}".count("/."), f"/{path}".rpartition("/")[0].count("/__")
