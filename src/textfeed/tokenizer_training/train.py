"""`train_tokenizer`: two cached builds, for the counts and for the vocabulary, and then the folder."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from textfeed._base.extras import installed_version
from textfeed._base.files import Place, StorageOptions, place_of, write_whole
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import inputs_of, refuse_inputs
from textfeed._base.ragged import Ragged
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import DataError, UsageError, check_choice, check_count, show
from textfeed.storage.build.jobs import Job
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows
from textfeed.tokenizer_training.bpe import ByteLevelBPE
from textfeed.tokenizer_training.counting import CountPieces, count_words
from textfeed.tokenizer_training.kind import Kind
from textfeed.tokenizer_training.trainer import PURPOSE
from textfeed.tokenizer_training.unigram import Unigram
from textfeed.tokenizer_training.wordpiece import WordPiece

KINDS: dict[str, type[Kind]] = {"bpe": ByteLevelBPE, "wordpiece": WordPiece, "unigram": Unigram}
# Part of the cache key. Raise it when the same words and options give another tokenizer.
_TRAINING_VERSION = 2
_DEFINITION, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_DEFAULT_BUILD = Build()


def train_tokenizer(
    dataset: Dataset,
    columns: str | Sequence[str] = "text",
    *,
    kind: Literal["bpe", "wordpiece", "unigram"] = "bpe",
    vocab_size: int = 32_000,
    path: FilePath | None = None,
    specials: Iterable[str] = (),
    lower: bool = False,
    min_freq: int = 1,
    overwrite: bool = False,
    build: Build = _DEFAULT_BUILD,
    storage_options: StorageOptions = None,
) -> Text:
    """Train a subword tokenizer on a dataset, or find it in the cache. This needs `sentencepiece`.

    The same texts and options give the same tokenizer, whatever the number of workers.

    Args:
        dataset: The rows to learn from. To learn from several datasets, join them with `concat`.
        columns: One column or several, which hold texts, lists of texts or conversations.
        kind: `"bpe"` is byte-level BPE, as in GPT-2; `"wordpiece"` is as in BERT, and `"unigram"` as in T5.
        vocab_size: The number of tokens, special ones included. A small corpus may give fewer.
        path: A folder or URL to save the tokenizer in, for `Text` and transformers' `AutoTokenizer`.
        specials: More special tokens, such as those of a chat template. They follow the kind's usual ones.
        lower: Whether the tokenizer puts text in lower case. WordPiece then also strips accents.
        min_freq: Do not learn from words that occur less often.
        overwrite: Replace another tokenizer that is saved at `path`.
        build: Options for the build, such as the number of workers that count words.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Returns:
        The feature that encodes a column with the new tokenizer.

    Example:
        ```python
        data = textfeed.read("train.jsonl")
        text = textfeed.train_tokenizer(data, "text", vocab_size=400, path="tokenizer")
        print(data.encode(text=text)[0])
        ```
    """
    names = _checked_columns(dataset, columns)
    rules = KINDS[check_choice("kind", kind, tuple(KINDS))](_checked_specials(specials), bool(lower))
    size, min_freq = (
        check_count("vocab_size", vocab_size, least=1),
        check_count("min_freq", min_freq, least=1),
    )
    rules.check_size(size, alphabet=0 if kind == "wordpiece" else 256)
    if path is None and (overwrite or storage_options):
        raise UsageError("overwrite= and storage_options= apply to path=, which is not given")
    folder = None if path is None else place_of(path, storage_options)
    if isinstance(folder, Path) and folder.is_file():
        raise UsageError(f"{folder} is a file; a tokenizer is saved in a folder")
    library = installed_version("sentencepiece", PURPOSE)

    counted = dataset._prepared(CountPieces(names, rules), build)
    training = Dataset(_Training(counted.rows, rules, size, min_freq, library))
    here = Build(cache=build.cache, progress=build.progress)  # Training is one task, so no cluster helps it.
    files = {name: content.encode() for name, content in training._prepared(Job({}), here)[0].items()}

    if folder is not None:
        refuse_inputs([folder / name for name in files], inputs_of(dataset._origin()))
        _save(files, folder, overwrite)
    if isinstance(folder, Path):
        return Text(folder)
    with tempfile.TemporaryDirectory() as temporary:
        _save(files, Path(temporary, kind), overwrite=False)
        return Text(Path(temporary, kind))


def _checked_columns(dataset: object, columns: str | Sequence[str]) -> list[str]:
    if not isinstance(dataset, Dataset):
        raise UsageError(f"train_tokenizer takes a Dataset, from textfeed.read, not {show(dataset)}")
    names: list[Any] = list(dict.fromkeys(columns)) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"train_tokenizer takes a column's name or a list of names, not {show(columns)}")
    if encoded := [name for name in names if name in dataset.stored_features]:
        raise UsageError(f"the column {encoded[0]!r} is encoded; train on the dataset that has its texts")
    return names


def _checked_specials(specials: Iterable[str]) -> list[str]:
    tokens = [specials] if isinstance(specials, str) else list(specials)
    for token in tokens:
        if not isinstance(token, str) or len(token) < 2 or not token.isprintable():
            raise UsageError(
                f"a special token is a printable string of two or more characters, not {show(token)}"
            )
    return tokens


@dataclass(eq=False, repr=False)
class _Training:
    """A source, and its only chunk. Its one row is the tokenizer, with a column for each file."""

    counted: Rows
    kind: Kind
    vocab_size: int
    min_freq: int
    library: str

    @property
    def name(self) -> str:
        return f"the tokenizer of {self.counted.name}"

    @property
    def size(self) -> int:
        return self.counted.size

    def recipe(self) -> dict[str, Any]:
        kind = self.kind
        return {
            "content": self.counted.store.digest,
            "tokenizer": {"kind": type(kind).__name__, "specials": kind.specials, "lower": kind.lower},
            "vocab_size": self.vocab_size,
            "min_freq": self.min_freq,
            "training": _TRAINING_VERSION,
            "library sentencepiece": self.library,
        }

    def chunks(self, chunk_bytes: int) -> Iterator[_Training]:
        yield self

    def load(self) -> pa.Table:
        words = count_words(self.counted, self.kind, self.min_freq, self.vocab_size)
        if not len(words.counts):
            often = f" that occurs {self.min_freq:,} times" if self.min_freq > 1 else ""
            raise DataError(f"{self.counted.name} has no word{often} to train a tokenizer on")
        files = {
            _CONFIG: json.dumps(self.kind.config(), ensure_ascii=False, indent=2),
            _DEFINITION: json.dumps(self.kind.definition(words, self.vocab_size), ensure_ascii=False),
        }
        return pa.Table.from_arrays(
            [Ragged.of_strings([each]).as_strings() for each in files.values()], list(files)
        )

    def locate(self, row: int) -> str:
        return self.name


def _save(files: dict[str, bytes], folder: Place, overwrite: bool) -> None:
    """A folder that has this tokenizer already is left alone, with any settings that the user added."""
    saved = {
        name: (folder / name).read_bytes() for name in files if not overwrite and (folder / name).exists()
    }
    if saved.get(_DEFINITION) != files[_DEFINITION] and not saved.items() <= files.items():
        raise UsageError(f"{folder} holds another tokenizer; to replace it, pass overwrite=True")
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        if name not in saved:
            write_whole(folder / name, files[name])
