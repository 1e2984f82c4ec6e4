"""The English classification tasks. Each function's parameters are the flags that apply to its task."""

import glob
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from textfeed import tfds
from textfeed._base.remote import is_url
from textfeed.dataset import Dataset
from textfeed.opening import read
from textfeed.tfnlp.create.finetuning import SPLITS, Processor, in_folder
from textfeed.tfnlp.create.sentences import Classification, Labelled, Labels

_USUAL_SPLITS = dict(zip(SPLITS, ("train", "validation", "test"), strict=True))
_PLAIN_GLUE = ("COLA", "MRPC", "QNLI", "QQP", "RTE", "SST-2", "STS-B", "WNLI")
_SUPER_GLUE_FILES = {"train": "train.jsonl", "eval": "val.jsonl", "test": "test.jsonl"}
_PREMISES = ("premise", "hypothesis")
_ENTAILMENT = Labels.named(["entailment", "not_entailment"])
_TRUTH = Labels.named(["false", "true"])


def _in_file_order(name: str, split: str, folder: str | None) -> Iterator[Dataset]:
    data = tfds.load(name, split=split, manual_dir=folder)
    yield data[np.argsort(data["idx"], kind="stable")]


def _glue(name: str, sources: Mapping[str, tuple[str, str]], folder: str | None) -> Processor:
    """`sources` maps each output split to a named dataset and one of its splits."""
    info = tfds.builder(sources["train"][0]).info
    texts = [column for column in info.features if column not in ("label", "idx")]
    texts = list(_PREMISES) if "premise" in texts else sorted(texts)
    labels = Labels.named(info.labels["label"].names) if info.labels else Labels(None, float)
    splits = {
        split: Labelled(partial(_in_file_order, *source, folder), texts, labels, is_test=split == "test")
        for split, source in sources.items()
    }
    return Classification.of(name, labels, splits)


def glue(name: str, input_data_dir: str | None = None) -> Processor:
    dataset = f"glue/{name.lower().replace('-', '')}"
    return _glue(name, {ours: (dataset, split) for ours, split in _USUAL_SPLITS.items()}, input_data_dir)


def _mnli_sources(kind: str) -> dict[str, tuple[str, str]]:
    splits = ("train", f"validation_{kind}", f"test_{kind}")
    return {ours: ("glue/mnli", split) for ours, split in zip(SPLITS, splits, strict=True)}


def mnli(mnli_type: str, input_data_dir: str | None = None) -> Processor:
    return _glue("MNLI", _mnli_sources(mnli_type), input_data_dir)


def ax(input_data_dir: str | None = None) -> Processor:
    return _glue("AX", _mnli_sources("matched") | {"test": ("glue/ax", "test")}, input_data_dir)


def _with_word(row: dict[str, Any]) -> dict[str, str]:
    return {"sentence1": f"{row['word']}: {row['sentence1']}"}


def super_glue(name: str, texts: Sequence[str], labels: Labels, input_data_dir: str) -> Processor:
    def rows(file: str) -> Iterator[Dataset]:
        data = read(in_folder(input_data_dir, file))
        yield data.map(_with_word) if name == "WiC" else data

    splits = {
        split: Labelled(partial(rows, file), texts, labels, 0 if split == "test" else "label")
        for split, file in _SUPER_GLUE_FILES.items()
    }
    return Classification.of(name, labels, splits)


def ax_g(input_data_dir: str) -> Processor:
    test = Labelled(lambda: [read(in_folder(input_data_dir, "AX-g.jsonl"))], _PREMISES, _ENTAILMENT)
    return Classification.of("AXg", _ENTAILMENT, {"test": test})


def _without_breaks(row: dict[str, Any]) -> dict[str, str]:
    return {"text": row["text"].replace("<br />", " ")}


def imdb(input_data_dir: str) -> Processor:
    names = ["neg", "pos"]
    folder = input_data_dir if is_url(input_data_dir) else glob.escape(input_data_dir)

    def reviews(part: str) -> Iterator[Dataset]:
        patterns = [in_folder(folder, f"{part}/{name}/*.txt") for name in names]
        yield read(patterns, unit="file", label=names).map(_without_breaks)

    labels, parts = Labels.named(names), {"train": "train", "eval": "test"}
    splits = {split: Labelled(partial(reviews, part), ["text"], labels) for split, part in parts.items()}
    return Classification.of("IMDB", labels, splits)


TASKS: dict[str, Callable[..., Processor]] = {
    "MNLI": mnli,
    **{name: partial(glue, name) for name in _PLAIN_GLUE},
    "AX": ax,
    "IMDB": imdb,
    "AX-g": ax_g,
    "BoolQ": partial(super_glue, "BoolQ", ("question", "passage"), _TRUTH),
    "CB": partial(super_glue, "CB", _PREMISES, Labels.named(["entailment", "contradiction", "neutral"])),
    "SUPERGLUE-RTE": partial(super_glue, "RTESuperGLUE", _PREMISES, _ENTAILMENT),
    "WIC": partial(super_glue, "WiC", ("sentence1", "sentence2"), _TRUTH),
}
