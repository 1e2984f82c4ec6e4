"""`Dataset`, and `concat`, which joins several."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.files import StorageOptions, place_of
from textfeed._base.identity.digests import FilePath, digest_json
from textfeed._base.identity.user_code import Dependencies, UserCode
from textfeed._base.kernels import I64
from textfeed.encoding import Feature
from textfeed.encoding.companion import Companion
from textfeed.errors import UsageError, check_count, show
from textfeed.operations.columns import are_row_numbers, names_in, renamed, without
from textfeed.operations.habits import knowing_habits, refuse_attribute
from textfeed.reading import CHUNK_BYTES, Chunk, Source, concat_tables, match_column
from textfeed.reading.skipping import Skipping
from textfeed.reading.value_errors import locating_value_errors
from textfeed.storage.build import prepare
from textfeed.storage.build.choosing import Choose, Choosing, Select
from textfeed.storage.build.executors import hash_ahead
from textfeed.storage.build.jobs import Encode, Job
from textfeed.storage.build.row_jobs import Filter, Map, Row, rows_of
from textfeed.storage.format.manifest import by_feature
from textfeed.storage.options import Build, checked_build
from textfeed.storage.removals import removed_by_filter
from textfeed.storage.rows import Rows, RowsChunk
from textfeed.storage.view import View

if TYPE_CHECKING:
    from pyarrow.compute import Expression

    from textfeed.cleaning.steps import Cleaned

_DEFAULT_BUILD = Build()
_ROWS_AT_A_TIME = 1024
_FIRST_ROWS = 32


class Dataset:
    """An immutable sequence of rows, each a dict. Every method returns a new dataset.

    Get one from `textfeed.read`, `textfeed.load` or `textfeed.open`. A dataset of files streams them when you
    iterate over it. Asking for its length or for a row by number first copies it into the cache, where any
    row can be reached at once.

    `data[3]` is a row and `data["label"]` is a column, as a list. A slice, a list of row numbers or a boolean
    mask gives a dataset of those rows, without copying them.

    Attributes:
        report: How the dataset was built: whether it was a cache `hit`, the `changes` that caused a miss,
            how many bad rows were `skipped`, and which rows each step `removed`. A slice or a part keeps the
            report of the whole. None if no build led to this dataset.

    Example:
        ```python
        data = textfeed.read("train.jsonl")
        print(len(data), data.columns, data[0], data[:3]["label"])
        ```
    """

    def __init__(
        self,
        source: Source,
        features: Mapping[str, Feature] | None = None,
        report: prepare.BuildReport | None = None,
    ) -> None:
        self._source = source
        self._features = dict(features or {})
        self._copy: Rows | None = None
        self.report = report
        self._skips_bad_rows = isinstance(source, Skipping)  # Or the dataset that it was made from does.

    @property
    def features(self) -> dict[str, Any]:
        """The feature of each encoded column, with its vocabulary or classes.

        Encode other splits with the same ids by passing these on: `dev.encode(**train.features)`.
        """
        return {name: each for name, each in self._features.items() if not isinstance(each, Companion)}

    @property
    def stored_features(self) -> dict[str, Feature]:
        """`features`, plus those of the columns that encoding added, such as a chat's loss mask."""
        return dict(self._features)

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order. For a dataset of files, this reads them into the cache."""
        return list(self.rows.store.manifest.columns)

    @property
    def rows(self) -> Rows:
        """The rows on disk, for random access. A streamed source is copied into the cache first."""
        if isinstance(self._source, Rows):
            return self._source
        if self._copy is None:
            copy = self._prepared(Job(self._features), _DEFAULT_BUILD)
            self._copy = copy.rows
            if isinstance(self._source, Skipping):
                self.report = copy.report
        return self._copy

    def current_source(self) -> Source:
        """The source to stream. With `skip_bad_rows` it is the cached copy, whose build lists the skips."""
        source = self._origin()
        return self.rows if isinstance(source, Skipping) else source

    def _origin(self) -> Source:
        """The original source. Drops the cached copy if the files have changed since it was made."""
        if self._copy is not None and self._copy.store.manifest.inputs != self._source.recipe()["content"]:
            self._copy = None
        return self._source

    def _prepared(self, job: Job, build: Build) -> Dataset:
        store, report = prepare.prepare(self._origin(), job, checked_build(build))
        features = {name: job.features[name] for name in store.manifest.columns if name in job.features}
        removed = self.report.removed if self.report else ()
        if isinstance(job, Choosing) and not isinstance(job, Choose) and isinstance(store, View):
            removed += (removed_by_filter(store),)
        report = dataclasses.replace(report, removed=removed)
        return self._derived(Rows.all_of(store, self._source.name), features, report)

    def _derived(
        self, rows: Rows, features: Mapping[str, Feature], report: prepare.BuildReport | None
    ) -> Dataset:
        dataset = Dataset(rows, features, report)
        dataset._skips_bad_rows = self._skips_bad_rows
        return dataset

    def _stored(self, build: Build) -> Dataset:
        """The same rows on disk. Unlike `rows`, this stores a streamed source with the given options."""
        return self if isinstance(self._source, Rows) else self._prepared(Job(self._features), build)

    def _cleaned(self, step: Callable[[Dataset], Cleaned], build: Build) -> Dataset:
        cleaned = step(data := self._stored(checked_build(build)))
        result = data._prepared(Choose(data._features, cleaned.recipe(), lambda _: cleaned.kept()), build)
        assert result.report
        result.report = cleaned.report(None if data is self else data.report, result.report, len(result))
        return result

    def __repr__(self) -> str:
        if not isinstance(self._source, Rows):
            return f"Dataset({self._source.name!r})"
        columns = (
            f"{name!r}: {self._features[name]}" if name in self._features else repr(name)
            for name in self.columns
        )
        return f"Dataset({len(self):,} rows; {', '.join(columns)})"

    if not TYPE_CHECKING:  # So that a mistyped name stays a type error.

        def __getattr__(self, name):
            refuse_attribute(name)
            return object.__getattribute__(self, name)  # Raises the usual error.

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        for chunk in _chunks_to_iterate(self.current_source()):
            table = chunk.load()
            if not table.num_columns:  # Arrow's `slice` gives such a table the wrong length.
                yield from ({} for _ in range(len(table)))
            with locating_value_errors(chunk, table):
                for start in range(0, len(table), _ROWS_AT_A_TIME):
                    yield from rows_of(table.slice(start, _ROWS_AT_A_TIME), self._features)

    @overload
    def __getitem__(self, index: str) -> list[Any]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Dataset: ...
    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Row: ...
    def __getitem__(self, index: Any) -> Any:
        """A row by its number, a column by its name, or a dataset by a slice, row numbers or a mask."""
        if isinstance(index, str):
            name = match_column(index, self.columns)
            return [
                row[name] for row in rows_of(self.rows.take(np.arange(len(self)), [name]), self._features)
            ]
        if isinstance(index, slice):
            return self._chosen(index)
        if isinstance(index, SupportsIndex) and not np.ndim(index):  # type: ignore[arg-type]
            rows = rows_of(self.rows.row(self._position(operator.index(index))), self._features)
            return rows[0] if rows else {}  # A dataset may have no columns.
        return self._chosen(self._positions(np.asarray(index)))

    def _chosen(self, positions: slice | I64) -> Dataset:
        return self._derived(self.rows.select(positions), self._features, self.report)

    def _position(self, index: int) -> int:
        count = len(self)
        if not -count <= index < count:
            raise IndexError(f"row {index} is not among the dataset's {count:,}")
        return index % count

    def _positions(self, index: NDArray[Any]) -> I64:
        if index.dtype == bool and index.shape == (len(self),):
            return np.flatnonzero(index)
        if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
            raise UsageError(
                "a dataset is indexed by a number, a name, a slice, row numbers, or a mask of its length"
            )
        for extreme in (index.min(), index.max()) if index.size else ():
            self._position(int(extreme))
        return index.astype(np.int64) % max(len(self), 1)

    def to_arrow(self) -> pa.Table:
        """All rows as an Arrow table.

        Returns:
            A table in which encoded columns hold ids. If the rows are stored and consecutive, it maps their
                files without a copy.

        Example:
            ```python
            table = textfeed.read("train.jsonl").to_arrow()
            print(table.schema)
            ```
        """
        if isinstance(self._source, Rows):
            return self._source.take(np.arange(len(self)))
        return concat_tables([chunk.load() for chunk in self.current_source().chunks(CHUNK_BYTES)])

    def to_pandas(self) -> Any:
        """All rows as a pandas `DataFrame`, in which encoded columns hold ids.

        Example:
            ```python
            print(textfeed.read("train.jsonl").to_pandas()["label"].value_counts())
            ```
        """
        from textfeed.operations.handover import data_frame

        return data_frame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's stream interface, by which Polars, DuckDB and pyarrow take a dataset a chunk at a time."""
        from textfeed.operations.handover import arrow_stream

        self._origin()  # Drops the cached copy if the files have changed.
        return arrow_stream(self.rows).__arrow_c_stream__(requested_schema)

    def encode(self, /, *arguments: Mapping[str, Feature] | Build, **features: Feature) -> Dataset:
        """Turn columns into ids or numbers, or find the result in the cache. Other columns are kept.

        Args:
            *arguments: Optionally a `Build` with options for the build, and a dict of features for columns
                whose names cannot be keywords.
            **features: For each column to encode, a feature such as `Text`, `Label` or `Number`. A feature
                that has no vocabulary or classes yet learns them from these rows.

        Returns:
            The encoded dataset. Its `features` hold what was learned.

        Raises:
            DataError: A value cannot be encoded. The message names its file and line.
            UsageError: A column is missing or already encoded, or a feature has learned from other data.

        Example:
            ```python
            train = textfeed.read("train.jsonl").encode(text=textfeed.Text(), label=textfeed.Label())
            dev = textfeed.read("dev.jsonl").encode(**train.features)
            print(dev[0])
            ```
        """
        build, features = _encode_arguments(arguments, features)
        if again := sorted(features.keys() & self._features.keys()):
            raise UsageError(f"the column {again[0]!r} is already encoded")
        learners = [(feature, columns) for feature, columns in by_feature(features) if feature.learns]
        hash_ahead(self._source, build)
        data = self._source.recipe() if learners else {}
        # A digest of the data that each feature learns from, to catch its reuse on other data.
        digests = [digest_json([data.get("content"), data.get("rows"), columns]) for _, columns in learners]
        for (feature, columns), digest in zip(learners, digests, strict=True):
            if feature.learned and feature.learned[0] != digest:
                raise _already_learned(feature, columns[0])
        encoded = self._prepared(Encode(self._features, features), build)
        for (feature, columns), digest in zip(learners, digests, strict=True):
            fitted = encoded._features[columns[0]]
            if not isinstance(fitted, type(feature)):  # Soft labels are numbers, with nothing to learn.
                continue
            if feature.learned and not fitted.gives_same_ids(feature.learned[1]):
                raise _already_learned(feature, columns[0])
            feature.learned = digest, fitted
        return encoded

    @knowing_habits
    def filter(
        self,
        keep: Callable[[Row], object] | Expression,
        build: Build = _DEFAULT_BUILD,
        *,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> Dataset:
        """Keep the rows for which a function returns true. Their numbers are cached as `map`'s results are.

        Args:
            keep: A function that takes a row, as a dict, and returns whether to keep it. Or an Arrow
                expression, such as `pyarrow.compute.field("score") > 3`, which is many times faster.
            build: Options for the build, such as the number of workers.
            version: Cache the result although the function keeps state or has effects, such as printing.
                By passing it you promise that those cannot change the result. Pass a new version to build
                the rows again.
            depends_on: Files or folders that the function reads without Python's `open`, as compiled code
                does. A change to them builds the rows again.

        Example:
            ```python
            short = textfeed.read("train.jsonl").filter(lambda row: len(row["text"]) < 60)
            print(len(short))
            ```
        """
        if not callable(keep):
            from textfeed.operations.expressions import FilterByExpression

            if version is not None or depends_on:
                raise UsageError("version= and depends_on= apply only to a function")
            return self._prepared(FilterByExpression(self._features, keep), build)
        return self._prepared(Filter(self._features, UserCode(keep, version, depends_on)), build)

    @knowing_habits
    def map(
        self,
        change: Callable[[Row], Mapping[str, Any]],
        build: Build = _DEFAULT_BUILD,
        *,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> Dataset:
        """Add or replace columns with a function of each row.

        The result is cached until the data, the function, or a file or environment variable that it reads
        changes. A function that keeps state or has effects is not cached, and is called once on each row,
        in order.

        Args:
            change: A function that takes a row, as a dict, and returns a dict of new or changed columns.
            build: Options for the build, such as the number of workers.
            version: Cache the result although the function keeps state or has effects, such as printing.
                By passing it you promise that those cannot change the result. Pass a new version to build
                the rows again.
            depends_on: Files or folders that the function reads without Python's `open`, as compiled code
                does. A change to them builds the rows again.

        Example:
            ```python
            data = textfeed.read("train.jsonl").map(lambda row: {"words": len(row["text"].split())})
            print(data[0])
            ```
        """
        return self._prepared(Map(self._features, UserCode(change, version, depends_on)), build)

    @knowing_habits
    def map_batches(
        self,
        change: Callable[[pa.Table], Any],
        build: Build = _DEFAULT_BUILD,
        *,
        batch_size: int = 1000,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> Dataset:
        """Replace each batch of rows with what a function makes of it. This is cached as `map` is.

        Args:
            change: A function that takes an Arrow table. It returns all columns of any number of new
                rows: as a table of Arrow, pandas or Polars, or as a dict of lists or arrays.
            build: Options for the build, such as the number of workers.
            batch_size: The number of rows in each batch but the last.
            version: As for `map`: cache the result although the function keeps state or has effects.
            depends_on: As for `map`: files or folders that the function reads without Python's `open`.

        Example:
            ```python
            def sentences(batch):
                return {"text": [part for text in batch["text"].to_pylist() for part in text.split(". ")]}


            print(len(textfeed.read("train.jsonl").map_batches(sentences)))
            ```
        """
        from textfeed.operations.batches import MapBatches

        code, batch_size = (
            UserCode(change, version, depends_on),
            check_count("batch_size", batch_size, least=1),
        )
        return self._prepared(MapBatches(self._features, code, batch_size), build)

    def as_chat(
        self,
        *,
        messages: str | Literal[False] | None = None,
        prompt: str | Literal[False] | None = None,
        input: str | Literal[False] | None = None,
        completion: str | Literal[False] | None = None,
        system: str | Literal[False] | None = None,
        history: str | Literal[False] | None = None,
        chosen: str | Literal[False] | None = None,
        rejected: str | Literal[False] | None = None,
        label: str | Literal[False] | None = None,
        tools: str | Literal[False] | None = None,
        text: str | Literal[False] | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> Dataset:
        """Turn Alpaca, ShareGPT, OpenAI, prompt and completion, or preference rows into conversations.

        Columns with the usual names are found. Name any other with an argument, or pass False to do without
        one. The rows are converted as they are read, so an error names its file and line, and
        `skip_bad_rows` applies.

        Args:
            messages: The column of conversations.
            prompt: The column of prompts, which are strings or lists of messages.
            input: A column of text to put on a new line after the prompt, as Alpaca has.
            completion: The column of answers, which are strings or messages.
            system: The column of system prompts.
            history: The column of earlier exchanges, each a pair of a question and an answer.
            chosen: The column of preferred answers, or of whole conversations that end with them.
            rejected: The same for the answers that were not preferred.
            label: The column that says whether an unpaired answer is good, as KTO needs.
            tools: The column of the tools' JSON schemas.
            text: The column of plain documents, which are learned whole and without the chat template.
            roles: The role of each speaker with an unusual name, such as `{"customer": "user"}`.

        Returns:
            A dataset with the column `messages`, or with whole conversations in `chosen` and `rejected`.
                Columns that played no part are kept.

        Raises:
            UsageError: The first rows have no known form, or could be read in two ways.

        Example:
            ```python
            rows = textfeed.read([{"instruction": "Add these.", "input": "1 2", "output": "3"}])
            assert rows.as_chat()[0]["messages"][1] == {"role": "assistant", "content": "3"}
            ```
        """
        columns = {part: name for part, name in locals().items() if part not in ("self", "roles")}
        from textfeed.forms.converting import as_chat

        source = self._origin()
        if self._skips_bad_rows and isinstance(source, Rows):
            source = Skipping(source, described={"skip_bad_rows": True})
        return Dataset(as_chat(source, self._features, columns, roles), self._features, self.report)

    def dedup(
        self,
        columns: str | Sequence[str] | None = None,
        build: Build = _DEFAULT_BUILD,
        *,
        near: bool = False,
        similarity: float | None = None,
        against: Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None = None,
    ) -> Dataset:
        """Remove the rows that repeat an earlier row. The first copy stays, and so does the order.

        `report.removed` lists each removed row with the row that it matched. The result is cached, and
        copies no rows.

        Args:
            columns: The column to compare, or several. By default all, or with `near` all that hold text.
            build: Options for the build, such as the number of workers.
            near: Also remove rows with nearly the same words, ignoring case, spacing and punctuation. This
                uses MinHash on runs of five words, in 14 bands of 8 hashes.
            similarity: With `near`: the Jaccard similarity, from 0.1 to 1, at which three in four pairs are
                found. The default is 0.75. More similar pairs are found almost always.
            against: A dataset, or a list or dict of them, whose rows count as earlier ones, such as a test
                split. They need the same columns.

        Raises:
            UsageError: A column is missing, or `near` is asked of one that is encoded or holds no text.

        Example:
            ```python
            dev = textfeed.read("dev.jsonl")
            train = textfeed.read("train.jsonl").dedup("text", near=True, against=dev)
            print(len(train), train.report.removed)
            ```
        """
        from textfeed.cleaning import steps

        bands, others = steps.bands_for(near, similarity), steps.by_name(against, _storing(build))
        return self._cleaned(lambda data: steps.dedup(data, columns, bands, others, build), build)

    def decontaminate(
        self,
        columns: str | Sequence[str] | None = None,
        build: Build = _DEFAULT_BUILD,
        *,
        against: Dataset | Sequence[Dataset] | Mapping[str, Dataset],
        n: int = 13,
    ) -> Dataset:
        """Remove the rows that share a run of `n` words with a benchmark.

        Case, spacing and punctuation are ignored. `report.removed` lists each removed row with the item that
        it matched. The result is cached, and copies no rows.

        Args:
            columns: The column to search, or several. They hold text or conversations. By default, all the
                text is searched.
            build: Options for the build, such as the number of workers.
            against: The benchmarks: a dataset, or a list or dict of them. The text of all their columns
                counts. An item that is shorter than `n` words matches the rows that hold all of it.
            n: The number of words in a run. Each Chinese or Japanese character counts as a word.

        Raises:
            UsageError: A column is missing, is encoded or holds no text, or a benchmark has no text.

        Example:
            ```python
            train = textfeed.read("train.jsonl").decontaminate("text", against=textfeed.read("dev.jsonl"))
            print(len(train), train.report.removed)
            ```
        """
        from textfeed.cleaning import steps

        n, others = steps.check_run(n), steps.by_name(against, _storing(build))
        return self._cleaned(lambda data: steps.decontaminate(data, columns, others, n, build), build)

    def select(self, columns: str | Sequence[str] | Sequence[int], build: Build = _DEFAULT_BUILD) -> Dataset:
        """Keep only some columns, without copying them.

        Args:
            columns: A column's name, or several names in the order that the result should have. Row numbers,
                such as `range(10)`, select rows instead, as `dataset[numbers]` does.
            build: Options for the build, such as the number of workers.

        Example:
            ```python
            print(textfeed.read("train.jsonl").select("text").columns)
            ```
        """
        data = self._stored(build)
        asked: Any = list(columns) if isinstance(columns, Iterator) else columns
        if are_row_numbers(asked):
            return data[np.asarray(asked)]
        return data._prepared(Select(data._features, names_in(asked, data.columns, "select")), build)

    def drop(self, columns: str | Sequence[str], build: Build = _DEFAULT_BUILD) -> Dataset:
        """Leave out some columns, without copying the others.

        Args:
            columns: A column's name, or several names.
            build: Options for the build, such as the number of workers.

        Example:
            ```python
            assert textfeed.read("train.jsonl").drop("label").columns == ["text"]
            ```
        """
        data = self._stored(build)
        return data._prepared(Select(data._features, without(data.columns, data._features, columns)), build)

    def rename(self, names: Mapping[str, str], build: Build = _DEFAULT_BUILD) -> Dataset:
        """Give columns new names, without copying them. An encoded column keeps its feature.

        Args:
            names: The new name for each old one.
            build: Options for the build, such as the number of workers.

        Example:
            ```python
            assert textfeed.read("train.jsonl").rename({"text": "review"}).columns == ["review", "label"]
            ```
        """
        data = self._stored(build)
        return data._prepared(Select(data._features, renamed(data.columns, data._features, names)), build)

    def spread(self, column: str, count: int) -> Dataset:
        """Give each text of a column of lists a column of its own, as hard negatives need for `Pairs`.

        Args:
            column: A column with a list of strings in each row. It is replaced by `{column}_1`, `{column}_2`
                and so on.
            count: The number of new columns. A longer list loses its end, and a shorter one is filled up with
                empty texts.

        Example:
            ```python
            rows = textfeed.read([{"neg": ["a cat", "a dog"]}]).spread("neg", 2)
            assert rows[0] == {"neg_1": "a cat", "neg_2": "a dog"}
            ```
        """
        from textfeed.operations.spreading import spread

        return Dataset(spread(self._origin(), self._features, column, count), self._features, self.report)

    def shuffle(self, seed: int = 0) -> Dataset:
        """Put the rows in a random order, without copying them. To train, use `Loader(shuffle=True)` instead.

        Args:
            seed: Chooses the order. The same seed gives the same order.

        Example:
            ```python
            sample = textfeed.read("train.jsonl").shuffle(seed=1)[:10]
            ```
        """
        from textfeed.planning.permutation import key_for, permutation

        order = permutation(len(self), key_for(check_count("seed", seed, least=0), "shuffle"))
        return self._chosen(order)

    def sort(
        self,
        columns: str | Sequence[str],
        build: Build = _DEFAULT_BUILD,
        *,
        reverse: bool | Sequence[bool] = False,
    ) -> Dataset:
        """Order the rows by columns, without copying them. Ties keep their order, and None comes last.

        Args:
            columns: A column's name, or several names, of which the later ones break ties. A column of
                numbers that are written as text, as in CSV, is sorted by their values. Among those, an empty
                cell or one such as `NA` counts as None.
            build: Options for the build, such as the number of workers.
            reverse: Whether the largest values come first; or a list that says so for each column.

        Example:
            ```python
            print(textfeed.read("train.jsonl").sort(["label", "text"], reverse=True)[0])
            ```
        """
        from textfeed.operations.sorting import sorting

        data = self._stored(build)
        names = names_in(columns, data.columns, "sort")
        return data._prepared(sorting(data._features, names, reverse), build)

    @overload
    def split(
        self,
        ratios: Mapping[str, float],
        *,
        stratify: str | None = ...,
        group: str | None = ...,
        seed: int = ...,
    ) -> dict[str, Dataset]: ...
    @overload
    def split(
        self,
        ratios: float | Sequence[float],
        *,
        stratify: str | None = ...,
        group: str | None = ...,
        seed: int = ...,
    ) -> tuple[Dataset, ...]: ...
    @knowing_habits
    def split(
        self, ratios: Any, *, stratify: str | None = None, group: str | None = None, seed: int = 0
    ) -> Any:
        """Divide the rows at random. Within each part they keep the dataset's order.

        Args:
            ratios: The first part's fraction, such as `0.9`; relative sizes, such as `[8, 1, 1]`; or named
                sizes, such as `{"train": 9, "dev": 1}`.
            stratify: A column of which each part gets its share of every value. The first part has every
                value, if it has room for them.
            group: A column, such as an author, whose equal values all go to the same part. The parts then
                have their sizes, and their shares of `stratify`, only as nearly as the groups allow.
            seed: Chooses the rows. The same seed gives the same parts.

        Returns:
            A tuple of datasets, or a dict of them if `ratios` is a dict.

        Example:
            ```python
            train, dev = textfeed.read("train.jsonl").split(0.8, stratify="label")
            print(len(train), len(dev))
            ```
        """
        from textfeed.operations.splitting import split
        from textfeed.planning.splitting import shares_of

        shares = shares_of(list(ratios.values()) if isinstance(ratios, Mapping) else ratios)
        names = (None if each is None else match_column(each, self.columns) for each in (stratify, group))
        chosen = split(self.rows, shares, check_count("seed", seed, least=0), *names)
        parts = tuple(map(self._chosen, chosen))
        return dict(zip(ratios, parts, strict=True)) if isinstance(ratios, Mapping) else parts

    def save(
        self,
        path: FilePath,
        build: Build = _DEFAULT_BUILD,
        *,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write the rows, vocabularies and tokenizers to a folder that `textfeed.open` reads.

        The folder appears complete or not at all. After an interruption, the same call resumes from the
        chunks that were finished.

        Args:
            path: The folder to create, as a path or a URL.
            build: Options for the build, such as the number of workers.
            overwrite: Replace a dataset that is already saved there.
            storage_options: Settings for the fsspec file system behind a URL, such as credentials.

        Example:
            ```python
            textfeed.read("train.jsonl").encode(text=textfeed.Text()).save("prepared")
            ```
        """
        place = place_of(path, storage_options)
        prepare.save(self._origin(), Job(self._features), place, build, overwrite)


def _storing(build: Build) -> Callable[[object], Dataset]:
    def stored(data: object) -> Dataset:
        if not isinstance(data, Dataset):
            raise UsageError(f"against= takes datasets, such as textfeed.read(...), not {show(data)}")
        return data._stored(build)

    return stored


def _chunks_to_iterate(source: Source) -> Iterator[Chunk]:
    """Reordered rows begin with a small chunk, so that the first row does not wait for a large gather."""
    if not isinstance(source, Rows) or isinstance(source.selection, range) or len(source) <= _FIRST_ROWS:
        yield from source.chunks(CHUNK_BYTES)
        return
    yield RowsChunk(source, 0, _FIRST_ROWS)
    for chunk in source.chunks(CHUNK_BYTES):
        if chunk.stop > _FIRST_ROWS:
            yield RowsChunk(source, max(chunk.start, _FIRST_ROWS), chunk.stop)


def _encode_arguments(
    arguments: tuple[Any, ...], keywords: dict[str, Feature]
) -> tuple[Build, dict[str, Feature]]:
    builds = [each for each in arguments if isinstance(each, Build)]
    mappings = [each for each in arguments if isinstance(each, Mapping)]
    features = dict(itertools.chain(*(each.items() for each in mappings), keywords.items()))
    is_repeated = len(features) < len(keywords) + sum(map(len, mappings))
    if len(builds) > 1 or len(builds) + len(mappings) < len(arguments) or is_repeated or not features:
        raise UsageError('encode takes a feature for each column, as in encode(text=textfeed.Text("split"))')
    for name, feature in features.items():
        if not isinstance(feature, Feature):
            raise UsageError(
                f"{name}= is a column, and needs a Text(...), Label() or Number(), not {show(feature)}. "
                "Build options go in a positional textfeed.Build(...)"
            )
    return builds[0] if builds else _DEFAULT_BUILD, features


def _already_learned(feature: Feature, column: str) -> UsageError:
    kind = type(feature).__name__
    return UsageError(
        f"the {kind} for {column!r} has already learned its ids from other data. To use those ids, "
        f"call encode(**train.features); to learn others, make a new {kind}"
    )


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Join datasets, one after the other. They may come from files of different formats.

    A column that a dataset lacks is None in its rows. One that holds text in some datasets, as all columns of
    CSV do, and numbers in others becomes text.

    Args:
        datasets: The datasets. If one has encoded columns, all must have those, with the same features.

    Raises:
        UsageError: The datasets are not encoded alike.

    Example:
        ```python
        both = textfeed.concat([textfeed.read("train.jsonl"), textfeed.read("dev.jsonl")])
        print(len(both))
        ```
    """
    from textfeed.operations.concatenating import can_skip_as_one, common_features, joined, joined_report

    parts = list(datasets) if isinstance(datasets, Iterable) and not isinstance(datasets, Dataset) else []
    if not parts or not all(isinstance(each, Dataset) for each in parts):
        raise UsageError(f"concat takes a list of one or more datasets, not {show(datasets)}")
    features = common_features(
        [each._features for each in parts], [each.rows for each in parts if each._features]
    )
    if not can_skip_as_one(sources := [each._origin() for each in parts]):
        sources = [each.current_source() for each in parts]
    return Dataset(joined(sources), features, joined_report([each.report for each in parts]))
