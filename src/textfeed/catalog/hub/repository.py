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
    converted_layouts,
    data_files_of,
    formats_of,
)
from textfeed.catalog.listings import remembered
from textfeed.catalog.parts import Part, raw_files
from textfeed.errors import DataError, TextfeedError, show, show_all

_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<config>[^/@:]+))?(@(?P<revision>\w[\w./-]*))?")
# Where the Hub keeps its own Parquet copy of a dataset in another format.
_CONVERTED = "refs/convert/parquet"
# What this file holds replaces the same keys of the card.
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
                config, declared, layout = _own_files(repository, asked, listed)
    except OtherFormatError as error:
        if revision not in (None, "main"):
            raise
        try:
            listed, revision = listing(repository, _CONVERTED, download, refresh), _CONVERTED
        except _NoRevisionError:
            raise error from None
    if revision == _CONVERTED:
        layouts = converted_layouts(sorted(listed["files"]))
        with _reading_card(repository):
            default = configs_of(card)[1] if card.get("configs") else "default"
        if len(layouts) == 1 and not card.get("configs"):
            [default] = layouts
        config = _chosen(repository, asked or default, layouts)
        declared, layout = {}, layouts[config]
    with _reading_card(repository):
        features = features_of(card, config, declared)
        downloads = {
            path: download_of(repository, listed, path) for paths in layout.splits.values() for path in paths
        }
        splits = _splits(repository, layout, declared, features, downloads)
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
def _about(repository: str) -> Iterator[None]:
    """Names the repository in a fault, and says what else can be done."""
    try:
        yield
    except DataError as error:
        kind = OtherFormatError if isinstance(error, OtherFormatError) else DataError
        raise kind(f"{repository} cannot be loaded: {error}. {_advice(repository)}") from None


@contextlib.contextmanager
def _reading_card(repository: str) -> Iterator[None]:
    try:
        with _about(repository):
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
    layout = data_files_of(sorted(listed["files"]), configs[config])
    if "data_files" not in configs[config]:
        counts = collections.Counter(path for paths in layout.splits.values() for path in paths)
        if shared := [path for path, count in counts.items() if count > 1]:
            message = f"{repository} has files whose names put them in several splits: {show_all(shared)}"
            warnings.warn(message, stacklevel=2)
    return config, configs[config], layout


def _chosen(repository: str, config: str | None, configs: dict[str, Any]) -> str:
    if config is None or config not in configs:
        fault = f"has no config {show(config)}" if config else f"needs a config, as in {repository}/<config>"
        raise UnknownDatasetError(f"{repository} {fault}; its configs are {show_all(list(configs))}")
    return config


def _splits(
    repository: str,
    layout: DataFiles,
    declared: dict[str, Any],
    features: dict[str, Any],
    downloads: dict[str, Download],
) -> dict[str, Split]:
    if layout.format != "zip":
        reading_of(layout.format, declared, features)  # Refuses options before anything is downloaded.
    # See `hub_rows.rows` for the example.
    examples = next(iter(layout.splits.values()))[:1] if layout.format in ("csv", "tsv", "zip") else []
    options = {key: value for key, value in declared.items() if key != "data_files"}
    rows = functools.partial(_rows, repository, layout.format, options, features, len(examples))
    splits = {
        _sliceable(split): Split(rows, [(downloads[path].name, path) for path in [*examples, *paths]])
        for split, paths in layout.splits.items()
    }
    if len(splits) < len(layout.splits):
        raise DataError(f"split strings cannot tell its splits {show_all(layout.splits)} apart")
    return splits


def _sliceable(split: str) -> str:
    """A name that split strings can hold."""
    return "all_" if split == "all" else re.sub(r"[^\w-]", "_", split)


def _rows(
    repository: str,
    format: str,
    options: dict[str, Any],
    features: dict[str, Any],
    examples: int,
    *paths: str,
) -> Iterator[Part]:
    with _about(repository):
        locations = [f"{path}/**" if path.endswith(".zip") else path for path in paths]
        for location in (each for each in locations if each.endswith("/**")):
            for member, _ in raw_files(location):
                found = formats_of(member) & READ_FORMATS
                format = min(found) if format == "zip" and found else format
                if format not in found:
                    raise DataError(f"{member} is not of one format of text with the other files")
        yield from hub_rows.rows(reading_of(format, options, features), locations[examples:], locations[0])


def download_of(repository: str, listed: dict[str, Any], path: str) -> Download:
    url = f"{_endpoint()}/datasets/{repository}/resolve/{listed['commit']}/{quote(path)}"
    size, checksum = listed["files"][path]
    is_blob = checksum is not None and len(checksum) == 40
    # A repository's own paths never become paths here.
    ending = (
        ".parquet"
        if path.endswith(".parquet")
        else "-" + re.sub(r"[^\w.+-]", "_", path, flags=re.ASCII)[-100:]
    )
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
    """The commit, its files with sizes and checksums, and its card.

    Only what the Hub said is remembered, so the splits always follow this version's rules.
    """
    key = {"files and card of": [_endpoint(), repository, revision]}
    ask = functools.partial(_ask, repository, revision)
    return dict(remembered(repository, key, ask, download=download, refresh=refresh))


def _ask(repository: str, revision: str | None) -> dict[str, Any]:
    from huggingface_hub import HfApi, errors

    ask = functools.partial(
        HfApi(_endpoint()).dataset_info,
        repository,
        revision=revision,
        files_metadata=True,
        timeout=TIMEOUT_SECONDS,
    )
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
