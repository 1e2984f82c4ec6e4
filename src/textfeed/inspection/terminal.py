"""A report as lines of text. Users' text is escaped before colour codes are put around it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import click

from textfeed._base.terminal_tables import table_lines
from textfeed.errors import printable
from textfeed.inspection import tables
from textfeed.inspection.figures import Conversations, Counts, Figures, Line, Piece, Span
from textfeed.inspection.tables import Table
from textfeed.inspection.wording import shortened, sparkline

_STYLES: dict[str, dict[str, Any]] = {
    "problem": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "note": {"fg": "cyan", "bold": True},
    "heading": {"bold": True},
    "faint": {"dim": True},
    "text": {},
    "pair": {"fg": "blue"},
    "special": {"fg": "magenta"},
    "unknown": {"fg": "red"},
    "loss": {"fg": "green", "bold": True},
    "padding": {"dim": True},
}
_SHOWN_WORDS, _SHOWN_EXAMPLES, _SHOWN_LINES = 8, 3, 3


def as_text(report: Figures, *, colour: bool) -> str:
    text = "\n".join(_lines(report))
    return text if colour else click.unstyle(text)


def _styled(text: str, style: str = "text") -> str:
    return click.style(printable(text), **_STYLES[style]) if _STYLES[style] else printable(text)


def _section(title: str, *blocks: Iterator[str] | list[str]) -> Iterator[str]:
    yield from ("", _styled(title, "heading"))
    for index, block in enumerate(filter(None, map(list, blocks))):
        yield from [""] * bool(index) + [f"  {line}".rstrip() for line in block]


def _lines(report: Figures) -> Iterator[str]:
    yield _styled(report.title, "heading")
    yield from (
        f"  {_styled(f'{role:10}', 'faint')}{printable(what)}" for role, what in tables.choices(report)
    )
    yield from _section("Findings", _findings(report))
    yield from _section("Splits", _table(tables.splits(report)))
    if report.mixing:
        yield from _section("Mix", _table(tables.passes(report.mixing)))
    for text in report.texts:
        end = f"{text.bins[-1]:,}+"
        shapes = [
            f"0 {sparkline(each.histogram)} {end}  {printable(name)}" for name, each in text.splits.items()
        ]
        lengths, cuts = _table(tables.lengths(report, text)), _table(tables.cuts(report, text))
        yield from _section(f"Tokens in a row of {tables.named([text.column])}", shapes, lengths, cuts)
    if chats := report.conversations:
        for column, spans in chats.sample.items():
            title = f"The first row of {tables.named([column])}, with «the learned text» marked"
            yield from _section(title, marked_lines(spans))
        yield from _section("What each length would lose", loss_lines(chats))
    for vocabulary in report.vocabularies:
        words = [printable(tables.usage(report, vocabulary))]
        for name, usage in vocabulary.splits.items():
            words += [printable(f"unknown in {name}: {_words(usage.unknown_words)}")] if usage.unknown else []
        yield from _section(
            f"Coverage of {tables.named(vocabulary.columns)}", _table(tables.coverage(vocabulary)), words
        )
    for labels in report.labels:
        yield from _section(f"Labels in {tables.named([labels.column])}", _table(tables.balance(labels)))
    for title, examples in tables.repeats(report):
        lines = [
            _styled(f"row {each.row:,}, ×{each.copies:,}  ", "faint")
            + printable(shortened(" | ".join(each.texts), 90))
            for each in examples[:_SHOWN_EXAMPLES]
        ]
        yield from _section(title, lines)
    if plans := report.batches.plans:
        yield from _section("Padding", [printable(tables.batching(report)), *_table(tables.padding(report))])
        for matrix in plans[0].sample:
            lines = list(map(_sample, matrix.lines[:_SHOWN_LINES]))
            has_loss = any(role == "loss" for runs in matrix.runs for role, _ in runs)
            shape = "{:,} × {:,}".format(*matrix.shape)
            title = f"A {plans[0].name} batch: {tables.named([matrix.key])}, {shape}"
            yield from _section(title + ", with «the loss» marked" * has_loss, lines)


def marked_lines(spans: list[Span]) -> list[str]:
    """Learned text is in «» on each of its lines, so that it stands out without colour too."""
    lines = [""]
    for span in spans:
        *ended, last = span.text.split("\n")
        for piece in [*(f"{line}\n" for line in ended), last]:
            lines[-1] += _styled(f"«{piece}»", "loss") if piece and span.is_learned else _styled(piece)
            lines += [""] * piece.endswith("\n")
    return lines if lines[-1] else lines[:-1]


def loss_lines(chats: Conversations) -> list[str]:
    return [tables.learned(chats), *_table(tables.losses(chats))]


def _findings(report: Figures) -> Iterator[str]:
    for finding in report.findings:
        yield _styled(f"{finding.level:9}", finding.level) + printable(finding.message)
        yield " " * 9 + _styled(finding.advice, "faint")
    if not report.findings:
        yield "Nothing needs attention."


def _words(counts: Counts | None) -> str:
    if counts is None:
        return "only the raw file has the words"
    return ", ".join(f"{shortened(word, 24)} ({count:,})" for word, count in counts[:_SHOWN_WORDS])


def _table(table: Table) -> list[str]:
    rows = ([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in table.rows)
    header, *lines = table_lines([table.header, *rows], numeric=True)
    return [_styled(header, "faint"), *lines]


def _sample(line: Line) -> str:
    """Tokens in the loss are put in «», so that they stand out without colour too."""
    runs = []
    for role, pieces in itertools.groupby(line.pieces, lambda piece: piece.role):
        words = " ".join(map(_word, pieces))
        runs.append(_styled(f"«{words}»" if role == "loss" else words, role))
    return " ".join([*runs, *([_styled(f"→ {line.label}", "loss")] if line.label else [])])


def _word(piece: Piece) -> str:
    word = f"({tables.gap(piece)})" if piece.text is None else piece.text
    return f"{word}→{piece.target}" if piece.target else word
