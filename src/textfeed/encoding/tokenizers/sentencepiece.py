"""A SentencePiece model, run by the `sentencepiece` library.

It gets whole texts: its Unigram search adds up scores in single precision, so which of two equal
segmentations of a word wins can depend on the words before it.
"""

from functools import cached_property
from typing import Any

from textfeed._base.extras import installed_version, require
from textfeed._base.ragged import Ragged
from textfeed.encoding.tokenizers.pretrained import Facts, Pretrained
from textfeed.errors import DataError

_PURPOSE = "A SentencePiece model"
_PART_BYTES = 256 << 10


class SentencePiece(Pretrained):
    kind = "sentencepiece"

    @cached_property
    def _model(self) -> Any:
        try:
            model = require("sentencepiece", _PURPOSE).SentencePieceProcessor()
            model.load_from_serialized_proto(self.definition)
        except (RuntimeError, ValueError):
            raise DataError(f"{self.name} is no tokenizer.json, vocab.txt or SentencePiece model") from None
        return model

    def encode(self, texts: Ragged) -> Ragged:
        parts = (self._model.encode(part.decode(), num_threads=1) for part in texts.parts(_PART_BYTES))
        return Ragged.concat(list(map(Ragged.of_ids, parts)))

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
