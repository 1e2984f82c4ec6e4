"""The start and end tokens and the length limit of a `Text`, for a chain's batches."""

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import lend
from textfeed._base.ragged import Ragged, offsets_from, split_lists, to_numpy
from textfeed.batching.fields import Field
from textfeed.batching.gather import gather_bytes, strip_ids


def shaped(column: pa.Array, field: Field) -> pa.Array:
    """Lists of int64 ids, each as a `Loader` would put it into a batch."""
    offsets, items = split_lists(column)
    ids, count = to_numpy(items), len(column)
    start, end = (np.array(each, np.int64) for each in (field.template.start, field.template.end))
    addresses, lengths = lend(ids) + ids.itemsize * offsets[:-1].astype(np.int64), np.diff(offsets)
    strip_ids(addresses, lengths, count, ids.itemsize, np.append(start, end), len(start), len(field.template))
    kept = field.kept(lengths)
    targets = offsets_from(kept + len(field.template))
    out = np.empty(targets[-1], np.int64)
    skipped = (lengths - kept) * field.keeps_end
    gather_bytes(addresses, ids.itemsize, skipped, kept, targets + len(start), count, out.view(np.uint8))
    out[targets[:-1, None] + np.arange(len(start))] = start
    out[targets[1:, None] + np.arange(-len(end), 0)] = end
    return Ragged(targets, out).as_lists()
