"""Recognises a delimiter of several characters, such as `_!_`, so that an error can name it."""

import re

from textfeed.reading.faults import Fault

_RUN = re.compile(r" ?(?:[_!|:;+$#~^@*]{2,}|<(?:SEP|sep)>) ?")
_DELIMITER_SIGNS = re.compile(r"[|:;$~^@<]|_!|#{3}")  # Prose and Markdown have `!!`, `**`, `__` and `##`.
_LINES = 24


def long_delimiter(head: bytes) -> str | None:
    """The one that each of the first lines holds equally often, between other text."""
    lines = [line for line in head.decode(errors="replace").split("\n", _LINES)[:-1] if line.strip()]
    if len(lines) < 2:
        return None
    for run in dict.fromkeys(_RUN.findall(lines[0])):
        for each in (run, run.strip()) if _DELIMITER_SIGNS.search(run) else ():
            counts = {line.count(each) for line in lines}
            is_padding = all(line.rstrip().endswith(each) and line.count(each) == 1 for line in lines)
            if len(counts) == 1 and not is_padding and not any(line.startswith(each) for line in lines):
                return str(each)
    return None


def check_for_long_delimiter(head: bytes, detected: str, fits: bool) -> None:
    """Refuses a file that `detected` makes no table of, or only as a part of the longer delimiter."""
    first_line = head.partition(b"\n")[0].decode(errors="replace")
    if fits and detected in _RUN.sub("", first_line):
        return
    if found := long_delimiter(head):
        cause = f"{found!r} seems to stand between the cells"
        raise Fault(0, f"{cause}; pass delimiter={found!r} if so, or else delimiter={detected!r}")
