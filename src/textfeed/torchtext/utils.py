"""torchtext's `utils` module: downloading and unpacking files."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from textfeed.errors import DataError, UsageError, check_choice
from textfeed.torchtext.downloads import fetch_to, file_name_in, is_packed, unpack

__all__ = ["download_from_url", "extract_archive", "get_asset_local_path", "unicode_csv_reader"]


class ChecksumError(DataError, RuntimeError):
    """torchtext raises a RuntimeError for this, and programs catch it."""


def download_from_url(
    url: str,
    path: Any = None,
    root: Any = ".data",
    overwrite: bool = False,
    hash_value: str | None = None,
    hash_type: str = "sha256",
) -> str:
    """Download a file, unless it is already there. It gets its name only once it is complete and verified.

    Args:
        url: An `http://` or `https://` address.
        path: Where the file goes. By default it goes into `root`, under the last part of the URL's path.
        root: The folder for the file, if there is no `path`.
        overwrite: Download the file even if it is already there.
        hash_value: The file's checksum in hexadecimal. A file that is already there is checked too.
        hash_type: `"sha256"` or `"md5"`.

    Returns:
        The absolute path of the file.
    """
    from textfeed.catalog import Download

    checksum: dict[str, Any] = {check_choice("hash_type", hash_type, ("sha256", "md5")): hash_value or None}
    download = Download(url, **checksum)
    target = Path(os.path.abspath(Path(root, file_name_in(url)) if path is None else path))  # noqa: PTH100 - it keeps links
    if target.is_dir() or (path is None and not file_name_in(url)):
        raise UsageError(f"{target} is a folder; pass the file's own name as path=")
    if overwrite or not target.exists():
        fetch_to(download, target)
    elif hash_value and not download.is_verified_by(target):
        raise ChecksumError(
            f"the {hash_type} of {target} is not {hash_value}; pass overwrite=True to replace it"
        )
    return str(target)


def extract_archive(from_path: Any, to_path: Any = None, overwrite: bool = False) -> list[str]:
    """Unpack a zip or tar archive, or a compressed file such as `train.de.gz`.

    Links and devices are skipped. If a member would leave the folder, nothing is unpacked.

    Args:
        from_path: The file to unpack.
        to_path: The folder for its content. By default, the file's own.
        overwrite: Whether an archive's members replace files that are already there.

    Returns:
        The paths of the files, in the archive's order.
    """
    archive = Path(from_path)
    if not is_packed(archive):
        raise UsageError(
            f"{archive} is not named as an archive or a compressed file, such as .zip, .tgz or .gz"
        )
    folder = os.path.dirname(from_path) if to_path is None else to_path  # noqa: PTH120 - as the caller spelt it
    return [os.path.join(folder, name) for name in unpack(archive, Path(folder), overwrite)]  # noqa: PTH118


def get_asset_local_path(asset_path: Any, overwrite: bool = False) -> str:
    """A local path as it is, or the path to which a URL has been downloaded.

    Args:
        asset_path: A path or a URL.
        overwrite: Download the URL even if an earlier call has done so.
    """
    if "://" not in (given := os.fspath(asset_path)):
        return str(given)
    from textfeed import catalog

    # Kept by URL, since the files of many models have the same name.
    advice = "If you have it, pass its path instead"
    return str(catalog.fetch(catalog.Download(given), catalog.data_folder(), force=overwrite, advice=advice))


def unicode_csv_reader(unicode_csv_data: Iterable[str], **kwargs: Any) -> Iterator[list[str]]:
    """`csv.reader` without its limit on the length of a cell."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(unicode_csv_data, **kwargs)
