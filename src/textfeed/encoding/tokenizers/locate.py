"""Finds a pretrained tokenizer in a file, a folder, a Hub repository or a live object."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textfeed._base.overwriting import read_input
from textfeed._base.remote.attempts import GATED_ADVICE
from textfeed.encoding.tokenizers import bert_files
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.sentencepiece import SentencePiece
from textfeed.encoding.vocab import read_text
from textfeed.errors import DataError, MissingFileError, UsageError

_FILE_NAMES = ("tokenizer.json", "vocab.txt", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
_CONFIG = "tokenizer_config.json"
_CONFIG_KEYS = (
    "pad_token", "unk_token", "eos_token", "bos_token", "split_special_tokens", "truncation_side",
    "model_input_names", "src_lang", "tgt_lang",
)  # fmt: skip
_CHAT_TEMPLATE, _TOKEN_MAP = "chat_template.jinja", "special_tokens_map.json"

Finder = Callable[[str], Path | None]


def restore_pretrained(settings: dict[str, Any], definition: bytes) -> Pretrained:
    """The reverse of a pretrained tokenizer's `export`."""
    from textfeed.encoding.tokenizers.original_bert import OriginalSentencePiece, OriginalWordPiece

    classes = (HuggingFace, SentencePiece, OriginalWordPiece, OriginalSentencePiece)
    return {each.kind: each for each in classes}[settings["kind"]].restore(settings, definition)


def is_hub_id(name: str) -> bool:
    looks_like_file = name.endswith((".json", ".txt", ".model"))
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", name)) and not looks_like_file


def from_path(path: Path, lower: bool | None) -> Pretrained:
    folder = path if path.is_dir() else path.parent

    def find(name: str) -> Path | None:
        return folder / name if (folder / name).is_file() else None

    tokenizer = _from_files(path.name, None if path.is_dir() else path, find, lower)
    if isinstance(tokenizer, HuggingFace):
        tokenizer.config["chat"] = _read_chat_settings(find)
    return tokenizer


class _Repository:
    def __init__(self, name: str) -> None:
        self._name = name
        self.repository, _, self.revision = name.partition("@")
        self.problems: list[Exception] = []

    def find(self, file_name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            path = Path(hf_hub_download(self.repository, file_name, revision=self.revision or None))
        except errors.EntryNotFoundError as error:
            self.problems.append(error)
            return None
        except errors.GatedRepoError:
            raise MissingFileError(f"{self._name} is gated on the Hub; {GATED_ADVICE}") from None
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise MissingFileError(
                f"{self._name} is no existing path, and the Hub refused it: {error}"
            ) from None
        self.revision = path.parent.name  # Pin the commit, so that all files match and load from the cache.
        return path


def from_hub(name: str, lower: bool | None) -> Pretrained:
    hub = _Repository(name)
    try:
        tokenizer = _from_files(name, None, hub.find, lower)
    except MissingFileError as error:
        raise MissingFileError(
            f"{error}. The Hub's client says: {hub.problems[0]}" if hub.problems else str(error)
        ) from None
    tokenizer.config["hub"] = f"{hub.repository}@{hub.revision}"
    return tokenizer


def chat_settings(tokenizer: Pretrained) -> dict[str, Any]:
    """The chat `template`, its `file`, and the special `tokens`. A Hub tokenizer fetches them on demand."""
    if "hub" in tokenizer.config:
        return _read_chat_settings(_Repository(tokenizer.config["hub"]).find)
    return tokenizer.config.get("chat") or _chat_settings(None, "", {})


def _read_chat_settings(find: Finder) -> dict[str, Any]:
    config = _read_object(find(_CONFIG))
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


def _from_files(name: str, path: Path | None, find: Finder, lower: bool | None) -> Pretrained:
    path = path or next(filter(None, map(find, _FILE_NAMES)), None)
    if path is None:
        raise MissingFileError(f"found none of {', '.join(_FILE_NAMES)} in {name}")
    if path.suffix not in (".json", ".txt"):
        return SentencePiece(name, read_input(path), {})
    settings = _read_object(find(_CONFIG))
    if path.suffix == ".json":
        definition = bert_files.with_settings(read_input(path), settings)
    else:
        settings |= {} if lower is None else {"do_lower_case": lower}
        definition = bert_files.from_vocab(path, settings, _read_object(find("added_tokens.json")))
    config = _config_of(settings.get)
    if path.suffix == ".json" and not config["eos_token"]:  # The older layout names it in another file.
        config["ending"] = _content(_read_object(find(_TOKEN_MAP)).get("eos_token"))
    return HuggingFace(name, definition, config)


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
    """A snapshot of a tokenizer of transformers, tokenizers or sentencepiece; None for anything else."""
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
