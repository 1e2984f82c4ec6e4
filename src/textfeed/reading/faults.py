"""How a parser reports bad bytes."""

from textfeed.errors import DataError


class Fault(DataError):
    """Bad input at an offset in the buffer being parsed. The caller turns that into a file and line."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = int(offset)
        self.cause = cause


class LocatedFault(DataError):
    """A `Fault` with its file and line. It concerns one record, so `skip_bad_rows` can leave that out."""

    def __init__(self, location: str, offset: int, cause: str) -> None:
        super().__init__(location, offset, cause)
        self.location, self.offset, self.cause = location, offset, cause

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}"
