"""`DownloadConfig`, and the manager that a builder's `_split_generators` is given."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from textfeed import catalog
from textfeed._base.files import expanded
from textfeed._base.identity.digests import FilePath
from textfeed._base.trees import WITH_LISTS, map_leaves
from textfeed.catalog.locating import manual_folder
from textfeed.errors import DataError, UsageError

__all__ = ["DownloadConfig", "DownloadError", "DownloadManager", "GenerateMode"]

DownloadError = catalog.DownloadError


class ProgressBars:
    shown: bool | None = None  # As `Build.progress`.


def disable_progress_bar() -> None:
    """Show no progress bars for what `tfds` downloads and prepares."""
    ProgressBars.shown = False


def enable_progress_bar() -> None:
    """Show progress bars on a terminal again, which is the default."""
    ProgressBars.shown = None


class GenerateMode(enum.Enum):
    REUSE_DATASET_IF_EXISTS = "reuse_dataset_if_exists"
    REUSE_CACHE_IF_EXISTS = "reuse_cache_if_exists"
    FORCE_REDOWNLOAD = "force_redownload"


@dataclass(kw_only=True)
class DownloadConfig:
    """Options for downloading and preparing a dataset, passed as `download_config=`.

    Args:
        manual_dir: A folder with your own copy of the downloads.
        download_mode: `REUSE_CACHE_IF_EXISTS` stores the rows again, and `FORCE_REDOWNLOAD` also fetches the
            files again.
        max_examples_per_split: Keep only this many rows of each split, from the start of its files.
        num_shards: How many shards a split has in split strings such as `"train[0shard]"`.
        force_checksums_validation: Refuse a file whose checksum is not known.
        try_download_gcs: The rows are prepared locally either way, as for a dataset that TFDS's bucket lacks.
        extract_dir: Must be None, because files are unpacked below `data_dir`.
        register_checksums: Must be False. Write `checksums.tsv` yourself.
        verify_ssl: Must be True. Otherwise, fetch the file yourself and pass `manual_dir`.
    """

    manual_dir: FilePath | None = None
    download_mode: GenerateMode | str = GenerateMode.REUSE_DATASET_IF_EXISTS
    max_examples_per_split: int | None = None
    num_shards: int | None = None
    force_checksums_validation: bool = False
    try_download_gcs: bool = field(default=True, compare=False)
    extract_dir: FilePath | None = None
    register_checksums: bool = False
    verify_ssl: bool = True

    def check(self) -> None:
        if self.extract_dir is not None:
            raise UsageError("extract_dir= is not supported: files are unpacked below data_dir")
        if self.register_checksums:
            raise UsageError("register_checksums=True is not supported: write checksums.tsv yourself")
        if not self.verify_ssl:
            raise UsageError("verify_ssl=False is not supported: fetch the file and pass manual_dir=")

    @property
    def force(self) -> Any:
        """`download_mode`, as the `force` argument of `catalog.prepare`."""
        modes = [each.value for each in GenerateMode]
        if (mode := getattr(self.download_mode, "value", self.download_mode)) not in modes:
            raise UsageError(f"download_mode= is one of {modes}, not {self.download_mode!r}")
        return (False, True, "download")[modes.index(mode)]


class DownloadManager:
    """The `dl_manager` of a user's builder. `download` and `extract` also take lists and dicts.

    For the builder's cache key, it records every path that it returns or unpacks in `used_paths`, and the
    iterators from `iter_archive` in `archives`.
    """

    def __init__(
        self, folder: Path, config: DownloadConfig, checksums: Path | None, may_download: bool
    ) -> None:
        self._folder, self._config, self._may_download = folder, config, may_download
        self._listed = _read_checksums(checksums) if checksums and checksums.is_file() else {}
        self.used_paths: list[Path] = []
        self.archives: list[Iterator[Any]] = []

    @property
    def manual_dir(self) -> Path:
        if self._config.manual_dir is None:
            raise UsageError(
                "this dataset needs files that you download yourself; pass their folder as manual_dir="
            )
        self.used_paths.append(manual_folder(self._config.manual_dir))
        return self.used_paths[-1]

    def download(self, url_or_urls: Any) -> Any:
        return map_leaves(self._download, url_or_urls, WITH_LISTS)

    def extract(self, path_or_paths: Any) -> Any:
        return map_leaves(self._extract, path_or_paths, WITH_LISTS)

    def download_and_extract(self, url_or_urls: Any) -> Any:
        return self.extract(self.download(url_or_urls))

    def iter_archive(self, resource: FilePath) -> Iterator[tuple[str, IO[bytes]]]:
        """Each file's name and content, sorted by name."""
        if not (folder := self._extract(resource)).is_dir():
            raise UsageError(f"{resource} is not named as a zip or tar archive")
        self.archives.append(_files_in(folder))
        return self.archives[-1]

    def _extract(self, path: FilePath) -> Path:
        self.used_paths.append(expanded(path).absolute())
        return catalog.extract(path, self._folder)

    def _download(self, url: str) -> Path:
        download = self._listed.get(url) or catalog.Download(url)
        if download.checksum is None and self._config.force_checksums_validation:
            raise DataError(f"checksums.tsv does not list {download.name}")
        manual = self._config.manual_dir
        if manual is not None and (path := expanded(manual).absolute() / download.name).is_file():
            if download.checksum and not download.is_verified_by(path):
                raise DataError(f"{path} does not have the checksum {download.checksum}")
        else:
            is_forced, allowed = self._config.force == "download", self._may_download
            path = catalog.fetch(
                download, self._folder, allowed=allowed, force=is_forced, progress=ProgressBars.shown
            )
        self.used_paths.append(path)
        return path


def _files_in(folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            yield path.relative_to(folder).as_posix(), file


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
