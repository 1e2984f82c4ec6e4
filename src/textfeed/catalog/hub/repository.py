"""Datasets on the Hugging Face Hub. No code from a repository is ever run."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from textfeed._base.files import home
from textfeed._base.identity.digests import digest_json
from textfeed._base.remote import patiently, without_secrets
from textfeed._base.remote.attempts import GATED_ADVICE
from textfeed.catalog.downloads import TIMEOUT_SECONDS, Download, DownloadError, fetch, reason_for
from textfeed.catalog.entry import Entry, Split, UnknownDatasetError
from textfeed.catalog.hub import rows as hub_rows
from textfeed.catalog.hub.card import class_labels, configs_of, features_of, reading_of
from textfeed.catalog.hub.data_files import (
    READ_FORMATS,
    DataFiles,
    OtherFormatError,
    as_list,
    converted_files,
    data_files_of,
    formats_of,
)
from textfeed.catalog.listings import cached_listing
from textfeed.catalog.parts import Part, raw_files
from textfeed.errors import DataError, TextfeedError, show, show_all

_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<config>[^/@:]+))?(@(?P<revision>\w[\w./-]*))?")
# Where the Hub keeps its own Parquet copy of a dataset in another format.
_CONVERTED = "refs/convert/parquet"
# Keys in this file override those of the dataset card.
_SETTINGS = ".huggingface.yaml"
_CARD_KEYS = ("configs", "dataset_info", "license")


class _NoRevisionError(UnknownDatasetError):
    pass


def hub_entry(name: str, download: bool, refresh: bool = False) -> Entry:
    if not (found := _ID.fullmatch(name)):
        raise UnknownDatasetError(
            f"{show(name)} is neither in the catalog nor like owner/name[/config][@revision]"
        )
    repository, asked, revision = found["repository"], found["config"], found["revision"]
    listed = listing(repository, revision, download, refresh)
    card = listed["card"]
    try:
        with _reading_card(repository):
            if revision != _CONVERTED:
                config, declared, data_files = _own_files(repository, asked, listed)
    except OtherFormatError as error:
        if revision not in (None, "main"):
            raise
        try:
            listed, revision = listing(repository, _CONVERTED, download, refresh), _CONVERTED
        except _NoRevisionError:
            raise error from None
    if revision == _CONVERTED:
        by_config = converted_files(sorted(listed["files"]))
        with _reading_card(repository):
            default = configs_of(card)[1] if card.get("configs") else "default"
        if len(by_config) == 1 and not card.get("configs"):
            [default] = by_config
        config = _chosen(repository, asked or default, by_config)
        declared, data_files = {}, by_config[config]
    with _reading_card(repository):
        features = features_of(card, config, declared)
        downloads = {
            path: download_of(repository, listed, path)
            for paths in data_files.splits.values()
            for path in paths
        }
        splits = _splits(repository, data_files, declared, features, downloads)
    return Entry(
        name=repository,
        config=config,
        description=f"From the Hugging Face Hub, at commit {listed['commit']}.",
        homepage=f"{without_secrets(_endpoint())}/datasets/{repository}",
        licence=", ".join(map(str, as_list(card.get("license")))),
        features=class_labels(features),
        keeps_other_columns=True,
        order="file",
        order_matters=False,
        downloads=list(downloads.values()),
        splits=splits,
        look_up=functools.partial(hub_entry, name),
    )


@contextlib.contextmanager
def _naming_repository(repository: str) -> Iterator[None]:
    """Adds the repository's name, and other ways to load it, to a `DataError`."""
    try:
        yield
    except DataError as error:
        kind = OtherFormatError if isinstance(error, OtherFormatError) else DataError
        raise kind(f"{repository} cannot be loaded: {error}. {_advice(repository)}") from None


@contextlib.contextmanager
def _reading_card(repository: str) -> Iterator[None]:
    try:
        with _naming_repository(repository):
            yield
    except (KeyError, TypeError, AttributeError, re.error) as error:
        raise DataError(
            f"the card of {repository} does not describe its configs as it should: {error!r}"
        ) from None


def _advice(repository: str) -> str:
    return (
        f"To choose its files and options yourself, use textfeed.read('hf://datasets/{repository}/...'); "
        f"if the Hub has converted it, you can add @{_CONVERTED} to its name"
    )


def _own_files(
    repository: str, asked: str | None, listed: dict[str, Any]
) -> tuple[str, dict[str, Any], DataFiles]:
    """The config's name, its entry in the card, and its files."""
    script = f"{repository.partition('/')[2]}.py"
    if script in listed["files"] and not listed["card"].get("configs"):
        raise OtherFormatError(f"its rows are made by {script}, and no code from a repository is run")
    configs, default = configs_of(listed["card"])
    config = _chosen(repository, asked or default, configs)
    data_files = data_files_of(sorted(listed["files"]), configs[config])
    if "data_files" not in configs[config]:
        counts = collections.Counter(path for paths in data_files.splits.values() for path in paths)
        if shared := [path for path, count in counts.items() if count > 1]:
            message = f"{repository} has files whose names put them in several splits: {show_all(shared)}"
            warnings.warn(message, stacklevel=2)
    return config, configs[config], data_files


def _chosen(repository: str, config: str | None, configs: dict[str, Any]) -> str:
    if config is None or config not in configs:
        fault = f"has no config {show(config)}" if config else f"needs a config, as in {repository}/<config>"
        raise UnknownDatasetError(f"{repository} {fault}; its configs are {show_all(list(configs))}")
    return config


def _splits(
    repository: str,
    data_files: DataFiles,
    declared: dict[str, Any],
    features: dict[str, Any],
    downloads: dict[str, Download],
) -> dict[str, Split]:
    if data_files.format != "zip":
        reading_of(data_files.format, declared, features)  # Refuses options before anything is downloaded.
    # Every split also reads the first file of the first split, so that all infer the same types for CSV.
    samples = next(iter(data_files.splits.values()))[:1] if data_files.format in ("csv", "tsv", "zip") else []
    options = {key: value for key, value in declared.items() if key != "data_files"}
    rows = functools.partial(_rows, repository, data_files.format, options, features, len(samples))
    splits = {
        _valid_split_name(split): Split(rows, [(downloads[path].name, path) for path in [*samples, *paths]])
        for split, paths in data_files.splits.items()
    }
    if len(splits) < len(data_files.splits):
        raise DataError(f"split strings cannot tell its splits {show_all(data_files.splits)} apart")
    return splits


def _valid_split_name(split: str) -> str:
    """Replaces what cannot be written in a split string."""
    return "all_" if split == "all" else re.sub(r"[^\w-]", "_", split)


def _rows(
    repository: str,
    format: str,
    options: dict[str, Any],
    features: dict[str, Any],
    num_samples: int,
    *paths: str,
) -> Iterator[Part]:
    with _naming_repository(repository):
        locations = [f"{path}/**" if path.endswith(".zip") else path for path in paths]
        for location in (each for each in locations if each.endswith("/**")):
            for member, _ in raw_files(location):
                found = formats_of(member) & READ_FORMATS
                format = min(found) if format == "zip" and found else format
                if format not in found:
                    raise DataError(f"{member} is not of one format of text with the other files")
        yield from hub_rows.rows(reading_of(format, options, features), locations[num_samples:], locations[0])


def download_of(repository: str, listed: dict[str, Any], path: str) -> Download:
    url = f"{_endpoint()}/datasets/{repository}/resolve/{listed['commit']}/{quote(path)}"
    size, checksum = listed["files"][path]
    is_blob = checksum is not None and len(checksum) == 40  # Git's SHA-1; large files have a SHA-256.
    # The local name is a digest and a sanitised ending, so a repository cannot choose the path.
    plain = re.sub(r"[^\w.+-]", "_", path, flags=re.ASCII)[-100:]
    ending = ".parquet" if path.endswith(".parquet") else f"-{plain}"
    return Download(
        url,
        size,
        None if is_blob else checksum,
        git_sha1=checksum if is_blob else None,
        name=digest_json(path) + ending,
        on_hub=True,
    )


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def listing(repository: str, revision: str | None, download: bool, refresh: bool) -> dict[str, Any]:
    """A revision's commit, its files with their sizes and checksums, and its dataset card.

    The Hub's raw answer is cached, not the splits derived from it, so a fix to those rules takes effect.
    """
    key = {"files and card of": [_endpoint(), repository, revision]}
    ask = functools.partial(_ask, repository, revision)
    return dict(cached_listing(repository, key, ask, download=download, refresh=refresh))


def _ask(repository: str, revision: str | None) -> dict[str, Any]:
    from huggingface_hub import HfApi, errors

    def ask() -> Any:
        hub = HfApi(_endpoint())
        return hub.dataset_info(repository, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS)

    try:
        answer = patiently(f"The listing of {repository}", ask)
    except errors.RevisionNotFoundError:
        raise _NoRevisionError(f"{repository} has no revision {show(revision)}") from None
    except errors.GatedRepoError:
        raise DownloadError(f"{repository} is gated; {GATED_ADVICE}") from None
    except errors.RepositoryNotFoundError:
        raise UnknownDatasetError(
            f"there is no dataset {repository!r} in the catalog or on the Hugging Face Hub, unless it is "
            "private and needs HF_TOKEN; `textfeed datasets` lists the catalog"
        ) from None
    except TextfeedError as error:
        raise DownloadError(str(error)) from None
    except Exception as error:
        reason = reason_for(error)
        advice = f"; {GATED_ADVICE}" * reason.endswith(("401", "403"))
        raise DownloadError(
            f"the Hugging Face Hub could not be asked about {repository} ({reason}){advice}"
        ) from None
    files = {
        file.rfilename: [file.size, file.lfs.sha256 if file.lfs else file.blob_id]
        for file in answer.siblings or ()
    }
    listed = {"commit": answer.sha, "files": files}
    card: Any = answer.card_data or {}
    settings = _settings(repository, listed) if _SETTINGS in files else {}
    return listed | {"card": {key: settings.get(key, card.get(key)) for key in _CARD_KEYS}}


def _settings(repository: str, listed: dict[str, Any]) -> dict[str, Any]:
    import yaml

    path = fetch(download_of(repository, listed, _SETTINGS), home(), advice=_advice(repository))
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError, RecursionError):
        raise DataError(f"{_SETTINGS} of {repository} is not a mapping in YAML") from None
