"""A token on each line with its tags, and a blank line after each sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from textfeed.errors import DataError
from textfeed.reading import open_source
from textfeed.torchtext.data import Dataset
from textfeed.torchtext.data.dataset import FilterPred
from textfeed.torchtext.data.ingest import bindings_of, ingest, sample_of
from textfeed.torchtext.datasets.built_in import BuiltIn
from textfeed.torchtext.datasets.corpora import udpos
from textfeed.torchtext.datasets.functions import AlsoFunction

if TYPE_CHECKING:
    from textfeed.catalog import Entry


class SequenceTaggingDataset(Dataset):
    """A file with a token and its tags on each line, and a blank line after each sentence.

    Args:
        path: The file.
        fields: `(name, field)` for each column in order. A field of None skips its column.
        encoding: The file's encoding.
        separator: The character between the columns.
        filter_pred: A function of an example. Only those for which it is true are kept.
    """

    def __init__(
        self,
        path: Any,
        fields: Any,
        encoding: str = "utf-8",
        separator: str = "\t",
        *,
        filter_pred: FilterPred = None,
    ) -> None:
        fields = list(fields)
        source = open_source(path, format="conll", encoding=encoding, delimiter=separator)
        columns = sample_of(source).column_names
        if surplus := [each.name for entry in fields[len(columns) :] for each in bindings_of(entry, "")]:
            raise DataError(f"{path} has {len(columns)} columns, and so none for {surplus[0]!r}")
        bindings = [each for pair in zip(fields, columns, strict=False) for each in bindings_of(*pair)]
        super().__init__(ingest(source, bindings, all_text=True), fields, filter_pred)

    @staticmethod
    def sort_key(example: Any) -> int:
        """The length of any one attribute, since all are equally long."""
        return len(vars(example)[min(vars(example))])


class UDPOS(BuiltIn, SequenceTaggingDataset, metaclass=AlsoFunction):
    name, dirname = "udpos", "en-ud-v2"

    @classmethod
    def entry(cls) -> Entry:
        return udpos().entry

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        fields: Any,
        root: Any = ".data",
        train: Any = "en-ud-tag.v2.train.txt",
        validation: Any = "en-ud-tag.v2.dev.txt",
        test: Any = "en-ud-tag.v2.test.txt",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            fields: `(name, field)` for the words and for each column of tags.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            validation: Likewise for validation.
            test: Likewise for testing.
            **kwargs: `filter_pred` or `path`, or a subclass's own arguments.
        """
        return cls.read_splits(root, train, validation, test, fields=fields, **kwargs)
