"""Datasets of Parquet files on the Hugging Face Hub. No code from a repository is ever run."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from textfeed.catalog.downloads import TIMEOUT_SECONDS, Download, DownloadError, reason_for
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.hub_layout import class_labels, layout_of
from textfeed.catalog.listings import remembered
from textfeed.catalog.parts import Part, read_parts
from textfeed.catalog.registry import UnknownDatasetError
from textfeed.errors import DataError
from textfeed.identity.digests import digest_json
from textfeed.reading.faults import show, show_all
from textfeed.remote import without_secrets

_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<config>[\w+.-]+))?(@(?P<revision>\w[\w./-]*))?")
# Where the Hub keeps its own Parquet copy of a dataset in another format.
_CONVERTED = "refs/convert/parquet"


def hub_entry(name: str, download: bool, refresh: bool = False) -> Entry:
    if not (found := _ID.fullmatch(name)):
        raise UnknownDatasetError(
            f"{show(name)} is neither in the catalog nor like owner/name[/config][@revision]"
        )
    repository = found["repository"]
    listed = listing(repository, found["revision"], download, refresh)
    configs = listed["configs"]
    config = found["config"] or listed["default"]
    if config not in configs:
        fault = f"has no config {show(config)}" if config else f"needs a config, as in {repository}/<config>"
        raise UnknownDatasetError(f"{repository} {fault}; its configs are {show_all(list(configs))}")
    files = {split: downloads_of(repository, listed, paths) for split, paths in configs[config].items()}
    return Entry(
        name=repository,
        config=config,
        description=f"From the Hugging Face Hub, at commit {listed['commit']}.",
        homepage=f"{without_secrets(_endpoint())}/datasets/{repository}",
        licence=listed["licence"],
        features=class_labels(listed["info"], config),
        keeps_other_columns=True,
        order="file",
        order_matters=False,
        downloads=list({each.name: each for downloads in files.values() for each in downloads}.values()),
        splits={
            _sliceable(split): Split(
                _parquet_rows,
                [(each.name, path) for each, path in zip(downloads, configs[config][split], strict=True)],
            )
            for split, downloads in files.items()
        },
        look_up=functools.partial(hub_entry, name),
    )


def _sliceable(split: str) -> str:
    """A name that split strings can hold."""
    return "all_" if split == "all" else re.sub(r"[^\w-]", "_", split)


def _parquet_rows(*paths: str) -> Iterator[Part]:
    return read_parts(list(paths), format="parquet")


def downloads_of(repository: str, listed: dict[str, Any], paths: list[str]) -> list[Download]:
    base = f"{_endpoint()}/datasets/{repository}/resolve/{listed['commit']}/"
    # A repository's own paths never become paths here.
    return [
        Download(base + quote(path), *listed["files"][path], name=f"{digest_json(path)}.parquet", on_hub=True)
        for path in paths
    ]


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def listing(repository: str, revision: str | None, download: bool, refresh: bool) -> dict[str, Any]:
    """The commit, its Parquet files with sizes and checksums, and the files of each config and split."""

    def ask() -> dict[str, Any]:
        listed = _ask(repository, revision)
        if listed and not listed["configs"] and revision is None:
            listed = _ask(repository, _CONVERTED, listed) or listed
        if listed is None:
            raise UnknownDatasetError(f"{repository} has no revision {show(revision)}")
        if not listed["configs"]:
            raise DataError(f"{repository} has no Parquet files; download its files, and use textfeed.read")
        return listed

    key = [_endpoint(), repository, revision]
    return dict(remembered(repository, key, ask, download=download, refresh=refresh))


def _ask(repository: str, revision: str | None, main: dict[str, Any] | None = None) -> dict[str, Any] | None:
    from huggingface_hub import HfApi, errors

    try:
        answer = HfApi(_endpoint()).dataset_info(
            repository, revision=revision, files_metadata=True, timeout=TIMEOUT_SECONDS
        )
    except errors.RevisionNotFoundError:
        return None
    except errors.RepositoryNotFoundError:
        raise UnknownDatasetError(
            f"there is no dataset {repository!r} in the catalog or on the Hugging Face Hub, unless it is "
            "private and needs HF_TOKEN; `textfeed datasets` lists the catalog"
        ) from None
    except Exception as error:
        reason = reason_for(error)
        raise DownloadError(
            f"the Hugging Face Hub could not be asked about {repository} ({reason})"
        ) from None
    card: Any = answer.card_data or {}
    files = {
        file.rfilename: [file.size, file.lfs.sha256 if file.lfs else None]
        for file in answer.siblings or ()
        if file.rfilename.endswith(".parquet")
    }
    try:
        configs, default = layout_of(sorted(files), [] if main else card.get("configs") or [])
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"the card of {repository} does not describe its configs as it should: {error!r}"
        ) from None
    licence = card.get("license") or []
    about = main or {
        "licence": ", ".join(map(str, licence)) if isinstance(licence, list) else str(licence),
        "info": card.get("dataset_info"),
    }
    return about | {"commit": answer.sha, "files": files, "configs": configs, "default": default}
