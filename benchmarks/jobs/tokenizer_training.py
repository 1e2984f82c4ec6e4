"""Training byte-level BPE. The figure is CPU-seconds, since the sides use different numbers of threads."""

import dataclasses
import json
import time
from collections.abc import Iterable
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side

VOCAB_SIZE = 16_000
SPECIALS = ["<|endoftext|>", "<|pad|>"]
# Trainers break ties differently, so their vocabularies are compared by size and by the first tokens learned.
_COMPARED = 200


def job(corpus: Corpus) -> Job:
    folder = corpus.scratch / "train-bpe"
    folder.mkdir(exist_ok=True)
    file = dataclasses.replace(corpus, scratch=folder, megabytes=corpus.megabytes or 12).file("en.txt")
    sides = [
        Side(OURS, ours, needs=["sentencepiece"]),
        Side("tokenizers", tokenizers_side, peer="tokenizers", needs=["transformers"]),  # So it is 0.x.
        Side("gigatoken", gigatoken_side, peer="gigatoken"),
    ]
    targets = [Ratio("tokenizers", must=4), Ratio("gigatoken", goal=2)]
    return Job(f"Training {VOCAB_SIZE:,} tokens of byte-level BPE, in CPU-seconds", file, "s", sides, targets)


def _stop(run: Run, began: float) -> None:
    seconds = time.process_time() - began
    run.stop()
    run.seconds = seconds


def _figures(tokens: Iterable[str]) -> dict[str, Any]:
    """From the tokens in the order of their ids."""
    learned = [token for token in tokens if len(token) > 1 and token not in SPECIALS]
    first = sorted(learned[:_COMPARED])
    return {"digest": json.dumps([len(learned), first])}


def ours(run: Run) -> dict[str, Any]:
    import sentencepiece  # noqa: F401 - imports are not timed

    import textfeed

    (warm_up := run.scratch / "warm-up.txt").write_text("compiled code is loaded first\n")
    textfeed.train_tokenizer(textfeed.read(warm_up), vocab_size=300)
    began = time.process_time()
    text = textfeed.train_tokenizer(textfeed.read(run.file), vocab_size=VOCAB_SIZE, path=run.scratch / "new")
    _stop(run, began)
    return _figures(text.vocab.tokens)


def tokenizers_side(run: Run) -> dict[str, Any]:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    began = time.process_time()
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE,
        special_tokens=SPECIALS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(run.file.read_bytes().decode().split("\n"), trainer)
    tokenizer.save(str(run.scratch / "tokenizer.json"))
    _stop(run, began)
    return _figures(map(tokenizer.id_to_token, range(tokenizer.get_vocab_size())))


def gigatoken_side(run: Run) -> dict[str, Any]:
    import gigatoken

    from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS

    began = time.process_time()
    vocab, _ = gigatoken.train_bpe(run.file.read_bytes(), VOCAB_SIZE, SPECIALS, separator=b"\n")
    _stop(run, began)
    return _figures(token.decode("latin-1").translate(BYTE_CHARACTERS) for _, token in sorted(vocab.items()))


JOBS = {"train-bpe": job}
