"""SQuAD. A row is a question, and its key is the question's id."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from textfeed.catalog.columns import Column, Scalar, Sequence, String
from textfeed.catalog.downloads import Download
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.parts import read_parts
from textfeed.errors import DataError
from textfeed.storage.row_jobs import rows_of

_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset/"
_ANSWERS = Sequence({"text": String(), "answer_start": Scalar("int32")})
_FEATURES: dict[str, Column] = {
    **dict.fromkeys(("id", "title", "context", "question"), String()),
    "answers": _ANSWERS,
}


def _questions(path: str, *, has_impossible: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    for part in read_parts(path, format="json", field="data"):
        for row, article in enumerate(rows_of(part.table, {})):
            try:
                yield from _questions_on(article, has_impossible)
            except (KeyError, TypeError) as error:
                raise DataError(
                    f"{part.locate(row)}: this article is not in SQuAD's layout: {error!r}"
                ) from None


def _questions_on(article: dict[str, Any], has_impossible: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    for paragraph in article["paragraphs"]:
        for asked in paragraph["qas"]:
            example = {name: asked[name] for name in ("id", "question")}
            example |= {"title": article.get("title") or "", "context": paragraph["context"]}
            example["answers"] = _spans(asked["answers"])
            if has_impossible:
                example["is_impossible"] = asked["is_impossible"]
                example["plausible_answers"] = _spans(asked.get("plausible_answers", []))
            yield asked["id"], example


def _spans(answers: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [answer[name] for answer in answers] for name in ("text", "answer_start")}


def _squad(config: str, description: str, downloads: list[Download], *sizes: int) -> Entry:
    has_impossible = config == "v2.0"
    more: dict[str, Column] = {"is_impossible": Scalar("bool"), "plausible_answers": _ANSWERS}
    return Entry(
        name="squad",
        config=config,
        version="3.0.0",
        description=description,
        homepage="https://rajpurkar.github.io/SQuAD-explorer/",
        licence="CC BY-SA 4.0",
        citation="Rajpurkar, Zhang, Lopyrev and Liang. SQuAD: 100,000+ Questions for Machine Comprehension "
        "of Text. 2016. arXiv:1606.05250.",
        features=_FEATURES | more if has_impossible else _FEATURES,
        downloads=downloads,
        splits={
            split: Split(partial(_questions, has_impossible=has_impossible), download.name, size)
            for split, download, size in zip(("train", "validation"), downloads, sizes, strict=True)
        },
    )


ENTRIES = [
    _squad(
        "v1.1",
        "Questions on paragraphs of Wikipedia, each answered by a span of its paragraph.",
        [
            Download(
                _SQUAD + "train-v1.1.json",
                30288272,
                "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
            ),
            Download(
                _SQUAD + "dev-v1.1.json",
                4854279,
                "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
            ),
        ],
        87599,
        10570,
    ),
    _squad(
        "v2.0",
        "Questions on paragraphs of Wikipedia, some of which the paragraph does not answer.",
        [
            Download(
                _SQUAD + "train-v2.0.json",
                42123633,
                "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
            ),
            Download(
                _SQUAD + "dev-v2.0.json",
                4370528,
                "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
            ),
        ],
        130319,
        11873,
    ),
]
