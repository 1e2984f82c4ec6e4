"""Each prompt with another row's completion, from which KTO estimates its KL term."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, ranges
from textfeed.batching.share import Grid, Share
from textfeed.batching.task import Values


def mismatched_values(share: Share, rows: Ragged, prompts: I64, limit: int, pad: int) -> Values:
    """`rows` and `prompts` have the ids and the prompt's length for each span of `share.whole`.

    A row gets the completion of the row before it in the global batch, so the ranks make no difference.
    """
    whole = share.whole
    counts, firsts = np.diff(whole.first_spans), whole.first_spans[:-1]
    others = firsts[whole.step_of] + (whole.line_of - 1) % counts[whole.step_of]
    completions = np.minimum((rows.lengths - prompts)[others], limit - prompts)
    lengths = prompts + completions
    widths = np.maximum.reduceat(lengths, firsts)
    each, extra = np.divmod(counts, share.ranks)
    own = ranges(firsts + share.rank * each + np.minimum(share.rank, extra), share.real_lines)
    starts = np.stack([rows.offsets[own], rows.offsets[others[own]] + prompts[others[own]]], axis=1)
    sizes = np.stack([prompts[own], completions[own]], axis=1)
    grid = Grid(share, lengths[own], widths)
    ids = np.full(grid.size, pad, np.int64)
    ids[ranges(grid.targets, grid.lengths)] = rows.values[ranges(starts.reshape(-1), sizes.reshape(-1))]
    is_completion = grid.filled(grid.targets + prompts[own], completions[own], np.ones_like(own), 0)
    flat = {"KL_input_ids": ids, "KL_attention_mask": grid.mask(), "KL_completion_mask": is_completion}
    return {key: grid.split(values) for key, values in flat.items()}
