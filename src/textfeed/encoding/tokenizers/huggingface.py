"""A `tokenizer.json`, run by the `tokenizers` library, 0.x or 1.x."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.encoding.cutting import GRAPHIC, CutRule
from textfeed.encoding.strings import joined, made_of
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.pretrained import Facts, Pretrained
from textfeed.errors import DataError, UsageError
from textfeed.ragged import Ragged

# A call to the library costs several times more than a word does. So texts go in together, with this
# noncharacter between them as an added token: the library treats what lies between those apart.
_SEPARATOR = "\ufdd0"
_PART_BYTES = 16 << 10
_USUAL_TOKENS = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>"),
    "unk": ("[UNK]", "<unk>"),
    "eos": ("<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>", "[SEP]"),
}
_WORTH_GIGATOKEN_PIECES = 20_000


def _library() -> Any:
    import tokenizers

    return tokenizers


def _is_version_1() -> bool:
    return hasattr(_library().Tokenizer, "compile")


class _Engine:
    """The one place that knows both of the library's interfaces."""

    def __init__(self, owner: HuggingFace, *, with_separator: bool) -> None:
        try:
            tokenizer = _library().Tokenizer.from_str(owner.definition.decode("utf-8-sig"))
            if with_separator:
                tokenizer.add_tokens([_library().AddedToken(_SEPARATOR, normalized=False)])
            self._split_specials = bool(owner.config.get("split_special_tokens"))
            if _is_version_1():
                tokenizer.padding = tokenizer.truncation = None
                self.tokenizer = tokenizer.compile()
                self.added_ids = set(self.tokenizer.added_tokens)
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
                tokenizer.encode_special_tokens = self._split_specials
                self.tokenizer = tokenizer
                self.added_ids = set(tokenizer.get_added_tokens_decoder())
        except Exception as error:  # Version 0 raises nothing narrower.
            raise DataError(
                f"tokenizers {_library().__version__} cannot load {owner.name}: {error}"
            ) from None
        self.separator_id = self.tokenizer.token_to_id(_SEPARATOR)

    def ids(self, text: str, *, template: bool = False) -> NDArray[Any]:
        try:
            if _is_version_1():
                options = {"add_special_tokens": template, "encode_special_tokens": self._split_specials}
                return np.from_dlpack(self.tokenizer.encode(text, **options).ids_dlpack)
            (encoding,) = self.tokenizer.encode_batch_fast([text], add_special_tokens=template)
        except Exception as error:
            raise DataError(f"the tokenizer failed: {error}") from None
        return np.array(encoding.ids, np.int64)


class HuggingFace(Pretrained):
    kind = "tokenizers"

    def __init__(self, name: str, definition: bytes, config: dict[str, Any]) -> None:
        super().__init__(name, definition, config)
        self._loading = threading.Lock()

    @cached_property
    def _parsed(self) -> Definition:
        parsed = Definition.parse(self.definition, self.name)
        if parsed.model.get("dropout"):
            raise UsageError(f"{self.name} uses BPE dropout, so its ids are random and cannot be stored")
        return parsed

    @cached_property
    def _joining(self) -> _Engine:
        return _Engine(self, with_separator=True)

    @cached_property
    def _plain(self) -> _Engine:
        return _Engine(self, with_separator=False)

    @cached_property
    def rule(self) -> CutRule | None:
        return self._parsed.cut_rule()

    def encode(self, texts: Ragged) -> Ragged:
        if len(texts) < _WORTH_GIGATOKEN_PIECES or _is_version_1() or not self._parsed.is_plain_gpt2:
            return self._encode_by_library(texts)
        # Version 0 is six times slower on new words. gigatoken gets those that no Unicode table or added
        # token has a say in.
        special = {ord(token["content"][0]) for token in self._parsed.added_tokens}
        is_simple = made_of(texts, bytes(set(GRAPHIC + b" \n") - special))
        simple, others = np.flatnonzero(is_simple), np.flatnonzero(~is_simple)
        with self._loading:
            engine = self._gigatoken
        fast = (
            _encode_joined(texts.take(simple), engine.encode, self._joining.separator_id) if engine else None
        )
        if fast is None:
            return self._encode_by_library(texts)
        places = np.empty(len(texts), np.int32)
        places[np.concatenate([simple, others])] = np.arange(len(texts))
        return Ragged.concat([fast, self._encode_by_library(texts.take(others))]).take(places)

    @cached_property
    def _gigatoken(self) -> Any:
        try:
            import gigatoken

            return gigatoken.Tokenizer.from_json(self._joining.tokenizer.to_str())
        except (ImportError, ValueError, RuntimeError):  # It has no wheel here, or refuses the model.
            return None

    def _encode_by_library(self, texts: Ragged) -> Ragged:
        return Ragged.concat([self._encode_part(part) for part in texts.parts(_PART_BYTES)])

    def _encode_part(self, texts: Ragged) -> Ragged:
        together = None
        if not self._parsed.marks_first_word:
            together = _encode_joined(texts, self._joining.ids, self._joining.separator_id)
        if together is None:
            return Ragged.of_ids([self._plain.ids(text).tolist() for text in texts.decode()])
        return together

    def decode(self, ids: list[int]) -> str:
        return str(self._plain.tokenizer.decode(ids, skip_special_tokens=False))

    def _tokens(self) -> list[str]:
        return [self._plain.tokenizer.id_to_token(each) or "" for each in range(self.facts.size)]

    def _find_facts(self) -> Facts:
        engine, parsed = self._joining, self._parsed
        around = engine.ids(_SEPARATOR, template=True).tolist()
        middle = around.index(engine.separator_id)
        roles = {"start": around[:middle], "end": around[middle + 1 :]}
        for role, usual in _USUAL_TOKENS.items():
            names = (self.config.get(f"{role}_token"), parsed.named_token(role), *usual)
            ids = (engine.tokenizer.token_to_id(name) for name in names if name)
            roles[role] = [found for found in ids if found is not None][:1]
        roles["pad"] = roles["pad"] or roles["eos"]
        added = engine.added_ids - {engine.separator_id}
        return Facts(max(parsed.largest_id, *added, *around[:middle], *roles["end"], 0) + 1, roles)

    def _options(self) -> dict[str, Any]:
        splits = bool(self.config.get("split_special_tokens"))
        return {"library tokenizers": _library().__version__, "split_special_tokens": splits}


def _encode_joined(texts: Ragged, encode: Callable[[str], NDArray[Any]], separator_id: int) -> Ragged | None:
    """None if the separator's id also came from a text."""
    ids = encode(joined(texts, _SEPARATOR))
    is_separator = ids == separator_id
    ends = np.flatnonzero(is_separator)
    if len(ends) != len(texts):
        return None
    return Ragged(np.concatenate([[0], ends - np.arange(len(ends))]), ids[~is_separator].astype(np.int32))
