"""A report's figures as tables and sentences, which the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from textfeed.errors import count_of, show
from textfeed.inspection.figures import (
    Conversations,
    Example,
    Figures,
    LabelColumn,
    Mixing,
    Piece,
    TextColumn,
    Vocabulary,
)
from textfeed.inspection.wording import listed, percent, shortened

_SHOWN_CLASSES = 17
_SHOWN_SIZES = 5


@dataclass(frozen=True)
class Ratio:
    part: int
    whole: int

    @property
    def fraction(self) -> float:
        return self.part / max(self.whole, 1)

    @property
    def percent(self) -> str:
        return percent(self.part, self.whole)

    def __str__(self) -> str:
        return f"{self.part:,} ({self.percent})" if self.part else "0"


Cell = str | int | Ratio


@dataclass(frozen=True)
class Table:
    """The first column names the rows. With `has_bars`, the page draws each `Ratio` as a bar."""

    header: list[str]
    rows: list[list[Cell]]
    has_bars: bool = False


def choices(report: Figures) -> Iterator[tuple[str, str]]:
    """What was inspected, and how."""
    columns = report.columns
    for role, names in (("text", columns.text), ("label", columns.label), ("not used", columns.other)):
        if names:
            guessed = " (guessed)" * bool(set(names) & set(columns.guessed))
            yield role, listed([shortened(name, 40) or '""' for name in names], 8) + guessed
    for vocabulary in report.vocabularies:
        yield "tokenizer", f"{vocabulary.tokenizer}, with a vocabulary of {vocabulary.size:,}"


def splits(report: Figures) -> Table:
    header = ["split", "rows", "tokens", "unknown", "duplicates", f"also in {report.first}"]
    shared = {each.split: each.rows for each in report.repeats.overlaps if each.other == report.first}
    rows: list[list[Cell]] = []
    for name, count in report.rows.items():
        usages = [vocabulary.splits[name] for vocabulary in report.vocabularies]
        tokens = sum(usage.tokens for usage in usages)
        unknown = Ratio(sum(usage.unknown for usage in usages), tokens)
        repeated = Ratio(report.repeats.duplicates[name].rows, count)
        rows.append(
            [name, count, tokens, unknown, repeated, Ratio(shared[name], count) if name in shared else ""]
        )
    width = len(header) - (not shared)
    return Table(header[:width], [row[:width] for row in rows])


def lengths(report: Figures, text: TextColumn) -> Table:
    rows: list[list[Cell]] = [
        [name, one.shortest, one.median, one.p95, one.p99, one.longest, Ratio(one.empty, report.rows[name])]
        for name, one in text.splits.items()
    ]
    return Table(["split", "min", "median", "95%", "99%", "max", "empty"], rows)


def cuts(report: Figures, text: TextColumn) -> Table:
    own, count = text.splits[report.first], report.rows[report.first]
    rows: list[list[Cell]] = [
        [f"{cut.max_length:,}", Ratio(cut.rows, count), Ratio(cut.tokens, own.tokens)] for cut in own.cuts
    ]
    return Table(["max length", f"rows of {report.first} cut", "tokens lost"], rows, has_bars=True)


def learned(chats: Conversations) -> str:
    share = percent(chats.learned, chats.tokens)
    return f"{chats.learned:,} of {count_of(chats.tokens, 'token')} are learned ({share})."


def passes(mixing: Mixing) -> Table:
    rows: list[list[Cell]] = [
        [name, each.tokens, Ratio(each.taken, mixing.token_budget), f"{each.passes:,.2f}"]
        for name, each in mixing.sources.items()
    ]
    return Table(["source", "tokens", f"taken of {mixing.token_budget:,}", "passes"], rows)


def losses(chats: Conversations) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{loss.seq_length:,}",
            Ratio(loss.too_long, chats.rows),
            Ratio(loss.unanswered, chats.rows),
            Ratio(loss.learned_tokens, chats.learned),
        ]
        for loss in chats.losses
    ]
    too_long = "pairs too long" if len(chats.sample) > 1 else "rows too long"
    header = ["seq_length", too_long, "no answer if truncated", "learned tokens truncated"]
    return Table(header, rows, has_bars=True)


def coverage(vocabulary: Vocabulary) -> Table:
    rows: list[list[Cell]] = [
        [f"{size:,}", *(percent(usage.covered[index], usage.tokens) for usage in vocabulary.splits.values())]
        for index, size in enumerate(vocabulary.sizes)
    ]
    return Table(["commonest tokens", *vocabulary.splits], rows[-_SHOWN_SIZES:])


def usage(report: Figures, vocabulary: Vocabulary) -> str:
    own = vocabulary.splits[report.first]
    distinct = count_of(own.distinct, "distinct token")
    return f"{report.first} uses {distinct}, {own.seen_once:,} of them only once."


def balance(labels: LabelColumn) -> Table:
    balances = list(labels.splits.values())
    names = list(dict.fromkeys(name for each in balances for name in each.counts))
    shown = len(names)
    if shown > _SHOWN_CLASSES + 1:
        shown = _SHOWN_CLASSES
        names.sort(key=lambda name: -balances[0].counts.get(name, 0))
    groups = [(shortened(name, 40), [name]) for name in names[:shown]]
    if rest := names[shown:]:
        groups.append((f"({len(rest):,} more)", rest))
    counts = [
        (title, [sum(b.counts.get(key, 0) for key in keys) for b in balances]) for title, keys in groups
    ]
    if any(unlabelled := [each.unlabelled for each in balances]):
        counts.append(("(unlabelled)", unlabelled))
    totals = [sum(each.counts.values()) + each.unlabelled for each in balances]
    rows: list[list[Cell]] = [[title, *map(Ratio, found, totals)] for title, found in counts]
    return Table(["class", *labels.splits], rows, has_bars=True)


def padding(report: Figures) -> Table:
    rows: list[list[Cell]] = [
        [plan.name, plan.batches, plan.cells, Ratio(plan.cells - plan.tokens, plan.cells)]
        for plan in report.batches.plans
    ]
    return Table(["order", "batches", "positions", "padding"], rows)


def batching(report: Figures) -> str:
    batches = report.batches
    task = f", for {batches.task}" if batches.task else ""
    lost = f" It loses {count_of(batches.truncated, 'token')}." if batches.truncated else ""
    lost += f" It drops {count_of(batches.dropped, 'long row')}." if batches.dropped else ""
    return f"One epoch of {report.first} in batches of {batches.batch_size:,}{task}.{lost}"


def repeats(report: Figures) -> Iterator[tuple[str, list[Example]]]:
    for each in report.repeats.overlaps:
        if each.rows:
            yield f"{count_of(each.rows, 'row')} of {each.split} also in {each.other}", each.examples
        if each.near.rows:
            rows = count_of(each.near.rows, "row")
            yield f"{rows} of {each.split} with a near copy in {each.other}", each.near.examples
        if each.runs.rows:
            rows = count_of(each.runs.rows, "row")
            yield f"{rows} of {each.other} with a run of words from {each.split}", each.runs.examples
    for name, duplicates in report.repeats.duplicates.items():
        if duplicates.rows:
            yield f"{count_of(duplicates.rows, 'repeated row')} in {name}", duplicates.examples
        if duplicates.near.rows:
            yield (
                f"{count_of(duplicates.near.rows, 'nearly repeated row')} in {name}",
                duplicates.near.examples,
            )
        if duplicates.conflicts:
            texts = count_of(duplicates.conflicts, "text")
            yield f"{texts} with several labels in {name}", duplicates.conflicting


def gap(piece: Piece) -> str:
    return f"pad ×{piece.count:,}" if piece.role == "padding" else f"… {piece.count:,} more"


def named(columns: list[str]) -> str:
    return listed(list(map(show, columns)))
