"""Files from the web. One is kept only once it has been checked."""

from __future__ import annotations

import contextlib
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
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadError(DataError):
    """No mirror gave the right file."""


class NotDownloadedError(MissingFileError):
    """A download is needed, and `download=False` forbids it."""


class UnverifiedWarning(UserWarning):
    """A file was downloaded for which no checksum is known."""


class _Refused(Exception):
    """An answer that asking again would not change."""


@dataclass(frozen=True)
class Download:
    """One file. `urls` are its mirrors, tried in order; with none it can only come from `manual_dir`.

    `name` is by default the end of the first URL. With `on_hub`, the user's Hugging Face token is sent.
    `git_sha1` is the id of the file's blob in a Git repository, for a file that has no other checksum.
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
    """The file, below `folder`: from an earlier call, else from the first mirror that gives the right one.

    `advice` ends the message if none does. Unless it is `allowed`, a download is a `NotDownloadedError`.
    """
    path = download.path_in(Path(folder))
    if not (force and allowed) and _is_kept(download, path):
        return path
    if not allowed:
        raise NotDownloadedError(
            f"{download.name} has not been downloaded to {folder}; pass download=True or manual_dir="
        )
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"):
        if force or not _is_kept(download, path):  # Another process may have fetched it meanwhile.
            _fetch_from_mirrors(download, path, progress, advice)
    return path


def _is_kept(download: Download, path: Path) -> bool:
    """A file is checked again whenever it has changed, which its remembered digest shows at no cost."""
    if not path.is_file() or download.checksum is None:
        return path.is_file()
    receipt = path.with_name(f".verified-{digest_files([path])}")
    if not receipt.exists():
        if not download.is_verified_by(path):
            return False
        with contextlib.suppress(OSError):  # A read-only folder still serves.
            receipt.touch()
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
            fetcher.fetch(path.name, downloader=_Transfer(download, url, progress))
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


@dataclass(frozen=True)
class _Transfer:
    """A downloader for pooch, which retries it after a `ValueError`. It stops early at a wrong size."""

    download: Download
    url: str
    progress: bool | None

    def __call__(self, shown_url: str, target: str, fetcher: object) -> None:
        try:
            response = request(self.url, self._headers())
        except TransferError as error:
            raise _Refused(str(error).removeprefix(f"{shown_url} is ")) from None
        with response, Path(target).open("w+b") as file:
            if response.status_code != 200:
                is_locked = self.download.on_hub and response.status_code in (401, 403)
                raise _Refused(f"HTTP status {response.status_code}" + f"; {GATED_ADVICE}" * is_locked)
            self._copy(response, file)
            size = file.tell()
            file.seek(0)
            self._check(file.read(1024), size)
        if self.download.checksum and not self.download.is_verified_by(Path(target)):
            raise ValueError(self.download.checksum)

    def _headers(self) -> dict[str, str]:
        if not self.download.on_hub:
            return {}
        from huggingface_hub import constants, get_token

        if constants.HF_HUB_OFFLINE:
            raise _Refused("HF_HUB_OFFLINE is set")
        return {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}

    def _copy(self, response: Any, file: IO[bytes]) -> None:
        expected, announced = self.download.size, response.headers.get("Content-Length", "")
        total = expected or (int(announced) if announced.isdecimal() else 0)
        with Progress(self.download.name, total, self.progress) as bar:
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
                bar.advance(len(block))
                if expected is not None and file.tell() > expected:
                    break

    def _check(self, head: bytes, size: int) -> None:
        download = self.download
        has_wrong_size = download.size not in (None, size)
        if has_wrong_size or download.checksum is None:
            if not size:
                raise _Refused("the answer is empty")
            if _WEB_PAGE.match(head) and not download.name.endswith((".html", ".htm")):
                raise _Refused("the answer is a web page")
        if has_wrong_size:
            raise _Refused(f"the answer does not have the {download.size:,} bytes of the file")


def request(url: str, headers: dict[str, str] | None = None) -> Any:
    """The answer, after any wait that the server asks for. A status that may pass is raised."""
    import requests

    # Some hosts refuse Python's default agent, and some would pack an archive a second time.
    ours = {"User-Agent": "textfeed", "Accept-Encoding": "identity"}

    def get() -> Any:
        response = requests.get(url, headers=ours | (headers or {}), stream=True, timeout=TIMEOUT_SECONDS)
        if response.status_code in _PASSING_STATUSES:
            response.close()
            response.raise_for_status()
        return response

    return patiently(without_secrets(url), get)


def reason_for(error: Exception) -> str:
    """Why a request failed, without the library's message, which may hold the whole URL."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP status {status}" if status else type(error).__name__
