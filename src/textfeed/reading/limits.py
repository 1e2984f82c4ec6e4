"""What textfeed refuses to read, so that a wrong or hostile file cannot take all memory or disk."""

RECORD_BYTES = 256 << 20
NESTING = 32
OBJECT_NESTING = 100  # Not less than the JSON kernels pass over.
KEYS = 1_000

# A compressed file may always unpack to the free size, and beyond it to a multiple of its own size.
FREE_EXPANSION_BYTES = 512 << 20
EXPANSION = 200
LINE_BYTES = 8  # What a line counts beyond its text, since even an empty row takes that much.

# With the longest record, this keeps a chunk within the reach of 32-bit offsets.
LARGEST_CHUNK_BYTES = 512 << 20
