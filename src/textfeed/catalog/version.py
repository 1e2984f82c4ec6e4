"""The version of a named dataset."""

from __future__ import annotations

import re

from textfeed.errors import UsageError, show

VERSION = re.compile(r"\d{1,30}\.\d{1,30}\.\d{1,30}")


class Version(str):
    """Three numbers, such as `Version("1.0.0")`."""

    def __new__(cls, version: str) -> Version:
        if not isinstance(version, str) or not VERSION.fullmatch(version):
            raise UsageError(f"a version has three numbers, such as '1.0.0', not {show(version)}")
        return super().__new__(cls, version)

    def __init__(self, version: str) -> None:
        self.major, self.minor, self.patch = map(int, version.split("."))
        self.tuple = self.major, self.minor, self.patch

    def match(self, pattern: str) -> bool:
        parts = pattern.split(".")
        return len(parts) == 3 and all(
            part in ("*", own) for part, own in zip(parts, self.split("."), strict=True)
        )

    def __lt__(self, other: str) -> bool:
        return self.tuple < Version(other).tuple

    def __gt__(self, other: str) -> bool:
        return self.tuple > Version(other).tuple

    def __le__(self, other: str) -> bool:
        return not self > other

    def __ge__(self, other: str) -> bool:
        return not self < other
