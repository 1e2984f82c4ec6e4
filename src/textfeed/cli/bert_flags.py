"""The flags that TF-NLP's two scripts for making records have in common."""

from collections.abc import Mapping
from typing import Any

import click

from textfeed.cli.absl_flags import choice, flag
from textfeed.cli.failures import refuse

COUNT = click.IntRange(min=1)
SHARED_FLAGS = [
    choice("tokenization", ["WordPiece", "SentencePiece"], "Tokenize as BERT does, or as ALBERT does."),
    flag("vocab_file", None, "Read WordPiece's tokens from this file, one on each line.", metavar="PATH"),
    flag("sp_model_file", None, "Read the SentencePiece model from this file.", metavar="PATH"),
    flag("do_lower_case", True, "Lower-case the text. Set it to False for a cased model."),
    flag("max_seq_length", 128, "Set the records' length, with [CLS] and [SEP].", type=click.IntRange(min=5)),
]


def tokenizer_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `bert_text`."""
    kind = flags["tokenization"]
    needed, other = (
        ("vocab_file", "sp_model_file") if kind == "WordPiece" else ("sp_model_file", "vocab_file")
    )
    if flags[other]:  # An empty value is accepted: users' scripts often pass both flags.
        refuse([other], f"does not apply to --tokenization={kind}")
    if not flags[needed]:
        raise click.UsageError(f"--tokenization={kind} needs --{needed}")
    return {needed: flags[needed], "lower": flags["do_lower_case"]}
