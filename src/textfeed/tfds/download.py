"""`DownloadConfig`, and the manager that a builder's `_split_generators` is given."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from textfeed import catalog
from textfeed.errors import DataError, MissingFileError, UsageError
from textfeed.identity.digests import FilePath

__all__ = ["DownloadConfig", "DownloadError", "DownloadManager", "GenerateMode"]

DownloadError = catalog.DownloadError


class GenerateMode(enum.Enum):
    REUSE_DATASET_IF_EXISTS = "reuse_dataset_if_exists"
    REUSE_CACHE_IF_EXISTS = "reuse_cache_if_exists"
    FORCE_REDOWNLOAD = "force_redownload"


@dataclass(kw_only=True)
class DownloadConfig:
    manual_dir: FilePath | None = None
    download_mode: GenerateMode | str = GenerateMode.REUSE_DATASET_IF_EXISTS
    max_examples_per_split: int | None = None
    num_shards: int | None = None
    force_checksums_validation: bool = False
    # These are refused, apart from their defaults.
    extract_dir: FilePath | None = None
    register_checksums: bool = False
    verify_ssl: bool = True
    try_download_gcs: bool = False

    def check(self) -> None:
        refusals = {
            "extract_dir= is not supported: files are unpacked below data_dir": self.extract_dir is not None,
            "register_checksums=True is not supported: write checksums.tsv yourself": self.register_checksums,
            "verify_ssl=False is not supported: fetch the file and pass manual_dir=": not self.verify_ssl,
            "try_download_gcs=True is not supported: TFDS's bucket is never asked": self.try_download_gcs,
        }
        for refusal in filter(refusals.get, refusals):
            raise UsageError(refusal)

    @property
    def force(self) -> Any:
        """As `catalog.prepare` takes it."""
        modes = [each.value for each in GenerateMode]
        if (mode := getattr(self.download_mode, "value", self.download_mode)) not in modes:
            raise UsageError(f"download_mode= is one of {modes}, not {self.download_mode!r}")
        return (False, True, "download")[modes.index(mode)]


class DownloadManager:
    """Each method takes a URL or path, or lists and dicts of them. `given` lists the files handed out."""

    def __init__(
        self, folder: Path, config: DownloadConfig, checksums: Path | None, may_download: bool
    ) -> None:
        self._folder, self._config, self._may_download = folder, config, may_download
        self._listed = _read_checksums(checksums) if checksums and checksums.is_file() else {}
        self.given: list[Path] = []

    @property
    def manual_dir(self) -> Path:
        if self._config.manual_dir is None:
            raise UsageError(
                "this dataset needs files that you download yourself; pass their folder as manual_dir="
            )
        if not (folder := Path(self._config.manual_dir).expanduser().absolute()).is_dir():
            raise MissingFileError(f"manual_dir= names {folder}, which is not a folder")
        self.given.append(folder)
        return folder

    def download(self, url_or_urls: Any) -> Any:
        return _each(self._download, url_or_urls)

    def extract(self, path_or_paths: Any) -> Any:
        return _each(lambda path: catalog.extract(path, self._folder), path_or_paths)

    def download_and_extract(self, url_or_urls: Any) -> Any:
        return self.extract(self.download(url_or_urls))

    def iter_archive(self, resource: FilePath) -> Iterator[tuple[str, IO[bytes]]]:
        """Each file's name and content, sorted by name."""
        if not (folder := catalog.extract(resource, self._folder)).is_dir():
            raise UsageError(f"{resource} is not named as a zip or tar archive")
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            with path.open("rb") as file:
                yield path.relative_to(folder).as_posix(), file

    def _download(self, url: str) -> Path:
        download = self._listed.get(url) or catalog.Download(url)
        if download.checksum is None and self._config.force_checksums_validation:
            raise DataError(f"checksums.tsv does not list {download.name}")
        manual = self._config.manual_dir
        if manual is not None and (path := Path(manual).expanduser().absolute() / download.name).is_file():
            if download.checksum and not download.is_verified_by(path):
                raise DataError(f"{path} does not have the checksum {download.checksum}")
        elif self._may_download:
            path = catalog.fetch(download, self._folder, force=self._config.force == "download")
        elif not (path := download.path_in(self._folder)).is_file():
            raise catalog.NotDownloadedError(f"{download.name} has not been downloaded; pass download=True")
        self.given.append(path)
        return path


def _each(function: Callable[[Any], Path], given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: _each(function, each) for key, each in given.items()}
    if isinstance(given, list | tuple):
        return type(given)(_each(function, each) for each in given)
    return function(given)


def _read_checksums(path: Path) -> dict[str, catalog.Download]:
    listed = {}
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            try:
                url, size, sha256, *name = line.strip().split("\t")
                listed[url] = catalog.Download(url, int(size), sha256, name="".join(name))
            except ValueError as error:
                raise DataError(
                    f"{path}, line {number}: not a URL, size, SHA-256 and name ({error})"
                ) from None
    return listed
