"""Optional libraries, imported when first used."""

import importlib
from typing import Any

from textfeed.errors import MissingExtraError


def require(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if error.name != package:
            raise
        raise MissingExtraError(f"{purpose} needs {package}: pip install {package}") from None


def version_of(package: str, purpose: str) -> str:
    """The installed version, without the time that importing the package takes."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return str(require(package, purpose).__version__)
