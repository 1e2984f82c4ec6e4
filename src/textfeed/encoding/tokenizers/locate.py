"""Finds a pretrained tokenizer in a file, a folder, a Hub repository or a live object."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from textfeed._base.extras import require
from textfeed._base.overwriting import read_input
from textfeed.encoding.tokenizers import bert_files
from textfeed.encoding.tokenizers.hub import Repository, only_match
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.sentencepiece import SentencePiece
from textfeed.encoding.vocab import read_text
from textfeed.errors import DataError, MissingFileError, UsageError

_FILE_NAMES = (
    "tokenizer.json", "vocab.txt", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model",
    "tekken.json", "tiktoken.model", "original/tokenizer.model", "*.tiktoken",
)  # fmt: skip
_CONFIG = "tokenizer_config.json"
_CONFIG_KEYS = (
    "pad_token", "unk_token", "eos_token", "bos_token", "split_special_tokens", "truncation_side",
    "model_input_names", "src_lang", "tgt_lang",
)  # fmt: skip
_CHAT_TEMPLATE, _TOKEN_MAP = "chat_template.jinja", "special_tokens_map.json"

# How a tiktoken file begins, and what a tekken.json has near its beginning.
_RANK_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[A-Za-z0-9+/=]{4})+[ \t]+\d+\s")
_TEKKEN_ENTRY = re.compile(rb'"token_bytes"\s*:\s*"')

Finder = Callable[[str], Path | None]


class Hints(NamedTuple):
    """The arguments of `Text` that say what some files leave unsaid."""

    lower: bool | None = None
    pattern: str | None = None
    specials: Mapping[str, int] | Iterable[str] = ()


def restore_pretrained(settings: dict[str, Any], definition: bytes) -> Pretrained:
    """The reverse of a pretrained tokenizer's `export`."""
    from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece

    classes = (HuggingFace, SentencePiece, OriginalWordPiece, OriginalSentencePiece)
    return {each.kind: each for each in classes}[settings["kind"]].restore(settings, definition)


def is_hub_id(name: str) -> bool:
    looks_like_file = name.endswith((".json", ".txt", ".model", ".tiktoken"))
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", name)) and not looks_like_file


def from_path(path: Path, hints: Hints) -> Pretrained:
    folder = path if path.is_dir() else path.parent
    find = partial(only_match, folder)
    tokenizer = _from_files(path.name, None if path.is_dir() else path, find, hints)
    if isinstance(tokenizer, HuggingFace):
        tokenizer.config["chat"] = _read_chat_settings(find, tokenizer)
    return tokenizer


def from_hub(name: str, hints: Hints) -> Pretrained:
    hub = Repository(name)
    try:
        tokenizer = _from_files(name, None, hub.find, hints)
    except MissingFileError as error:
        raise MissingFileError(
            f"{error}. The Hub's client says: {hub.problems[0]}" if hub.problems else str(error)
        ) from None
    tokenizer.config["hub"] = f"{hub.repository}@{hub.revision}"
    return tokenizer


def chat_settings(tokenizer: Pretrained) -> dict[str, Any]:
    """The chat `template`, its `file`, and the special `tokens`. A Hub tokenizer fetches them on demand."""
    if "hub" in tokenizer.config:
        return _read_chat_settings(Repository(tokenizer.config["hub"]).find, tokenizer)
    return tokenizer.config.get("chat") or _chat_settings(None, "", tokenizer.config.get("own tokens", {}))


def for_conversations(tokenizer: HuggingFace) -> HuggingFace:
    """Tekken takes a special token in a text for plain characters, but a chat template means the token."""
    if "own tokens" not in tokenizer.config or not tokenizer.config["split_special_tokens"]:
        return tokenizer
    return HuggingFace(
        tokenizer.name, tokenizer.definition, tokenizer.config | {"split_special_tokens": False}
    )


def _read_chat_settings(find: Finder, tokenizer: Pretrained) -> dict[str, Any]:
    config = tokenizer.config.get("own tokens", {}) | _read_object(find(_CONFIG))
    if "added_tokens_decoder" not in config:  # The older layout, in which transformers prefers this file.
        config |= _read_object(find(_TOKEN_MAP))
    if path := find(_CHAT_TEMPLATE):
        return _chat_settings(read_text(path), _CHAT_TEMPLATE, config)
    return _chat_settings(config.get("chat_template"), f"the chat_template in {_CONFIG}", config)


def _chat_settings(template: Any, file: str, config: dict[str, Any]) -> dict[str, Any]:
    if isinstance(template, list):
        template = {each.get("name"): each.get("template") for each in template if isinstance(each, dict)}
    if isinstance(template, dict):
        template = template.get("default")
    named = {key: _content(value) for key, value in config.items() if key.endswith("_token")}
    tokens = {key: value for key, value in named.items() if isinstance(value, str | None)}
    return {"template": template if isinstance(template, str) else None, "file": file, "tokens": tokens}


def _from_files(name: str, path: Path | None, find: Finder, hints: Hints) -> Pretrained:
    path = path or next(filter(None, map(find, _FILE_NAMES)), None)
    if path is None:
        raise MissingFileError(f"found none of {', '.join(_FILE_NAMES)} in {name}")
    content = read_input(path)
    if path.suffix == ".tiktoken" or (_RANK_LINE.match(content) and b"==" in content):
        from textfeed.encoding.tokenizers.ranks import tiktoken_files

        settings = _read_object(find(_CONFIG))
        return _of_ranks(
            name, *tiktoken_files.from_file(path, content, hints.pattern, hints.specials, settings), settings
        )
    refuse_tiktoken_hints(path.name, hints)
    if path.suffix not in (".json", ".txt"):
        return SentencePiece(name, content, {})
    settings = _read_object(find(_CONFIG))
    if path.suffix == ".json" and _TEKKEN_ENTRY.search(content, 0, 1 << 20):
        from textfeed.encoding.tokenizers.ranks import tekken

        return _of_ranks(
            name, tekken.from_file(str(path), content), tekken.TOKENS, settings | tekken.SETTINGS
        )
    if path.suffix == ".json":
        definition = bert_files.with_settings(content, settings)
    else:
        settings |= {} if hints.lower is None else {"do_lower_case": hints.lower}
        definition = bert_files.from_vocab(path, settings, _read_object(find("added_tokens.json")))
    config = _config_of(settings.get)
    if path.suffix == ".json" and not config["eos_token"]:  # The older layout names it in another file.
        config["ending"] = _content(_read_object(find(_TOKEN_MAP)).get("eos_token"))
    return HuggingFace(name, definition, config)


def _of_ranks(name: str, definition: bytes, tokens: dict[str, Any], settings: dict[str, Any]) -> Pretrained:
    """`tokens` are the `bos_token` and its kin that the file implies, where `settings` name no others."""
    config = _config_of(lambda key: settings.get(key) or tokens.get(key))
    return HuggingFace(name, definition, config | {"own tokens": tokens})


def refuse_tiktoken_hints(name: str, hints: Hints) -> None:
    if hints.pattern is not None:
        raise UsageError(f"pattern= is for a tiktoken file, which {name} is not")
    if hints.specials:
        raise UsageError("specials= cannot change a vocabulary that is given or pretrained")


def from_encoding_name(name: Any) -> Pretrained | None:
    """One of OpenAI's encodings, which tiktoken downloads and caches."""
    from textfeed.encoding.tokenizers.ranks.encodings import OPENAI

    if name not in OPENAI:
        return None
    tiktoken = require("tiktoken", f"The encoding {name}")
    try:
        return from_object(tiktoken.get_encoding(name))
    except OSError as error:
        raise MissingFileError(
            f"tiktoken could not download {name}; give its file instead. {error}"
        ) from None


def _read_object(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)).items()) if path else {}
    except (ValueError, AttributeError) as error:
        raise DataError(f"{path} is not a tokenizer's configuration: {error}") from None


def _config_of(get: Callable[[str], Any]) -> dict[str, Any]:
    return {key: _content(get(key)) for key in _CONFIG_KEYS}


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def from_object(given: Any) -> Pretrained | None:
    """A snapshot of a tokenizer of transformers, tokenizers, sentencepiece or tiktoken; else None."""
    if isinstance(given, Pretrained):
        return given
    libraries = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    name = getattr(given, "name_or_path", "") or type(given).__name__
    if "transformers" in libraries:
        if not hasattr(given, "backend_tokenizer"):
            raise UsageError(
                f"{name} has no tokenizers backend. Use Text(tokenizer.tokenize, vocab=tokenizer.get_vocab())"
            )
        config = _config_of(lambda key: getattr(given, key, None))
        tokens = {"bos_token": None, "eos_token": None} | given.special_tokens_map
        config["chat"] = _chat_settings(given.chat_template, "the chat_template", tokens)
        definition = _definition_of(given.backend_tokenizer)
        config |= {"target": _target_template(given)} if config["tgt_lang"] else {}
        return HuggingFace(Path(name).name, definition, config)
    if "tokenizers" in libraries:
        splits = getattr(given, "encode_special_tokens", False)
        return HuggingFace(name, _definition_of(given), {"split_special_tokens": splits})
    if "sentencepiece" in libraries:
        if getattr(given, "_enable_sampling", False) or getattr(given, "_reverse", False):
            raise UsageError("a SentencePiece processor that samples or reverses cannot be used")
        config = {option: getattr(given, f"_{option}", False) for option in ("add_bos", "add_eos")}
        return SentencePiece(name, given.serialized_model_proto(), config)
    if "tiktoken" in libraries:
        from textfeed.encoding.tokenizers.ranks import tiktoken_files

        return _of_ranks(given.name, *tiktoken_files.from_encoding(given), {})
    return None


def _target_template(tokenizer: Any) -> list[list[int]]:
    """The ids that it puts before and after a `text_target=`."""
    encoded = tokenizer(text_target="a", return_special_tokens_mask=True)
    ids, is_special = encoded["input_ids"], encoded["special_tokens_mask"]
    return [ids[: is_special.index(0)], ids[len(ids) - is_special[::-1].index(0) :]]


def _definition_of(tokenizer: Any) -> bytes:
    import orjson

    try:
        # In tokenizers 1.x, a compiled tokenizer has no `to_str`, but its pickle holds the definition.
        content = orjson.loads(
            tokenizer.to_str() if hasattr(tokenizer, "to_str") else tokenizer.__reduce__()[1][0]
        )
    except Exception as error:
        raise UsageError(f"this tokenizer has no definition to store ({error}); pass a function") from None
    # transformers leaves the settings of its latest call here.
    return orjson.dumps(content | {"padding": None, "truncation": None}, option=orjson.OPT_SORT_KEYS)
