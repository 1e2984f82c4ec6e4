"""TF-NLP's tokenizers as a `Text`."""

from pathlib import Path

from textfeed._base.files import place_of
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import read_input
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.features.text import Text
from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import DataError, MissingFileError, UsageError

_START, _END = "[CLS]", "[SEP]"


def bert_text(
    vocab_file: FilePath | None = None,
    sp_model_file: FilePath | None = None,
    lower: bool = True,
    align: Align | None = None,
) -> Text:
    """A `Text` that gives the ids of TF-NLP's `FullTokenizer` or `FullSentencePieceTokenizer`.

    Args:
        vocab_file: The path or URL of a WordPiece vocabulary, with one token on each line.
        sp_model_file: The path or URL of a SentencePiece model, in place of `vocab_file`.
        lower: Whether to lower-case the text, as uncased models need.
        align: Also store where each token came from, as in `Text(align=)`.

    Raises:
        DataError: The vocabulary lacks `[CLS]` or `[SEP]`.
    """
    if bool(vocab_file) == bool(sp_model_file):
        raise UsageError("give either vocab_file, for WordPiece, or sp_model_file, for SentencePiece")
    place = place_of(vocab_file or sp_model_file or "")
    if isinstance(place, Path) and not place.is_file():
        raise MissingFileError(f"no such file: {place}")
    tokenizer: Pretrained
    if vocab_file:
        tokenizer = OriginalWordPiece.from_vocab(place, bool(lower))
    else:
        tokenizer = OriginalSentencePiece(place.name, read_input(place), {"lower": bool(lower)})
    if missing := [token for token in (_START, _END) if tokenizer.vocab.id_of(token) is None]:
        raise DataError(f"{place} has no {' and no '.join(missing)}, which BERT's inputs need")
    return Text(tokenizer, start=_START, end=_END, align=align, lists=False)
