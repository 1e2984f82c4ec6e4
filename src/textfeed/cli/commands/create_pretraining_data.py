"""`textfeed create-pretraining-data`."""

from typing import Any

import click

from textfeed.cli.absl_flags import AbslCommand, flag
from textfeed.cli.bert_flags import COUNT, SHARED_FLAGS, tokenizer_options
from textfeed.cli.inputs import READER_OPTIONS
from textfeed.cli.options import CACHE_IN, EXECUTOR_OPTIONS, converted, given
from textfeed.cli.terminal import say
from textfeed.errors import DataError, count_of
from textfeed.opening import read
from textfeed.storage.options import Build
from textfeed.tfnlp.create.outputs import output_places
from textfeed.tfnlp.create.pretraining import RecordMaker, write_pretraining_data
from textfeed.tfnlp.pretraining_task import Pretraining
from textfeed.tfnlp.tokenization import bert_text


def _paths(value: str) -> list[str]:
    if not (paths := [path for path in map(str.strip, value.split(",")) if path]):
        raise ValueError("it names no file")
    return paths


_PATHS: dict[str, Any] = {"required": True, "metavar": "A,B", "callback": converted(_paths)}
_READING = [each for each in READER_OPTIONS if each.name in ("encoding", "newline")]
_BUILDING = [*EXECUTOR_OPTIONS, CACHE_IN]
_FLAGS = [
    flag("input_file", None, "Read the text from these paths, patterns or URLs.", **_PATHS),
    flag("output_file", None, "Write the records to these paths or URLs, in turn.", **_PATHS),
    *SHARED_FLAGS,
    flag("max_predictions_per_seq", 20, "Mask at most this many tokens in a record.", type=COUNT),
    flag("masked_lm_prob", 0.15, "Mask this share of tokens.", type=click.FloatRange(0, 1, min_open=True)),
    flag("do_whole_word_mask", False, "Mask all pieces of a word, or none."),
    flag("max_ngram_size", None, "Mask runs of up to this many whole words.", type=click.IntRange(min=0)),
    flag(
        "short_seq_prob",
        0.1,
        "Make this share of documents into shorter records.",
        type=click.FloatRange(0, 1),
    ),
    flag("dupe_factor", 10, "Go over the text this many times, each with new pairs and masks.", type=COUNT),
    flag("random_seed", 12345, "The same seed gives the same files."),
    flag("gzip_compress", False, "Compress the files with gzip."),
    flag(
        "use_v2_feature_names", False, "Write input_ids as input_word_ids, and segment_ids as input_type_ids."
    ),
    *_READING,
    *_BUILDING,
]


@click.command(cls=AbslCommand, params=_FLAGS)
def create_pretraining_data(input_file: list[str], output_file: list[str], **flags: Any) -> None:
    """Write BERT's pretraining records, as TF-NLP's script of this name does.

    The text has a sentence on each line, and a blank line between documents.

    \b
      textfeed create-pretraining-data --input_file='wiki/*.txt' \\
        --vocab_file=vocab.txt --output_file=a.tfrecord,b.tfrecord
    """
    if flags["max_ngram_size"] and not flags["do_whole_word_mask"]:
        raise click.UsageError("--max_ngram_size needs --do_whole_word_mask")
    task = Pretraining(
        seq_length=flags["max_seq_length"],
        mask_rate=flags["masked_lm_prob"],
        max_predictions=flags["max_predictions_per_seq"],
        whole_words=flags["do_whole_word_mask"],
        max_ngram=flags["max_ngram_size"] or 1,
        rows="sentences",
        pairs="next_sentence",
        short_rate=flags["short_seq_prob"],
    )
    text, build = bert_text(**tokenizer_options(flags)), Build(**given(_BUILDING, flags))
    if text.vocab.id_of("[MASK]") is None:
        raise DataError("the vocabulary has no [MASK]")
    data = read(input_file, format="text", **given(_READING, flags))
    outputs = output_places(output_file)
    if not flags["gzip_compress"] and any(place.suffix.lower() == ".gz" for place in outputs):
        raise click.UsageError("an output whose name ends in .gz needs --gzip_compress")
    maker = RecordMaker(
        data.encode(build, text=text),
        task,
        flags["random_seed"],
        files=len(outputs),
        v2_names=flags["use_v2_feature_names"],
        compress=flags["gzip_compress"],
    )
    if build.executor == "ray":
        from textfeed.tfnlp.create.on_cluster import write_on_nodes

        count = write_on_nodes(maker, flags["dupe_factor"], outputs, build)
    else:
        count = write_pretraining_data(maker, flags["dupe_factor"], outputs, build)
    say(f"Wrote {count_of(count, 'record')} to {count_of(len(outputs), 'file')}.")
