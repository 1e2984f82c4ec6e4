"""The `textfeed` command. It translates arguments and results; the work is the core's.

May import every other package.
"""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

import click

from textfeed import __version__
from textfeed._base.startup import INTERRUPTED
from textfeed.cli import commands
from textfeed.cli.failures import report
from textfeed.cli.terminal import complain


class _Commands(click.Group):
    """Each module of `commands` has the command of its name, and is imported only when that is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        if name.replace("_", "-") not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def textfeed() -> None:
    """Text files in, training batches out."""


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every script.
    try:
        # Patterns are for `read` to expand, the same way on every system.
        return textfeed.main(arguments, "textfeed", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        report(error)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        complain("Interrupted.")
        return INTERRUPTED
