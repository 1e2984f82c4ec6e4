"""XNLI and PAWS-X, in their own layouts and in XTREME's. A function's parameters are its task's flags."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from textfeed.dataset import Dataset
from textfeed.errors import check_choice
from textfeed.opening import read
from textfeed.tfnlp.create.finetuning import Processor, in_folder
from textfeed.tfnlp.create.sentences import Classification, Labelled, Labels

_XNLI_LANGUAGES = "ar bg de el en es fr hi ru sw th tr ur vi zh".split()  # noqa: SIM905
_PAWSX_LANGUAGES = "de en es fr ja ko zh".split()  # noqa: SIM905
_XNLI = Labels({"contradiction": 0, "entailment": 1, "neutral": 2, "contradictory": 0})
_PAWSX = Labels.named(["0", "1"])
_COLUMNS = ("first", "second", "label", "language")


def _tables(folder: str, names: Iterable[str], indices: Sequence[int], header: bool) -> Iterator[Dataset]:
    """The TSV files `names`. `indices` has the index of each of `_COLUMNS` among a line's cells."""
    numbered = [f"cell {index + 1}" for index in range(max(indices) + 1)]
    columns = {column: numbered[index] for column, index in zip(_COLUMNS, indices, strict=False)}
    for name in names:
        yield read(
            in_folder(folder, name), format="tsv", delimiter="\t", quoting=False, skip_surplus=True,
            skip_lines=int(header), names=numbered, columns=columns,
        )  # fmt: skip


def _pairs(labels: Labels, folder: str, names: list[str], *indices: int, header: bool = False) -> Labelled:
    label = "label" if len(indices) > 2 else 0
    return Labelled(partial(_tables, folder, names, indices, header), _COLUMNS[:2], labels, label)


def _chosen(flag: str, language: str, languages: list[str]) -> list[str]:
    return languages if check_choice(flag, language, (*languages, "all")) == "all" else [language]


def xnli(input_data_dir: str, xnli_language: str) -> Processor:
    def test_rows(language: str) -> Iterator[Dataset]:
        for data in _tables(input_data_dir, ["xnli.test.tsv"], (6, 7, 1, 0), header=True):
            yield data[np.asarray(data["language"]) == language]

    languages = _chosen("xnli_language", xnli_language, _XNLI_LANGUAGES)
    pairs = partial(_pairs, _XNLI, input_data_dir, header=True)
    train = pairs([f"multinli/multinli.train.{each}.tsv" for each in languages], 0, 1, 2)
    dev = pairs(["xnli.dev.tsv"], 6, 7, 1)
    test = {each: Labelled(partial(test_rows, each), _COLUMNS[:2], _XNLI) for each in _XNLI_LANGUAGES}
    return Classification.of("XNLI", _XNLI, {"train": train, "eval": dev, "test": test})


def paws_x(input_data_dir: str, pawsx_language: str) -> Processor:
    def pairs(names: list[str]) -> Labelled:
        return _pairs(_PAWSX, input_data_dir, names, 1, 2, 3, header=True)

    languages = _chosen("pawsx_language", pawsx_language, _PAWSX_LANGUAGES)
    train = pairs(["en/train.tsv" if each == "en" else f"{each}/translated_train.tsv" for each in languages])
    dev = pairs([f"{each}/dev_2k.tsv" for each in _PAWSX_LANGUAGES])
    test = {each: pairs([f"{each}/test_2k.tsv"]) for each in _PAWSX_LANGUAGES}
    return Classification.of("XTREME-PAWS-X", _PAWSX, {"train": train, "eval": dev, "test": test})


def xtreme(
    name: str,
    labels: Labels,
    languages: list[str],
    input_data_dir: str,
    only_use_en_dev: bool,
    translated_input_data_dir: str | None = None,
) -> Processor:
    pairs = partial(_pairs, labels, input_data_dir)
    train = pairs(["train-en.tsv"], 0, 1, 2)
    dev = pairs([f"dev-{each}.tsv" for each in (["en"] if only_use_en_dev else languages)], 0, 1, 2)
    test = {each: pairs([f"test-{each}.tsv"], 0, 1) for each in languages}
    if translated_input_data_dir:
        pairs = partial(_pairs, labels, translated_input_data_dir)
        train = pairs([f"translate-train/en-{each}-translated.tsv" for each in languages], 2, 3, 4)
        directions = [f"{each}-en" for each in languages if each != "en"]
        test |= {each: pairs([f"translate-test/test-{each}-translated.tsv"], 2, 3) for each in directions}
    return Classification.of(name, labels, {"train": train, "eval": dev, "test": test})


TASKS: dict[str, Callable[..., Processor]] = {
    "XNLI": xnli,
    "PAWS-X": paws_x,
    "XTREME-XNLI": partial(xtreme, "XTREME-XNLI", _XNLI, _XNLI_LANGUAGES),
    "XTREME-PAWS-X": partial(xtreme, "XTREME-PAWS-X", _PAWSX, _PAWSX_LANGUAGES),
}
