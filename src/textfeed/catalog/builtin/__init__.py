"""The entries that come with textfeed. Each module lists its own in `ENTRIES`.

May import the rest of `catalog` except `registry` and `loading`, and what `catalog` may import.
"""

from pathlib import Path

from textfeed.catalog.downloads import Download

_LINES = Path(__file__).with_name("downloads.tsv").read_text("utf-8").splitlines()


def official_files(dataset: str) -> list[Download]:
    """The dataset's downloads, with the URLs, sizes and checksums in `downloads.tsv`."""
    rows = (line.split("\t") for line in _LINES)
    return [Download(urls, int(size), sha256) for name, size, sha256, *urls in rows if name == dataset]
