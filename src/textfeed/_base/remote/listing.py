"""Metadata and listings from fsspec, in few requests. A listing maps each name to whether it is a folder."""

import posixpath
import re
import sys
from typing import Any

# Up to this many folders of the Hub are listed one by one, as the rest of their repository may be large.
_FEW_FOLDERS = 3


def is_hub(filesystem: Any) -> bool:
    return "hf" in filesystem.protocol


def info(filesystem: Any, path: str) -> dict[str, Any]:
    """fsspec takes every web URL for a file. We take one for a folder if it redirects to a page at `.../`."""
    details = dict(filesystem.info(path))
    if details.get("mimetype") == "text/html" and details.get("url", "").partition("?")[0].endswith("/"):
        details["type"] = "directory"
    return details


def children(filesystem: Any, folder: str) -> dict[str, bool]:
    named = ((each["name"].strip("/"), each["type"]) for each in filesystem.ls(folder, detail=True))
    return {
        posixpath.basename(path): kind == "directory" for path, kind in named if path != folder.strip("/")
    }


def links(filesystem: Any, url: str) -> dict[str, bool]:
    """A web folder's direct children, from the links on its index page. The names are still URL-encoded."""
    folder, mark, query = url.partition("?")
    page = f"{folder}/{mark}{query}"
    found = filesystem.ls(page, detail=False)
    within = (link.removeprefix(f"{page.rstrip('/')}/").removeprefix("./") for link in found)
    names = (re.fullmatch(r"(?!\.\.?/?$|mailto:|javascript:)([^/?#]+)(/?)", link) for link in within)
    return {name[1]: bool(name[2]) for name in names if name}


def whole_tree(filesystem: Any, root: str, depth: int | None) -> dict[str, dict[str, bool]] | None:
    """The children of each folder, if the store lists them all in fewer calls than one for each folder."""
    is_object_store = filesystem.async_impl and "http" not in filesystem.protocol
    if not is_hub(filesystem) and not (is_object_store and depth is None):
        return None
    filesystem.dircache.clear()
    stored_root = _own_name(filesystem, root) if is_hub(filesystem) else root
    tree: dict[str, dict[str, bool]] = {}
    for path in _find(filesystem, root, depth):
        folder, names = root, path[len(stored_root) + 1 :].split("/")
        for index, name in enumerate(names if all(names) else (), 1):  # A key may end in a slash.
            tree.setdefault(folder, {})[name] = index < len(names)
            folder += f"/{name}"
    return tree


def hub_details(filesystem: Any, _: str, paths: list[str]) -> list[dict[str, Any] | None]:
    """The metadata of files in one repository, from shared listings. None for a file that is not listed."""
    names = [_own_name(filesystem, path) for path in paths]
    folders = set(map(posixpath.dirname, names))
    if len(folders) <= _FEW_FOLDERS:
        found = {each["name"]: each for folder in folders for each in filesystem.ls(folder, detail=True)}
    else:
        root = posixpath.commonpath(folders)
        depth = max(name.count("/") for name in names) - root.count("/")
        found = _find(filesystem, root, depth)
    return list(map(found.get, names))


def _find(filesystem: Any, root: str, depth: int | None) -> dict[str, dict[str, Any]]:
    """The files below `root` with their metadata, at least down to `depth`."""
    # Given a depth, some 0.x versions of the Hub's client leave out any folder whose request fails.
    if is_hub(filesystem) and sys.modules["huggingface_hub"].__version__.startswith("0."):
        depth = None
    return dict(filesystem.find(root, maxdepth=depth, detail=True))


def _own_name(hub: Any, path: str) -> str:
    """A path as the Hub's listings spell it."""
    return str(hub.resolve_path(path).unresolve())
