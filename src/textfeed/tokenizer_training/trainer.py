"""The call to sentencepiece's trainer, on words that are already split, normalized and counted."""

from __future__ import annotations

import io
import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed._base.kernels import I64
from textfeed.errors import DataError
from textfeed.tokenizer_training.kind import LONGEST_WORD, Counts

PURPOSE = "train_tokenizer"
# Unigram adds up floats for each thread, so a number that followed the machine would change the result.
_THREADS = {"bpe": 1, "unigram": 16}
_SEEDS_PER_PIECE = 3
_KEPT_IN_A_ROUND = 0.6
# The share of the text that the alphabet covers at least, which is sentencepiece's default.
_COVERAGE = 0.9995


def train_pieces(
    model: Literal["bpe", "unigram"], words: list[str], counts: I64, size: int, longest: int
) -> list[tuple[str, float]]:
    """Up to `size` pieces with their scores, best first. They include every character of the words.

    No word holds a space, a tab or a line end, and no piece is longer than `longest` characters.
    """
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {
            "input": [_write_counts(Path(folder, "words.tsv"), words, counts.tolist())],
            "max_sentencepiece_length": longest,
            # Words for Unigram end only at spaces, so this keeps punctuation and digits out of their pieces.
            "split_by_unicode_script": model == "unigram",
            "split_by_number": model == "unigram",
        }
        if model == "unigram":
            # Unigram prunes a larger vocabulary. The library's own lacks any word, however common, that
            # begins no other, so BPE makes one. EM soon corrects its counts, which are guessed by Zipf's law.
            seeds = [piece for piece, _ in _trained("bpe", _SEEDS_PER_PIECE * size, options) if piece[1:]]
            guesses = (1 + counts.sum() // (10 * np.arange(1, len(seeds) + 1))).tolist()
            options["shrinking_factor"] = _KEPT_IN_A_ROUND
            options["seed_sentencepieces_file"] = _write_counts(Path(folder, "seeds.tsv"), seeds, guesses)
        return _trained(model, size, options)


def _write_counts(path: Path, strings: list[str], counts: list[int]) -> str:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(map("{}\t{}\n".format, strings, counts))
    return str(path)


def _trained(model: str, size: int, options: dict[str, Any]) -> list[tuple[str, float]]:
    library, written = require("sentencepiece", PURPOSE), io.BytesIO()
    try:
        library.SentencePieceTrainer.train(
            **options, input_format="tsv", model_writer=written, model_type=model,
            vocab_size=size + 1, hard_vocab_limit=False, character_coverage=1.0,
            bos_id=-1, eos_id=-1, unk_piece="<no word has a space>",
            normalization_rule_name="identity", add_dummy_prefix=False, remove_extra_whitespaces=False,
            split_by_whitespace=False, max_sentence_length=16 * LONGEST_WORD,
            num_threads=_THREADS[model], minloglevel=2,
        )  # fmt: skip
    except (RuntimeError, ValueError) as error:
        raise DataError(f"sentencepiece could not train on these words: {error}") from None
    trained = library.SentencePieceProcessor(model_proto=written.getvalue())
    ids = list(range(1, len(trained)))
    return list(zip(trained.id_to_piece(ids), trained.get_score(ids), strict=True))


def alphabet_of(words: Counts, room: int) -> tuple[list[str], list[str]]:
    """The characters that get a token, most frequent first, and those that do not.

    Web text has thousands of rare characters. They may take a quarter of the `room`, and beyond that only
    those are kept that are needed to cover nearly all of the text.
    """
    totals: NDArray[Any] = np.zeros(0x110000)
    first = 0
    for part in words.strings.parts(1 << 22):
        codes = np.frombuffer(str(part.values.data, "utf-8").encode("utf-32-le"), np.uint32)
        weights = np.repeat(words.counts[first : first + len(part)], part.lengths)[part.values & 0xC0 != 0x80]
        found = np.bincount(codes, weights)
        totals[: len(found)] += found
        first += len(part)
    present = np.flatnonzero(totals)
    ranked = present[np.argsort(-totals[present], kind="stable")]
    needed = int(np.searchsorted(np.cumsum(totals[ranked]), _COVERAGE * totals.sum())) + 1
    characters, kept = list(map(chr, ranked.tolist())), max(needed, room // 4)
    return characters[:kept], characters[kept:]
