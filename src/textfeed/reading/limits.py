"""What textfeed refuses to read, so that a wrong or hostile file cannot take all memory or disk."""

RECORD_BYTES = 256 << 20
NESTING = 32
OBJECT_NESTING = 100  # At least the depth that the JSON kernels accept.
KEYS = 1_000

# A compressed file may unpack to FREE_EXPANSION_BYTES, or to EXPANSION times its size if that is more.
FREE_EXPANSION_BYTES = 512 << 20
EXPANSION = 200
LINE_BYTES = 8  # Added for each line, since even an empty row takes that much memory.

# Even with the longest record added, a chunk then fits Arrow's 32-bit offsets.
LARGEST_CHUNK_BYTES = 512 << 20
