"""Tables as lines of plain text, for the commands and for a printed report."""

from collections.abc import Iterable, Sequence

from textfeed.errors import printable


def table_lines(rows: Iterable[Sequence[str]], *, numeric: bool = False) -> list[str]:
    """Align the columns, and escape the cells' control characters. Cells are never wrapped or cut.

    With `numeric`, all columns but the first are aligned to the right.
    """
    # `rich.table` would need more code than this, and takes ten times as long to import.
    from rich.cells import cell_len

    columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(printable, column))
        width, pad = max(map(cell_len, cells)), str.rjust if numeric and index else str.ljust
        columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
