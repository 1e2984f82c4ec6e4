"""The pointer that a Git repository holds in place of a large file, until Git LFS has fetched that."""

import re

from textfeed.errors import DataError

# A pointer's length varies only with the digits of the size in it, and with its line ends.
POINTER_BYTES = range(120, 150)
_POINTER = re.compile(
    rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\s+oid sha256:\w+\s+size \d+\s*"
)


def refuse_pointer(name: object, content: bytes) -> None:
    if _POINTER.fullmatch(content):
        raise DataError(
            f"{name} is a Git LFS pointer, not the file itself; "
            "install Git LFS and run `git lfs pull` in its repository, or download the file"
        )
