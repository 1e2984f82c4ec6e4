"""What in a report needs the user's attention. docs/inspect.md lists the thresholds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from textfeed.cleaning.contamination import DEFAULT_RUN
from textfeed.encoding.features.label_checks import folded, lists_doubt
from textfeed.errors import count_of, show
from textfeed.inspection.figures import Balance, Figures, Finding, LabelColumn, Level
from textfeed.inspection.inputs import Head
from textfeed.inspection.tables import named
from textfeed.inspection.wording import listed, percent
from textfeed.reading.titles import Title

_Findings = Iterator[Finding]
_MIN_ROWS_TO_JUDGE = 50


def findings_of(report: Figures, head: Head, titles: Iterable[Title]) -> list[Finding]:
    checks = (_shape, _skipped, _overlap, _empty, _unknown, _lengths, _labels, _duplicates, _batches)
    found = [*_tabs(head), *(finding for check in checks for finding in check(report))]
    found += [Finding("warning", "title", f"{each.cause}.", f"{each.advice}.") for each in titles]
    return sorted(found, key=lambda finding: get_args(Level).index(finding.level))


def _rows_of(report: Figures, counts: dict[str, int]) -> str:
    parts = (
        f"{count_of(n, 'row')} of {name} ({percent(n, report.rows[name])})" for name, n in counts.items()
    )
    return listed(list(parts))


def _verb(counts: dict[str, int], singular: str, plural: str) -> str:
    return singular if sum(counts.values()) == 1 else plural


def _shape(report: Figures) -> _Findings:
    if empty := [name for name, rows in report.rows.items() if not rows]:
        yield Finding("problem", "no rows", f"There are no rows in {listed(empty)}.", "Check the file.")
    if wordy := [name for name in report.columns.text if len(name.split()) > 3]:
        message = f"The column name {show(wordy[0])} looks like a row of data."
        yield Finding("problem", "header", message, "If the file has no header, pass names= or --names.")


def _tabs(head: Head) -> _Findings:
    """A TSV file named .txt is read as plain text, which makes its label the text's last word."""
    lines = head["text"] if list(head) == ["text"] else []
    if len(lines) > 1 and all(isinstance(line, str) and "\t" in line.strip() for line in lines):
        message = "Each of the first rows has a tab, so the file may be a table."
        advice = "If it is, pass --format tsv, and --names if it has no header."
        yield Finding("warning", "tabs", message, advice)


def _skipped(report: Figures) -> _Findings:
    for name, bad in report.skipped.items():
        if bad.rows:
            message = f"No figure includes the {count_of(bad.rows, 'bad row')} skipped in {name}."
            yield Finding("warning", "skipped", message, f"The first is at {bad.first}")


def _call(report: Figures, method: str, *options: str) -> str:
    """How a cleaning method is called on the report's text columns."""
    texts = report.columns.text
    return f"{method}({', '.join([repr(texts[0] if len(texts) == 1 else texts), *options])})"


def _against(names: Iterable[str]) -> str:
    listing = list(names)
    return f"against={listing[0]}" if len(listing) == 1 else f"against=[{', '.join(listing)}]"


def _overlap(report: Figures) -> _Findings:
    for other in report.rows:
        overlaps = [each for each in report.repeats.overlaps if each.other == other]
        if counts := {each.split: each.rows for each in overlaps if each.rows}:
            is_large = other == report.first and any(100 * n >= report.rows[key] for key, n in counts.items())
            message = f"{_rows_of(report, counts)} {_verb(counts, 'is', 'are')} also in {other}."
            call = _call(report, f"{other}.dedup", _against(counts))
            advice = f"Scores on such rows flatter a model. Remove them with {call}."
            yield Finding("problem" if is_large else "warning", "overlap", message, advice)
        if counts := {each.split: each.near.rows for each in overlaps if each.near.rows}:
            message = f"{_rows_of(report, counts)} {_verb(counts, 'has', 'have')} a near copy in {other}."
            call = _call(report, f"{other}.dedup", "near=True", _against(counts))
            yield Finding("warning", "near overlap", message, f"Remove the copies with {call}.")
        if counts := {each.split: each.runs.rows for each in overlaps if each.runs.rows}:
            parts = listed([f"with {name} in {count_of(count, 'row')}" for name, count in counts.items()])
            message = f"Apart from copies, {other} shares a run of {DEFAULT_RUN} words {parts}."
            call = _call(report, f"{other}.decontaminate", _against(counts))
            level: Level = (
                "warning" if any(100 * n >= report.rows[key] for key, n in counts.items()) else "note"
            )
            yield Finding(
                level, "shared runs", message, f"Unless that is boilerplate, remove them with {call}."
            )


def _empty(report: Figures) -> _Findings:
    for text in report.texts:
        if counts := {name: lengths.empty for name, lengths in text.splits.items() if lengths.empty}:
            message = (
                f"{_rows_of(report, counts)} {_verb(counts, 'has', 'have')} no tokens in {show(text.column)}."
            )
            if missing := sum(lengths.missing for lengths in text.splits.values()):
                advice = (
                    f"The value is missing in {missing:,}, which stops `encode`. Drop them with `filter`."
                )
                yield Finding("problem", "empty", message, advice)
            else:
                advice = "Unless they separate documents, drop them with `filter`."
                yield Finding("warning", "empty", message, advice)


def _unknown(report: Figures) -> _Findings:
    for vocabulary in report.vocabularies:
        rates = {name: usage.unknown / max(usage.tokens, 1) for name, usage in vocabulary.splits.items()}
        if high := [name for name in rates if rates[name] >= (0.01 if vocabulary.is_pretrained else 0.05)]:
            parts = listed([f"{percent(rates[name])} of the tokens of {name}" for name in high])
            advice = (
                "Check that the tokenizer suits the language and the letter case."
                if vocabulary.is_pretrained
                else "Try lower-casing, a larger vocabulary, basic_english or a subword tokenizer."
            )
            level: Level = "problem" if max(rates.values()) >= 0.2 else "warning"
            yield Finding(level, "unknown", f"{parts} are unknown.", advice)
        if (size := vocabulary.splits[report.first].mean_bytes) > 24:
            message = f"The average token of {named(vocabulary.columns)} has {size:.0f} bytes."
            advice = "Words may not be separated by spaces here. Try chars or a subword tokenizer."
            yield Finding("warning", "long tokens", message, advice)


def _lengths(report: Figures) -> _Findings:
    for text in report.texts:
        medians = {
            key: each.median for key, each in text.splits.items() if report.rows[key] >= _MIN_ROWS_TO_JUDGE
        }
        if max(medians.values(), default=0) >= 2 * max(min(medians.values(), default=0), 2):
            parts = listed([f"{median:,} in {name}" for name, median in medians.items()])
            message = f"The median length of {show(text.column)} is {parts}."
            advice = "The splits may not hold the same kind of text."
            yield Finding("warning", "length shift", message, advice)
        outliers = [
            f"row {each.longest_row:,} of {name} has {each.longest:,} tokens, "
            f"where 99% have at most {each.p99:,}"
            for name, each in text.splits.items()
            if each.longest > max(10 * each.p99, 256)
        ]
        if outliers:
            advice = "A stray quote may have swallowed the rows after it. If not, set a maximum length."
            yield Finding("warning", "long row", f"In {show(text.column)}, {'; '.join(outliers)}.", advice)


def _labels(report: Figures) -> _Findings:
    for labels in report.labels:
        first = labels.splits[report.first]
        yield from _label_names(report, labels, first)
        if labels.has_lists:
            continue
        counts = {
            name: each.unlabelled for name, each in labels.splits.items() if each.unlabelled and each.counts
        }
        if counts:
            message = f"There is no label in {show(labels.column)} for {_rows_of(report, counts)}."
            advice = (
                '-1 is counted as unlabelled. `encode` stops at an empty cell without Label(unlabelled=""), '
                "and at many -1 without Label(unlabelled=-1), or Label(names=[-1, ...]) for a class."
            )
            yield Finding("warning", "unlabelled", message, advice)
        if sum(first.counts.values()) >= _MIN_ROWS_TO_JUDGE:
            yield from _balance(report, labels, first)


def _label_names(report: Figures, labels: LabelColumn, first: Balance) -> _Findings:
    spellings = defaultdict(list)
    for name in dict.fromkeys(name for each in labels.splits.values() for name in each.counts):
        spellings[folded(name)].append(name)
    if twins := [" / ".join(map(show, names)) for names in spellings.values() if len(names) > 1]:
        message = f"Some labels differ only in letter case or form: {listed(twins)}."
        yield Finding("problem", "label case", message, 'Label(case="merge") makes each one class.')
    if not labels.has_lists and (doubt := lists_doubt(first.counts)):
        message, _, advice = doubt.rpartition(". For lists")
        where = show(labels.column)
        yield Finding("warning", "label lists", f"In {where}, {message}.", f"For lists{advice}.")
    unseen = [names[0] for names in spellings.values() if names[0] not in first.counts]
    if unseen:
        message = f"Other splits have labels that {report.first} lacks: {named(unseen)}."
        advice = "A model cannot learn them, and `encode` may refuse them."
        yield Finding("problem", "unseen label", message, advice)
    elif labels.unused:
        message = f"{report.first} has no row for {labels.unused:,} of the classes of {show(labels.column)}."
        yield Finding("note", "unused class", message, "Integer labels keep their value, and count from 0.")


def _balance(report: Figures, labels: LabelColumn, first: Balance) -> _Findings:
    counts, total = first.counts, sum(first.counts.values())
    rarest, commonest = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    if len(counts) == 1:
        message = f"Every label in {report.first} is {show(commonest)}."
        yield Finding("problem", "one class", message, f"Check that {show(labels.column)} is the label.")
    elif counts[commonest] >= 10 * counts[rarest]:
        shares = (f"{show(name)} has {percent(counts[name], total)}" for name in (commonest, rarest))
        message = f"The classes of {report.first} are uneven: {' and '.join(shares)} of the rows."
        advice = "Look at the scores of each class, not only at accuracy."
        yield Finding("warning", "imbalance", message, advice)
    for name, other in labels.splits.items():
        size = sum(other.counts.values())
        gaps = {key: other.counts.get(key, 0) / max(size, 1) - count / total for key, count in counts.items()}
        moved = max(gaps, key=lambda key: abs(gaps[key]))
        if size >= _MIN_ROWS_TO_JUDGE and abs(gaps[moved]) >= 0.15:
            here, there = percent(counts[moved], total), percent(other.counts.get(moved, 0), size)
            message = f"The label {show(moved)} has {here} of {report.first}, but {there} of {name}."
            yield Finding("warning", "label shift", message, "If you made the splits, use split(stratify=).")
    if first.is_sorted and total >= 10 * len(counts):
        message = f"The rows of {report.first} are grouped by label."
        advice = "Shuffle before you train, and before you slice off a split."
        yield Finding("note", "sorted", message, advice)


def _duplicates(report: Figures) -> _Findings:
    duplicates = report.repeats.duplicates
    exact = {name: each.rows for name, each in duplicates.items() if each.rows}
    near = {name: each.near.rows for name, each in duplicates.items() if each.near.rows}
    for counts, kind, how, options in (
        (exact, "duplicates", "", []),
        (near, "near duplicates", "nearly ", ["near=True"]),
    ):
        if counts:
            is_large = any(100 * count >= report.rows[name] for name, count in counts.items())
            message = f"{_rows_of(report, counts)} {how}{_verb(counts, 'repeats', 'repeat')} an earlier row."
            advice = (
                "Copies weigh more in training, and a random split would put them on both sides. "
                f"Remove them with {_call(report, 'dedup', *options)}."
            )
            yield Finding("warning" if is_large else "note", kind, message, advice)
    if counts := {name: each.conflicts for name, each in duplicates.items() if each.conflicts}:
        texts = listed([f"{count_of(count, 'text')} of {name}" for name, count in counts.items()])
        message = f"{texts} {_verb(counts, 'comes', 'come')} with more than one label."
        yield Finding("warning", "conflicts", message, "No model can get all of their copies right.")


def _batches(report: Figures) -> _Findings:
    batches = report.batches
    if batches.refusal:
        message = f"{batches.task or 'The loader'} stops at a row."
        yield Finding("problem", "refused", message, batches.refusal)
    tokens = sum(text.splits[report.first].tokens for text in report.texts)
    if batches.truncated and 100 * batches.truncated >= tokens:
        message = f"Batches lose {percent(batches.truncated, tokens)} of the tokens of {report.first}."
        yield Finding("warning", "truncated", message, "Raise the maximum length.")
    if len(batches.plans) == 2:
        plain, bucketed = (plan.padding for plan in batches.plans)
        if plain - bucketed >= 0.2:
            message = f"{percent(plain)} of a shuffled epoch is padding."
            yield Finding("note", "padding", message, f"Loader(bucket=True) leaves {percent(bucketed)}.")
