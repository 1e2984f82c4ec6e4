"""Reads Mistral's `tekken.json`. Its special tokens take the lowest ids, and the ranks follow them."""

import binascii
from typing import Any

from textfeed.encoding.tokenizers.ranks.conversion import ID_LIMIT, definition_of, remembered_definition
from textfeed.encoding.tokenizers.ranks.tiktoken_files import layout_for
from textfeed.errors import DataError

TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
# mistral-common never finds a special token in a text.
SETTINGS = {"split_special_tokens": True}
# Files up to this version list no special tokens, and have these.
_LAST_UNLISTED = 7
_UNLISTED_SPECIALS = (
    "<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]",
    "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]",
)  # fmt: skip


def from_file(name: str, content: bytes) -> bytes:
    def convert() -> bytes:
        import orjson

        try:
            tekken = orjson.loads(content.decode("utf-8-sig"))
            specials = _specials(tekken)
            ids = _ordinary_ids(tekken, first=len(specials))
            layout = layout_for(tekken["config"]["pattern"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(f"{name} is not a tekken.json: {cause}") from None
        return definition_of(
            name, ids, layout._replace(specials=specials, start="<s>" if "<s>" in specials else None)
        )

    return remembered_definition(content, "tekken", convert)


def _specials(tekken: dict[str, Any]) -> dict[str, int]:
    config, listed = tekken["config"], tekken.get("special_tokens")
    if listed is None and int(config["version"].removeprefix("v")) > _LAST_UNLISTED:
        raise KeyError("special_tokens")
    names = (
        dict(enumerate(_UNLISTED_SPECIALS))
        if listed is None
        else {each["rank"]: each["token_str"] for each in listed}
    )
    count = config["default_num_special_tokens"]
    if not count < ID_LIMIT or not all(0 <= number < count for number in names):
        raise ValueError(f"its special tokens do not fit its default_num_special_tokens of {count}")
    specials = {str(names.get(number, f"<SPECIAL_{number}>")): number for number in range(count)}
    if len(specials) != count:
        raise ValueError("it lists a special token twice")
    return specials


def _ordinary_ids(tekken: dict[str, Any], first: int) -> dict[bytes, int]:
    """The file has more ranks than the model has ids for."""
    count = tekken["config"]["default_vocab_size"] - first
    entries = tekken["vocab"][: max(count, 0)]
    ids = {
        binascii.a2b_base64(each["token_bytes"], strict_mode=True): first + each["rank"] for each in entries
    }
    if len(ids) != count or list(ids.values()) != list(range(first, first + count)):
        raise ValueError(
            f"its vocab does not begin with {count:,} different tokens in the order of their ranks"
        )
    return ids
