"""Where textfeed keeps things, and how a file is published whole."""

import os
from pathlib import Path
from typing import Any


def user_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("textfeed", appauthor=False)


def home() -> Path:
    """The cache folder: `TEXTFEED_HOME`, else the platform's."""
    chosen = os.environ.get("TEXTFEED_HOME")
    return Path(chosen).expanduser().absolute() if chosen else user_cache()


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on disk."""
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":
        return  # Windows cannot open a folder, and journals renames by itself.
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, content: Any, *, durable: bool = True) -> None:
    """Write bytes so that a reader sees the old file or the new one, never a part."""
    temporary = temporary_name(path)
    try:
        temporary.write_bytes(content)
        if durable:
            sync(temporary)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
