"""Finds the added tokens at which a rendering may be cut, so that its parts are tokenized apart.

The word cache keeps an added token together with the words on both sides. In a conversation that would
make a new piece, and so a call to the tokenizer, at every turn.
"""

import re

from textfeed.encoding.chat.marks import TAG
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.pretrained import Pretrained

_CONDITIONS = ("normalized", "lstrip", "rstrip", "single_word")


def control_tokens(tokenizer: Pretrained) -> frozenset[str]:
    """Those that the tokenizer always takes out of a text, before it tokenizes what lies between them."""
    definition = Definition.parse(tokenizer.definition, tokenizer.name)
    if definition.marks_first_word or tokenizer.config.get("split_special_tokens"):
        return frozenset()
    added = {token["content"]: token for token in definition.added_tokens}
    # Another added token could begin earlier or end later than a tag only if it has a bracket inside.
    tangled = [text for text in added if not re.fullmatch(TAG, text) or re.search(r"[<\[]", text[1:])]
    return frozenset(
        text
        for text, token in added.items()
        if re.fullmatch(TAG, text)
        and not any(map(token.get, _CONDITIONS))
        and not any(_may_overlap(other, text) for other in tangled if text[0] in other)
    )


def _may_overlap(other: str, tag: str) -> bool:
    return tag in other or any(tag.startswith(other[start:]) for start in range(1, len(other)))
