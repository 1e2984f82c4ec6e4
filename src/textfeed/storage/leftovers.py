"""Removes the files that builds leave behind: all those of a failed one, the extra ones of a finished one."""

import contextlib
import shutil

from textfeed._base.files import Place
from textfeed._base.remote import Remote
from textfeed._base.threads import side_by_side
from textfeed.errors import TransferError
from textfeed.storage.format.manifest import FILE_NAME, RECEIPT, Manifest


def discard(folder: Place) -> None:
    """Remove a folder as far as possible. An error here would hide the one that is being cleaned up after."""
    if isinstance(folder, Remote):
        with contextlib.suppress(TransferError):
            remove_files(list(folder.iterdir()))
    else:
        shutil.rmtree(folder, ignore_errors=True)


def tidy(folder: Place, manifest: Manifest) -> None:
    """Remove the files that the manifest does not name.

    Receipts go last, so that a later run can tell from them that the tidying was interrupted.
    """
    needed = file_names(manifest)
    others = [path for path in folder.iterdir() if path.name not in needed]
    remove_files([path for path in others if path.suffix != RECEIPT])
    remove_files([path for path in others if path.suffix == RECEIPT])


def file_names(manifest: Manifest) -> set[str]:
    return {FILE_NAME, *manifest.kept, *(record.name for record in manifest.files)}


def remove_files(files: list[Place]) -> None:
    at_once = 32 if files and isinstance(files[0], Remote) else 1
    side_by_side(lambda file: file.unlink(missing_ok=True), files, at_once)
