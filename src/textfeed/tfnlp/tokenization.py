"""TF-NLP's tokenizers: with its own interface, for one text at a time, and as a `Text`, for datasets."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Reversible
from pathlib import Path
from typing import Any

from textfeed._base.files import Place, place_of
from textfeed._base.identity.digests import FilePath
from textfeed._base.overwriting import read_input
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.features.text import Text
from textfeed.encoding.tokenizers import original_bert
from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.sentencepiece import load_model
from textfeed.encoding.tokenizers.word_models import Memo, wordpiece
from textfeed.encoding.vocab import read_text
from textfeed.errors import DataError, MissingFileError, UsageError, show

SPIECE_UNDERLINE = "▁"
_START, _END = "[CLS]", "[SEP]"
_RELEASED_CHECKPOINT = re.compile(
    r"(?<![\w-])(uncased|multilingual|chinese|cased|multi_cased)_L-\d+_H-\d+_A-\d+/bert_model\.ckpt"
)


def _existing(path: FilePath) -> Place:
    if isinstance(place := place_of(path), Path) and not place.is_file():
        raise MissingFileError(f"no such file: {place}")
    return place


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
    place = _existing(vocab_file or sp_model_file or "")
    tokenizer: Pretrained
    if vocab_file:
        tokenizer = OriginalWordPiece.from_vocab(place, bool(lower))
    else:
        tokenizer = OriginalSentencePiece(place.name, read_input(place), {"lower": bool(lower)})
    if missing := [token for token in (_START, _END) if tokenizer.vocab.id_of(token) is None]:
        raise DataError(f"{place} has no {' and no '.join(missing)}, which BERT's inputs need")
    return Text(tokenizer, start=_START, end=_END, align=align, lists=False)


def convert_to_unicode(text: str | bytes) -> str:
    """Bytes that are not UTF-8 are left out, as in the original."""
    if not isinstance(text, str | bytes):
        raise UsageError(f"a text is a str or bytes, not {show(text)}")
    return text.decode(errors="ignore") if isinstance(text, bytes) else text


def load_vocab(vocab_file: FilePath) -> OrderedDict[str, int]:
    lines = read_text(place_of(vocab_file)).removesuffix("\n").split("\n")
    return OrderedDict((line.strip(), number) for number, line in enumerate(lines))


def convert_by_vocab(vocab: Mapping[Any, Any], items: Iterable[Any]) -> list[Any]:
    return list(map(vocab.__getitem__, items))


def convert_tokens_to_ids(vocab: Mapping[str, int], tokens: Iterable[str]) -> list[int]:
    return convert_by_vocab(vocab, tokens)


def convert_ids_to_tokens(inv_vocab: Mapping[int, str], ids: Iterable[int]) -> list[str]:
    return convert_by_vocab(inv_vocab, ids)


def whitespace_tokenize(text: str) -> list[str]:
    return text.split()


printable_text = convert_to_unicode


def validate_case_matches_checkpoint(do_lower_case: bool, init_checkpoint: str | None) -> None:
    """Refuse a casing that contradicts the name of one of Google's BERT checkpoints."""
    if found := _RELEASED_CHECKPOINT.search(init_checkpoint or ""):
        needed = found[1] not in ("cased", "multi_cased")
        if bool(do_lower_case) != needed:
            raise UsageError(f"{init_checkpoint} was trained with do_lower_case={needed}; pass that")


class BasicTokenizer:
    """Splits a text into words, as BERT does before WordPiece.

    Args:
        do_lower_case: Whether to lower-case the text and remove its accents.
        split_on_punc: Whether each punctuation mark is a word of its own.
    """

    def __init__(self, do_lower_case: bool = True, split_on_punc: bool = True) -> None:
        self.do_lower_case, self.split_on_punc = do_lower_case, split_on_punc

    def tokenize(self, text: str | bytes) -> list[str]:
        return original_bert.spaced(convert_to_unicode(text), self.do_lower_case, self.split_on_punc).split()


class WordpieceTokenizer:
    """Splits words, which white space separates, into the pieces of a vocabulary.

    Args:
        vocab: The pieces, as `load_vocab` gives them.
        unk_token: Stands for a word that cannot be made of pieces.
        max_input_chars_per_word: A longer word becomes `unk_token`.
    """

    def __init__(
        self, vocab: Mapping[str, int], unk_token: str = "[UNK]", max_input_chars_per_word: int = 400
    ) -> None:
        self.vocab, self.unk_token, self.max_input_chars_per_word = vocab, unk_token, max_input_chars_per_word
        self._memo: tuple[object, Memo] | None = None

    def tokenize(self, text: str | bytes) -> list[str]:
        # Programs add tokens, or rename unused ones. Either changes the size or the newest key.
        newest = next(reversed(self.vocab), None) if isinstance(self.vocab, Reversible) else None
        options = self.unk_token, self.max_input_chars_per_word
        stamp = id(self.vocab), len(self.vocab), newest, options
        if self._memo is None or self._memo[0] != stamp:
            self._memo = stamp, Memo(wordpiece("the vocabulary", self.vocab, *options))
        return self._memo[1].tokens(convert_to_unicode(text).split())


class FullTokenizer:
    r"""BERT's tokenizer for one text at a time. For a whole dataset, `bert_text` is faster.

    `vocab` maps tokens to ids, and `inv_vocab` ids to tokens.

    Args:
        vocab_file: The path or URL of a WordPiece vocabulary, with one token on each line.
        do_lower_case: Whether to lower-case the text and remove its accents.
        split_on_punc: Whether each punctuation mark is a word of its own.

    Example:
        ```python
        from pathlib import Path

        from textfeed.tfnlp import tokenization

        Path("vocab.txt").write_text("[PAD]\n[UNK]\nsing\n##ing\n")
        tokenizer = tokenization.FullTokenizer("vocab.txt")
        assert tokenizer.tokenize("Singing!") == ["sing", "##ing", "[UNK]"]
        assert tokenizer.convert_tokens_to_ids(["sing"]) == [2]
        ```
    """

    def __init__(self, vocab_file: FilePath, do_lower_case: bool = True, split_on_punc: bool = True) -> None:
        self.vocab = load_vocab(vocab_file)
        self.inv_vocab = dict(zip(self.vocab.values(), self.vocab, strict=True))
        self.basic_tokenizer = BasicTokenizer(do_lower_case, split_on_punc)
        self.wordpiece_tokenizer = WordpieceTokenizer(self.vocab)

    def tokenize(self, text: str | bytes) -> list[str]:
        return self.wordpiece_tokenizer.tokenize(" ".join(self.basic_tokenizer.tokenize(text)))

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return convert_by_vocab(self.vocab, tokens)

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return convert_by_vocab(self.inv_vocab, ids)


def preprocess_text(inputs: str, remove_space: bool = True, lower: bool = False) -> str:
    """Prepare a text for ALBERT's SentencePiece model."""
    return original_bert.for_albert(inputs, lower, tidies=remove_space)


def encode_pieces(sp_model: Any, text: str | bytes, sample: bool = False) -> list[str]:
    """With `sample`, the split is drawn from the 64 best."""
    pieces = sp_model.SampleEncodeAsPieces(text, 64, 0.1) if sample else sp_model.EncodeAsPieces(text)
    parts = (original_bert.parts_of_piece(sp_model, convert_to_unicode(piece)) for piece in pieces)
    return [part for each in parts for part in each]


def encode_ids(sp_model: Any, text: str | bytes, sample: bool = False) -> list[int]:
    return list(map(sp_model.PieceToId, encode_pieces(sp_model, text, sample)))


class FullSentencePieceTokenizer:
    """ALBERT's tokenizer, with the methods of `FullTokenizer`. Its texts come from `preprocess_text`.

    Args:
        sp_model_file: The path or URL of a SentencePiece model.
    """

    def __init__(self, sp_model_file: FilePath) -> None:
        place = _existing(sp_model_file)
        self.sp_model = load_model(str(place), read_input(place))
        ids = range(len(self.sp_model))
        self.vocab = dict(zip(self.convert_ids_to_tokens(ids), ids, strict=True))

    def tokenize(self, text: str | bytes) -> list[str]:
        return encode_pieces(self.sp_model, text)

    def convert_tokens_to_ids(self, tokens: Iterable[str | bytes]) -> list[int]:
        return list(map(self.sp_model.PieceToId, map(convert_to_unicode, tokens)))

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return list(map(self.sp_model.IdToPiece, map(int, ids)))
