"""An encoder's file: a line with its class, a line of JSON with its settings, and a line for each entry."""

import json
from pathlib import Path
from typing import Any

from textfeed._base.files import write_whole
from textfeed.errors import DataError, MissingFileError

_METADATA = "### Metadata: "


def write_lines(path: str, kind: str, settings: dict[str, Any], entries: list[str]) -> None:
    lines = [f"### {kind}", _METADATA + json.dumps(settings, sort_keys=True), *entries]
    write_whole(Path(path), "".join(f"{line}\n" for line in lines).encode())


def read_lines(path: str, kind: str, options: set[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings, which must be among `options`, and the lines after them."""
    try:
        content = Path(path).read_bytes().decode("utf-8-sig")
        line_end = "\r\n" if content.startswith(f"### {kind}\r\n") else "\n"  # As Git leaves it on Windows.
        heading, metadata, *entries = content.removesuffix(line_end).split(line_end)
        settings = json.loads(metadata.removeprefix(_METADATA))
        if heading.rstrip() == f"### {kind}" and isinstance(settings, dict) and settings.keys() <= options:
            return settings, entries
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist") from None
    except ValueError:
        pass
    raise DataError(f"{path} was not written by {kind}.save_to_file")
