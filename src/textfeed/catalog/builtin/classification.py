"""IMDb, TREC, AG News and the Stanford Sentiment Treebank."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from textfeed.catalog.builtin import official_files
from textfeed.catalog.columns import ClassLabel, String
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.extraction import members_of
from textfeed.catalog.locating import Location
from textfeed.catalog.parts import Part, raw_files, read_parts, texts
from textfeed.errors import DataError, show
from textfeed.reading.files.compression import unpacking

_READ_BYTES = 1 << 14
_TREE_PIECE = re.compile(r"\((\d) |[()]|[^() ]+")
_FINE_CLASSES = (
    "manner cremat animal exp ind gr title def date reason event state desc count other letter religion food "
    "country color termeq city body dismed mount money product period substance sport plant techmeth volsize "
    "instru abb speed word lang perc code dist temp symbol ord veh weight currency"
)


def _reviews(location: Location, split: str) -> Iterator[tuple[str, Any]]:
    """A review's key is its path in the official archive."""
    for name, file in raw_files(location):
        label, file_name = name.replace(os.sep, "/").split("/")[-2:]
        text = b"".join(iter(partial(file.read, _READ_BYTES), b""))
        example = {"text": text.strip(), "label": -1 if label == "unsup" else label}
        yield f"aclImdb/{split}/{label}/{file_name}", example


def reviews_as_packed(archive: str, split: str) -> Iterator[dict[str, Any]]:
    """The labelled reviews as torchtext gives them: untrimmed, and in the archive's order."""
    with members_of(Path(archive)) as members:
        for member in members:
            if found := re.search(rf"/{split}/(neg|pos)/[^./]+\.txt$", member.name):
                with unpacking(archive):
                    text = member.open().read()
                yield {"text": text, "label": found[1]}


def _imdb_split(split: str, folders: str, size: int) -> Split:
    members = f"aclImdb/{split}/{folders}/*.txt"
    files = [(f"aclImdb_v1.tar.gz/{members}", f"aclImdb*.tar.gz/{members}")]
    return Split(partial(_reviews, split=split), files, size)


def _questions(path: str) -> Iterator[dict[str, str]]:
    for line, _ in texts(path, encoding="latin-1"):
        # The one byte of the corpus that is not ASCII stands for a space.
        label, _, text = line.replace("\xf0", " ").strip().partition(" ")
        coarse, _, fine = label.partition(":")
        yield {"label-coarse": coarse, "label-fine": fine, "text": text}


def _news(path: str) -> Iterator[Part]:
    for part in read_parts(path, format="csv", delimiter=",", names=["label", "title", "description"]):
        numbers = part.values("label")
        if wrong := [row for row, number in enumerate(numbers) if number not in ("1", "2", "3", "4")]:
            raise DataError(
                f"{part.locate(wrong[0])}: the class {show(numbers[wrong[0]])} is not from 1 to 4"
            )
        labels = [int(number) - 1 for number in numbers]
        yield part.with_columns({"label": labels, "title": part["title"], "description": part["description"]})


def subtrees(tree: str) -> list[dict[str, Any]]:
    """The `text`, `label` and `tree` of every node of an SST tree, parents before their children."""
    nodes: list[dict[str, Any]] = []
    words: list[str] = []
    unclosed: list[tuple[dict[str, Any], int, int]] = []
    for piece in _TREE_PIECE.finditer(tree):
        if piece[1] and (unclosed or not nodes):
            nodes.append({"text": "", "label": int(piece[1])})
            unclosed.append((nodes[-1], len(words), piece.start()))
        elif not unclosed or piece[0] == "(":
            raise DataError(f"{show(tree)} is not one tree")
        elif piece[0] == ")":
            node, first_word, start = unclosed.pop()
            node |= {"text": " ".join(words[first_word:]), "tree": tree[start : piece.end()]}
        else:
            words.append(piece[0])
    if unclosed or not nodes:
        raise DataError(f"{show(tree)} is not a whole tree")
    return nodes


def _trees(path: str, nodes: int | None) -> Iterator[dict[str, Any]]:
    for line, locate in texts(path, skip_blank=True):
        try:
            yield from subtrees(line)[:nodes]
        except DataError as error:
            raise DataError(f"{locate()}: {error}") from None


def _sst(config: str, description: str, nodes: int | None, *sizes: int | None) -> Entry:
    files = {"train": "train", "validation": "dev", "test": "test"}
    return Entry(
        name="sst",
        config=config,
        description="The Stanford Sentiment Treebank: film reviews in five grades, with their parse trees.",
        config_description=description,
        homepage="https://nlp.stanford.edu/sentiment/index.html",
        licence="None stated",
        citation="Socher, Perelygin, Wu, Chuang, Manning, Ng and Potts. Recursive deep models for semantic "
        "compositionality over a sentiment treebank. EMNLP 2013.",
        features={
            "text": String(),
            "label": ClassLabel(["very negative", "negative", "neutral", "positive", "very positive"]),
            "tree": String(),
        },
        supervised_keys=("text", "label"),
        downloads=official_files("sst"),
        splits={
            split: Split(partial(_trees, nodes=nodes), f"trainDevTestTrees_PTB.zip/trees/{stem}.txt", size)
            for (split, stem), size in zip(files.items(), sizes, strict=True)
        },
    )


ENTRIES = [
    Entry(
        name="imdb_reviews",
        config="plain_text",
        description="Long film reviews, negative or positive, and more without a label.",
        config_description="The reviews as text, with their HTML line breaks.",
        homepage="http://ai.stanford.edu/~amaas/data/sentiment/",
        licence="None stated",
        citation="Maas, Daly, Pham, Huang, Ng and Potts. Learning Word Vectors for Sentiment Analysis. "
        "ACL 2011.",
        features={"text": String(), "label": ClassLabel(["neg", "pos"])},
        supervised_keys=("text", "label"),
        downloads=official_files("imdb_reviews"),
        splits={
            "train": _imdb_split("train", "[np][eo][gs]", 25000),
            "test": _imdb_split("test", "[np][eo][gs]", 25000),
            "unsupervised": _imdb_split("train", "unsup", 50000),
        },
    ),
    Entry(
        name="trec",
        description="Questions, with the coarse and the fine type of the answer that they ask for.",
        homepage="https://cogcomp.seas.upenn.edu/Data/QA/QC/",
        licence="None stated",
        citation="Li and Roth. Learning Question Classifiers. COLING 2002.",
        features={
            "label-coarse": ClassLabel(["DESC", "ENTY", "ABBR", "HUM", "NUM", "LOC"]),
            "label-fine": ClassLabel(_FINE_CLASSES.split()),
            "text": String(),
        },
        downloads=official_files("trec"),
        splits={
            "train": Split(_questions, "train_5500.label", 5452),
            "test": Split(_questions, "TREC_10.label", 500),
        },
    ),
    Entry(
        name="ag_news_subset",
        description="Titles and leads of news articles on four topics.",
        homepage="https://arxiv.org/abs/1509.01626",
        licence="For non-commercial use; see the corpus's readme.txt",
        citation="Zhang, Zhao and LeCun. Character-level Convolutional Networks for Text Classification. "
        "2015. arXiv:1509.01626.",
        features={
            "label": ClassLabel(["World", "Sports", "Business", "Sci/Tech"]),
            "title": String(),
            "description": String(),
        },
        supervised_keys=("description", "label"),
        downloads=official_files("ag_news_subset"),
        splits={
            split: Split(_news, [(f"{split}.csv", f"ag_news_csv.tar.gz/ag_news_csv/{split}.csv")], size)
            for split, size in {"train": 120000, "test": 7600}.items()
        },
    ),
    _sst("sentences", "A row for each whole sentence.", 1, 8544, 1101, 2210),
    _sst("phrases", "A row for each subtree, with a grade of its own.", None, None, None, None),
]
