"""The everyday operations, behind the thin methods of `Dataset`.

- `concatenating` joins datasets, and `batches` is `map_batches`.
- `expressions`, `sorting` and `splitting` choose rows, and `columns` chooses columns.
- `handover` gives the rows to Arrow's streams and to pandas.
- `habits` answers the calls that users know from other libraries.

May import `planning`, `storage` and everything below them. `Dataset` imports each module on use.
"""
