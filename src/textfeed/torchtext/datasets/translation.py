"""Parallel files, as the attributes `src` and `trg`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from textfeed._base.files import expanded
from textfeed.errors import MissingFileError
from textfeed.reading import Source, open_source
from textfeed.torchtext.data import Dataset, interleave_keys
from textfeed.torchtext.data.dataset import FilterPred
from textfeed.torchtext.data.ingest import bindings_of, ingest
from textfeed.torchtext.datasets.functions import AlsoFunction
from textfeed.torchtext.downloads import located, stored_rows

_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class _Pairs(NamedTuple):
    """Stands in for a path, where the catalog has read the pairs."""

    source: Source
    columns: Sequence[str]


def _without_blank_pairs(table: pa.Table) -> pa.Table:
    import pyarrow.compute as pc

    sides = [pc.utf8_trim(side, _WHITESPACE) for side in table.columns]
    is_whole = pc.cast(pc.min_element_wise(*map(pc.binary_length, sides)), pa.bool_())
    return pa.Table.from_arrays(sides, table.column_names).filter(is_whole)


class TranslationDataset(Dataset):
    """Two files whose lines are translations of each other. Pairs with a blank side are dropped.

    Args:
        path: What the two files' paths begin with.
        exts: What each ends with, such as `(".de", ".en")`.
        fields: Two `Field`s, for the attributes `src` and `trg`, or two `(name, field)`.
        filter_pred: A function of an example. Only those for which it is true are kept.
    """

    def __init__(
        self, path: Any, exts: Sequence[str], fields: Sequence[Any], *, filter_pred: FilterPred = None
    ) -> None:
        if not isinstance(fields[0], tuple | list):
            fields = [("src", fields[0]), ("trg", fields[1])]
        if not isinstance(path, _Pairs):
            files = {"source": f"{path}{exts[0]}", "target": f"{path}{exts[1]}"}
            path = _Pairs(open_source(files, format="text"), list(files))
        bindings = [each for pair in zip(fields, path.columns, strict=True) for each in bindings_of(*pair)]
        examples = ingest(path.source, bindings, all_text=True, tidy=_without_blank_pairs)
        super().__init__(examples, fields, filter_pred)

    @staticmethod
    def sort_key(ex: Any) -> int:
        return interleave_keys(len(ex.src), len(ex.trg))

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        exts: Sequence[str],
        fields: Sequence[Any],
        path: Any = None,
        root: Any = ".data",
        train: Any = "train",
        validation: Any = "val",
        test: Any = "test",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each pair of files, in the order train, validation, test.

        Args:
            exts: As for the class.
            fields: As for the class.
            path: The folder of the files. Without it, the class's `urls` are downloaded.
            root: Where that download goes.
            train: The training files' name without the extension, or None.
            validation: Likewise for validation.
            test: Likewise for testing.
            **kwargs: Passed to the class's constructor.
        """
        return super().splits(path, root, train, validation, test, exts=exts, fields=fields, **kwargs)


class _Corpus(TranslationDataset):
    stems: tuple[str, str, str]

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        exts: Sequence[str],
        fields: Sequence[Any],
        root: Any = ".data",
        train: Any = ...,
        validation: Any = ...,
        test: Any = ...,
        path: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            exts: The two languages, such as `(".de", ".en")`.
            fields: The two `Field`s, for `src` and `trg`.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training files' name without the extension, or None to leave them out.
            validation: Likewise for validation.
            test: Likewise for testing.
            path: The folder of the files, in place of the one under `root`.
            **kwargs: Passed to the class's constructor, such as `filter_pred`.
        """
        given = zip((train, validation, test), cls.stems, strict=True)
        stems = [usual if stem is ... else stem for stem, usual in given if stem is not None]
        folder = expanded(root) / cls.name if path is None else Path(path)
        return tuple(cls(cls.find(stem, exts, folder), exts, fields, **kwargs) for stem in stems)

    @classmethod
    def find(cls, stem: str, exts: Sequence[str], folder: Path) -> Any:
        is_there = (folder / f"{stem}{exts[0]}").exists()
        return (
            folder / stem if is_there else cls.from_catalog(stem, [ext.lstrip(".") for ext in exts], folder)
        )

    @classmethod
    def from_catalog(cls, stem: str, languages: list[str], folder: Path) -> Any:
        raise NotImplementedError


class Multi30k(_Corpus, metaclass=AlsoFunction):
    name, dirname, stems = "multi30k", "", ("train", "val", "test2016")

    @classmethod
    def from_catalog(cls, stem: str, languages: list[str], folder: Path) -> Any:
        from textfeed.catalog import resolve

        members = ["training.tar.gz/train", "validation.tar.gz/val", "mmt16_task1_test.tar.gz/test"]
        member = dict(zip(cls.stems, members, strict=True)).get(stem, f"{stem}.{languages[0]}")
        return located(resolve("multi30k"), folder, member)


class IWSLT(_Corpus):
    name, stems = "iwslt", ("train", "IWSLT16.TED.tst2013", "IWSLT16.TED.tst2014")

    @classmethod
    def find(cls, stem: str, exts: Sequence[str], folder: Path) -> Any:
        pair = "-".join(ext.lstrip(".") for ext in exts)
        return super().find(f"{pair}/{stem}.{pair}", exts, folder)

    @classmethod
    def from_catalog(cls, stem: str, languages: list[str], folder: Path) -> Any:
        """Reads the talks in their published form, which has XML tags."""
        from textfeed.catalog.builtin.translation import iwslt

        entry, pair, is_training = iwslt(2016, *languages), "-".join(languages), "/train." in stem
        names = [
            f"{pair}/train.tags.{pair}.{language}" if is_training else f"{stem}.{language}.xml"
            for language in languages
        ]
        is_unpacked = (folder / names[0]).exists()
        paths = [
            folder / name if is_unpacked else located(entry, folder, f"{pair}.tgz/{name}") for name in names
        ]
        return _Pairs(stored_rows(entry.splits["train" if is_training else "test"].rows, paths), languages)


class WMT14(_Corpus):
    name, dirname = "wmt14", ""
    stems = ("train.tok.clean.bpe.32000", "newstest2013.tok.bpe.32000", "newstest2014.tok.bpe.32000")

    @classmethod
    def from_catalog(cls, stem: str, languages: list[str], folder: Path) -> Any:
        from textfeed.catalog import prepare, resolve

        split = {"train": "train", "newstest2013": "validation", "newstest2014": "test"}.get(stem)
        if split is None:
            raise MissingFileError(
                f"{folder} lacks {stem}.{languages[0]}, which cannot be downloaded. Without BPE it can: "
                'pass train="train", validation="newstest2013" and test="newstest2014"'
            )
        prepared = prepare(resolve("wmt14_translate"), splits=[split])
        return _Pairs(prepared.split(split, file_order=True).rows, languages)
