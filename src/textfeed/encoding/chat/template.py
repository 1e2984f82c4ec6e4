"""Runs a chat template as transformers does. Templates come from strangers, so it runs in Jinja's sandbox."""

from __future__ import annotations

import datetime
import json
import secrets
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

from jinja2 import TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.utils import Namespace

from textfeed.encoding.chat.messages import Message
from textfeed.errors import DataError, UsageError

# What `{% generation %}` and its end tag print for `cut_at_tags`. They are random, so no data holds them.
_OPEN, _CLOSE = _MARKS = tuple(f"\ufdd1{secrets.randbits(64)}\ufdd1" for _ in range(2))
_NO_MARKS = ("", "")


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


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class ChatTemplate:
    """`origin` names the template in errors. A token that is None is one the tokenizer is known to lack."""

    def __init__(self, source: str, origin: str, tokens: Mapping[str, str | None], today: str) -> None:
        self._arguments = source, origin, tokens, today
        self.origin = origin
        self.eos_token = tokens.get("eos_token") or ""
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        try:
            tree = environment.parse(source)
            used = meta.find_undeclared_variables(tree)
            self._template = environment.from_string(source)
        except TemplateSyntaxError as error:
            raise UsageError(f"{origin}, line {error.lineno}: {error.message}") from None
        if name := min(used & {"bos_token", "eos_token"} - tokens.keys(), default=None):
            raise UsageError(
                f"{origin} uses {name}, which the tokenizer's files do not name. Pass the tokenizer as "
                f'an object of transformers, or begin the template with {{% set {name} = "..." %}}'
            )
        self.has_tags = "generation_marks" in used
        self._takes_tools = "tools" in used
        # These can pass a tag's output through a filter such as `trim`, which the marks would hinder.
        self._captures = any(
            tree.find_all((nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock))
        )
        given = {name: token for name, token in tokens.items() if token is not None}
        functions = {"raise_exception": _raise_exception, "namespace": _Namespace, "dict": _dict}
        clock = {"strftime_now": lambda form: datetime.datetime.fromisoformat(today).strftime(form)}
        self._variables = environment.globals | given | functions | clock | {"tools": None, "documents": None}
        self._template.globals = {}  # Else Jinja merges them anew for each rendering.

    def __reduce__(self) -> tuple[Any, ...]:
        return ChatTemplate, self._arguments

    def with_tools(self, tools: list[dict[str, Any]] | None) -> Self:
        if tools and not self._takes_tools:
            raise DataError(
                f"this conversation has tools, which {self.origin} does not show. Pass one that does as "
                "Text(chat_template=), or leave the column 'tools' out with columns= or `select`"
            )
        template = object.__new__(type(self))
        vars(template).update(vars(self), _variables=self._variables | {"tools": tools})
        return template

    def render(self, messages: Sequence[Message], *, prompt: bool = False) -> str:
        """With `prompt`, the text goes on to where the assistant's next answer would begin."""
        return self._render(messages, prompt, _NO_MARKS)

    def cut_at_tags(self, messages: Sequence[Message]) -> list[str]:
        """The rendering, cut into spans that are alternately outside and inside `{% generation %}`."""
        first, *rest = self._render(messages, False, _MARKS).split(_OPEN)
        pairs = [each.split(_CLOSE) for each in rest]
        spans = [first, *(span for pair in pairs for span in pair)]
        if _CLOSE in first or any(len(pair) != 2 for pair in pairs):
            raise DataError(f"{self.origin} nests its generation tags, or leaves one before its end")
        if self._captures and "".join(spans) != self.render(messages):
            raise DataError(f"{self.origin} changes the text of a generation block after it is rendered")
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
