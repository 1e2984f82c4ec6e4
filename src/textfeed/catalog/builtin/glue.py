"""GLUE. A row's key is its `idx`, which is its number in the file."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from textfeed.catalog.builtin import official_files
from textfeed.catalog.builtin.inference import RELATIONS
from textfeed.catalog.builtin.tab_separated import cells, without_broken
from textfeed.catalog.columns import ClassLabel, Column, Scalar, String
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.locating import Location
from textfeed.catalog.parts import Part

_CITATION = (
    "Wang, Singh, Michael, Hill, Levy and Bowman. GLUE: A Multi-Task Benchmark and Analysis Platform for "
    "Natural Language Understanding. ICLR 2019."
)
_ONE = {"sentence": "sentence"}
_TWO = {"sentence1": "sentence1", "sentence2": "sentence2"}
_PREMISES = {"premise": "sentence1", "hypothesis": "sentence2"}
_MRPC = {"sentence1": "#1 String", "sentence2": "#2 String"}
_ENTAILMENT = ClassLabel(["entailment", "not_entailment"])


def _rows(
    location: Location, texts: Mapping[str, str], label: str | None, names: tuple[str, ...] | None = None
) -> Iterator[Part]:
    for part in cells(location, {**texts, "label": label} if label else texts, names):
        if label:
            part = without_broken(part, np.array(list(map(bool, part.values("label"))), bool))
        labels = part["label"] if label else np.full(len(part), -1)
        idx = part.keys.astype(np.int32)
        yield part.with_columns({name: part[name] for name in texts} | {"label": labels, "idx": idx})


def _mrpc_rows(location: Location, dev_ids: Location, *, is_dev: bool) -> Iterator[Part]:
    ids = {"first": "#1 ID", "second": "#2 ID"}

    def pairs(part: Part) -> list[tuple[str, str]]:
        return list(zip(part.values("first"), part.values("second"), strict=True))

    dev = {pair for part in cells(dev_ids, ids, list(ids.values())) for pair in pairs(part)}
    for part in _rows(location, _MRPC | ids, "Quality"):
        yield part.where([(pair in dev) == is_dev for pair in pairs(part)])


def _entry(
    config: str,
    description: str,
    licence: str,
    texts: Mapping[str, str],
    label: Column,
    splits: Mapping[str, Split],
) -> Entry:
    return Entry(
        name="glue",
        config=config,
        version="2.0.0",
        description="GLUE: nine tasks of understanding English sentences and pairs, and a diagnostic set.",
        config_description=description,
        homepage="https://gluebenchmark.com/",
        licence=licence,
        citation=_CITATION,
        features={**dict.fromkeys(texts, String()), "label": label, "idx": Scalar("int32")},
        downloads=official_files(f"glue/{config.partition('_')[0]}"),
        splits=splits,
    )


def _splits(
    folder: str, texts: Mapping[str, str], label: str, files: Mapping[str, tuple[str, int]]
) -> dict[str, Split]:
    """`files` gives each split's file stem and number of rows. The test files have no labels."""
    return {
        split: Split(
            partial(_rows, texts=texts, label=None if stem.startswith("test") else label),
            f"{folder}/{stem}.tsv",
            size,
        )
        for split, (stem, size) in files.items()
    }


def _three_splits(folder: str, texts: Mapping[str, str], label: str, *sizes: int) -> dict[str, Split]:
    files = zip(("train", "dev", "test"), sizes, strict=True)
    return _splits(folder, texts, label, dict(zip(("train", "validation", "test"), files, strict=True)))


def _mnli(config: str, description: str, **files: tuple[str, int]) -> Entry:
    splits = _splits("MNLI.zip/MNLI", _PREMISES, "gold_label", files)
    return _entry(config, description, "The OANC licence, and CC BY(-SA) 3.0", _PREMISES, RELATIONS, splits)


_cola_rows = partial(_rows, texts=_ONE, label="label", names=("source", "label", "mark", "sentence"))
_MRPC_TRAIN = [
    ("msr_paraphrase_train.txt", "MRPC/msr_paraphrase_train.txt"),
    ("mrpc_dev_ids.tsv", "MRPC/mrpc_dev_ids.tsv", "MRPC/dev_ids.tsv"),
]
_MRPC_TEST = [("msr_paraphrase_test.txt", "MRPC/msr_paraphrase_test.txt")]
_QUESTIONS = {"question1": "question1", "question2": "question2"}
_QNLI = {"question": "question", "sentence": "sentence"}

ENTRIES = [
    _entry(
        "cola",
        "Is a sentence from the linguistics literature acceptable English? (Warstadt et al.)",
        "The excerpts are copyright of their authors",
        _ONE,
        ClassLabel(["unacceptable", "acceptable"]),
        {
            "train": Split(_cola_rows, "CoLA.zip/CoLA/train.tsv", 8551),
            "validation": Split(_cola_rows, "CoLA.zip/CoLA/dev.tsv", 1043),
            "test": Split(partial(_rows, texts=_ONE, label=None), "CoLA.zip/CoLA/test.tsv", 1063),
        },
    ),
    _entry(
        "sst2",
        "Is a phrase from a film review negative or positive? (Socher et al. 2013)",
        "None stated",
        _ONE,
        ClassLabel(["negative", "positive"]),
        _three_splits("SST-2.zip/SST-2", _ONE, "label", 67349, 872, 1821),
    ),
    _entry(
        "mrpc",
        "Do two sentences from the news say the same? (Dolan and Brockett 2005)",
        "Microsoft Research's licence, non-commercial",
        _MRPC,
        ClassLabel(["not_equivalent", "equivalent"]),
        {
            "train": Split(partial(_mrpc_rows, is_dev=False), _MRPC_TRAIN, 3668),
            "validation": Split(partial(_mrpc_rows, is_dev=True), _MRPC_TRAIN, 408),
            "test": Split(partial(_rows, texts=_MRPC, label=None), _MRPC_TEST, 1725),
        },
    ),
    _entry(
        "qqp",
        "Do two questions from Quora ask the same? (Iyer, Dandekar and Csernai 2017)",
        "Quora's terms, non-commercial",
        _QUESTIONS,
        ClassLabel(["not_duplicate", "duplicate"]),
        _three_splits("QQP-clean.zip/QQP", _QUESTIONS, "is_duplicate", 363846, 40430, 390965),
    ),
    _entry(
        "stsb",
        "How alike are two sentences in meaning, from 0 to 5? (Cer et al. 2017)",
        "Scores: CC BY-SA 4.0. Texts: by source",
        _TWO,
        Scalar("float32"),
        _three_splits("STS-B.zip/STS-B", _TWO, "score", 5749, 1500, 1379),
    ),
    _mnli(
        "mnli",
        "Does a premise entail or contradict a hypothesis? (Williams, Nangia and Bowman 2018)",
        train=("train", 392702),
        validation_matched=("dev_matched", 9815),
        validation_mismatched=("dev_mismatched", 9832),
        test_matched=("test_matched", 9796),
        test_mismatched=("test_mismatched", 9847),
    ),
    _mnli(
        "mnli_mismatched",
        "MNLI's evaluation sets from genres that its training set lacks.",
        validation=("dev_mismatched", 9832),
        test=("test_mismatched", 9847),
    ),
    _mnli(
        "mnli_matched",
        "MNLI's evaluation sets from the genres of its training set.",
        validation=("dev_matched", 9815),
        test=("test_matched", 9796),
    ),
    _entry(
        "qnli",
        "Does a sentence from Wikipedia answer a question? (made from SQuAD)",
        "CC BY-SA 4.0",
        _QNLI,
        _ENTAILMENT,
        _three_splits("QNLIv2.zip/QNLI", _QNLI, "label", 104743, 5463, 5463),
    ),
    _entry(
        "rte",
        "Does one text entail another? (the PASCAL challenges RTE 1, 2, 3 and 5)",
        "None stated",
        _TWO,
        _ENTAILMENT,
        _three_splits("RTE.zip/RTE", _TWO, "label", 2490, 277, 3000),
    ),
    _entry(
        "wnli",
        "Does a sentence follow once its pronoun is spelled out? (Levesque et al. 2012)",
        "CC BY 4.0",
        _TWO,
        ClassLabel(["not_entailment", "entailment"]),
        _three_splits("WNLI.zip/WNLI", _TWO, "label", 635, 71, 146),
    ),
    _entry(
        "ax",
        "Unlabelled pairs for diagnosing a model that was trained on MNLI.",
        "",
        _PREMISES,
        RELATIONS,
        {"test": Split(partial(_rows, texts=_PREMISES, label=None), "AX.tsv", 1104)},
    ),
]
