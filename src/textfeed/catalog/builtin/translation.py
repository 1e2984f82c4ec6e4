"""Multi30k, IWSLT and WMT14. A row has a column for each language."""

import html
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.catalog.builtin import official_files
from textfeed.catalog.columns import Translation
from textfeed.catalog.entry import Entry, FileSpec, Split
from textfeed.catalog.locating import Location
from textfeed.catalog.parts import Part, lines, paired, read_parts

_SEGMENT = re.compile(r'\s*<seg id="\d+">(.*)</seg>')
_TALK_TAG = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)\b"
)
_IWSLT_LANGUAGES = {2016: ("de", "ar", "cs", "fr"), 2017: ("de", "ar", "fr", "ja", "ko", "zh")}
# The corpus names go into the rows' keys, so renaming one changes the row order.
_WMT_TRAINING = {
    "europarl_v7": "training-parallel-europarl-v7.tgz/training/europarl-v7.de-en",
    "commoncrawl": "training-parallel-commoncrawl.tgz/commoncrawl.de-en",
    "newscommentary_v9": "training-parallel-nc-v9.tgz/training/news-commentary-v9.de-en",
}


def _captions(german: str, english: str) -> Iterator[Part]:
    return read_parts({"de": german, "en": english}, format="text")


def _multi30k_split(archive: str, stem: str, raw_stem: str, size: int) -> Split:
    files = [(f"{archive}.tar.gz/{stem}.{side}", f"raw/{raw_stem}.{side}.gz") for side in ("de", "en")]
    return Split(_captions, files, size)


def _renumbered(parts: Iterator[Part]) -> Iterator[Part]:
    first = 0
    for part in parts:
        yield part.with_keys(np.arange(first, first + len(part)))
        first += len(part)


def _segments(location: Location) -> Iterator[Part]:
    """These files are not valid XML, as `&` is not always escaped. Each line holds at most one segment."""
    for part in lines(location):
        found = list(map(_SEGMENT.match, part.values("text")))
        yield part.where(list(map(bool, found))).with_columns({"text": [each[1] for each in found if each]})


def _talks(location: Location, *, is_xml: bool) -> Iterator[Part]:
    for part in _segments(location) if is_xml else lines(location):
        texts = part.values("text")
        cleaned = [(_unescaped(text) if is_xml else text).strip() for text in texts]
        yield part.with_columns({"text": cleaned}).where(
            [is_xml or not _TALK_TAG.match(text) for text in texts]
        )


def _unescaped(text: str) -> str:
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def _iwslt_rows(*locations: Location, languages: tuple[str, str], is_xml: bool) -> Iterator[Part]:
    sides = zip(languages, locations, strict=True)
    return _renumbered(paired({language: _talks(location, is_xml=is_xml) for language, location in sides}))


def iwslt(year: int, source: str, target: str, *, validation: str = "dev2010", test: str = "tst20*") -> Entry:
    """`validation` and `test` name sets of TED talks, or are patterns for several."""
    pair, languages = f"{source}-{target}", (source, target)
    release = {2016: "2016-01", 2017: "2017-01-trnted"}[year]
    is_counted = (year, pair, validation, test) == (2017, "de-en", "dev2010", "tst20*")
    sizes = (206112, 888, 8079) if is_counted else (None, None, None)

    def split(pattern: str, size: int | None) -> Split:
        names = [f"{pair}.tgz/{pair}/{pattern.format(language)}" for language in languages]
        files: list[FileSpec] = [(name, f"{release}/texts/{source}/{target}/{name}") for name in names]
        return Split(partial(_iwslt_rows, languages=languages, is_xml=pattern.endswith(".xml")), files, size)

    return Entry(
        name=f"iwslt{year}",
        config=pair,
        description="Transcripts of TED talks and their translations, without the talks' tags.",
        homepage=f"https://wit3.fbk.eu/{year}-01",
        licence="CC BY-NC-ND 3.0",
        citation="TED Conference LLC; collected by WIT3.",
        features=Translation(languages),
        supervised_keys=languages,
        downloads=official_files(f"iwslt{year}/{pair}"),
        manual_instructions=f"Get {release}.tgz from https://wit3.fbk.eu/{year}-01, and unpack it there.",
        splits={
            "train": split(f"train.tags.{pair}.{{}}", sizes[0]),
            "validation": split(f"IWSLT{year % 100}.TED.{validation}.{pair}.{{}}.xml", sizes[1]),
            "test": split(f"IWSLT{year % 100}.TED.{test}.{pair}.{{}}.xml", sizes[2]),
        },
    )


def _wmt_rows(*paths: str, corpora: tuple[str, ...]) -> Iterator[Part]:
    """Each corpus has a German and an English path. A pair with an empty side is left out."""

    def side(path: str) -> Iterator[Part]:
        return _renumbered(_segments(path)) if path.endswith(".sgm") else lines(path, newline="\n")

    for corpus, german, english in zip(corpora, paths[::2], paths[1::2], strict=True):
        for part in paired({"de": side(german), "en": side(english)}):
            german_sizes, english_sizes = (Ragged.of_strings(part[name]).lengths for name in ("de", "en"))
            keys = [f"{corpus}/0/{line}" for line in part.keys.tolist()]
            yield part.with_keys(keys).where((german_sizes > 0) & (english_sizes > 0))


ENTRIES = [
    Entry(
        name="multi30k",
        config="de-en",
        description="Captions of photographs, in English and translated into German.",
        homepage="https://github.com/multi30k/dataset",
        licence="Non-commercial research",
        citation="Elliott et al. 2016.",
        features=Translation(["de", "en"]),
        supervised_keys=("de", "en"),
        downloads=official_files("multi30k"),
        splits={
            "train": _multi30k_split("training", "train", "train", 29000),
            "validation": _multi30k_split("validation", "val", "val", 1014),
            "test": _multi30k_split("mmt16_task1_test", "test", "test_2016_flickr", 1000),
        },
    ),
    *(
        iwslt(year, *pair)
        for year, languages in _IWSLT_LANGUAGES.items()
        for language in languages
        for pair in ((language, "en"), ("en", language))
    ),
    Entry(
        name="wmt14_translate",
        config="de-en",
        description="Europarl, Common Crawl, News Commentary to train on; the news tests of 2013 and 2014.",
        homepage="http://www.statmt.org/wmt14/translation-task.html",
        citation="Bojar et al. Proceedings of the Ninth Workshop on Statistical Machine Translation, 2014.",
        features=Translation(["de", "en"]),
        supervised_keys=("de", "en"),
        downloads=official_files("wmt14_translate"),
        splits={
            "train": Split(
                partial(_wmt_rows, corpora=tuple(_WMT_TRAINING)),
                [f"{stem}.{side}" for stem in _WMT_TRAINING.values() for side in ("de", "en")],
                4508785,
            ),
            "validation": Split(
                partial(_wmt_rows, corpora=("newstest2013",)),
                ["dev.tgz/dev/newstest2013.de", "dev.tgz/dev/newstest2013.en"],
                3000,
            ),
            "test": Split(
                partial(_wmt_rows, corpora=("newstest2014",)),
                [
                    ("dev.tgz/dev/newstest2014-deen-src.de.sgm", "newstest2014.de"),
                    ("dev.tgz/dev/newstest2014-deen-ref.en.sgm", "newstest2014.en"),
                ],
                3003,
            ),
        },
    ),
]
