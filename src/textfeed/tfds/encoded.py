"""The configs of `imdb_reviews` whose text comes as ids. TFDS dropped them, but many programs use them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import textfeed
from textfeed import catalog
from textfeed._base.files import write_whole
from textfeed._base.identity.digests import FilePath, digest_json
from textfeed.dataset import Dataset
from textfeed.storage.options import Build
from textfeed.tfds.builders import CatalogBuilder
from textfeed.tfds.chains import Chain
from textfeed.tfds.download import DownloadConfig, ProgressBars
from textfeed.tfds.features import FeaturesDict, Tensor
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Splits
from textfeed.tfds.text import ByteTextEncoder, SubwordTextEncoder

ENCODED_DATASET = "imdb_reviews"
# The size that each config's vocabulary aims at. Bytes need none.
VOCABULARY_SIZES = {"bytes": None, "subwords8k": 1 << 13, "subwords32k": 1 << 15}


class EncodedText(Tensor):
    """Text that comes as ids. Its `encoder` is None until a vocabulary could be learned."""

    def __init__(self, encoder: Callable[[], Any]) -> None:
        super().__init__(shape=(None,), dtype="int64")
        self._encoder = encoder

    @property
    def encoder(self) -> Any:
        return self._encoder()

    @property
    def vocab_size(self) -> int | None:
        return getattr(self.encoder, "vocab_size", None)

    def str2ints(self, str_value: str) -> list[int]:
        """The ids of a text.

        Args:
            str_value: The text.
        """
        return list(self.encoder.encode(str_value))

    def ints2str(self, int_values: Iterable[int]) -> str:
        """The text of some ids.

        Args:
            int_values: The ids, as a row has them.
        """
        return str(self.encoder.decode(int_values))

    def __repr__(self) -> str:
        return f"Text(shape=(None,), dtype=int64, encoder={self.encoder!r})"


class EncodedBuilder(CatalogBuilder):
    """The plain config's rows, encoded with a vocabulary that is learned from the training split."""

    def __init__(self, config: str, version: str | None, data_dir: FilePath | None) -> None:
        super().__init__(catalog.resolve(f"{ENCODED_DATASET}:{version or '*.*.*'}"), data_dir)
        self._size = VOCABULARY_SIZES[config]
        units = "bytes" if self._size is None else f"about {self._size:,} subwords"
        self.builder_config = BuilderConfig(config, description=f"The text as the ids of {units}.")

    def _info(self) -> DatasetInfo:
        info = super()._info()
        text = EncodedText(lambda: self._encoder if self._prepared or self._size is None else None)
        info.features = FeaturesDict({**info.features, "text": text})
        return info

    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        vars(self).pop("_encoder", None)
        return super()._prepare(config, may_download)

    @cached_property
    def _encoder(self) -> ByteTextEncoder | SubwordTextEncoder:
        if self._size is None:
            return ByteTextEncoder()
        train = self._open(may_download=False).split("train")
        key = digest_json([textfeed.__version__, train.rows.recipe(), self._size])
        path = Path(self.data_dir) / "subwords" / f"{key}.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            return SubwordTextEncoder(json.loads(path.read_bytes()))
        encoder = SubwordTextEncoder.build_from_corpus(Chain.of(train, "text"), self._size)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps(encoder.subwords).encode())
        return encoder

    def _rows(self, prepared: Splits, spec: catalog.SplitSpec) -> Dataset:
        build = Build(cache=self.data_dir, progress=ProgressBars.shown)
        return prepared.split(spec).encode({"text": self._encoder.feature}, build)
