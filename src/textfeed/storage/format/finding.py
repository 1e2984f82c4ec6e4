"""Tells a saved dataset from raw input files, for commands that accept both."""

import contextlib

from textfeed._base.files import Place, expanded, finish_replacing, place_of
from textfeed._base.remote import is_url
from textfeed.errors import MissingFileError, TransferError
from textfeed.storage.format.manifest import FILE_NAME, is_manifest


def find_saved(name: str) -> Place | None:
    """The folder, if this path or URL is that of a saved dataset."""
    if not is_url(name):
        path = expanded(name)
        finish_replacing(path)
        return path if is_manifest(path / FILE_NAME) else None
    # A signed URL is refused for any other name, such as the manifest's. Some servers answer every name with
    # a page, so `is_manifest` looks at the content.
    with contextlib.suppress(MissingFileError, TransferError):
        folder = place_of(name)
        if "*" not in str(folder) and is_manifest(folder / FILE_NAME):
            return folder
    return None
