"""What tells one kind of tokenizer from another: its words, its vocabulary and its files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.cutting import CutRule
from textfeed.errors import UsageError

Splitter = Callable[[str], list[str]]
# sentencepiece skips a very long word, so the splitters give it in parts of this many characters.
LONGEST_WORD = 1000


class Counts(NamedTuple):
    """Strings, and how often each occurs."""

    strings: Ragged
    counts: I64

    @classmethod
    def of(cls, tally: Tally) -> Counts:
        return cls(tally.table.strings, tally.counts)

    def take(self, indices: I64) -> Counts:
        return Counts(self.strings.take(indices), self.counts[indices])


class Kind(ABC):
    """`specials` are the user's special tokens. They get the ids after those of `roles`."""

    # The usual special tokens in the order of their ids, by their keys in a `tokenizer_config.json`.
    roles: ClassVar[dict[str, str]]
    model_inputs: ClassVar[tuple[str, ...]] = ("input_ids", "attention_mask")

    def __init__(self, specials: Sequence[str], lower: bool) -> None:
        self.specials = list(dict.fromkeys([*self.roles.values(), *specials]))
        self.lower = lower

    @abstractmethod
    def rule(self) -> CutRule:
        """Cuts only between words. A piece may still hold several."""

    @abstractmethod
    def splitter(self, characters: set[str]) -> Splitter:
        """Gives the words that the finished tokenizer finds in a text made of these characters.

        tokenizers 1.x cannot run a pre-tokenizer on its own, so each kind says here what its own does.
        """

    @abstractmethod
    def learn(self, words: Counts, size: int) -> dict[str, Any]:
        """The parts of a `tokenizer.json` that differ between kinds, with at most `size` tokens."""

    def definition(self, words: Counts, size: int) -> dict[str, Any]:
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        added = [
            {"id": at, "content": each, **flags, "special": True} for at, each in enumerate(self.specials)
        ]
        normalizer = {"type": "Lowercase"} if self.lower else None
        return {"version": "1.0", "added_tokens": added, "normalizer": normalizer} | self.learn(words, size)

    def config(self) -> dict[str, Any]:
        """The `tokenizer_config.json`. It names no model's class, which would put its own rules first."""
        return {
            "tokenizer_class": "PreTrainedTokenizerFast",
            **self.roles,
            "additional_special_tokens": [each for each in self.specials if each not in self.roles.values()],
            "model_input_names": self.model_inputs,
            "clean_up_tokenization_spaces": False,
        }

    def lowered(self, text: str) -> str:
        """Like the library, and unlike `str.lower`, it treats a sigma at the end of a word as any other."""
        return text.replace("Σ", "σ").lower() if self.lower else text

    def check_size(self, size: int, alphabet: int = 256) -> None:
        if size <= (needed := len(self.specials) + alphabet):
            raise UsageError(
                f"vocab_size= must be above {needed:,}, which the special tokens and the alphabet take up"
            )


def template(single: Sequence[str], pair: Sequence[str], specials: list[str]) -> dict[str, Any]:
    """A post-processor. An item is a special token, `A` or `B`; from `B` on, the token type is 1."""

    def items(names: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {
                "Sequence" if name in ("A", "B") else "SpecialToken": {
                    "id": name,
                    "type_id": int("B" in names[: at + 1]),
                }
            }
            for at, name in enumerate(names)
        ]

    used = {
        name: {"id": name, "ids": [specials.index(name)], "tokens": [name]}
        for name in pair
        if name not in ("A", "B")
    }
    return {
        "type": "TemplateProcessing",
        "single": items(single),
        "pair": items(pair),
        "special_tokens": used,
    }
