"""Downloads with mirrors, retries and checksums. A file gets its final name only after it is verified."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, Any

from textfeed._base.files import sync
from textfeed._base.identity.digests import FilePath, digest_files, digest_json
from textfeed._base.progress import Progress
from textfeed._base.remote import patiently, without_secrets
from textfeed._base.remote.attempts import GATED_ADVICE
from textfeed.errors import DataError, MissingFileError, TransferError, UsageError, show

RETRIES = 2
TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 1 << 18
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body)\b", re.I)
_DIGITS = {"sha256": 64, "md5": 32, "git_sha1": 40}
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadError(DataError):
    """No mirror gave the right file."""


class NotDownloadedError(MissingFileError):
    """A download is needed, and `download=False` forbids it."""


class UnverifiedWarning(UserWarning):
    """A file was downloaded for which no checksum is known."""


class _Refused(Exception):
    """A permanent failure, so the next mirror is tried without a retry."""


@dataclass(frozen=True)
class Download:
    """A file to download, with what is needed to verify it.

    Args:
        urls: One URL, or mirrors to try in order. With an empty list, the file must come from `manual_dir`.
        size: The file's size in bytes.
        sha256: Its SHA-256 in hexadecimal. Without any checksum, downloading gives an `UnverifiedWarning`.
        md5: Its MD5, if the SHA-256 is not known.
        git_sha1: The id of its blob in a Git repository, if no other checksum is known.
        name: The file name that splits and `manual_dir` use. By default, the last part of the first URL.
        on_hub: Send the user's Hugging Face token with the request.
    """

    urls: str | Sequence[str]
    size: int | None = None
    sha256: str | None = None
    _: KW_ONLY
    md5: str | None = None
    git_sha1: str | None = None
    name: str = ""
    on_hub: bool = False

    def __post_init__(self) -> None:
        urls = (self.urls,) if isinstance(self.urls, str) else tuple(self.urls)
        for url in urls:
            if not re.match("https?://", url, re.IGNORECASE):
                raise UsageError(
                    f"a download's URL begins with http:// or https://: {without_secrets(url)!r}"
                )
        last = without_secrets(urls[0]).rstrip("/").rpartition("/")[2] if urls else ""
        name = self.name or re.sub(r"[^\w.+-]", "_", last).lstrip(".")[-120:]
        if not re.fullmatch(r"[\w+-][\w.+-]*", name):
            raise UsageError(f"a download's name= is a plain file name, not {show(name)}")
        for algorithm, digits in _DIGITS.items():
            given = getattr(self, algorithm)
            if given is not None and not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", given):
                raise UsageError(f"{algorithm}= has {digits} hexadecimal digits, not {show(given)}")
        object.__setattr__(self, "urls", urls)
        object.__setattr__(self, "name", name)

    def __repr__(self) -> str:
        return f"Download({list(map(without_secrets, self.urls))}, size={self.size}, name={self.name!r})"

    @property
    def checksum(self) -> str | None:
        known = ((algorithm, getattr(self, algorithm)) for algorithm in _DIGITS)
        return next((f"{algorithm}:{digits.lower()}" for algorithm, digits in known if digits), None)

    def path_in(self, folder: Path) -> Path:
        return folder / "downloads" / digest_json(self.checksum or self.urls) / self.name

    def is_verified_by(self, path: Path) -> bool:
        if self.checksum is None or self.size not in (None, path.stat().st_size):
            return False
        algorithm, digits = self.checksum.split(":")
        head = b"blob %d\0" % path.stat().st_size if algorithm == "git_sha1" else b""
        with path.open("rb") as file:
            hasher: Any = hashlib.new(algorithm.removeprefix("git_"), head, usedforsecurity=False)
            return bool(hashlib.file_digest(file, lambda: hasher).hexdigest() == digits)


def fetch(
    download: Download,
    folder: FilePath,
    *,
    allowed: bool = True,
    force: bool = False,
    progress: bool | None = None,
    advice: str = "If you have it, pass its folder as manual_dir=",
) -> Path:
    """Download and verify a file, unless an earlier call has done so.

    Args:
        download: The file and its mirrors.
        folder: The folder below which it is kept.
        allowed: If False, raise `NotDownloadedError` instead of using the network.
        force: Download the file even if it is already there.
        progress: Whether to show a progress bar. By default there is one on a terminal.
        advice: The last sentence of the error message if every mirror fails.

    Returns:
        The path of the file.

    Raises:
        DownloadError: If no mirror gives the right file.
    """
    path = download.path_in(Path(folder))
    if not (force and allowed) and _is_downloaded(download, path):
        return path
    if not allowed:
        raise NotDownloadedError(
            f"{download.name} has not been downloaded to {folder}; pass download=True or manual_dir="
        )
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"):
        if force or not _is_downloaded(download, path):  # Another process may have fetched it meanwhile.
            _fetch_from_mirrors(download, path, progress, advice)
    return path


def _is_downloaded(download: Download, path: Path) -> bool:
    """Verifies the checksum only if the file has changed: a marker file records the digest last verified."""
    if not path.is_file() or download.checksum is None:
        return path.is_file()
    marker = path.with_name(f".verified-{digest_files([path])}")
    if not marker.exists():
        if not download.is_verified_by(path):
            return False
        with contextlib.suppress(OSError):  # The folder may be read-only.
            marker.touch()
    return True


def _fetch_from_mirrors(download: Download, path: Path, progress: bool | None, advice: str) -> None:
    import pooch
    import requests

    partial = path.parent / ".partial"
    failures = []
    for url in download.urls:
        shown = without_secrets(url)
        shutil.rmtree(partial, ignore_errors=True)
        # pooch logs its URL, so it is given the one without secrets.
        fetcher = pooch.Pooch(partial, "", {path.name: None}, {path.name: shown}, retry_if_failed=RETRIES)
        try:
            fetcher.fetch(path.name, downloader=functools.partial(_transfer, download, url, progress))
            sync(partial / path.name)
            (partial / path.name).replace(path)
        except requests.RequestException as error:
            failures.append(f"{shown}: {reason_for(error)}")
        except _Refused as error:
            failures.append(f"{shown}: {error}")
        except ValueError:
            failures.append(f"{shown}: the checksum is not {download.checksum}")
        else:
            if download.checksum is None:
                message = f"{shown} has no known checksum, so its content is unverified"
                warnings.warn(message, UnverifiedWarning, stacklevel=3)
            return
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    reasons = "; ".join(failures) or "it has no URL"
    raise DownloadError(f"{download.name} could not be downloaded ({reasons}). {advice}")


def _transfer(download: Download, url: str, progress: bool | None, shown: str, target: str, _: Any) -> None:
    """A downloader for pooch, which passes the last three arguments. A `ValueError` makes it retry."""
    try:
        response = request(url, _hub_headers() if download.on_hub else {})
    except TransferError as error:
        raise _Refused(str(error).removeprefix(f"{shown} is ")) from None
    with response, Path(target).open("w+b") as file:
        if response.status_code != 200:
            is_gated = download.on_hub and response.status_code in (401, 403)
            raise _Refused(f"HTTP status {response.status_code}" + f"; {GATED_ADVICE}" * is_gated)
        announced = response.headers.get("Content-Length", "")
        total = download.size or (int(announced) if announced.isdecimal() else 0)
        with Progress(download.name, total, progress) as bar:
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
                bar.advance(len(block))
                if download.size is not None and file.tell() > download.size:
                    break
        _check_answer(download, file)
    if download.checksum and not download.is_verified_by(Path(target)):
        raise ValueError(download.checksum)


def _hub_headers() -> dict[str, str]:
    from huggingface_hub import constants, get_token

    if constants.HF_HUB_OFFLINE:
        raise _Refused("HF_HUB_OFFLINE is set")
    return {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}


def _check_answer(download: Download, file: IO[bytes]) -> None:
    """Refuses what has just been written to `file`, if it is plainly not the download."""
    size = file.tell()
    has_wrong_size = download.size not in (None, size)
    if has_wrong_size or download.checksum is None:
        if not size:
            raise _Refused("the answer is empty")
        file.seek(0)
        if _WEB_PAGE.match(file.read(1024)) and not download.name.endswith((".html", ".htm")):
            raise _Refused("the answer is a web page")
    if has_wrong_size:
        raise _Refused(f"the answer does not have the {download.size:,} bytes of the file")


def request(url: str, headers: dict[str, str] | None = None) -> Any:
    """GET a URL, waiting if the server asks for that. A transient status such as 503 raises an error."""
    import requests

    # Some hosts refuse Python's default user agent, and some would compress an archive a second time.
    ours = {"User-Agent": "textfeed", "Accept-Encoding": "identity"}

    def get() -> Any:
        response = requests.get(url, headers=ours | (headers or {}), stream=True, timeout=TIMEOUT_SECONDS)
        if response.status_code in _TRANSIENT_STATUSES:
            response.close()
            response.raise_for_status()
        return response

    return patiently(without_secrets(url), get)


def reason_for(error: Exception) -> str:
    """Why a request failed, without the library's message, which may hold the whole URL."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP status {status}" if status else type(error).__name__
