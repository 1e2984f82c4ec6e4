"""WNUT-17 and the English Web Treebank of Universal Dependencies. A row is a sentence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from textfeed.catalog.builtin import official_files
from textfeed.catalog.columns import ClassLabel, Column, Sequence, String
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.parts import Part, read_parts, texts
from textfeed.errors import DataError, show

_ENTITIES = ("corporation", "creative-work", "group", "location", "person", "product")
_UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X _"
# The cells of a line of CoNLL-U that follow its id.
_CELLS = ("tokens", "lemmas", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


def _entities(path: str) -> Iterator[Part]:
    return read_parts(path, format="conll", delimiter="\t", names=["tokens", "ner_tags"])


def _sentences(path: str, *, only_words: bool) -> Iterator[dict[str, Any]]:
    """Parsed here because `read` skips CoNLL-U's comments, which hold a sentence's id and text."""
    for number, (block, locate) in enumerate(texts(path, unit="paragraph")):
        comments, rows = {}, []
        for line in block.split("\n"):
            if line.startswith("#"):
                key, _, value = line[1:].partition("=")
                comments[key.strip()] = value.strip()
            elif len(cells := line.split("\t")) != 1 + len(_CELLS):
                raise DataError(f"{locate()}: in this sentence, {show(line)} does not have ten cells")
            elif cells[0].isdecimal() or not only_words:
                rows.append(cells[1:])
        columns = {name: [row[index] for row in rows] for index, name in enumerate(_CELLS)}
        text = comments.get("text", " ".join(columns["tokens"]))
        yield {"idx": comments.get("sent_id", str(number)), **columns, "text": text}


def _treebank(name: str, version: str, description: str, validation: str, *, only_words: bool) -> Entry:
    cells: dict[str, Column] = dict.fromkeys(_CELLS, Sequence(String()))
    return Entry(
        name=name,
        config="en_ewt",
        version=version,
        description=description,
        config_description="The English Web Treebank: blogs, newsgroups, emails, reviews and answers.",
        homepage="https://universaldependencies.org/",
        licence="CC BY-SA 4.0",
        citation="Silveira et al. 2014.",
        features={"idx": String(), **cells, "upos": Sequence(ClassLabel(_UPOS.split())), "text": String()},
        downloads=official_files("universal_dependencies"),
        splits={
            split: Split(partial(_sentences, only_words=only_words), f"en_ewt-ud-{stem}.conllu")
            for split, stem in {"train": "train", validation: "dev", "test": "test"}.items()
        },
    )


ENTRIES = [
    Entry(
        name="wnut_17",
        description="Rare and new named entities in posts from social media.",
        homepage="https://github.com/leondz/emerging_entities_17",
        licence="CC BY 4.0",
        citation="Derczynski et al. 2017.",
        features={
            "tokens": Sequence(String()),
            "ner_tags": Sequence(ClassLabel(["O", *(f"{at}-{kind}" for kind in _ENTITIES for at in "BI")])),
        },
        supervised_keys=("tokens", "ner_tags"),
        downloads=official_files("wnut_17"),
        splits={
            "train": Split(_entities, "wnut17train.conll", 3394),
            "validation": Split(_entities, "emerging.dev.conll", 1009),
            "test": Split(_entities, "emerging.test.annotated", 1287),
        },
    ),
    _treebank(
        "ud_english",
        "1.0.0",
        "English from the web, with each word's lemma, part of speech and head (UD 2.10).",
        "validation",
        only_words=True,
    ),
    _treebank(
        "universal_dependencies",
        "1.0.1",
        "ud_english as TFDS has it: contractions and empty nodes are tokens too, beside the words.",
        "dev",
        only_words=False,
    ),
]
