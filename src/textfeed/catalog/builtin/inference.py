"""SNLI and MultiNLI. Their archives hold each split as TSV and as JSON Lines, and we can read either."""

from collections.abc import Iterator

from textfeed.catalog.builtin import official_files
from textfeed.catalog.builtin.tab_separated import cells
from textfeed.catalog.columns import ClassLabel, Column, String
from textfeed.catalog.entry import Entry, FileSpec, Split
from textfeed.catalog.parts import Part, read_parts

RELATIONS = ClassLabel(["entailment", "neutral", "contradiction"])
_FEATURES: dict[str, Column] = {"premise": String(), "hypothesis": String(), "label": RELATIONS}
_COLUMNS = {"premise": "sentence1", "hypothesis": "sentence2", "label": "gold_label"}
_NO_CONSENSUS = "-"


def _pairs(path: str) -> Iterator[Part]:
    return read_parts(path, columns=_COLUMNS) if path.endswith(".jsonl") else cells(path, _COLUMNS)


def _snli_rows(path: str) -> Iterator[Part]:
    for part in _pairs(path):
        labels = ["-1" if label == _NO_CONSENSUS else label for label in part.values("label")]
        yield part.with_columns({name: part[name] for name in _COLUMNS} | {"label": labels})


def _multi_nli_rows(path: str) -> Iterator[Part]:
    for part in _pairs(path):
        # TFDS counts the header as row 0.
        yield part.with_keys(part.keys + 1).where([label != _NO_CONSENSUS for label in part.values("label")])


def _files(corpus: str, split: str) -> list[FileSpec]:
    return [tuple(f"{corpus}.zip/{corpus}/{corpus}_{split}.{suffix}" for suffix in ("txt", "jsonl"))]


ENTRIES = [
    Entry(
        name="snli",
        version="1.1.0",
        description="Does an image caption entail or contradict a sentence? Label -1: the raters disagreed.",
        homepage="https://nlp.stanford.edu/projects/snli/",
        licence="CC BY-SA 4.0",
        citation="Bowman, Angeli, Potts and Manning. A large annotated corpus for learning natural language "
        "inference. EMNLP 2015.",
        features=_FEATURES,
        downloads=official_files("snli"),
        splits={
            "test": Split(_snli_rows, _files("snli_1.0", "test"), 10000),
            "validation": Split(_snli_rows, _files("snli_1.0", "dev"), 10000),
            "train": Split(_snli_rows, _files("snli_1.0", "train"), 550152),
        },
    ),
    Entry(
        name="multi_nli",
        version="1.1.0",
        description="Entailment in ten genres of speech and writing, without pairs that raters disagreed on.",
        homepage="https://www.nyu.edu/projects/bowman/multinli/",
        licence="The OANC licence, and CC BY(-SA) 3.0",
        citation="Williams, Nangia and Bowman. A Broad-Coverage Challenge Corpus for Sentence Understanding "
        "through Inference. NAACL 2018.",
        features=_FEATURES,
        downloads=official_files("multi_nli"),
        splits={
            "train": Split(_multi_nli_rows, _files("multinli_1.0", "train"), 392702),
            "validation_matched": Split(_multi_nli_rows, _files("multinli_1.0", "dev_matched"), 9815),
            "validation_mismatched": Split(_multi_nli_rows, _files("multinli_1.0", "dev_mismatched"), 9832),
        },
    ),
]
