"""The flag syntax of absl, which TF-NLP's scripts use, so that their command lines work unchanged."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from textfeed._base.files import expanded
from textfeed.cli.failures import Command, cause_of

_FLAG_FILE = "--flagfile"


def flag(name: str, default: Any, help: str, **settings: Any) -> click.Option:
    """`--name=value` or `--name value`, of the default's type. A boolean is also `--name` or `--noname`."""
    if isinstance(default, bool):
        settings |= {"type": click.BOOL, "is_flag": False, "flag_value": True}
    if default is not None:  # To click, even a default of None satisfies `required`.
        settings |= {"default": default, "show_default": True}
    return click.Option([f"--{name}"], help=help, **settings)


def choice(name: str, choices: Sequence[str], help: str) -> click.Option:
    """One of `choices` in any letter case; by default the first."""
    kind = click.Choice(choices, case_sensitive=False)
    return flag(name, choices[0], help, type=kind, metavar="|".join(choices))


class AbslCommand(Command):
    """Also accepts `-name`, `--noname`, and `--flagfile=path` for a file with one flag on each line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spellings = {}
        for option in self.params:
            typed = option.opts[0].lstrip("-").replace("-", "_")  # `--cache-in` is also `--cache_in`.
            spellings[f"-{typed}"] = spellings[f"--{typed}"] = option.opts[0]
            if option.type is click.BOOL:
                spellings[f"-no{option.name}"] = spellings[f"--no{option.name}"] = f"--{option.name}=false"
        parts = (argument.partition("=") for argument in _with_flag_files(args, ctx, ()))
        return super().parse_args(ctx, [spellings.get(name, name) + "".join(rest) for name, *rest in parts])


def _with_flag_files(
    arguments: Sequence[str], context: click.Context, open_files: tuple[str, ...]
) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, path = argument.partition("=")
        if name not in (_FLAG_FILE, _FLAG_FILE[1:]):
            yield argument
            continue
        path = path if has_value else next(remaining, "")
        if path in open_files:
            raise click.UsageError(f"{_FLAG_FILE}={path} includes itself", context)
        try:
            lines = map(str.strip, expanded(path).read_text("utf-8-sig").splitlines())
        except (OSError, UnicodeError) as error:
            raise click.UsageError(f"{_FLAG_FILE}={path}: {cause_of(error)}", context) from None
        flags = [line for line in lines if line and not line.startswith(("#", "//"))]
        yield from _with_flag_files(flags, context, (*open_files, path))
