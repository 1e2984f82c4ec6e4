"""`textfeed train-tokenizer`."""

import time
from typing import Any

import click
from click import Choice, Option

from textfeed import tokenizer_training
from textfeed._base.remote import is_url, without_secrets
from textfeed.cli.encoding import BUILD_OPTIONS, choose_build
from textfeed.cli.failures import Command
from textfeed.cli.inputs import INPUT_PARAMETERS, find_input
from textfeed.cli.options import given
from textfeed.cli.terminal import say_table
from textfeed.tokenizer_training.train import KINDS

_OUTPUT = Option(["-o", "--output"], metavar="FOLDER", required=True, help="Save it in this folder or URL.")
_TEXT = Option(
    ["--text"],
    metavar="COLUMN",
    multiple=True,
    help="Learn from this column, by default text. You may repeat it.",
)
_TRAINING_OPTIONS = [
    Option(["--kind"], type=Choice(list(KINDS)), help="Train this kind. The default is byte-level BPE."),
    Option(["--vocab-size"], type=int, metavar="N", help="Learn N tokens. The default is 32000."),
    Option(
        ["--special", "specials"], metavar="TOKEN", multiple=True, help="Reserve an id. You may repeat it."
    ),
    Option(["--lower"], is_flag=True, help="Make a tokenizer that puts text in lower case."),
    Option(["--min-freq"], type=int, metavar="N", help="Ignore words that occur fewer than N times."),
    Option(["--overwrite"], is_flag=True, help="Replace another tokenizer that was saved there."),
]


@click.command(
    "train-tokenizer",
    cls=Command,
    params=[_OUTPUT, _TEXT, *_TRAINING_OPTIONS, *INPUT_PARAMETERS, *BUILD_OPTIONS],
)
def train_tokenizer(output: str, text: tuple[str, ...], **values: Any) -> None:
    """Train a BPE, WordPiece or Unigram tokenizer.

    FILES are paths, patterns or URLs. The folder works with --tokenizer, and with transformers.

    \b
      textfeed train-tokenizer 'wiki/*.txt' --vocab-size 16000 -o tokenizer
      textfeed train-tokenizer train.tsv --text sentence --kind wordpiece --lower -o tokenizer
    """
    began = time.perf_counter()
    options, build = given(_TRAINING_OPTIONS, values), choose_build(values)
    trained = tokenizer_training.train_tokenizer(
        find_input(values), text or "text", path=output, build=build, **options
    )
    say_table(
        [
            ("tokens", f"{trained.vocab_size:,}"),
            ("saved in", without_secrets(output) if is_url(output) else output),
            ("time", f"{time.perf_counter() - began:.2f} s"),
        ]
    )
