"""A SentencePiece model, run by the `sentencepiece` library."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from textfeed._base.extras import installed_version, require
from textfeed._base.ragged import Ragged
from textfeed.encoding.tokenizers.bpe.alphabets import SPACE_MARK, Alphabet
from textfeed.encoding.tokenizers.bpe.route import BpeRoute, Steps
from textfeed.encoding.tokenizers.pretrained import Facts, Pretrained
from textfeed.encoding.tokenizers.routes import Route, WholeTexts
from textfeed.errors import DataError

_PURPOSE = "A SentencePiece model"
_PART_BYTES = 256 << 10
# Field numbers of the model's protocol buffer, and of the two specifications in it.
_TRAINER, _NORMALIZER = 2, 3
_MODEL_TYPE, _BPE, _SPACE_IS_SUFFIX, _BYTE_FALLBACK = 3, 2, 24, 35
_CHARACTER_MAP, _ADDS_SPACE, _TIDIES_SPACES, _MARKS_SPACES = 2, 3, 4, 5
# Appended to a model, this overrides those fields, so that its normalizer only marks spaces.
_WITHOUT_NORMALIZING = bytes(
    [_NORMALIZER << 3 | 2, 6, _CHARACTER_MAP << 3 | 2, 0, _ADDS_SPACE << 3, 0, _TIDIES_SPACES << 3, 0]
)


class SentencePiece(Pretrained):
    kind = "sentencepiece"

    @cached_property
    def _model(self) -> Any:
        return load_model(self.name, self.definition)

    def encode(self, texts: Ragged) -> Ragged:
        return _encode(self._model, texts)

    @cached_property
    def route(self) -> Route:
        tokens, specifications = self._tokens(), dict[int, dict[int, int | bytes]]()
        for number, value in _fields(self.definition):
            if number in (_TRAINER, _NORMALIZER) and isinstance(value, bytes):
                specifications.setdefault(number, {}).update(_fields(value))
        trainer, normalizer = (specifications.get(each, {}) for each in (_TRAINER, _NORMALIZER))
        if trainer.get(_MODEL_TYPE) != _BPE or not normalizer.get(_MARKS_SPACES, True):
            # Unigram adds up scores in single precision, so which of two segmentations of a word wins can
            # depend on the words before it.
            return WholeTexts(self.encode, "the ids of a word can depend on the words before it")
        is_unchanged = not (
            normalizer.get(_CHARACTER_MAP)
            or normalizer.get(_TIDIES_SPACES, True)
            or trainer.get(_SPACE_IS_SUFFIX)
        )
        alphabet = Alphabet(dict.fromkeys(tokens), False, bool(trainer.get(_BYTE_FALLBACK)))
        steps = Steps(
            tokens=alphabet.texts_of_tokens(),
            merge=partial(_encode, load_model(self.name, self.definition + _WITHOUT_NORMALIZING)),
            library="sentencepiece",
            is_covered=alphabet.has,
            normalize=None if is_unchanged else self._normalized,
            marker="normalizer",
            leading_space="always" if is_unchanged and normalizer.get(_ADDS_SPACE, True) else "none",
        )
        return BpeRoute(steps, self.encode)

    def _normalized(self, texts: Ragged) -> Ragged:
        return Ragged.of_strings(
            self._model.normalize(each).replace(SPACE_MARK, " ") for each in texts.decode()
        )

    def decode(self, ids: list[int]) -> str:
        return str(self._model.decode(ids))

    @property
    def special_ids(self) -> set[int]:
        model = self._model
        return {each for each in range(len(model)) if model.is_control(each) or model.is_unknown(each)}

    def _tokens(self) -> list[str]:
        return list(self._model.id_to_piece(list(range(len(self._model)))))

    @cached_property
    def facts(self) -> Facts:
        model = self._model
        ids = {"pad": model.pad_id(), "unk": model.unk_id(), "eos": model.eos_id()}
        ids["ending"] = ids["eos"]
        ids["start"] = model.bos_id() if self.config.get("add_bos") else -1
        ids["end"] = model.eos_id() if self.config.get("add_eos") else -1
        return Facts(len(model), {role: [found] if found >= 0 else [] for role, found in ids.items()})

    def _options(self) -> dict[str, Any]:
        return {"library sentencepiece": installed_version("sentencepiece", _PURPOSE)}


def load_model(name: str, definition: bytes) -> Any:
    try:
        model = require("sentencepiece", _PURPOSE).SentencePieceProcessor()
        model.load_from_serialized_proto(definition)
    except (RuntimeError, ValueError):
        raise DataError(f"{name} is no tokenizer.json, vocab.txt or SentencePiece model") from None
    return model


def _encode(model: Any, texts: Ragged) -> Ragged:
    parts = (model.encode(part.decode(), num_threads=1) for part in texts.parts(_PART_BYTES))
    return Ragged.concat(list(map(Ragged.of_ids, parts)))


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The number and value of each field of a protocol buffer that the library has accepted."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte, position = message[position], position + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while position < len(message):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            yield number, varint()
        else:
            size = varint() if wire_type == 2 else 8 if wire_type == 1 else 4
            yield number, message[position : (position := position + size)]
