"""A file as one long text."""

from __future__ import annotations

from typing import Any, ClassVar

from textfeed.reading import open_source
from textfeed.torchtext.data import BPTTIterator, Dataset, Field
from textfeed.torchtext.data.dataset import FilterPred
from textfeed.torchtext.data.ingest import Binding, ingest
from textfeed.torchtext.data.sheet import Examples, Sheet, selection_of
from textfeed.torchtext.datasets.built_in import BuiltIn
from textfeed.torchtext.datasets.functions import AlsoFunction


class LanguageModelingDataset(Dataset):
    """A file as one example, whose `text` holds all its tokens. Iterate over it with `BPTTIterator`.

    Args:
        path: The file.
        text_field: The `Field` that tokenizes each line.
        newline_eos: Whether `<eos>` follows each line.
        encoding: The file's encoding.
        filter_pred: A function of an example. Only those for which it is true are kept.
    """

    def __init__(
        self,
        path: Any,
        text_field: Any,
        newline_eos: bool = True,
        encoding: str = "utf-8",
        *,
        filter_pred: FilterPred = None,
    ) -> None:
        source = open_source(path, format="text", encoding=encoding)
        lines, _ = selection_of(ingest(source, [Binding("text", text_field, "text")], all_text=True))
        text = lines.column("text").joined("<eos>" if newline_eos else None)
        super().__init__(Examples.of(Sheet(1, {"text": text})), [("text", text_field)], filter_pred)


class _Corpus(BuiltIn, LanguageModelingDataset, metaclass=AlsoFunction):
    files: ClassVar[str] = "wiki.{}.tokens"

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        root: Any = ".data",
        train: Any = ...,
        validation: Any = ...,
        test: Any = ...,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            validation: Likewise for validation.
            test: Likewise for testing.
            **kwargs: Passed to the class's constructor, such as `filter_pred`.
        """
        given = {"train": train, "valid": validation, "test": test}
        files = [cls.files.format(stem) if file is ... else file for stem, file in given.items()]
        return cls.read_splits(root, *files, text_field=text_field, **kwargs)

    @classmethod
    def iters(
        cls,
        batch_size: int = 32,
        bptt_len: int = 35,
        device: Any = 0,
        root: Any = ".data",
        vectors: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """An iterator for each split, with default fields and a vocabulary of the training split.

        Args:
            batch_size: The number of examples in a batch.
            bptt_len: The number of tokens in each sequence.
            device: The device of the tensors.
            root: The folder in which the files are looked for, before they are downloaded.
            vectors: Word vectors for the text's vocabulary.
            **kwargs: Passed to `splits`.
        """
        text = Field()
        splits = cls.splits(text, root=root, **kwargs)
        text.build_vocab(splits[0], vectors=vectors)
        return BPTTIterator.splits(splits, batch_size=batch_size, bptt_len=bptt_len, device=device)


class WikiText2(_Corpus):
    name, dirname, catalog_name = "wikitext-2", "wikitext-2", "wikitext/wikitext-2-v1"


class WikiText103(_Corpus):
    name, dirname, catalog_name = "wikitext-103", "wikitext-103", "wikitext/wikitext-103-v1"


class PennTreebank(_Corpus):
    name, dirname, catalog_name, files = "penn-treebank", "", "ptb_text_only", "ptb.{}.txt"
