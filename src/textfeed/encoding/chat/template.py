"""Runs a chat template as transformers does. Templates come from strangers, so it runs in Jinja's sandbox."""

from __future__ import annotations

import datetime
import functools
import json
import secrets
import traceback
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType
from typing import Any, NoReturn, Self

from jinja2 import Template, TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.utils import Namespace

from textfeed.encoding.chat.messages import Message
from textfeed.errors import DataError, UsageError, show

# What `{% generation %}` and its end tag print for `cut_at_tags`. They are random, so no data holds them.
_OPEN, _CLOSE = _MARKS = tuple(f"\ufdd1{secrets.randbits(64)}\ufdd1" for _ in range(2))
_NO_MARKS = ("", "")
as_json = json.JSONEncoder(ensure_ascii=False).encode


class _GenerationTag(Extension):  # type: ignore[misc]
    tags = {"generation"}  # noqa: RUF012 - Jinja's own declaration

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opening, closing = (
            nodes.Output([nodes.Getitem(nodes.Name("generation_marks", "load"), nodes.Const(side), "load")])
            for side in range(2)
        )
        return nodes.Scope([opening, *body, closing]).set_lineno(line)


class _Namespace(Namespace):  # type: ignore[misc]
    """Without private names: Python would call a stored `__html__`, say, from outside the sandbox."""

    def __init__(self, /, *pairs: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*pairs, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot hold the private name {name!r}")
        super().__setitem__(name, value)


def _dict(*pairs: Any, **values: Any) -> dict[Any, Any]:
    """Replaces Jinja's global, the class `dict`, whose unbound methods would let a template change data."""
    return dict(*pairs, **values)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    if indent is None and separators is None and not ensure_ascii and not sort_keys:
        return as_json(value)
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


CONTAINER_MAKERS = {"namespace": _Namespace, "dict": _dict}
# What a rendering sets itself, so that no variable may.
_RESERVED = {"messages", "add_generation_prompt", "generation_marks"}
_DICT_ATTRIBUTES = frozenset(dir({}))
_SCALARS = (str, int, bool)
# The sandbox allows these and hands them on as they are. It wraps the methods that format.
_HARMLESS = {
    *((str, name) for name in dir(str) if not name.startswith(("_", "format"))),
    *((dict, name) for name in ("get", "items", "keys", "values")),
    *((LoopContext, name) for name in ("first", "last", "index", "index0", "length")),
}


class Environment(ImmutableSandboxedEnvironment):  # type: ignore[misc]
    def __init__(self, *, optimized: bool = True) -> None:
        extensions = [_GenerationTag, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=optimized)
        self.filters["tojson"] = to_json

    def getattr(self, value: Any, name: str) -> Any:
        """The sandbox's result, without its costly checks where they cannot fail, as for `message.role`."""
        if (kind := type(value)) is dict and name not in _DICT_ATTRIBUTES:
            return value[name] if name in value else self.undefined(obj=value, name=name)
        if (kind, name) in _HARMLESS:
            return getattr(value, name)
        if kind is _Namespace and name[0] != "_" and type(found := getattr(value, name, None)) in _SCALARS:
            return found
        return super().getattr(value, name)

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        if type(function) is BuiltinMethodType and (type(function.__self__), function.__name__) in _HARMLESS:
            named.pop("_loop_vars", None)  # Jinja passes its own variables under these names.
            named.pop("_block_vars", None)
            return function(*arguments, **named)
        return super().call(context, function, *arguments, **named)


@functools.lru_cache(4)  # A long template takes as long to compile as a small split does to encode.
def _compiled(source: str) -> tuple[Template, set[str]]:
    """With the names of the variables that it uses."""
    environment = Environment()
    used = meta.find_undeclared_variables(environment.parse(source))
    program = environment.from_string(source)
    program.globals = {}  # Else Jinja merges them anew for each rendering.
    return program, used


class ChatTemplate:
    """`origin` names the template in errors. A token that is None is one the tokenizer is known to lack."""

    def __init__(
        self,
        source: str,
        origin: str,
        tokens: Mapping[str, str | None],
        today: str,
        variables: Mapping[str, Any],
    ) -> None:
        self._arguments = source, origin, tokens, today, variables
        self.source, self.origin = source, origin
        try:
            self._template, used = _compiled(source)
        except TemplateSyntaxError as error:
            raise UsageError(f"{origin}, line {error.lineno}: {error.message}") from None
        if name := min(used & {"bos_token", "eos_token"} - tokens.keys() - variables.keys(), default=None):
            raise UsageError(
                f"{origin} uses {name}, which the tokenizer's files do not name. Pass the tokenizer as "
                f'an object of transformers, or name it in chat_template_kwargs={{"{name}": "..."}}'
            )
        if name := min(variables.keys() - (used - _RESERVED), default=None):
            raise UsageError(f"chat_template_kwargs= has {show(name)}, which is no variable of {origin}")
        self.has_tags = "generation_marks" in used
        self._takes_tools = "tools" in used
        given = {name: token for name, token in tokens.items() if token is not None}
        functions = {"raise_exception": _raise_exception} | CONTAINER_MAKERS
        clock = {"strftime_now": lambda form: datetime.datetime.fromisoformat(today).strftime(form)}
        self._variables = (
            self._template.environment.globals
            | given
            | functions
            | clock
            | {"tools": None, "documents": None}
        )
        self._variables |= variables

    def __reduce__(self) -> tuple[Any, ...]:
        return ChatTemplate, self._arguments

    def _with(self, **changes: Any) -> Self:
        template = object.__new__(type(self))
        vars(template).update(vars(self), **changes)
        return template

    def run_by(self, program: Template) -> Self:
        """With another compilation of the same source."""
        return self._with(_template=program)

    def given(self, tools: list[dict[str, Any]] | None, variables: Mapping[str, Any]) -> Self:
        """With one row's tools and variables."""
        if name := min(variables.keys() & _RESERVED, default=None):
            raise DataError(f"a row's chat_template_kwargs cannot set {name!r}")
        if tools and not self._takes_tools:
            raise DataError(
                f"this conversation has tools, which {self.origin} does not show. Pass one that does as "
                "Text(chat_template=), or leave such rows out with read(skip_bad_rows=True). If no answer "
                "calls a tool, you can also drop('tools')"
            )
        return self._with(
            _variables={**self._variables, **variables, **({} if tools is None else {"tools": tools})}
        )

    def render(self, messages: Sequence[Message], *, prompt: bool = False) -> str:
        """With `prompt`, the text goes on to where the assistant's next answer would begin."""
        return self._render(messages, prompt, _NO_MARKS)

    def cut_at_tags(self, messages: Sequence[Message], *, prompt: bool = False) -> list[str]:
        """The rendering, cut into spans that are alternately outside and inside `{% generation %}`."""
        first, *rest = self._render(messages, prompt, _MARKS).split(_OPEN)
        pairs = [each.split(_CLOSE) for each in rest]
        spans = [first, *(span for pair in pairs for span in pair)]
        if _CLOSE in first or any(len(pair) != 2 for pair in pairs):
            raise DataError(f"{self.origin} nests its generation tags, or leaves one before its end")
        return spans

    def _render(self, messages: Sequence[Message], prompt: bool, marks: Sequence[str]) -> str:
        try:
            text: str = self._template.render(
                self._variables, messages=messages, add_generation_prompt=prompt, generation_marks=marks
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == "<template>"]
            raise DataError(f"{self.origin}{''.join(lines[-1:])}: {error}") from None
        return text
