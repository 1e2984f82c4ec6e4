"""torchtext's pretrained models are not provided. Asking for one says so."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise ImportError(
        f"textfeed has no torchtext.models.{name}: it provides torchtext's data and no pretrained models. "
        "The transformers library has RoBERTa, XLM-R and T5, with their tokenizers"
    )
