"""Every job, by the name that the command line knows it by."""

from collections.abc import Callable
from functools import partial

from benchmarks.corpus import Corpus
from benchmarks.job import Job
from benchmarks.jobs import (
    batches,
    chat,
    fill,
    lines,
    named,
    packed,
    scale,
    startup,
    subwords,
    tfrecord,
    torchtext_front,
    vectors,
    words,
)

JOBS: dict[str, Callable[[Corpus], Job]] = {
    "words": partial(words.prepare_job, tokenizer="split"),
    "basic-english": partial(words.prepare_job, tokenizer="basic_english"),
    "spacy": partial(words.prepare_job, tokenizer="spacy"),
    "nltk": partial(words.prepare_job, tokenizer="nltk"),
    "reopen": words.reopen_job,
    "wordpiece": subwords.wordpiece_job,
    "wordpiece-multi": subwords.multilingual_job,
    "bpe": subwords.bpe_job,
    "unigram": subwords.unigram_job,
    "batches": batches.job,
    "packed": packed.job,
    "fill": partial(fill.job, name="lm.jsonl"),
    "fill-paragraphs": partial(fill.job, name="en.txt"),
    "chat": chat.job,
    "vectors": partial(vectors.job, again=False),
    "vectors-again": partial(vectors.job, again=True),
    "named": partial(named.job, batch_size=None),
    "named-batches": partial(named.job, batch_size=32),
    "lines": lines.job,
    "tfrecord-parse": partial(tfrecord.job, writes=False),
    "tfrecord-write": partial(tfrecord.job, writes=True),
    "torchtext-words": partial(torchtext_front.first_run_job, tokenizer="split"),
    "torchtext-basic-english": partial(torchtext_front.first_run_job, tokenizer="basic_english"),
    "torchtext-spacy": partial(torchtext_front.first_run_job, tokenizer="spacy"),
    "torchtext-nltk": partial(torchtext_front.first_run_job, tokenizer="nltk"),
    "torchtext-again": torchtext_front.second_run_job,
    "torchtext-epoch": torchtext_front.epoch_job,
    "scale": scale.job,
    "startup": startup.job,
}
PEERS = (
    "polars", "datasets", "torchtext", "dill", "tokenizers", "nanotoken", "gigatoken", "datatrove", "numpy",
    "litdata", "transformers", "tensorflow", "tensorflow_datasets", "keras",
)  # fmt: skip
