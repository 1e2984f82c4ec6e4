"""TF-NLP's tokenizers as a `Text`."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from textfeed.encoding.alignment import Align
from textfeed.encoding.text import Text
from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import DataError, MissingFileError, UsageError
from textfeed.identity.digests import FilePath
from textfeed.reading.remote import find_downloads, is_url

_START, _END = "[CLS]", "[SEP]"


def bert_text(
    vocab_file: FilePath | None = None,
    sp_model_file: FilePath | None = None,
    lower: bool = True,
    align: Align | None = None,
) -> Text:
    """The ids of TF-NLP's FullTokenizer or FullSentencePieceTokenizer. A file may be a URL."""
    if bool(vocab_file) == bool(sp_model_file):
        raise UsageError("give either vocab_file, for WordPiece, or sp_model_file, for SentencePiece")
    tokenizer: Pretrained
    with _local(os.fspath(vocab_file or sp_model_file or "")) as (name, path):
        if vocab_file:
            tokenizer = OriginalWordPiece.from_vocab(name, path, bool(lower))
        else:
            tokenizer = OriginalSentencePiece(name, path.read_bytes(), {"lower": bool(lower)})
    if missing := [token for token in (_START, _END) if tokenizer.vocab.id_of(token) is None]:
        raise DataError(f"{name} has no {' and no '.join(missing)}, which BERT's inputs need")
    return Text(tokenizer, start=_START, end=_END, align=align)


@contextlib.contextmanager
def _local(location: str) -> Iterator[tuple[str, Path]]:
    """A name for messages, and the file."""
    if is_url(location):
        download = find_downloads(location)[0]
        yield download.name, Path(download.local_path())
    elif (path := Path(location).expanduser()).is_file():
        yield location, path
    else:
        raise MissingFileError(f"no such file: {location}")
