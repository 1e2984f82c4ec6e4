"""Local and remote paths, the cache folder, file locks, and atomic writes."""

import contextlib
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import xxhash

from textfeed._base.remote import Remote, is_url
from textfeed.errors import UsageError

# A file or folder, local or behind a URL. Both kinds pickle, print without credentials, and have `/`, `name`,
# `suffix`, `parent`, `with_name`, `exists`, `iterdir`, `mkdir`, `read_bytes` and `unlink`.
# Write with `writing` or `write_whole`.
Place: TypeAlias = Path | Remote
StorageOptions: TypeAlias = Mapping[str, Any] | None
# For the names of files on a disk that machines may share.
MACHINE = xxhash.xxh32_hexdigest(os.fsencode(platform.node()))
_FILE_SCHEME = re.compile(r"^file://(/(?=[A-Za-z]:))?")


def place_of(given: str | os.PathLike[str] | Remote, storage_options: StorageOptions = None) -> Place:
    """What a user's path or URL names. `storage_options` go to the URL's fsspec file system."""
    if isinstance(given, Remote):
        return given
    location = os.fspath(given)
    if is_url(location) and not location.startswith("file://"):
        return Remote.at(location, storage_options or {})
    if storage_options:
        raise UsageError(f"storage_options= is for URLs, and {location} is a local path")
    return expanded(without_file_scheme(location))


def without_file_scheme(location: str) -> str:
    """The path in a `file://` URL. A Windows drive loses the slash before it, as in `file:///C:/data`."""
    return _FILE_SCHEME.sub("", location)


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` raises for a name such as "~draft.txt", which is no user's folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def user_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("textfeed", appauthor=False)


def home() -> Path:
    """The cache folder: `TEXTFEED_HOME`, else the platform's."""
    chosen = os.environ.get("TEXTFEED_HOME")
    return expanded(chosen).absolute() if chosen else user_cache()


def lock(file: IO[bytes], how: Literal["wait", "try", "unlock"]) -> bool:
    """Lock an open file until it is closed or its holder dies. False where the file system has no locks.

    The lock is exclusive, and "try" raises `BlockingIOError` if it is taken. On Windows this does nothing,
    but there an open file cannot be removed.
    """
    if sys.platform != "win32":
        from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

        operations = {"wait": LOCK_EX, "try": LOCK_EX | LOCK_NB, "unlock": LOCK_UN}
        try:
            flock(file, operations[how])
        except BlockingIOError:
            raise
        except OSError:
            return False
    return True


@contextlib.contextmanager
def locked(file: IO[bytes]) -> Iterator[None]:
    lock(file, "wait")
    try:
        yield
    finally:
        lock(file, "unlock")  # Closing is not enough, as a forked child may have the file too.


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def staging_folder(path: Path) -> Path:
    """Where the folder that will become `path` is built."""
    return path.parent / f".{path.name}.unfinished"


def replace_folder(new: Path, path: Path) -> None:
    """Move `path` aside as `new`.old, then `new` to `path`. The caller removes the old folder."""
    if path.exists():
        path.rename(new.with_suffix(".old"))
    with contextlib.suppress(FileNotFoundError):  # A reader has called `finish_replacing`.
        new.rename(path)
    sync(path)
    sync(path.parent)


def finish_replacing(path: Place) -> None:
    """Do the second rename of a `replace_folder` that is between its two, or was killed there."""
    if isinstance(path, Path) and not path.exists():
        for old in staging_folder(path := path.resolve()).glob("*.old"):
            with contextlib.suppress(OSError):
                old.with_suffix("").rename(path)


@contextlib.contextmanager
def naming(path: Place) -> Iterator[None]:
    """Add the file's name to an `OSError` that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def sync(path: Place) -> None:
    """Wait until a file, or a folder's list of names, is on disk."""
    if isinstance(path, Remote):
        return  # A finished upload is durable.
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":
        return  # Windows cannot open a folder, and journals renames by itself.
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        with naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def writing(path: Place, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file atomically: it appears when the block ends without an error. A remote one cannot seek."""
    if isinstance(path, Remote):
        with path.writing() as file:
            yield file
        return
    temporary = temporary_name(path)
    try:
        with naming(path), temporary.open("wb") as file:
            yield file
        if durable:
            sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Place, content: Any) -> None:
    """Write bytes so that a reader sees the old file or the new one, never a part."""
    if isinstance(path, Remote):
        path.write_bytes(content)
        return
    try:
        with writing(path) as file:
            file.write(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_note(path: Path, content: bytes) -> None:
    """Atomically write a small file that can be made again, so it is not synced. Makes its folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path, durable=False) as file:
        file.write(content)
