"""The registry that maps each config class to its loader."""

from collections.abc import Callable
from typing import Any, TypeVar

from textfeed.errors import UsageError

_Loader = TypeVar("_Loader", bound=type)
LOADERS: dict[type, Any] = {}


def register_data_loader_cls(data_config_cls: type) -> Callable[[_Loader], _Loader]:
    """A class decorator that makes `get_data_loader` use a loader for a kind of config.

    Args:
        data_config_cls: The config's class. Its subclasses get the same loader, unless they have their own.
    """

    def register(loader: _Loader) -> _Loader:
        LOADERS[data_config_cls] = loader
        return loader

    return register


def get_data_loader(data_config: Any) -> Any:
    r"""Make the loader for a config.

    Args:
        data_config: One of the loaders' configs, or one that was given to `register_data_loader_cls`.

    Returns:
        The loader, whose `load` gives the batches.

    Example:
        ```python
        from pathlib import Path

        from textfeed import tfnlp

        Path("vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n")
        config = tfnlp.pretrain_text_dataloader.BertPretrainTextDataConfig(
            input_path="examples/data/train.jsonl",
            file_type="jsonl",
            vocab_file_path="vocab.txt",
            seq_length=32,
            use_next_sentence_label=False,
            global_batch_size=4,
        )
        batch = next(iter(tfnlp.get_data_loader(config).load(to="numpy")))
        assert batch["input_word_ids"].shape == (4, 32)
        ```
    """
    for kind in type(data_config).__mro__:
        if kind in LOADERS:
            return LOADERS[kind](data_config)
    advice = "InputReader takes any config"
    if type(data_config).__module__.startswith("official."):
        advice = "for TF-NLP's own BERT configs, first import textfeed.tfnlp.registry_imports"
    raise UsageError(f"no loader is registered for {type(data_config).__name__}; {advice}")
