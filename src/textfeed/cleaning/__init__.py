"""Finding duplicates within a dataset, and contamination between datasets. `inspection` reports on both.

`duplicates` groups equal rows, by the digests that `row_digests` computes. `scanning` reads the columns.

May import `dataset` and the core below it.
"""
