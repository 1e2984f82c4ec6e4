import pytest

from textfeed._base.json_values import python_values
from textfeed.errors import TextfeedError
from textfeed.reading import CHUNK_BYTES, concat_tables, open_source

CHUNK_SIZES = (1, 7, 64, CHUNK_BYTES)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in the working folder, and give its relative name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture(scope="session")
def table():
    def table(data, chunk_bytes=CHUNK_BYTES, **options):
        source = open_source(data, **options)
        chunks = list(source.chunks(chunk_bytes))
        assert sum(chunk.size for chunk in chunks) == source.size
        joined = concat_tables(chunk.load() for chunk in chunks)
        joined.validate(full=True)
        return joined

    return table


@pytest.fixture(scope="session")
def lists():
    return lambda table: {name: python_values(table[name]) for name in table.column_names}


@pytest.fixture(scope="session")
def read(table, lists):
    """The columns as lists, which must be the same at every chunk size."""

    def read(data, sizes=CHUNK_SIZES, **options):
        first, *others = (lists(table(data, size, **options)) for size in sizes)
        assert all(list(other.items()) == list(first.items()) for other in others)
        return first

    return read


@pytest.fixture(scope="session")
def refusal(table):
    """The error's message, which must be the same at every chunk size."""

    def refusal(data, sizes=CHUNK_SIZES, **options):
        messages = set()
        for size in sizes:
            with pytest.raises(TextfeedError) as caught:
                table(data, size, **options)
            messages.add(str(caught.value))
        assert len(messages) == 1
        return messages.pop()

    return refusal


@pytest.fixture(scope="session")
def places():
    """Where each row came from, which must be the same at every chunk size."""

    def places(data, **options):
        source = open_source(data, **options)
        first, *others = (
            [chunk.locate(row) for chunk in source.chunks(size) for row in range(len(chunk.load()))]
            for size in CHUNK_SIZES
        )
        assert all(other == first for other in others)
        return first

    return places
