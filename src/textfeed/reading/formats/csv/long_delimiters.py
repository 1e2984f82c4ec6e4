"""Recognises a delimiter of several characters, such as `_!_`, so that an error can name it."""

import re

_RUN = re.compile(r" ?(?:[_!|:;+$#~^@*]{2,}|<(?:SEP|sep)>) ?")
_DELIMITER_SIGNS = re.compile(r"[|:;$~^@<]|_!|#{3}")  # Prose and Markdown have `!!`, `**`, `__` and `##`.
_LINES = 24


def long_delimiter(head: bytes) -> str | None:
    """The one that each of the first lines holds equally often, between other text."""
    lines = [line for line in head.decode(errors="replace").split("\n")[:-1][:_LINES] if line.strip()]
    if len(lines) < 2:
        return None
    for run in dict.fromkeys(_RUN.findall(lines[0])):
        for each in (run, run.strip()) if _DELIMITER_SIGNS.search(run) else ():
            counts = {line.count(each) for line in lines}
            if len(counts) == 1 and not any(line.startswith(each) for line in lines):
                return str(each)
    return None
