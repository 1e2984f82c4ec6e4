"""For each dataset of torchtext 0.9 and later: its entry in the catalog, and how its examples look."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from textfeed.errors import UsageError, check_choice, show

if TYPE_CHECKING:
    from textfeed.catalog import Entry

_TWO, _GLUE = ("train", "test"), ("train", "dev", "test")
_SQUAD = "context question answers"


class Sentiment(int):
    """IMDB's label is "neg" or "pos" in torchtext's earlier versions, and 1 or 2 in its last.

    This is the number, and equals the word too. Otherwise `label == "pos"` would be false for every review.
    """

    def __eq__(self, other: object) -> bool:
        return other == ("neg", "pos")[self - 1] if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return other != ("neg", "pos")[self - 1] if isinstance(other, str) else int(self) != other

    __hash__ = int.__hash__


_SENTIMENTS = Sentiment(1), Sentiment(2)


# Each shape makes a block of examples from a list of values for each column.


def _news(labels: list[int], titles: list[str], leads: list[str]) -> Iterable[Any]:
    return [(label + 1, f"{title} {lead}") for label, title, lead in zip(labels, titles, leads, strict=True)]


def _reviews(labels: list[int], texts: list[str]) -> Iterable[Any]:
    return zip(map(_SENTIMENTS.__getitem__, labels), texts, strict=True)


def _stripped(texts: list[str]) -> Iterable[str]:
    return map(str.strip, texts)


def _phrases(texts: list[str], *labels: list[int]) -> Iterable[Any]:
    return zip(_stripped(texts), *labels, strict=True)


def _lines(texts: list[str]) -> Iterable[str]:
    return [text + "\n" for text in texts]


def _pairs_of_lines(*sides: list[str]) -> Iterable[Any]:
    return zip(*map(_lines, sides), strict=True)


def _lists(*columns: list[Any]) -> Iterable[Any]:
    return map(list, zip(*columns, strict=True))


def _questions(contexts: list[str], questions: list[str], answers: list[dict[str, Any]]) -> Iterator[Any]:
    for context, question, spans in zip(contexts, questions, answers, strict=True):
        yield context, question, spans["text"] or [""], spans["answer_start"] or [-1]


class Reading(NamedTuple):
    """An entry, and the columns from which `shape` makes the examples."""

    entry: Entry
    columns: Sequence[str]
    shape: Callable[..., Iterable[Any]] = zip


@dataclasses.dataclass(frozen=True)
class Corpus:
    """One of torchtext's datasets.

    Attributes:
        reading: Takes the dataset's own options, such as `language_pair`.
        splits: torchtext's names of the splits, in its order.
        unlabelled_test: Whether the examples of the test split go without their label.
        outer_archive: An archive of archives, which must be unpacked before the entry finds its files.
    """

    reading: Callable[..., Reading]
    splits: Sequence[str] = ("train", "valid", "test")
    unlabelled_test: bool = False
    outer_archive: str = ""


def split_in(entry: Entry, split: str) -> str:
    """The entry's name for one of torchtext's splits."""
    return split if split in entry.splits else split.replace("valid", "dev").replace("dev", "validation")


def _listed(name: str, columns: str, shape: Callable[..., Iterable[Any]] = zip) -> Callable[[], Reading]:
    def reading() -> Reading:
        from textfeed import catalog

        return Reading(catalog.resolve(name), columns.split(), shape)

    return reading


def _table(
    name: str, downloads: Any, rows: Any, files: Mapping[str, tuple[str, int]], **types: str | None
) -> Reading:
    """For files that the catalog lacks, or divides otherwise. A column's type is None for text."""
    from textfeed import catalog

    features = {column: catalog.Scalar(kind) if kind else catalog.String() for column, kind in types.items()}
    splits = {split: catalog.Split(rows, file, size) for split, (file, size) in files.items()}
    return Reading(
        catalog.Entry(name=name, features=features, downloads=downloads, splits=splits), list(types)
    )


def _cells(names: str) -> Any:
    """Reads the first cells of a TSV file without a header or quoting."""
    from textfeed.catalog.builtin.tab_separated import cells

    return partial(cells, columns={name: name for name in names.split()}, names=names.split())


def _imdb() -> Reading:
    from textfeed import catalog
    from textfeed.catalog.builtin.classification import reviews_as_packed

    entry = catalog.resolve("imdb_reviews")
    archive = entry.downloads[0].name
    splits = {split: catalog.Split(partial(reviews_as_packed, split=split), archive, 25000) for split in _TWO}
    return Reading(dataclasses.replace(entry, splits=splits), ["label", "text"], _reviews)


def _cola() -> Reading:
    from textfeed.catalog import Download

    archive = Download(
        "https://nyu-mll.github.io/CoLA/cola_public_1.1.zip", md5="9f6d88c3558ec424cd9d66ea03589aba"
    )
    path = f"{archive.name}/cola_public/raw/{{}}.tsv".format
    files = {
        "train": (path("in_domain_train"), 8551),
        "dev": (path("in_domain_dev"), 527),
        "test": (path("out_of_domain_dev"), 516),
    }
    rows = _cells("source label mark sentence")
    return _table("cola", [archive], rows, files, source=None, label="int64", sentence=None)


def _stsb() -> Reading:
    from textfeed.catalog import Download

    url = "http://ixa2.si.ehu.es/stswiki/images/4/48/Stsbenchmark.tar.gz"
    archive = Download(url, md5="4eb0065aba063ef77873d3a9c8088811")
    sizes = {"train": 5749, "dev": 1500, "test": 1379}
    files = {split: (f"{archive.name}/stsbenchmark/sts-{split}.csv", size) for split, size in sizes.items()}
    rows = _cells("genre file year index score first second")
    return _table("stsb", [archive], rows, files, index="int64", score="float64", first=None, second=None)


def _mrpc() -> Reading:
    from textfeed import catalog
    from textfeed.catalog.builtin.tab_separated import cells

    files = {"train": ("msr_paraphrase_train.txt", 4076), "test": ("msr_paraphrase_test.txt", 1725)}
    rows = partial(cells, columns={"label": "Quality", "first": "#1 String", "second": "#2 String"})
    downloads = catalog.resolve("glue/mrpc").downloads
    return _table("mrpc", downloads, rows, files, label="int64", first=None, second=None)


def _qqp() -> Reading:
    from textfeed.catalog import Download
    from textfeed.catalog.parts import read_parts

    url = "http://qim.fs.quoracdn.net/quora_duplicate_questions.tsv"
    file = Download(url, md5="b6d5672bd9dc1e66ab2bb020ebeafb8d")
    rows, files = partial(read_parts, format="tsv", quoting=True), {"train": (file.name, 404290)}
    return _table("qqp", [file], rows, files, is_duplicate="int64", question1=None, question2=None)


def udpos() -> Reading:
    """The catalog's treebank is a later release, with other sentences and tags."""
    from textfeed import catalog
    from textfeed.catalog.parts import read_parts

    url = "https://bitbucket.org/sivareddyg/public/downloads/en-ud-v2.zip"
    archive = catalog.Download(url, md5="bdcac7c52d934656bae1699541424545")
    columns = ["words", "universal", "treebank"]
    rows = partial(read_parts, format="conll", delimiter="\t", names=columns)
    splits = {
        split: catalog.Split(rows, f"{archive.name}/en-ud-v2/en-ud-tag.v2.{stem}.txt", size)
        for split, stem, size in (("train", "train", 12543), ("valid", "dev", 2002), ("test", "test", 2077))
    }
    return Reading(catalog.Entry(name="udpos", downloads=[archive], splits=splits), columns, _lists)


def _languages(pair: Any, known: Sequence[str], *, one_is_english: bool) -> tuple[str, str]:
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2 and pair[0] != pair[1]
    if not (is_pair and all(each in known for each in pair) and ("en" in pair or not one_is_english)):
        english = ", one of them 'en'" * (one_is_english and len(known) > 2)
        raise UsageError(f"language_pair= is two of {tuple(known)}{english}, not {show(pair)}")
    return pair[0], pair[1]


def _multi30k(language_pair: Any = ("de", "en")) -> Reading:
    """The test split is read from its archive, since torchtext damages the files as it unpacks them."""
    from textfeed import catalog
    from textfeed.catalog.builtin.translation import packed_captions

    pair = _languages(language_pair, ("de", "en"), one_is_english=True)
    entry = catalog.resolve("multi30k")
    test = catalog.Split(partial(packed_captions, stem="test"), "mmt16_task1_test.tar.gz", 1000)
    return Reading(dataclasses.replace(entry, splits={**entry.splits, "test": test}), pair)


def _iwslt2016(
    language_pair: Any = ("de", "en"), valid_set: str = "tst2013", test_set: str = "tst2014"
) -> Reading:
    from textfeed.catalog.builtin.translation import iwslt

    pair = _languages(language_pair, ("ar", "cs", "de", "en", "fr"), one_is_english=True)
    sets = ("dev2010", *(f"tst{year}" for year in range(2010, 2015)))
    validation, test = check_choice("valid_set", valid_set, sets), check_choice("test_set", test_set, sets)
    return Reading(iwslt(2016, *pair, validation=validation, test=test), pair, _pairs_of_lines)


def _iwslt2017(language_pair: Any = ("de", "en")) -> Reading:
    """torchtext has the multilingual release, whose files are named like those of the catalog's."""
    from textfeed.catalog.builtin.translation import iwslt

    pair = _languages(language_pair, ("de", "en", "it", "nl", "ro"), one_is_english=False)
    entry, five = iwslt(2017, *pair, test="tst2010"), "DeEnItNlRo"
    folder = f"2017-01-trnmted/texts/{five}/{five}/{five}-{five}.tgz/{five}-{five}"
    splits = {
        name: dataclasses.replace(
            split, files=[(*names, f"{folder}/{names[0].rpartition('/')[2]}") for names in split.files]
        )
        for name, split in entry.splits.items()
    }
    advice = "Get 2017-01-trnmted.tgz from https://wit3.fbk.eu/2017-01, and put it there."
    entry = dataclasses.replace(entry, splits=splits, manual_instructions=advice)
    return Reading(entry, pair, _pairs_of_lines)


CORPORA = {
    "AG_NEWS": Corpus(_listed("ag_news_subset", "label title description", _news), _TWO),
    "CoLA": Corpus(_cola, _GLUE),
    "IMDB": Corpus(_imdb, _TWO),
    "IWSLT2016": Corpus(_iwslt2016, outer_archive="2016-01.tgz"),
    "IWSLT2017": Corpus(_iwslt2017, outer_archive="2017-01-trnmted.tgz"),
    "MNLI": Corpus(
        _listed("multi_nli", "label premise hypothesis"), ("train", "dev_matched", "dev_mismatched")
    ),
    "MRPC": Corpus(_mrpc, _TWO),
    "Multi30k": Corpus(_multi30k),
    "PennTreebank": Corpus(_listed("ptb_text_only", "text", _stripped)),
    "QNLI": Corpus(_listed("glue/qnli", "label question sentence"), _GLUE, unlabelled_test=True),
    "QQP": Corpus(_qqp, ("train",)),
    "RTE": Corpus(_listed("glue/rte", "label sentence1 sentence2"), _GLUE, unlabelled_test=True),
    "SQuAD1": Corpus(_listed("squad/v1.1", _SQUAD, _questions), ("train", "dev")),
    "SQuAD2": Corpus(_listed("squad/v2.0", _SQUAD, _questions), ("train", "dev")),
    "SST2": Corpus(_listed("glue/sst2", "sentence label", _phrases), _GLUE, unlabelled_test=True),
    "STSB": Corpus(_stsb, _GLUE),
    "UDPOS": Corpus(udpos),
    "WNLI": Corpus(_listed("glue/wnli", "label sentence1 sentence2"), _GLUE, unlabelled_test=True),
    "WikiText2": Corpus(_listed("wikitext/wikitext-2-v1", "text", _lines)),
    "WikiText103": Corpus(_listed("wikitext/wikitext-103-v1", "text", _lines)),
}
