"""Files of one format as a source, and its parts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from textfeed._base.identity.digests import digest_json
from textfeed._base.overwriting import Listing, note_inputs
from textfeed._base.threads import side_by_side
from textfeed.reading.changed import Changed
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.registry import reader_for
from textfeed.reading.limits import LARGEST_CHUNK_BYTES
from textfeed.reading.options import Options
from textfeed.reading.parts import runs_of
from textfeed.reading.source import Chunk, Source
from textfeed.reading.titles import Titles

_WORTH_DIVIDING_BYTES = 8 << 20


class _CheckedFiles(Files):
    """Files whose layout is checked against their suffix, if nothing else has told their format."""

    def _check_members(self, members: Sequence[Input]) -> None:
        if self._options.by_suffix:
            from textfeed.reading.formats.layouts import check_layouts, sample_of

            check_layouts([members[at] for at in sample_of(len(members))], len(members), self._options)

    def _check_whole_files(self) -> None:
        if self._options.by_suffix:
            from textfeed.reading.formats.layouts import check_layouts, sample_of

            sample = [self.entries[at] for at in sample_of(len(self.entries))]
            whole = Files([each for each in sample if each.members is None], self._options)
            check_layouts(list(whole), len(self.entries), self._options)


class FileSource(_CheckedFiles):
    """A `reader` replaces the format's own. `settings` then stands for it in the cache key."""

    def __init__(
        self,
        entries: Sequence[FoundFile],
        options: Options,
        reader: Reader | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(entries, options)
        self._reader, self._settings = reader, dict(settings or {})
        note_inputs(*self.input_files)

    @property
    def input_files(self) -> list[Listing]:
        return [self.paths]

    def recipe(self) -> dict[str, Any]:
        return self._options.recipe(self.digest()) | self._settings

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        self.titles.found = []
        return self._ready_reader().chunks(self, min(chunk_bytes, LARGEST_CHUNK_BYTES))

    def parts(self) -> Iterator["FilePart"]:
        """See `parts_of`. A part is a run of small files, one file, or a section of a large file."""
        self.titles.found = []
        reader, sizes = self._ready_reader(), self.sizes()
        settings = self._settings | reader.recipe()
        large = [number for number, size in enumerate(sizes) if size >= _WORTH_DIVIDING_BYTES]
        found = side_by_side(lambda at: reader.sections(self.entries[at], sizes[at]), large)
        sections = dict(zip(large, found, strict=True))
        digests = self.file_digests()
        for run in runs_of(digests, sizes):
            for its_reader, size in sections.get(run.start) or [(reader, sum(sizes[run]))]:
                its_settings = settings if its_reader is reader else settings | its_reader.recipe()
                files = self.entries[run], sizes[run], digests[run]
                yield FilePart(*files, its_reader, its_settings, size)

    def _ready_reader(self) -> Reader:
        self._check_whole_files()
        reader = self._reader or reader_for(self._options)
        reader.survey(self)
        return reader


class FilePart(_CheckedFiles):
    """Some of a `FileSource`. It runs no user's code, so any thread or node may read it."""

    def __init__(
        self,
        entries: Sequence[FoundFile],
        sizes: list[int],
        digests: list[str],
        reader: Reader,
        settings: dict[str, Any],
        size: int,
    ) -> None:
        super().__init__(entries, reader.options, is_part=True)
        self._sizes, self._content = sizes, digest_json(digests)
        self._reader, self._settings, self._size = reader, settings, size
        self.titles = Titles(warns=False)  # The whole source warns, in the files' order.

    @property
    def size(self) -> int:
        return self._size

    @property
    def input_files(self) -> list[Listing]:
        return [self.paths]

    @property
    def has_ranges(self) -> bool:
        """Whether it is one file whose chunks are byte ranges, which take little reading to find."""
        return len(self.entries) == 1 and self._reader.cuts_into_ranges(self.entries[0])

    def recipe(self) -> dict[str, Any]:
        return self._options.recipe(digest_json([self._content, self._traits])) | self._settings

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        self.titles.found = []
        return self._reader.chunks(self, min(chunk_bytes, LARGEST_CHUNK_BYTES))


def unwrapped(source: Source | None) -> Source | None:
    """The source that does the reading."""
    while isinstance(source, Changed):
        source = source.source
    return source
