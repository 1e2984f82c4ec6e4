"""Reads the `Steps` of a BPE tokenizer from its `tokenizer.json`, or says what they cannot express."""

from __future__ import annotations

import contextlib
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from textfeed.encoding.pretokenizing.added_tokens import NO_TOKEN, UNCERTAIN, AddedToken
from textfeed.encoding.pretokenizing.automaton import Split
from textfeed.encoding.pretokenizing.regex import UnsupportedError
from textfeed.encoding.pretokenizing.scanning import Scanner
from textfeed.encoding.tokenizers.bpe.alphabets import SPACE_MARK, Alphabet
from textfeed.encoding.tokenizers.bpe.gigatoken import PatternsAndMerges
from textfeed.encoding.tokenizers.bpe.merging import Merging
from textfeed.encoding.tokenizers.bpe.route import LeadingSpace, Marker, Steps
from textfeed.encoding.tokenizers.definitions import Definition, Step, prepending, regex_of
from textfeed.encoding.tokenizers.engine import BYTE_LEVEL_PATTERN

_MARKS_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
_PREPENDS_MARK = {"type": "Prepend", "prepend": SPACE_MARK}
_BY_SCHEME: dict[str, LeadingSpace] = {"always": "if missing", "first": "first if missing", "never": "none"}


class _Reading:
    """Follows the normalizers and pre-tokenizers in order.

    The kernels keep a space as a space, also where the tokenizer turns it into its mark.
    """

    def __init__(self, definition: Definition) -> None:
        self.composes = self.splits_digits = self.is_byte_level = False
        self.marker: Marker = "none"
        self.leading_space: LeadingSpace = "none"
        self.splits: list[Split] = []
        for step in definition.normalizers:
            self._normalizer(step)
        for step in definition.splitters:
            if self.is_byte_level:
                raise UnsupportedError("it splits after turning text into bytes")
            self._splitter(step)
        self.is_byte_level |= bool(definition.model.get("byte_level"))
        if self.is_byte_level == self.marks_spaces:
            raise UnsupportedError("it neither is byte-level nor marks spaces")

    @property
    def marks_spaces(self) -> bool:
        return self.marker != "none"

    def as_searched(self, token: Step) -> str:
        """The library looks for a normalized token as the normalizer would write it."""
        content: str = token["content"]
        if not token.get("normalized"):
            return content
        if self.composes and not unicodedata.is_normalized("NFC", content):
            raise UnsupportedError("its normalizer changes its added tokens")
        if self.marker != "normalizer" or not content:
            return content
        return " " * (self.leading_space == "always") + content.replace(SPACE_MARK, " ")

    def _normalizer(self, step: Step) -> None:
        if step["type"] == "NFC":
            self.composes = True
        elif step == _MARKS_SPACES:
            self.marker = "normalizer"
        elif step == _PREPENDS_MARK and self.leading_space == "none":
            self.leading_space = "always"
        else:
            raise UnsupportedError(f"it has the normalizer {step['type']}")
        if self.composes and (self.marks_spaces or self.leading_space != "none"):
            raise UnsupportedError("it both marks spaces and applies NFC")

    def _splitter(self, step: Step) -> None:
        match step["type"]:
            case "PrefixSpace":
                self._lead("if missing")
            case "ByteLevel":
                self._lead("if missing" if step.get("add_prefix_space", True) else "none")
                self.splits += [Split(BYTE_LEVEL_PATTERN)] * step.get("use_regex", True)
                self.is_byte_level = True
            case "Metaspace" if (
                step["replacement"] == SPACE_MARK and step.get("whitespace_match") != "any_unicode"
            ):
                if self.splits:
                    raise UnsupportedError("it marks spaces after splitting")
                self._lead(_BY_SCHEME[prepending(step)])
                self.marker = "pre-tokenizer" if self.marker == "none" else self.marker
                if "whitespace_match" not in step and step.get("split", True):
                    self.splits.append(Split("[ ][^ ]*"))
            case "Digits":
                self.splits.append(Split(r"\p{N}" if step.get("individual_digits") else r"\p{N}+"))
                self.splits_digits = True
            case "Split":
                self._split(step)
            case kind:
                raise UnsupportedError(f"it has the pre-tokenizer {kind}")

    def _lead(self, which: LeadingSpace) -> None:
        if which != "none":
            if self.splits or self.leading_space != "none":
                raise UnsupportedError("it puts a space before each part of a text")
            self.leading_space = which

    def _split(self, step: Step) -> None:
        behavior, literal = (
            (step.get("behavior", "Isolated"), bool(step.get("invert"))),
            step["pattern"].get("String"),
        )
        if self.marks_spaces and literal == " " and not behavior[1]:
            return  # No space is left to split at.
        if self.marks_spaces and literal == SPACE_MARK and behavior == ("MergedWithNext", False):
            self.splits.append(Split("[ ][^ ]*"))
        elif (
            self.marks_spaces
            or literal is not None
            or behavior not in (("Isolated", False), ("Removed", True))
        ):
            raise UnsupportedError("it has an unusual Split step")
        else:
            self.splits.append(Split(regex_of(step) or "", keeps_gaps=behavior[0] == "Isolated"))


def steps_of(name: str, definition: Definition, *, splits_specials: bool, has_gigatoken: bool) -> Steps:
    """Raises `UnsupportedError` for a tokenizer that `BpeRoute` cannot run."""
    model = definition.model
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise UnsupportedError("its tokens mark where words go on or end")
    if definition.added_ids is None:
        raise UnsupportedError("the ids of its added tokens have gaps")
    read = _Reading(definition)
    if read.leading_space == "always" and read.marker != "normalizer":
        raise UnsupportedError("it puts a mark before each text")
    alphabet = Alphabet(definition.vocab, read.is_byte_level, bool(model.get("byte_fallback")))
    patterns = " ".join(split.pattern.source for split in read.splits).casefold()

    def is_covered(character: str) -> bool:
        # Ignoring case, "ß" matches "ss".
        is_folded = len(folded := character.casefold()) > 1 and folded in patterns
        # Digits has Unicode tables of its own, which may know other numerals than the patterns do.
        may_be_new = (
            read.splits_digits
            and "\U00010000" <= character < "\U0001f000"
            and unicodedata.category(character) in ("Cn", "Nd", "Nl", "No")
            and unicodedata.ucd_3_2_0.category(character) == "Cn"
        )
        return alphabet.has(character) and not is_folded and not may_be_new

    def direct(scanner: Scanner) -> PatternsAndMerges | None:
        # Each pattern that gigatoken knows matches every character, unless it is one of several.
        if len(read.splits) == 1 or all(split.keeps_gaps for split in read.splits):
            with contextlib.suppress(ValueError, RuntimeError):
                return PatternsAndMerges(definition, [split.pattern.source for split in read.splits], scanner)
        return None

    merges = Merging(name, definition, has_gigatoken, alphabet)
    added = list(_added_tokens(definition, read, splits_specials))
    ids = np.fromiter(definition.vocab.values(), np.int32) if model.get("ignore_merges") else None
    return Steps(
        tokens=alphabet.texts_of_tokens(),
        merge=merges.apply,
        merge_few=merges.apply_to_few,
        library=merges.library,
        is_covered=is_covered,
        direct=direct
        if has_gigatoken and read.is_byte_level and alphabet.has_every_byte and read.splits
        else None,
        whole_ids=ids,
        raw_tokens=[token for token, is_normalized in added if not is_normalized],
        composes=read.composes,
        normalized_tokens=[token for token, is_normalized in added if is_normalized],
        marker=read.marker,
        leading_space=read.leading_space,
        splits=read.splits,
    )


def _added_tokens(
    definition: Definition, read: _Reading, splits_specials: bool
) -> Iterator[tuple[AddedToken, bool]]:
    """Each token as it appears in the text by then, and whether it is looked for after normalizing."""
    contents = list(map(read.as_searched, definition.added_tokens))
    flags = [bool(each.get("normalized")) for each in definition.added_tokens]
    uses = Counter(zip(contents, flags, strict=True))
    begins_with_space = any(each["content"][:1].isspace() for each in definition.added_tokens)
    for each, content, is_normalized in zip(definition.added_tokens, contents, flags, strict=True):
        token = AddedToken(content, each["id"], bool(each.get("lstrip")), bool(each.get("rstrip")))
        is_uncertain = (
            each.get("single_word")
            or each.get("control")
            or uses[content, is_normalized] > 1
            or (token.rstrip and begins_with_space)
            # It would strip no marks, and the kernels cannot tell them from spaces.
            or (is_normalized and read.marker == "normalizer" and (token.lstrip or token.rstrip))
        )
        is_text = splits_specials and each.get("special")
        yield (
            token._replace(id=UNCERTAIN if is_uncertain else NO_TOKEN if is_text else token.id),
            is_normalized,
        )
