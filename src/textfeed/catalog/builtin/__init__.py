"""The entries that come with textfeed. Each module lists its own in `ENTRIES`."""
