"""SQuAD. A row is a question, and its key is the question's id."""

from functools import partial
from typing import Any

from textfeed.catalog.builtin import official_files
from textfeed.catalog.columns import Column, Scalar, Sequence, String
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.parts import Examples, examples_in, read_parts

_ANSWERS = Sequence({"text": String(), "answer_start": Scalar("int32")})
_FEATURES: dict[str, Column] = {
    **dict.fromkeys(("id", "title", "context", "question"), String()),
    "answers": _ANSWERS,
}


def _questions(path: str, *, has_impossible: bool) -> Examples:
    questions = read_parts(path, format="json", field="data.paragraphs.qas")
    return examples_in(questions, partial(_example, has_impossible=has_impossible), "SQuAD")


def _example(row: dict[str, Any], has_impossible: bool) -> Examples:
    asked = {name: value for name, value in row.items() if value is not None}
    example = {"id": asked["id"], "question": row["question"]}
    example |= {"title": asked.get("title", ""), "context": row["context"]}
    example["answers"] = _spans(asked["answers"])
    if has_impossible:
        example["is_impossible"] = asked["is_impossible"]
        example["plausible_answers"] = _spans(asked.get("plausible_answers", []))
    yield asked["id"], example


def _spans(answers: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [answer[name] for answer in answers] for name in ("text", "answer_start")}


def _squad(config: str, description: str, *sizes: int) -> Entry:
    has_impossible, downloads = config == "v2.0", official_files(f"squad/{config}")
    more: dict[str, Column] = {"is_impossible": Scalar("bool"), "plausible_answers": _ANSWERS}
    return Entry(
        name="squad",
        config=config,
        version="3.0.0",
        description="Questions on paragraphs of Wikipedia, whose answers are spans of those paragraphs.",
        config_description=description,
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
    _squad("v1.1", "Every question has an answer.", 87599, 10570),
    _squad("v2.0", "Adds questions that their paragraph does not answer.", 130319, 11873),
]
