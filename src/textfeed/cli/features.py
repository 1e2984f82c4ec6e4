"""The options that say which columns to encode, and how."""

from collections.abc import Callable, Mapping
from typing import Any

import click
from click import Choice, Option

from textfeed.cli.chat import CHAT_OPTIONS, TEMPLATE_OPTIONS, chat_columns
from textfeed.cli.failures import refuse
from textfeed.cli.inputs import find_prepared, open_prepared
from textfeed.cli.options import converted, given, names
from textfeed.encoding import Feature, Label, Number, Text
from textfeed.errors import MissingFileError, UsageError
from textfeed.reading import match_column

_Kinds = dict[str, type[Feature]]


def _lists_option(flag: str, what: str) -> Option:
    return Option(
        [flag],
        metavar="SEPARATOR",
        callback=converted(lambda value: {"true": True, "false": False}.get(value.lower(), value)),
        help=f"Split each cell into {what} at this separator. Give 'true' for lists in brackets, "
        "or 'false' if cells are not lists.",
    )


_TEXT_OPTIONS = [
    Option(
        ["--tokenizer"],
        metavar="NAME",
        help="Tokenize with split (the default), basic_english, chars, regex[:PATTERN], spacy[:LANGUAGE], "
        "nltk, or the tokenizer of this Hub id or file.",
    ),
    Option(
        ["--pattern"],
        metavar="PATTERN",
        help="Split texts for a tiktoken file by this regular expression, or as cl100k_base, o200k_base, "
        "llama3, llama4 or qwen does.",
    ),
    Option(["--lower/--no-lower"], default=None, help="Lower-case the tokens."),
    Option(["--min-freq"], type=int, metavar="N", help="Leave out words that occur fewer than N times."),
    Option(["--max-size"], type=int, metavar="N", help="Keep the N most frequent words."),
    Option(
        ["--vocab"], metavar="FILE", help="Use the vocabulary in this file: JSON, or one token on each line."
    ),
    Option(
        ["--special", "specials"], metavar="TOKEN", multiple=True, help="Reserve an id. You may repeat it."
    ),
    Option(["--pad"], metavar="TOKEN", help="Pad batches with this token."),
    Option(["--unk"], metavar="TOKEN", help="Replace unknown words with this token."),
    Option(["--start"], metavar="TOKEN", help="Put this token before each text in a batch."),
    Option(["--end"], metavar="TOKEN", help="Put this token after each text in a batch."),
    Option(["--max-length"], type=int, metavar="N", help="Cut texts to N tokens in batches."),
    Option(["--align"], type=Choice(["words", "characters"]), help="Also store where tokens came from."),
    _lists_option("--lists", "tokens"),
    *TEMPLATE_OPTIONS,
]
_LABEL_OPTIONS = [
    Option(["--label-names"], metavar="A,B", callback=converted(names), help="Use these classes, in order."),
    Option(
        ["--label-case"],
        type=Choice(["merge", "keep"]),
        help="Merge or keep labels that differ only in case.",
    ),
    Option(
        ["--unlabelled", "label_unlabelled"],
        metavar="VALUE",
        multiple=True,
        help="Take this value to mean no label; '' is an empty cell. Repeat it for more values.",
    ),
    _lists_option("--label-lists", "labels"),
]
_NUMBER_OPTIONS = [
    Option(["--dtype"], metavar="TYPE", help="Store numbers as this type. The default is float32."),
    Option(["--decimal"], type=Choice([".", ","]), help="Read this character as the decimal mark."),
    _lists_option("--number-lists", "numbers"),
]
_OPTIONS_OF: dict[type[Feature], list[Option]] = {
    Text: _TEXT_OPTIONS,
    Label: _LABEL_OPTIONS,
    Number: _NUMBER_OPTIONS,
}


def _column_option(kind: type[Feature], help: str) -> Option:
    flag = kind.__name__.lower()
    return Option([f"--{flag}", f"{flag}_columns"], metavar="COLUMN", multiple=True, help=help)


FEATURE_OPTIONS = [
    _column_option(Text, "Tokenize this column. Repeat it for columns that share one vocabulary."),
    _column_option(Label, "Encode this column as classes or tags. Repeat it for more columns."),
    _column_option(Number, "Encode this column as numbers. Repeat it for more columns."),
    *CHAT_OPTIONS,
    Option(["--like"], metavar="DATASET", help="Use the vocabulary and classes of a prepared dataset."),
    *_TEXT_OPTIONS,
    *_LABEL_OPTIONS,
    *_NUMBER_OPTIONS,
]


def choose_features(values: Mapping[str, Any], find_columns: Callable[[], list[str]]) -> dict[str, Feature]:
    kinds = _named_columns(values)
    if values["like"] is not None:
        for options in _OPTIONS_OF.values():
            refuse(given(options, values), "cannot change what --like gives")
        return _features_like(values["like"], kinds)
    if values["chat"] and not values["tokenizer"]:
        raise click.UsageError("--chat needs the model's --tokenizer")
    if not values["text_columns"]:
        kinds = _default_columns(values, kinds, find_columns) | kinds
    for kind, options in _OPTIONS_OF.items():
        if kind not in kinds.values():
            refuse(given(options, values), f"needs a --{kind.__name__.lower()} column")
    text = Text(**given(_TEXT_OPTIONS, values))
    makers: dict[type[Feature], Callable[[], Feature]] = {
        Text: lambda: text,  # The texts share a vocabulary, and each label has its own classes.
        Label: lambda: _label(values),
        Number: lambda: Number(**_keywords(Number, values)),
    }
    return {column: makers[kind]() for column, kind in kinds.items()}


def _named_columns(values: Mapping[str, Any]) -> _Kinds:
    kinds: _Kinds = {}
    for kind in _OPTIONS_OF:
        for column in values[f"{kind.__name__.lower()}_columns"]:
            if column in kinds:
                raise click.UsageError(f"the column {column!r} is named twice")
            kinds[column] = kind
    return kinds


def _default_columns(
    values: Mapping[str, Any], named: _Kinds, find_columns: Callable[[], list[str]]
) -> _Kinds:
    """Without --text: the conversations, each side of a parallel text, or else `text` and any `label`."""
    columns = find_columns()
    if values["chat"]:
        return dict.fromkeys(chat_columns(columns), Text)
    if values["parallel"]:
        return dict.fromkeys(columns, Text)
    try:
        match_column("text", columns or ["text"])
    except UsageError as error:
        raise click.UsageError(f"{error}. Name the one to tokenize with --text, or pass --chat") from None
    return {"text": Text, "label": Label} if "label" in columns and not named else {"text": Text}


def _keywords(kind: type[Feature], values: Mapping[str, Any]) -> dict[str, Any]:
    prefix = f"{kind.__name__.lower()}_"
    return {name.removeprefix(prefix): value for name, value in given(_OPTIONS_OF[kind], values).items()}


def _label(values: Mapping[str, Any]) -> Label:
    try:
        return Label(**_keywords(Label, values))
    except UsageError as error:  # The message says `names=`, which would be mistaken for --names.
        raise click.BadParameter(str(error), param_hint="--label-names") from None


def _features_like(name: str, kinds: _Kinds) -> dict[str, Feature]:
    """All of a dataset's features, or those of the named columns: a test split may have no labels."""
    if (folder := find_prepared(name)) is None:
        raise MissingFileError(f"--like needs a saved dataset or a cache key, and {name} is neither")
    features = open_prepared(folder).features
    if not features:
        raise UsageError(f"{name} has no encoded column")
    for column, kind in kinds.items():
        if not isinstance(features.get(column), kind):
            raise UsageError(f"{name} has no {kind.__name__} column {column!r}; it has {features}")
    return {column: features[column] for column in kinds or features}
