"""Errors and warnings as one message each, without a traceback.

The library's messages name Python options, such as `quoting=`. A second line gives the matching flags.
"""

import ast
import re
import shlex
import warnings
from collections.abc import Iterable
from typing import Any

import click
from click.core import ParameterSource

from textfeed._base.overwriting import collecting_inputs
from textfeed._base.startup import end_startup
from textfeed.cli.terminal import say_on_stderr
from textfeed.errors import TextfeedError

_NEEDS_ESCAPING = r"\\\0-\37\ud800-\udfff"
_STRING = f"""(?:'[^'{_NEEDS_ESCAPING}]*'|"[^"{_NEEDS_ESCAPING}]*")"""
_LITERAL = rf"(?:True|False|0|[1-9][0-9]{{0,9}})(?![.,]?\w)|{_STRING}|\[{_STRING}(?:, {_STRING})*\]"
# Only after a space or a bracket, since the URLs in a quoted cell have such words too.
_PYTHON_OPTION = re.compile(rf"(?<![^\s(`])(?:(Label|Number)\()?([a-z_]+)=({_LITERAL})?")


class Failure(click.ClickException):
    def __init__(self, message: str, flags: str = "") -> None:
        super().__init__(message)
        self.flags = flags


class Command(click.Command):
    """A command that turns the library's errors into `Failure`s.

    To be found from a message, a parameter must be named like the Python option that it sets. Those of
    `Label` and `Number` have the prefix `label_` or `number_`.
    """

    def invoke(self, ctx: click.Context) -> Any:
        def show(warning: object, *_: object, **__: object) -> None:
            say_on_stderr(f"Warning: {warning}")
            if flags := _flags_for(str(warning), ctx):
                say_on_stderr(flags)

        end_startup()
        try:
            with collecting_inputs(), warnings.catch_warnings():
                warnings.showwarning = show  # type: ignore[assignment]
                return super().invoke(ctx)
        except TextfeedError as error:
            raise Failure(str(error), _flags_for(str(error), ctx)) from None
        except BrokenPipeError:
            raise  # As after `| head`. click then exits without a message.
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
    """The line that gives the flag for each Python option in `message`; empty if there is none."""
    options, found = _options(context), {}
    for kind, keyword, value in _PYTHON_OPTION.findall(message):
        option = options.get(f"{kind.lower()}_{keyword}") if kind else None
        kind, option = (kind, option) if option else ("", options.get(keyword))
        if option and (record := option.get_help_record(context)):
            typed = value and _as_typed(option, ast.literal_eval(value))
            argument = f"{keyword}={value if typed else ''}"
            found[f"{kind}({argument})" if kind else argument] = typed or record[0]
    flags = "; ".join(f"{argument} is {flag}" for argument, flag in found.items())
    return flags and f"On the command line, {flags}"


def _as_typed(option: click.Option, value: object) -> str | None:
    """What to paste into a shell for this value; None if the flag does not take the value as it is."""
    if option.is_flag or isinstance(value, bool):
        flags = option.opts if value else option.secondary_opts
        return flags[-1] if flags and option.is_flag and isinstance(value, bool) else None
    if isinstance(value, list):
        if option.multiple or any("," in each or "=" in each for each in value):
            return None
        value = ",".join(value)
    if isinstance(option.type, click.Choice) and value not in option.type.choices:
        return None
    return f"{option.opts[-1]} {shlex.quote(str(value))}"


def refuse(names: Iterable[str], reason: str) -> None:
    """Fail if the user gave any of these options, which would have no effect."""
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            option = _options(context)[name]
            raise click.UsageError(f"{' / '.join(option.opts[-1:] + option.secondary_opts)} {reason}")


def print_error(error: click.ClickException) -> None:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return
    say_on_stderr(f"Error: {error.format_message()}")
    if isinstance(error, Failure) and error.flags:
        say_on_stderr(error.flags)
    if isinstance(error, click.UsageError) and error.ctx:
        say_on_stderr(f"Try '{error.ctx.command_path} --help'.")
