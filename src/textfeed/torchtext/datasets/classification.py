"""IMDb, the Stanford Sentiment Treebank and TREC."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from textfeed.reading import Source, open_source
from textfeed.torchtext.data import Field
from textfeed.torchtext.data.ingest import Binding, ingest
from textfeed.torchtext.datasets.built_in import BuiltIn, classifier_iters
from textfeed.torchtext.datasets.functions import AlsoFunction
from textfeed.torchtext.downloads import stored_rows

Rows = Callable[[str], Iterator[dict[str, Any]]]

_GRADES = ("very negative", "negative", "neutral", "positive", "very positive")


class _Labelled(BuiltIn):
    def __init__(self, source: Source, text_field: Any, label_field: Any, **kwargs: Any) -> None:
        fields = {"text": text_field, "label": label_field}
        bindings = [Binding(name, field, name) for name, field in fields.items() if field is not None]
        super().__init__(ingest(source, bindings, all_text=True), fields, **kwargs)

    @staticmethod
    def sort_key(ex: Any) -> int:
        return len(ex.text)

    @classmethod
    def iters(
        cls, batch_size: int = 32, device: Any = 0, root: Any = ".data", vectors: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """An iterator for each split, with default fields and a vocabulary of the training split.

        Args:
            batch_size: The number of examples in a batch.
            device: The device of the tensors.
            root: The folder in which the files are looked for, before they are downloaded.
            vectors: Word vectors for the text's vocabulary.
            **kwargs: Passed to `splits`.
        """
        text, label = Field(), Field(sequential=False)
        splits = cls.splits(text, label, root=root, **kwargs)  # type: ignore[misc]
        return classifier_iters(splits, text, label, vectors, batch_size=batch_size, device=device)


class IMDB(_Labelled, metaclass=AlsoFunction):
    """Film reviews, labelled "pos" or "neg"."""

    name, dirname, catalog_name = "imdb", "aclImdb", "imdb_reviews"

    def __init__(self, path: Any, text_field: Any, label_field: Any, **kwargs: Any) -> None:
        labels = ["pos", "neg"]
        source = open_source([f"{path}/{label}/*.txt" for label in labels], unit="file", label=labels)
        super().__init__(source, text_field, label_field, **kwargs)

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        label_field: Any,
        root: Any = ".data",
        train: Any = "train",
        test: Any = "test",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            label_field: The `Field` of the label.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            test: Likewise for testing.
            **kwargs: `filter_pred` or `path`, or a subclass's own arguments.
        """
        return cls.read_splits(
            root, train, None, test, text_field=text_field, label_field=label_field, **kwargs
        )


class SST(_Labelled):
    """The Stanford Sentiment Treebank, with three classes, or five if `fine_grained`."""

    name, dirname, catalog_name = "sst", "trees", "sst"

    def __init__(
        self,
        path: Any,
        text_field: Any,
        label_field: Any,
        subtrees: bool = False,
        fine_grained: bool = False,
        **kwargs: Any,
    ) -> None:
        from textfeed.catalog import resolve

        trees = resolve("sst/phrases" if subtrees else "sst/sentences").splits["train"].rows
        source = stored_rows(partial(_graded, trees=trees, fine_grained=fine_grained), [path])
        super().__init__(source, text_field, label_field, **kwargs)

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        label_field: Any,
        root: Any = ".data",
        train: Any = "train.txt",
        validation: Any = "dev.txt",
        test: Any = "test.txt",
        train_subtrees: bool = False,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            label_field: The `Field` of the label.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            validation: Likewise for validation.
            test: Likewise for testing.
            train_subtrees: Whether every phrase of a training sentence is an example too.
            **kwargs: `fine_grained`, `filter_pred` or `path`, or a subclass's own arguments.
        """
        kwargs |= {"text_field": text_field, "label_field": label_field}
        training = cls.read_splits(root, train, None, None, subtrees=train_subtrees, **kwargs)
        return training + cls.read_splits(root, None, validation, test, **kwargs)


def _graded(path: str, trees: Rows, fine_grained: bool) -> Iterator[dict[str, str]]:
    for row in trees(path):
        grade = _GRADES[row["label"]]
        # A few leaves hold a no-break space, at which torchtext splits them.
        yield {"text": " ".join(row["text"].split()), "label": grade if fine_grained else grade.split()[-1]}


class TREC(_Labelled):
    """Questions, with six classes, or fifty if `fine_grained`."""

    name, dirname, catalog_name = "trec", "", "trec"

    def __init__(
        self, path: Any, text_field: Any, label_field: Any, fine_grained: bool = False, **kwargs: Any
    ) -> None:
        rows = partial(_typed, questions=self.entry().splits["train"].rows, fine_grained=fine_grained)
        super().__init__(stored_rows(rows, [path]), text_field, label_field, **kwargs)

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        label_field: Any,
        root: Any = ".data",
        train: Any = "train_5500.label",
        test: Any = "TREC_10.label",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            label_field: The `Field` of the label.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            test: Likewise for testing.
            **kwargs: `fine_grained`, `filter_pred` or `path`, or a subclass's own arguments.
        """
        return cls.read_splits(
            root, train, None, test, text_field=text_field, label_field=label_field, **kwargs
        )


def _typed(path: str, questions: Rows, fine_grained: bool) -> Iterator[dict[str, str]]:
    for row in questions(path):
        yield {"text": row["text"], "label": row["label-coarse"] + f":{row['label-fine']}" * fine_grained}
