"""The flags that TF-NLP's two scripts for making records have in common."""

from collections.abc import Mapping
from typing import Any

import click

from textfeed.cli.absl_flags import choice, flag
from textfeed.cli.failures import refuse

COUNT = click.IntRange(min=1)
SHARED_FLAGS = [
    choice("tokenization", ["WordPiece", "SentencePiece"], "BERT's tokenizer, or ALBERT's."),
    flag("vocab_file", None, "For WordPiece: a token on each line.", metavar="PATH"),
    flag("sp_model_file", None, "For SentencePiece: its model.", metavar="PATH"),
    flag("do_lower_case", True, "True for uncased models, False for cased ones."),
    flag(
        "max_seq_length", 128, "The length of every record, with [CLS] and [SEP].", type=click.IntRange(min=5)
    ),
]


def tokenizer_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `bert_text`."""
    kind = flags["tokenization"]
    needed, other = (
        ("vocab_file", "sp_model_file") if kind == "WordPiece" else ("sp_model_file", "vocab_file")
    )
    if flags[other]:  # Scripts pass an empty value for the one that they do not use.
        refuse([other], f"does not apply to --tokenization={kind}")
    if not flags[needed]:
        raise click.UsageError(f"--tokenization={kind} needs --{needed}")
    return {needed: flags[needed], "lower": flags["do_lower_case"]}
