"""The third step: prepared datasets on disk.

- `format` defines the files: shards, checksums and the manifest.
- `store` opens a dataset, and `rows` selects from it. `mapped` and `remote_blocks` get its bytes.
- `build` writes a dataset, with the user's `options`. `saving` publishes it, and `leftovers` cleans up.
- `cache` keeps datasets for reuse, each under the digest of its *recipe*: a JSON description of its input
  and of all that was done to it.

May import `reading`, `encoding` and `_base`.
"""
