"""A window of the plan: spans make up sequences, and sequences make up global batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import ranges
from textfeed.errors import UsageError, check_count
from textfeed.planning.stream import Cursor, Examples

# Raise this whenever the same settings come to give other batches. States of earlier versions keep theirs.
PLAN_VERSION = 2
# The longest sequence allowed, so that the size of any batch fits into a kernel's 64 bits.
LONGEST_LINE = (1 << 31) - 1


def check_length(option: str, value: object) -> int:
    if (length := check_count(option, value, least=1)) > LONGEST_LINE:
        raise UsageError(f"{option}= is a number of tokens up to {LONGEST_LINE:,}, not {length:,}")
    return length


@dataclass(eq=False, repr=False)
class Window:
    """Span `i` is `spans.lengths[:, i]` tokens of a row, from `starts[i]` on, put at `offsets[i]`.

    A row's tokens are counted with its start and end tokens. For example, packing rows 0 and 1, of 3 and 4
    tokens, into one batch of sequences of 5:

        rows     0  1  1      sequences  0 2 3   (spans 0 and 1, then span 2)
        starts   0  0  2      batches    0 2     (sequences 0 and 1)
        lengths  3  2  2      widths     5
        offsets  0  3  0

    Sequences before the first batch are done, and those after the last are dropped.
    """

    spans: Examples
    starts: I64
    offsets: I64
    sequences: I64
    batches: I64
    widths: I64  # (columns, batches)
    following: Cursor | None  # None at the end of the epoch.
    notes: I64 | None = None  # (spans, notes): for encoders, the segments of each span; see `joined`.

    def __len__(self) -> int:
        return len(self.batches) - 1

    def in_parts(self, parts: int, rows: int) -> Window:
        """Cuts each batch into so many of at most `rows`, and the epoch's last into as few as it can."""
        if parts == 1:
            return self
        sizes = np.diff(self.batches)
        counts = np.minimum(sizes, parts)
        if self.following is None:
            counts[-1:] = -(-sizes[-1:] // rows)
        owners = np.repeat(np.arange(len(sizes)), counts)
        firsts = self.batches[owners] + ranges(0, counts) * sizes[owners] // counts[owners]
        batches = np.append(firsts, self.batches[-1])
        return dataclasses.replace(self, batches=batches, widths=self.widths[:, owners])


@dataclass(eq=False, repr=False)
class Batching:
    """The loader's settings that shape a plan. Either `rows` or `tokens` sizes a global batch."""

    shuffle: bool
    bucket: bool
    bucket_lengths: tuple[int, ...]
    pad_to_multiple: int
    drop_last: bool
    rows: int | None = None
    tokens: int | None = None
    ranks: int = 1
    version: int = PLAN_VERSION

    @classmethod
    def checked(cls, shuffle: bool, bucket: bool | Sequence[int], multiple: int, drop_last: bool) -> Batching:
        bucket = bool(bucket) if isinstance(bucket, np.bool_) else bucket
        if not isinstance(bucket, bool) and not (isinstance(bucket, Sized) and len(bucket)):
            raise UsageError(f"bucket= is True or a list of lengths, such as [128, 256], not {bucket!r}")
        lengths = () if isinstance(bucket, bool) else {check_length("bucket", each) for each in bucket}
        if lengths and multiple != 1:
            raise UsageError("a list in bucket= already fixes the padded lengths, so pad_to_multiple= cannot")
        multiple = check_length("pad_to_multiple", multiple)
        is_bucketed = bucket is True or bool(lengths)
        return cls(shuffle, is_bucketed, tuple(sorted(lengths)), multiple, bool(drop_last))

    def sized(self, in_tokens: bool, size: int, ranks: int) -> Batching:
        rows, tokens = (None, size) if in_tokens else (size, None)
        return dataclasses.replace(self, rows=rows, tokens=tokens, ranks=ranks)

    def sequences_of(self, width: int, ranks: int) -> int:
        """How many sequences of one length make a global batch that is cut for `ranks`."""
        rows = self.rows or (self.tokens or 0) // ranks // width * ranks
        if not rows:
            raise UsageError(f"max_tokens= is too small for one sequence of {width:,} tokens")
        return rows

    def padded(self, lengths: I64) -> I64:
        """Rounds lengths up to a bucket's, which none may exceed, or else to a multiple."""
        if self.bucket_lengths:
            return np.array(self.bucket_lengths)[np.searchsorted(self.bucket_lengths, lengths)]
        multiple = self.pad_to_multiple
        return lengths if multiple == 1 else -(-lengths // multiple) * multiple

    @property
    def shapes_lengths(self) -> bool:
        return self.bucket or self.pad_to_multiple > 1 or self.tokens is not None


@dataclass(frozen=True)
class Division:
    """Under a token budget, batches are cut so that each of `ranks` ranks stays within its part.

    When a run resumes on a number of ranks that cannot share these batches, the rest of the window is
    batched again. For each earlier batching, `earlier` has its number of ranks and of batches consumed.
    """

    ranks: int = 1
    earlier: tuple[tuple[int, int], ...] = ()
