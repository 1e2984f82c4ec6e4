"""A `tokenizer.json`, run by the `tokenizers` library, 0.x or 1.x."""

from __future__ import annotations

import json
import threading
from functools import cached_property
from typing import Any

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.encoding.pretokenizing.regex import UnsupportedError
from textfeed.encoding.strings.bulk import joined
from textfeed.encoding.strings.cutting import CutRule
from textfeed.encoding.tokenizers.bpe.gigatoken import gigatoken_version
from textfeed.encoding.tokenizers.bpe.route import BpeRoute
from textfeed.encoding.tokenizers.bpe.steps import steps_of
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import PART_BYTES, SEPARATOR, Engine, library, split_after
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.encoding.tokenizers.pretrained import Facts, Pretrained
from textfeed.encoding.tokenizers.routes import ByRule, Route, WholeTexts
from textfeed.encoding.tokenizers.shortcuts import BareWordPiece, shortcut_for
from textfeed.errors import UsageError

_USUAL_TOKENS = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>"),
    "unk": ("[UNK]", "<unk>"),
    "eos": ("<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>", "[SEP]"),
}
# [SEP] ends a document only where no token is meant for that.
_USUAL_ENDINGS = (*_USUAL_TOKENS["eos"][:-1], "[EOS]", "<EOS>", "<|eos|>", "[SEP]")
# A shortcut takes a moment to set up, which a small job should not pay for.
WORTH_A_SHORTCUT = 20_000


class HuggingFace(Pretrained):
    kind = "tokenizers"

    def __init__(self, name: str, definition: bytes, config: dict[str, Any]) -> None:
        super().__init__(name, definition, config)
        self._loading = threading.Lock()
        self._texts_seen = 0

    @cached_property
    def _parsed(self) -> Definition:
        parsed = Definition.parse(self.definition, self.name)
        if parsed.model.get("dropout"):
            raise UsageError(f"{self.name} uses BPE dropout, so its ids are random and cannot be stored")
        return parsed

    @property
    def _splits_specials(self) -> bool:
        return bool(self.config.get("split_special_tokens"))

    @cached_property
    def _joining(self) -> Engine:
        return Engine(self.name, self.definition, split_specials=self._splits_specials, added=SEPARATOR)

    @cached_property
    def _separator_id(self) -> int:
        return int(self._joining.tokenizer.token_to_id(SEPARATOR))

    @cached_property
    def _plain(self) -> Engine:
        return Engine(self.name, self.definition, split_specials=self._splits_specials)

    @cached_property
    def _known_added_ids(self) -> dict[str, int] | None:
        """Given these, a BPE tokenizer's facts need no loading of its model, which takes up to a second."""
        return self._parsed.added_ids if self._parsed.is_bpe else None

    @cached_property
    def _framing(self) -> tuple[Engine, int]:
        """An engine that applies the template, and the id that it gives the separator."""
        if (added := self._known_added_ids) is None:
            return self._joining, self._separator_id
        separator_id = max([self._parsed.largest_id, *added.values()]) + 1
        model = {"type": "WordLevel", "vocab": added | {SEPARATOR: separator_id}, "unk_token": SEPARATOR}
        kept = {
            key: value for key, value in self._parsed.outline.items() if key in ("version", "post_processor")
        }
        return Engine(self.name, json.dumps(kept | {"model": model}).encode()), separator_id

    @cached_property
    def _naming(self) -> Any:
        """For decoding. It is the tokenizer already loaded, unless its separator shadows an id."""
        if self._parsed.is_bpe:
            model = self._parsed.model | {"vocab": self._parsed.vocab, "merges": []}
            return Engine(self.name, json.dumps(self._parsed.outline | {"model": model}).encode()).tokenizer
        return (self._joining if self._separator_id >= self.facts.size else self._plain).tokenizer

    def _id_of(self, token: str) -> int | None:
        if (added := self._known_added_ids) is None:
            return self._joining.tokenizer.token_to_id(token)  # type: ignore[no-any-return]
        return added.get(token, self._parsed.vocab.get(token))

    @cached_property
    def _shortcut(self) -> BareWordPiece | None:
        return shortcut_for(self.name, self.definition, self._parsed, self._joining)

    @cached_property
    def route(self) -> Route:
        reason = "its normalizer or pre-tokenizer looks beyond a word"
        if self._parsed.is_bpe:
            has_gigatoken = bool(gigatoken_version(self.definition))
            try:
                steps = steps_of(
                    self.name,
                    self._parsed,
                    splits_specials=self._splits_specials,
                    has_gigatoken=has_gigatoken,
                )
                return BpeRoute(steps, self.encode)
            except UnsupportedError as error:
                reason = str(error)
        return ByRule(rule, self.encode) if (rule := self._rule()) else WholeTexts(self.encode, reason)

    def _rule(self) -> CutRule | None:
        """A subclass may restrict it."""
        return self._parsed.cut_rule()

    @property
    def special_ids(self) -> set[int]:
        added = (token["content"] for token in self._parsed.added_tokens if token.get("special"))
        return {found for found in map(self._id_of, added) if found is not None}

    @cached_property
    def pair_template(self) -> PairTemplate:
        engine, separator_id = self._framing
        ids, types = engine.pair(SEPARATOR, SEPARATOR)
        first, second = (place for place, each in enumerate(ids) if each == separator_id)
        return PairTemplate(ids[:first], ids[first + 1 : second], ids[second + 1 :], types)

    @property
    def marking(self) -> tuple[str, bool]:
        return self._parsed.model.get("continuing_subword_prefix") or "", self._parsed.keeps_spaces

    def as_words(self, tokens: Ragged) -> Ragged:
        if not self._parsed.keeps_spaces:
            return tokens
        return Ragged.of_strings(each if each[:1] in ("", " ") else " " + each for each in tokens.decode())

    def encode(self, texts: Ragged) -> Ragged:
        with self._loading:
            self._texts_seen += len(texts)
            shortcut = self._shortcut if self._texts_seen > WORTH_A_SHORTCUT else None
        if shortcut is None:
            return self._encode_in_full(texts)
        is_simple = shortcut.accepts(texts)
        simple, others = np.flatnonzero(is_simple), np.flatnonzero(~is_simple)
        places = np.empty(len(texts), np.int32)
        places[np.concatenate([simple, others])] = np.arange(len(texts))
        parts = [shortcut.encode(texts.take(simple)), self._encode_in_full(texts.take(others))]
        return Ragged.concat(parts).take(places)

    def _encode_in_full(self, texts: Ragged) -> Ragged:
        return Ragged.concat([self._encode_part(part) for part in texts.parts(PART_BYTES)])

    def _encode_part(self, texts: Ragged) -> Ragged:
        if not self._parsed.marks_first_word:
            with self._loading:  # Else each thread might load the model for itself.
                joining, separator_id = self._joining, self._separator_id
            rows = split_after(joining.ids(joined(texts, SEPARATOR)), separator_id)
            if len(rows) == len(texts):  # Else a text had the separator in it.
                return rows
        with self._loading:
            plain = self._plain
        return Ragged.of_ids([plain.ids(text).tolist() for text in texts.decode()])

    def decode(self, ids: list[int]) -> str:
        return str(self._naming.decode(ids, skip_special_tokens=False))

    def _tokens(self) -> list[str]:
        return [token or "" for token in map(self._naming.id_to_token, range(self.facts.size))]

    def _first_of(self, *tokens: Any) -> list[int]:
        """The id of the first of these that the vocabulary has, if any."""
        ids = (self._id_of(each) for each in tokens if each and isinstance(each, str))
        return [found for found in ids if found is not None][:1]

    def _target_roles(self, start: list[int], end: list[int]) -> dict[str, list[int]]:
        """A translation target's template: as a tokenizer object gave it, or inferred from `tgt_lang`."""
        source, target = self.config.get("src_lang"), self.config.get("tgt_lang")
        if "target" in self.config:
            start, end = self.config["target"]
        elif not target or target == source:
            return {}
        elif (old := self._first_of(source)) and old[0] in start + end and (new := self._first_of(target)):
            start, end = ([new[0] if each == old[0] else each for each in ids] for ids in (start, end))
        else:
            start, end = [], []
        return {"target start": start, "target end": end}

    @cached_property
    def facts(self) -> Facts:
        (engine, separator_id), parsed = self._framing, self._parsed
        around = engine.ids(SEPARATOR, template=True).tolist()
        middle = around.index(separator_id)
        roles = {"start": around[:middle], "end": around[middle + 1 :]}
        for role, usual in _USUAL_TOKENS.items():
            roles[role] = self._first_of(self.config.get(f"{role}_token"), parsed.named_token(role), *usual)
        roles["pad"] = roles["pad"] or roles["eos"]
        roles["ending"] = self._first_of(
            self.config.get("eos_token"), self.config.get("ending"), *_USUAL_ENDINGS
        )
        roles |= self._target_roles(roles["start"], roles["end"])
        added = {*engine.added_ids, *(self._known_added_ids or {}).values()} - {separator_id}
        return Facts(max(parsed.largest_id, *added, *around[:middle], *roles["end"], 0) + 1, roles)

    def _options(self) -> dict[str, Any]:
        options = {"library tokenizers": library().__version__, "split_special_tokens": self._splits_specials}
        version = gigatoken_version(self.definition)
        return options | {"library gigatoken": version} if version else options
