"""The commands' output. It is escaped here, so that no file name or text can control the terminal."""

from collections.abc import Iterable, Sequence

import click

from textfeed._base.terminal_tables import table_lines
from textfeed.errors import printable

SIZE_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def say(line: str = "") -> None:
    click.echo(printable(line))


def say_on_stderr(line: str) -> None:
    click.echo(printable(line), err=True)


def say_table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    for line in table_lines(rows):
        click.echo(indent + line)


def size_in_words(size: int) -> str:
    unit = next((unit for unit, scale in reversed(SIZE_UNITS.items()) if size >= scale), "B")
    return f"{size} B" if unit == "B" else f"{size / SIZE_UNITS[unit]:.1f} {unit}"
