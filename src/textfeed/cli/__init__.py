"""The `textfeed` command. It turns flags into calls of the library, and prints the results.

`commands` has a module for each command. `inputs`, `features` and `encoding` define the flags that several
commands share, and `absl_flags` and `bert_flags` those of TF-NLP's scripts. `failures` prints errors.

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
from textfeed.cli.failures import print_error
from textfeed.cli.terminal import say_on_stderr


class _Commands(click.Group):
    """Finds each command in the module of the same name, which is imported only when it is needed."""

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
        # `read` expands glob patterns itself, so that they behave the same on every system.
        return textfeed.main(arguments, "textfeed", standalone_mode=False, windows_expand_args=False) or 0
    except click.ClickException as error:
        print_error(error)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        say_on_stderr("Interrupted.")
        return INTERRUPTED
