"""What the built-in datasets share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textfeed._base.files import expanded
from textfeed.torchtext.data import BucketIterator, Dataset, Field
from textfeed.torchtext.downloads import located

if TYPE_CHECKING:
    from textfeed.catalog import Download, Entry


class BuiltIn(Dataset):
    """Its files are read from `root/name/dirname` if they are there, else from the catalog's download."""

    catalog_name: ClassVar[str]

    @classmethod
    def entry(cls) -> Entry:
        from textfeed.catalog import resolve

        return resolve(cls.catalog_name)

    @classmethod
    def _downloads(cls) -> dict[str, Download]:
        if hasattr(cls, "urls"):
            return super()._downloads()
        return {download.name: download for download in cls.entry().downloads}

    @classmethod
    def member(cls, file: str) -> str:
        """The file's path in the catalog's download."""
        return f"{cls.entry().downloads[0].name}/{cls.dirname}/{file}" if cls.dirname else file

    @classmethod
    def find(cls, file: str, root: Any, path: Any = None) -> str:
        folder = expanded(root) / cls.name
        own = folder / cls.dirname / file if path is None else Path(path) / file
        return (
            str(own) if path is not None or own.exists() else located(cls.entry(), folder, cls.member(file))
        )

    @classmethod
    def read_splits(
        cls, root: Any, train: Any, validation: Any, test: Any, path: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        files = [file for file in (train, validation, test) if file is not None]
        return tuple(cls(cls.find(file, root, path), **kwargs) for file in files)


def classifier_iters(
    splits: tuple[Any, ...], text: Field, label: Field, vectors: Any, **options: Any
) -> tuple[Any, ...]:
    text.build_vocab(splits[0], vectors=vectors)
    label.build_vocab(splits[0])
    return BucketIterator.splits(splits, **options)
