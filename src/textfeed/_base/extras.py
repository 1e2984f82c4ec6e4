"""Libraries that are imported on use, and the tested versions of those whose private parts we rely on."""

import importlib
import os
import re
from typing import Any, NamedTuple

from textfeed.errors import MissingExtraError

ALLOW_UNTESTED = "TEXTFEED_ALLOW_UNTESTED"


class Tested(NamedTuple):
    """The oldest and newest tested (major, minor) version, and the private parts that we use."""

    oldest: tuple[int, int]
    newest: tuple[int, int]
    uses: str


# By import name. To widen a range, run the slow tests with that version, and widen pyproject.toml's as well.
TESTED = {
    "numba": Tested((0, 62), (0, 68), "its code generator, and the LLVM IR that it emits"),
    "ray": Tested((2, 61), (2, 61), "the internals that keep a local cluster off the network"),
    "transformers": Tested((5, 3), (5, 27), "private methods of its Trainer"),
    "trl": Tested((1, 21), (1, 21), "the private method in which its DPOTrainer tokenizes"),
}


def require(module: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it. `purpose` begins the error message."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if error.name != package:
            raise
        raise MissingExtraError(f"{purpose} needs {package}: pip install {package}") from None


def _minor_of(module: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(module.__version__))[:2]))


def require_at_least(package: str, oldest: tuple[int, int], purpose: str) -> Any:
    """Like `require`, where an older version lacks something that we call."""
    if _minor_of(module := require(package, purpose)) < oldest:
        least = ".".join(map(str, oldest))
        raise MissingExtraError(
            f"{purpose} needs {package} {least} or later, and {module.__version__} is installed: "
            f'pip install "{package}>={least}"'
        )
    return module


def require_tested(package: str, purpose: str) -> Any:
    """Like `require`, for a package in `TESTED`. Call it before touching the package's private parts."""
    module, (oldest, newest, uses) = require(package, purpose), TESTED[package]
    if oldest <= _minor_of(module) <= newest or os.environ.get(ALLOW_UNTESTED) == "1":
        return module
    first, last = (".".join(map(str, each)) for each in (oldest, newest))
    requirement = f"{package}>={first},<{newest[0]}.{newest[1] + 1}"
    raise MissingExtraError(
        f"{purpose} was tested with {package} {first if first == last else f'{first} to {last}'}, and "
        f"{module.__version__} is installed. It relies on {uses}, which may differ in other versions. "
        f'Run pip install "{requirement}", or set {ALLOW_UNTESTED}=1 to try anyway'
    )


def installed_version(package: str, purpose: str) -> str:
    """An optional library's version, without the time that importing it takes. Raises like `require`."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return str(require(package, purpose).__version__)
