"""Multi30k, IWSLT, TED's language pairs and WMT14. A row has a column for each language."""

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
_LANGUAGES = {
    "ar": "Arabic", "az": "Azerbaijani", "be": "Belarusian", "cs": "Czech", "de": "German", "en": "English",
    "es": "Spanish", "fr": "French", "gl": "Galician", "he": "Hebrew", "it": "Italian", "ja": "Japanese",
    "ko": "Korean", "pt": "Portuguese", "ru": "Russian", "tr": "Turkish", "zh": "Chinese",
}  # fmt: skip
# The rows of train, validation and test. A source such as `az_tr` mixes two languages for training.
_TED_SIZES = {
    ("az", "en"): (5946, 671, 903),
    ("az_tr", "en"): (188396, 671, 903),
    ("be", "en"): (4509, 248, 664),
    ("be_ru", "en"): (212614, 248, 664),
    ("es", "pt"): (44938, 1016, 1763),
    ("fr", "pt"): (43873, 1131, 1494),
    ("gl", "en"): (10017, 682, 1007),
    ("gl_pt", "en"): (61802, 682, 1007),
    ("he", "pt"): (48511, 1145, 1623),
    ("it", "pt"): (46259, 1162, 1669),
    ("pt", "en"): (51785, 1193, 1803),
    ("ru", "en"): (208106, 4805, 5476),
    ("ru", "pt"): (47278, 1184, 1588),
    ("tr", "en"): (182450, 4045, 5029),
}
# The corpus names go into the rows' keys, so renaming one changes the row order.
_WMT_TRAINING = {
    "europarl_v7": "training-parallel-europarl-v7.tgz/training/europarl-v7.de-en",
    "commoncrawl": "training-parallel-commoncrawl.tgz/commoncrawl.de-en",
    "newscommentary_v9": "training-parallel-nc-v9.tgz/training/news-commentary-v9.de-en",
}


def _direction(source: str, target: str) -> str:
    return f"From {_LANGUAGES.get(source, source)} into {_LANGUAGES.get(target, target)}."


def _without_empty_sides(part: Part) -> Part:
    return part.where(np.all([Ragged.of_strings(part[name]).lengths for name in part.table.column_names], 0))


def _captions(german: str, english: str) -> Iterator[Part]:
    return read_parts({"de": german, "en": english}, format="text")


def packed_captions(archive: str, stem: str) -> Iterator[Part]:
    return _captions(f"{archive}/{stem}.de", f"{archive}/{stem}.en")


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
        config_description=_direction(source, target),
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


def _ted_rows(*paths: str, languages: tuple[str, str]) -> Iterator[Part]:
    sides = {language: lines(path, newline="\n") for language, path in zip(languages, paths, strict=True)}
    return map(_without_empty_sides, paired(sides))


def _ted(source: str, target: str, sizes: tuple[int, int, int]) -> Entry:
    scarce, _, related = source.partition("_")
    mixed = f" The training set also has {_LANGUAGES[related]} sources, unmarked." if related else ""
    folder, downloads = f"datasets/{source}_to_{target}", official_files("ted_hrlr_translate")

    def split(stem: str, suffix: str, size: int) -> Split:
        names = [f"{stem}.{suffix}", f"{target}.{suffix}"]
        files: list[FileSpec] = [(f"{downloads[0].name}/{folder}/{name}", name) for name in names]
        return Split(partial(_ted_rows, languages=(source, target)), files, size)

    return Entry(
        name="ted_hrlr_translate",
        config=f"{scarce}{related}_to_{target}",
        description="Translated TED talks, for comparing languages with little data to kin that have more.",
        config_description=_direction(scarce, target) + mixed,
        homepage="https://github.com/neulab/word-embeddings-for-nmt",
        licence="TED's terms: CC BY-NC-ND",
        citation="Qi, Sachan, Felix, Padmanabhan and Neubig. When and Why Are Pre-Trained Word Embeddings "
        "Useful for Neural Machine Translation? NAACL 2018.",
        features=Translation([source, target]),
        supervised_keys=(source, target),
        downloads=downloads,
        splits={
            "train": split(source.replace("_", "-"), "train", sizes[0]),
            "validation": split(scarce, "dev", sizes[1]),
            "test": split(scarce, "test", sizes[2]),
        },
    )


def _wmt_rows(*paths: str, corpora: tuple[str, ...]) -> Iterator[Part]:
    """Each corpus has a German and an English path. A pair with an empty side is left out."""

    def side(path: str) -> Iterator[Part]:
        return _renumbered(_segments(path)) if path.endswith(".sgm") else lines(path, newline="\n")

    for corpus, german, english in zip(corpora, paths[::2], paths[1::2], strict=True):
        for part in paired({"de": side(german), "en": side(english)}):
            keys = [f"{corpus}/0/{line}" for line in part.keys.tolist()]
            yield _without_empty_sides(part.with_keys(keys))


ENTRIES = [
    Entry(
        name="multi30k",
        config="de-en",
        description="Captions of photographs, in English and translated into German.",
        config_description=_direction("de", "en"),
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
    *(_ted(*pair, sizes) for pair, sizes in _TED_SIZES.items()),
    Entry(
        name="wmt14_translate",
        config="de-en",
        description="Europarl, Common Crawl, News Commentary to train on; the news tests of 2013 and 2014.",
        config_description=_direction("de", "en"),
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
