"""Checks that a node sees what the driver sees: the same library versions, folders and files."""

import contextlib
import importlib
import os
import pickle
from collections.abc import Iterable
from typing import Any

from textfeed._base.files import Place
from textfeed._base.identity.origins import version_of
from textfeed.errors import ClusterError, DamagedError, MissingFileError
from textfeed.storage.build.ray.executor import this_node

# The size and modification time of local files, by path. None is a missing file.
Stamps = dict[str, tuple[int, int] | None]


class NodeCheck:
    """Make it on the driver, which leaves a marker file in each output folder. Call `verify` on a node."""

    def __init__(self, folders: Iterable[Place], packages: Iterable[str] = ()) -> None:
        self._versions = {package: _version(package) for package in ("textfeed", "pyarrow", *packages)}
        self._markers = [folder / f"{os.urandom(8).hex()}.mark" for folder in folders]
        for marker in self._markers:
            marker.write_bytes(b"")

    def verify(self) -> None:
        for package, version in self._versions.items():
            if (found := _version(package)) != version:
                has = f"{package} {found}" if found else f"no {package}"
                raise ClusterError(f"{this_node()} has {has}; install {version} there, as on the driver")
        for marker in self._markers:
            if not marker.exists():
                raise ClusterError(
                    f"{this_node()} does not share {marker.parent.parent}. Put the outputs and the cache "
                    "(cache=) on a disk that all nodes share, or behind a URL"
                )


def _version(package: str) -> str | None:
    with contextlib.suppress(ImportError):
        importlib.import_module(package)
        return version_of(package)
    return None


def stamp_of(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 - a Path per file is slow
        return status.st_size, status.st_mtime_ns
    return None


def input_mismatch(on_driver: Stamps) -> str | None:
    """How this node's input files differ from the driver's, if they do."""
    for path, stamp in on_driver.items():
        if (found := stamp_of(path)) != stamp:
            fault = "cannot find" if found is None else "has another size or time of change for"
            return f"{this_node()} {fault} {path}"
    return None


def check_inputs(on_driver: Stamps) -> None:
    if mismatch := input_mismatch(on_driver):
        raise ClusterError(f"{mismatch}. Put the input on a disk that all nodes share, or behind a URL")


def reopened(pickled: bytes, name: str) -> Any:
    """Unpickle an object that opens the stored dataset `name`, which this node may not be able to see."""
    try:
        return pickle.loads(pickled)
    except (MissingFileError, DamagedError) as error:
        raise ClusterError(
            f"{this_node()} does not share the rows of {name}: {error}. Give the step that "
            "made them a cache= that all nodes share"
        ) from None
