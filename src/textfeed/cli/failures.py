"""An error or a warning becomes one message, with the flags for the Python options that it names."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import click
from click.core import ParameterSource

from textfeed._base.overwriting import collecting_inputs
from textfeed._base.startup import end_startup
from textfeed.cli.terminal import complain
from textfeed.errors import TextfeedError

_PYTHON_OPTION = re.compile(r"\b(?:(Label|Number)\()?([a-z_]+)=")


class Failure(click.ClickException):
    def __init__(self, message: str, flags: str = "") -> None:
        super().__init__(message)
        self.flags = flags


class Command(click.Command):
    """A parameter has the name of the core's option that it sets; those of `Label` begin with `label_`."""

    def invoke(self, ctx: click.Context) -> Any:
        def show(warning: object, *_: object, **__: object) -> None:
            complain(f"Warning: {warning}")
            if flags := _flags_for(str(warning), ctx):
                complain(f"On the command line, {flags}")

        end_startup()
        try:
            with collecting_inputs(), warnings.catch_warnings():
                warnings.showwarning = show  # type: ignore[assignment]
                return super().invoke(ctx)
        except TextfeedError as error:
            raise Failure(str(error), _flags_for(str(error), ctx)) from None
        except BrokenPipeError:
            raise  # The reader has seen enough, and click ends quietly.
        except OSError as error:
            raise Failure(cause_of(error)) from None
        except MemoryError:
            raise Failure("there is not enough memory") from None


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _options(context: click.Context) -> dict[str | None, click.Option]:
    return {each.name: each for each in context.command.params if isinstance(each, click.Option)}


def _flags_for(message: str, context: click.Context) -> str:
    options, found = _options(context), {}
    for kind, keyword in _PYTHON_OPTION.findall(message):
        option = options.get(f"{kind.lower()}_{keyword}") if kind else None
        kind, option = (kind, option) if option else ("", options.get(keyword))
        if option and (record := option.get_help_record(context)):
            found[f"{kind}({keyword}=)" if kind else f"{keyword}="] = record[0]
    return "; ".join(f"{keyword} is {flag}" for keyword, flag in found.items())


def refuse(names: Iterable[str], reason: str) -> None:
    """Fail if the user gave any of these options, which would have no effect."""
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            option = _options(context)[name]
            raise click.UsageError(f"{' / '.join(option.opts[-1:] + option.secondary_opts)} {reason}")


def report(error: click.ClickException) -> None:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return
    complain(f"Error: {error.format_message()}")
    if isinstance(error, Failure) and error.flags:
        complain(f"On the command line, {error.flags}")
    if isinstance(error, click.UsageError) and error.ctx:
        complain(f"Try '{error.ctx.command_path} --help'.")
