"""Whose code a module is: Python's, an installed library's or the user's.

Versions come from listing the folder that holds the module. `importlib.metadata` would take far longer.
"""

import contextlib
import functools
import importlib.util
import os
import re
import sys
from pathlib import Path

from textfeed._base.identity.digests import digest_json

PYTHON = f"{sys.implementation.name} {sys.version.split()[0]}"

_STANDARD_FOLDER = Path(os.__file__).parent
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_METADATA_NAME = re.compile(r"([^-]+)-([^-]+?)(?:-py.*)?\.(?:dist|egg)-info")
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)(.*)", re.MULTILINE)
# Modules whose results depend on their arguments alone, and not on settings made in this process.
# A module that is missing here only costs speed.
_SELF_CONTAINED = frozenset(
    {"abc", "argparse", "array", "ast", "base64", "binascii", "builtins", "codecs", "collections"}
    | {"contextlib", "copy", "copyreg", "dataclasses", "difflib", "enum", "fractions", "functools", "hashlib"}
    | {"html", "itertools", "json", "keyword", "math", "operator", "re", "reprlib", "statistics"}
    | {"string", "struct", "textwrap", "types", "typing", "unicodedata", "urllib", "zlib"}
    | {"ftfy", "nltk", "numpy", "regex", "sacremoses", "sentencepiece", "spacy", "thinc", "tokenizers"}
    | {"transformers", "unidecode"}
)
_EXCEPT_WITHIN = ("numpy.random", "urllib.request")


def package_of(module: object) -> str:
    """The top of a `__module__`, which in compiled code can be anything."""
    package = module.partition(".")[0] if isinstance(module, str) else ""
    return "regex" if package == "_regex" else package


def is_self_contained(module: str) -> bool:
    return package_of(module).lstrip("_") in _SELF_CONTAINED and not module.startswith(_EXCEPT_WITHIN)


def is_users(module: str | None) -> bool:
    return version_of(module) is None


def version_of(module: str | None) -> str | None:
    """The version that identifies a module's code, or None if the code is the user's. Imports nothing."""
    package = package_of(module)
    if package in ("", "__main__"):
        return None
    location = _location(package)
    if package == "textfeed":  # textfeed counts as a library even in an editable install.
        return _loaded_version(package) or "unknown"
    return None if location is None else _version_at(package, location)


@functools.cache
def requirements_of(package: str) -> str | None:
    """A digest of the installed versions of all that a library requires, and of its own extras."""
    path = Path(_location(package) or "")
    if package == "textfeed" or path.parent.name not in _INSTALL_FOLDERS:
        return None
    installed = {_canonical(match[1]): entry for entry, match in _distributions(path.parent).items()}
    own = set(_installs(package, path))
    found, waiting = set(own), list(own)
    while waiting:
        with contextlib.suppress(OSError):
            head = ((metadata := waiting.pop()) / "METADATA").read_bytes().partition(b"\n\n")[0]
            for name, rest in _REQUIREMENT.findall(head.decode(errors="replace")):
                needed = installed.get(_canonical(name))
                if needed and needed not in found and (metadata in own or "extra" not in rest):
                    found.add(needed)
                    waiting.append(needed)
    return digest_json(sorted(each.name for each in found - own)) if found - own else None


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def exists(package: str) -> bool:
    return package in sys.modules or _location(package) is not None


def _location(package: str) -> str | None:
    if package in sys.modules:
        spec = getattr(sys.modules[package], "__spec__", None)
    else:
        spec = importlib.util.find_spec(package)
    if spec is None:
        return None
    location: str | None = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return location


@functools.cache
def _version_at(package: str, location: str) -> str | None:
    path = Path(location)
    # The name alone does not settle it: users have their own `token.py` and `code.py`.
    in_python_source = path.suffix == ".py" or path.is_dir()
    if package in sys.stdlib_module_names and (path.parent == _STANDARD_FOLDER or not in_python_source):
        return PYTHON
    if path.parent.name not in _INSTALL_FOLDERS:
        return None
    installs = _installs(package, path)
    # After an upgrade in mid-run, the folder describes code that is not the one loaded.
    version = _loaded_version(package) or " ".join(installs.values())
    # `pip install .` and `pip install git+...` change the code and keep the version.
    if any((metadata / "direct_url.json").exists() for metadata in installs):
        version += " " + digest_json([_recorded_files(metadata, path) for metadata in installs])
    return version or None


def _loaded_version(package: str) -> str | None:
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return str(version) if isinstance(version, str) else None


def _distributions(folder: Path) -> dict[Path, re.Match[str]]:
    names = sorted(os.listdir(folder))  # noqa: PTH208 - every process asks, and a Path for each is slow
    return {folder / name: match for name in names if (match := _METADATA_NAME.fullmatch(name))}


def _installs(package: str, path: Path) -> dict[Path, str]:
    """The metadata folder and version of each distribution that put files at `path`."""
    found = _distributions(path.parent)
    namesakes = {entry: match[2] for entry, match in found.items() if match[1].lower() == package.lower()}
    return namesakes or {entry: match[2] for entry, match in found.items() if _recorded_files(entry, path)}


def _recorded_files(metadata: Path, path: Path) -> list[str]:
    """The installer's lines of name, hash and size for the files at `path`."""
    try:
        lines = (metadata / "RECORD").read_text("utf-8").splitlines()
    except OSError:
        return []
    prefixes = (f"{path.name}/", f"{path.name},")
    return sorted(line for line in lines if line.startswith(prefixes) and ".pyc," not in line)
