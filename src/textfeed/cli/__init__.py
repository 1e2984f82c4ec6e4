"""The `textfeed` command. It translates arguments and results; the work is the core's."""

import io
import sys
from collections.abc import Sequence

import click

from textfeed import __version__
from textfeed.cli.cache import cache
from textfeed.cli.datasets import datasets
from textfeed.cli.failures import report
from textfeed.cli.peek import peek
from textfeed.cli.prepare import prepare
from textfeed.cli.terminal import complain

_INTERRUPTED = 130


@click.group(
    commands=[prepare, peek, cache, datasets], context_settings={"help_option_names": ["-h", "--help"]}
)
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
    except click.Abort:
        complain("Interrupted.")
        return _INTERRUPTED
