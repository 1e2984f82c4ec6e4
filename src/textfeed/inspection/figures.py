"""The data classes that hold a report's figures.

Figures are counts; percentages are computed where they are shown. `splits` is keyed by the split's name.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Level = Literal["problem", "warning", "note"]
Role = Literal["text", "pair", "special", "unknown", "loss", "padding"]
Counts = list[tuple[str, int]]


@dataclass(frozen=True)
class Finding:
    level: Level
    kind: str
    message: str
    advice: str


@dataclass(frozen=True)
class Columns:
    text: list[str]
    label: list[str]
    other: list[str]
    guessed: list[str]


@dataclass(frozen=True)
class BadRows:
    rows: int
    first: str | None  # The line and the cause of the first bad row.


@dataclass(frozen=True)
class Cut:
    """The rows that are longer than `max_length`, and the tokens that they would lose."""

    max_length: int
    rows: int
    tokens: int


@dataclass(frozen=True)
class Lengths:
    tokens: int
    empty: int
    missing: int  # How many of the empty rows are null.
    shortest: int
    median: int
    p95: int
    p99: int
    longest: int
    longest_row: int
    histogram: list[int]
    cuts: list[Cut]


@dataclass(frozen=True)
class TextColumn:
    """`template` counts the start and end tokens. Lengths exclude them; a maximum length includes them."""

    column: str
    template: int
    bins: list[int]  # The lower edge of each histogram bin. The last bin has no upper edge.
    splits: dict[str, Lengths]


@dataclass(frozen=True)
class Usage:
    tokens: int
    distinct: int
    seen_once: int
    mean_bytes: float
    unknown: int
    unknown_words: Counts | None  # None for a prepared dataset, which has only ids.
    covered: list[int]


@dataclass(frozen=True)
class Vocabulary:
    """`Usage.covered[i]` tokens are among the `sizes[i]` commonest of the first split."""

    columns: list[str]
    tokenizer: str
    is_pretrained: bool
    size: int
    sizes: list[int]
    commonest: Counts
    splits: dict[str, Usage]


@dataclass(frozen=True)
class Balance:
    counts: dict[str, int]
    unlabelled: int
    is_sorted: bool


@dataclass(frozen=True)
class LabelColumn:
    column: str
    has_lists: bool
    unused: int  # How many classes have an id but no row in the first split.
    splits: dict[str, Balance]


@dataclass(frozen=True)
class Example:
    row: int
    texts: list[str]
    copies: int


@dataclass(frozen=True)
class Similar:
    """Rows that resemble others, besides those that a closer kind of match has counted."""

    rows: int
    examples: list[Example]


@dataclass(frozen=True)
class Duplicates:
    rows: int  # How many rows repeat an earlier row.
    examples: list[Example]
    conflicts: int  # Distinct texts that have more than one label.
    conflicting: list[Example]
    near: Similar  # The rows that nearly repeat an earlier row.


@dataclass(frozen=True)
class Overlap:
    """The rows of `split` whose text is also in `other`. An example's `copies` are those in `other`."""

    split: str
    other: str
    rows: int
    examples: list[Example]
    near: Similar  # The rows of `split` that have a near copy in `other`.
    runs: Similar  # If `other` is the first split: its rows that share a long run of words with `split`.


@dataclass(frozen=True)
class Repeats:
    compared: Literal["text", "ids"]
    duplicates: dict[str, Duplicates]
    overlaps: list[Overlap]


@dataclass(frozen=True)
class Piece:
    """One token of a sample. If `text` is None, it stands for `count` positions that are left out."""

    role: Role
    text: str | None
    count: int = 1
    target: str | None = None


@dataclass(frozen=True)
class Line:
    pieces: list[Piece]
    label: str | None


@dataclass(frozen=True)
class Matrix:
    """One array of a batch. `runs` has its first lines' roles, run-length coded; `lines` decodes a few."""

    key: str
    shape: tuple[int, int]
    runs: list[list[tuple[Role, int]]]
    lines: list[Line]


@dataclass(frozen=True)
class Plan:
    """One shuffled epoch: its batches have `cells` positions, of which `tokens` are not padding."""

    name: Literal["shuffled", "bucketed", "packed"]
    batches: int
    cells: int
    tokens: int
    sample: list[Matrix]

    @property
    def padding(self) -> float:
        return 1 - self.tokens / self.cells if self.cells else 0.0


@dataclass(frozen=True)
class Batches:
    task: str | None
    batch_size: int
    truncated: int
    plans: list[Plan]
    refusal: str | None  # The loader's error, if a row does not suit the task.
    dropped: int = 0


@dataclass(frozen=True)
class Span:
    text: str
    is_learned: bool


@dataclass(frozen=True)
class Loss:
    """What `seq_length` costs. `overflow="drop"` loses the rows that are `too_long`."""

    seq_length: int
    too_long: int
    unanswered: int  # The rows in which truncation would leave nothing to learn.
    learned_tokens: int  # The learned tokens that truncation would cut off.


@dataclass(frozen=True)
class Conversations:
    """The first split's conversations. `sample` has the first row's, by column."""

    rows: int
    tokens: int
    learned: int
    losses: list[Loss]
    sample: dict[str, list[Span]]


@dataclass(frozen=True)
class MixedSource:
    tokens: int
    taken: int  # The tokens that the budget takes of it.
    passes: float


@dataclass(frozen=True)
class Mixing:
    token_budget: int
    sources: dict[str, MixedSource]


@dataclass(frozen=True, repr=False)
class Figures:
    """The fields of a `Report`, which documents them. Renderers take this, so `Report` can import them."""

    title: str
    rows: dict[str, int]
    skipped: dict[str, BadRows]
    columns: Columns
    findings: list[Finding]
    texts: list[TextColumn]
    vocabularies: list[Vocabulary]
    labels: list[LabelColumn]
    repeats: Repeats
    batches: Batches
    conversations: Conversations | None = None
    mixing: Mixing | None = None

    @property
    def first(self) -> str:
        """The split that vocabularies are learned from, and that batches are made of."""
        return next(iter(self.rows))
