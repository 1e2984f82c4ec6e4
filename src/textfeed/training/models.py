"""transformers' BERT, built from `task.model.encoder` or loaded."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import transformers

from textfeed._base.files import place_of
from textfeed.errors import DamagedError, UsageError
from textfeed.training.experiments import EncoderConfig
from textfeed.training.model_dir import ModelDir

MODEL_FILES = r"config\.json|model.*\.safetensors(\.index\.json)?"
# TF-NLP's keys, and transformers' names for them. A loaded model must match in the keys of `_SHAPE`.
_SHAPE = {
    "vocab_size": "vocab_size",
    "hidden_size": "hidden_size",
    "num_layers": "num_hidden_layers",
    "num_attention_heads": "num_attention_heads",
    "hidden_activation": "hidden_act",
    "intermediate_size": "intermediate_size",
    "max_position_embeddings": "max_position_embeddings",
    "type_vocab_size": "type_vocab_size",
}
_TRAINING = {
    "dropout_rate": "hidden_dropout_prob",
    "attention_dropout_rate": "attention_probs_dropout_prob",
    "initializer_range": "initializer_range",
}
_ADVICE = (
    "It takes a name on the Hugging Face Hub, a folder of transformers, or a model_dir of textfeed train"
)


def bert_config(encoder: EncoderConfig, **others: Any) -> Any:
    bert, key = encoder.chosen, f"task.model.encoder.{encoder.type}"
    if bert.embedding_size not in (None, bert.hidden_size):
        raise UsageError(f"{key}.embedding_size is not supported, unless it equals hidden_size")
    if bert.hidden_size % bert.num_attention_heads:
        raise UsageError(
            f"{key}.hidden_size does not divide among {bert.num_attention_heads} attention heads"
        )
    settings = {theirs: getattr(bert, ours) for ours, theirs in (_SHAPE | _TRAINING).items()}
    # Only the attention mask marks padding, as in TF-NLP: the embedding of id 0 is like any other.
    return transformers.BertConfig(**settings, pad_token_id=None, **others)


@contextlib.contextmanager
def located(init_checkpoint: str) -> Iterator[str | Path]:
    """Resolve `task.init_checkpoint` to a Hub name or a local folder, for `from_pretrained`."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", init_checkpoint) and ".ckpt" not in init_checkpoint
    if is_hub_name and not any(Path(init_checkpoint + end).exists() for end in ("", ".index")):
        yield init_checkpoint
        return
    folder = ModelDir(place_of(init_checkpoint))
    if step := folder.latest():
        folder = folder.checkpoint(step)
    if "config.json" not in folder.names():
        raise UsageError(
            f"task.init_checkpoint: {folder} has no config.json. {_ADVICE}; not TensorFlow's checkpoints"
        )
    with folder.fetched(MODEL_FILES) as local:
        yield local


def load(kind: Any, config: Any, location: str | Path, name: str) -> tuple[Any, set[str]]:
    """Load a model. Also return the names of the weights that were missing, and so are newly initialized."""
    try:
        saved, _ = transformers.BertConfig.get_config_dict(location)
        if saved.get("model_type", "bert") != "bert":
            raise UsageError(f"{name} is a {saved['model_type']} model, and only BERT is supported")
        if differing := [
            f"{ours}={saved[theirs]}"
            for ours, theirs in _SHAPE.items()
            if theirs in saved and saved[theirs] != getattr(config, theirs)
        ]:
            raise UsageError(f"{name} does not fit task.model.encoder; it has {', '.join(differing)}")
        config.layer_norm_eps = saved.get("layer_norm_eps", config.layer_norm_eps)
        model, report = kind.from_pretrained(
            location,
            config=config,
            dtype="float32",
            use_safetensors=isinstance(location, Path) or None,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except safetensors.SafetensorError as error:
        raise DamagedError(f"{name} is damaged: {error}") from None
    except OSError as error:
        raise UsageError(f"{name} cannot be loaded: {str(error).splitlines()[0]}") from None
    new = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if lacking := sorted(key for key in new if key.startswith(("bert.embeddings", "bert.encoder"))):
        raise UsageError(f"{name} lacks weights of the encoder, such as {lacking[0]}")
    return model, new
