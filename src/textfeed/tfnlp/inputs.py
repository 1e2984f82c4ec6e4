"""The three inputs of TF-NLP's BERT, under its two sets of names."""

from textfeed._base.kernels import I64
from textfeed.batching.segments import Segments
from textfeed.batching.task import Values

IDS, MASK, TYPES = "input_word_ids", "input_mask", "input_type_ids"
# Batches always use the names above. Older records use these instead.
V1_NAMES = {IDS: "input_ids", TYPES: "segment_ids"}


def inputs_of(segments: Segments, ids: I64) -> Values:
    """The ids, the attention mask and the segment numbers, for each step."""
    grid = segments.grid
    flat = {IDS: ids, MASK: grid.mask(narrow=True), TYPES: segments.types(narrow=True)}
    return {key: grid.split(values) for key, values in flat.items()}
