"""Finds duplicates and contamination, for `Dataset.dedup`, `Dataset.decontaminate` and `inspection`.

- `steps` checks the arguments, and turns matches into the rows that stay and the evidence for the report.
- `duplicates` gives each row keys, from `row_digests` or `minhash`. `clusters` joins rows that share one.
- `contamination` looks each row's runs of words up in an index of the benchmarks.
- Both give `matches`, which are cached. `scanning` reads those, and any other columns.
- `texts` finds the strings in a column, `folding` cuts them into words, and `shingles` hashes runs of those.

May import `storage` and the core below it.
"""
