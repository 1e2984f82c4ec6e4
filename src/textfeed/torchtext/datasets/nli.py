"""SNLI and MultiNLI."""

from __future__ import annotations

from typing import Any

from textfeed.torchtext.data import Field, TabularDataset, interleave_keys
from textfeed.torchtext.datasets.built_in import BuiltIn, classifier_iters


class ShiftReduceField(Field):
    """The steps of a shift-reduce parser that build a binary parse."""

    def __init__(self) -> None:
        super().__init__(preprocessing=_steps)
        self.build_vocab([["reduce", "shift"]])


def _steps(parse: list[str]) -> list[str]:
    return ["reduce" if token == ")" else "shift" for token in parse if token != "("]


class ParsedTextField(Field):
    """The words of a binary parse."""

    def __init__(self, eos_token: Any = "<pad>", lower: bool = False, reverse: bool = False) -> None:
        backwards = _backwards if reverse else None
        super().__init__(
            eos_token=eos_token, lower=lower, stop_words="()", postprocessing=backwards, include_lengths=True
        )


def _backwards(rows: list[list[int]], vocab: Any) -> list[list[int]]:
    return [row[::-1] for row in rows]


class NLIDataset(BuiltIn, TabularDataset):
    @staticmethod
    def sort_key(ex: Any) -> int:
        return interleave_keys(len(ex.premise), len(ex.hypothesis))

    @classmethod
    def pair_splits(
        cls, text_field: Any, label_field: Any, parse_field: Any, genre_field: Any, *places: Any
    ) -> tuple[Any, ...]:
        fields: dict[str, Any] = {}
        for key, name in {"sentence1": "premise", "sentence2": "hypothesis"}.items():
            if parse_field is None:
                fields[key] = name, text_field
            else:
                fields[f"{key}_binary_parse"] = [(name, text_field), (f"{name}_transitions", parse_field)]
        fields["gold_label"] = "label", label_field
        if genre_field is not None:
            fields["genre"] = "genre", genre_field
        return cls.read_splits(*places, format="json", fields=fields, filter_pred=lambda ex: ex.label != "-")

    @classmethod
    def iters(
        cls,
        batch_size: int = 32,
        device: Any = 0,
        root: Any = ".data",
        vectors: Any = None,
        trees: bool = False,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """An iterator for each split, with default fields and a vocabulary of the training split.

        Args:
            batch_size: The number of examples in a batch.
            device: The device of the tensors.
            root: The folder in which the files are looked for, before they are downloaded.
            vectors: Word vectors for the text's vocabulary.
            trees: Whether to read the binary parses too.
            **kwargs: Passed to `splits`.
        """
        text, steps = (ParsedTextField(), ShiftReduceField()) if trees else (Field(tokenize="spacy"), None)
        label = Field(sequential=False)
        splits = cls.splits(text, label, steps, root=root, **kwargs)  # type: ignore[misc]
        return classifier_iters(splits, text, label, vectors, batch_size=batch_size, device=device)


class SNLI(NLIDataset):
    name, dirname, catalog_name = "snli", "snli_1.0", "snli"

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        label_field: Any,
        parse_field: Any = None,
        root: Any = ".data",
        train: Any = "snli_1.0_train.jsonl",
        validation: Any = "snli_1.0_dev.jsonl",
        test: Any = "snli_1.0_test.jsonl",
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            label_field: The `Field` of the label.
            parse_field: A `ShiftReduceField`, to read the sentences' binary parses.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            validation: Likewise for validation.
            test: Likewise for testing.
        """
        return cls.pair_splits(text_field, label_field, parse_field, None, root, train, validation, test)


class MultiNLI(NLIDataset):
    name, dirname, catalog_name = "multinli", "multinli_1.0", "multi_nli"

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        text_field: Any,
        label_field: Any,
        parse_field: Any = None,
        genre_field: Any = None,
        root: Any = ".data",
        train: Any = "multinli_1.0_train.jsonl",
        validation: Any = "multinli_1.0_dev_matched.jsonl",
        test: Any = "multinli_1.0_dev_mismatched.jsonl",
    ) -> tuple[Any, ...]:
        """One dataset for each split, in the order train, validation, test.

        Args:
            text_field: The `Field` of the text.
            label_field: The `Field` of the label.
            parse_field: A `ShiftReduceField`, to read the sentences' binary parses.
            genre_field: The `Field` of the genre.
            root: The folder in which the files are looked for, before they are downloaded.
            train: The training file's name, or None to leave it out.
            validation: Likewise for validation.
            test: Likewise for testing.
        """
        return cls.pair_splits(
            text_field, label_field, parse_field, genre_field, root, train, validation, test
        )
