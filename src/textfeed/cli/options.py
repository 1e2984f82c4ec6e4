"""Building blocks for the commands' options."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

# They have the names of `Build`'s options: `Build(**given(EXECUTOR_OPTIONS, values))`.
EXECUTOR_OPTIONS = [
    click.Option(["--workers"], type=int, metavar="N", help="Use N workers, by default one for each core."),
    click.Option(
        ["--executor"], type=click.Choice(["auto", "threads", "ray"]), help="Choose where work runs."
    ),
    click.Option(["--address"], metavar="HOST:PORT", help="Use this Ray cluster, not a new local one."),
]
CACHE_IN = click.Option(
    ["--cache-in", "cache"], metavar="FOLDER", help="Use this folder or URL as the cache."
)


def given(options: Sequence[click.Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the options that the user set. For the others, the library's own defaults apply."""
    names = (str(option.name) for option in options)
    return {name: values[name] for name in names if values[name] not in (None, ())}


def converted(convert: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """An option's callback, from a function that raises ValueError for a bad value."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value in (None, ()) else convert(value)
        except (ValueError, csv.Error) as error:
            raise click.BadParameter(str(error)) from None

    return callback


def names(value: str) -> list[str]:
    """`a,b,c`. A name with a comma is quoted as in CSV."""
    listed = next(csv.reader([value], skipinitialspace=True))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{value!r} is not a list of different names")
    return listed


def quantity(units: Mapping[str, int], example: str) -> Callable[[str], float]:
    """A number with a unit. A bare number is refused, since a wrong guess at its unit would delete data."""
    scales = {unit.lower(): scale for unit, scale in units.items()}

    def parse(value: str) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", value.lower())
        if not match or match[2] not in scales:
            raise ValueError(f"{value!r} is not a number with one of {', '.join(units)}, such as {example}")
        return float(match[1]) * scales[match[2]]

    return parse
