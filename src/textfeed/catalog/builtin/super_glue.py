"""SuperGLUE. Each task is an archive of JSON Lines, and a row's key is its `idx`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from textfeed.catalog.builtin import official_files
from textfeed.catalog.columns import ClassLabel, Column, FeaturesDict, Scalar, Sequence, String
from textfeed.catalog.entry import Entry, Split
from textfeed.catalog.parts import Examples, examples_in, read_parts

_DESCRIPTION = (
    "SuperGLUE: eight tasks of understanding English that are harder than GLUE's, and two diagnostic sets."
)
_CITATION = (
    "Wang, Pruksachatkun, Nangia, Singh, Michael, Hill, Levy and Bowman. SuperGLUE: A Stickier Benchmark for "
    "General-Purpose Language Understanding Systems. 2019. arXiv:1905.00537."
)
_STEMS = {"train": "train", "validation": "val", "test": "test"}
_INTEGER = Scalar("int32")
_TRUTH = ClassLabel(["False", "True"])
_ENTAILMENT = ClassLabel(["entailment", "not_entailment"])

_Record = dict[str, Any]


def _plain(record: _Record, names: list[str]) -> Examples:
    yield record["idx"], {name: record[name] for name in names}


def _pronoun(record: _Record, names: list[str]) -> Examples:
    return _plain(record | record["target"], names)


def _pronoun_mended(record: _Record, names: list[str]) -> Examples:
    """Respells a span that the text lacks, where case, a final stop or a line end is all that differs."""
    text, target = record["text"], dict(record["target"])
    for span in ("span1", "span2"):
        if (given := target[f"{span}_text"]) in text:
            continue
        change_case = str.lower if text.split()[target[f"{span}_index"]][0].islower() else str.upper
        if (mended := (change_case(given[0]) + given[1:]).rstrip(".").replace("\n", " ")) in text:
            target[f"{span}_text"] = mended
        if "theyscold" in given:  # TFDS moves the pronoun of this one example.
            target["span2_index"] = 10
    return _plain(record | target, names)


def _answers(record: _Record, names: list[str]) -> Examples:
    """MultiRC has a row for each proposed answer."""
    for question in record["passage"]["questions"]:
        for answer in question["answers"]:
            idx = {"paragraph": record["idx"], "question": question["idx"], "answer": answer["idx"]}
            example = {"paragraph": record["passage"]["text"], "question": question["question"]}
            example |= {"answer": answer["text"], "idx": idx, "label": answer.get("label")}
            yield "_".join(map(str, idx.values())), example


def _queries(record: _Record, names: list[str]) -> Examples:
    """ReCoRD has a row for each query. An entity's `end` is its last character, not the one after."""
    text = record["passage"]["text"]
    entities = sorted({text[each["start"] : each["end"] + 1] for each in record["passage"]["entities"]})
    for query in record["qas"]:
        example = {"passage": text, "query": query["query"], "entities": entities}
        example["answers"] = sorted({each["text"] for each in query.get("answers") or ()})
        yield query["idx"], example | {"idx": {"passage": record["idx"], "query": query["idx"]}}


_LAYOUTS: dict[str, Callable[[_Record, list[str]], Examples]] = {
    "multirc": _answers,
    "record": _queries,
    "wsc": _pronoun,
    "wsc.fixed": _pronoun_mended,
}


def _rows(path: str, *, config: str, names: list[str], is_test: bool) -> Examples:
    layout, absent = _LAYOUTS.get(config, _plain), {"label": None} if is_test else {}

    def examples_of(record: _Record) -> Examples:
        for key, example in layout(absent | record, names):
            yield key, example | {"label": -1} if is_test and example.get("label", 0) is None else example

    return examples_in(read_parts(path, format="jsonl"), examples_of, f"super_glue/{config}")


def _entry(
    config: str,
    folder: str,
    description: str,
    homepage: str,
    texts: str,
    others: Mapping[str, Column],
    *sizes: int,
) -> Entry:
    """A diagnostic set has one size, for the split `test`."""
    features = dict.fromkeys(texts.split(), String()) | {"idx": _INTEGER, **others}
    stems = _STEMS if len(sizes) > 1 else {"test": folder}
    return Entry(
        name="super_glue",
        config=config,
        version="1.0.2",
        description=_DESCRIPTION,
        config_description=description,
        homepage=homepage,
        licence="That of the task's own corpus; see its homepage",
        citation=_CITATION,
        features=features,
        downloads=official_files(f"super_glue/{config.partition('.')[0]}"),
        splits={
            split: Split(
                partial(_rows, config=config, names=list(features), is_test=split == "test"),
                f"{folder}.zip/{folder}/{stem}.jsonl",
                size,
            )
            for (split, stem), size in zip(stems.items(), sizes, strict=True)
        },
    )


def _integers(names: str) -> dict[str, Column]:
    return dict.fromkeys(names.split(), _INTEGER)


def _winograd(config: str, description: str) -> Entry:
    homepage = "https://cs.nyu.edu/faculty/davise/papers/WinogradSchemas/WS.html"
    others = _integers("span1_index span2_index") | {"label": _TRUTH}
    return _entry(config, "WSC", description, homepage, "text span1_text span2_text", others, 554, 104, 146)


ENTRIES = [
    _entry(
        "boolq", "BoolQ",
        "Does a passage from Wikipedia answer a question with yes or with no? (Clark et al. 2019)",
        "https://github.com/google-research-datasets/boolean-questions",
        "question passage", {"label": _TRUTH}, 9427, 3270, 3245,
    ),
    _entry(
        "cb", "CB",
        "Does a writer stand by a clause that is embedded in the text? (de Marneffe et al. 2019)",
        "https://github.com/mcdm/CommitmentBank",
        "premise hypothesis", {"label": ClassLabel(["entailment", "contradiction", "neutral"])}, 250, 56, 250,
    ),
    _entry(
        "copa", "COPA",
        "Which of two sentences is the likelier cause, or effect, of a third? (Roemmele et al. 2011)",
        "http://people.ict.usc.edu/~gordon/copa.html",
        "premise choice1 choice2 question", {"label": ClassLabel(["choice1", "choice2"])}, 400, 100, 500,
    ),
    _entry(
        "multirc", "MultiRC",
        "Is an answer to a question on a paragraph right? Several can be. (Khashabi et al. 2018)",
        "https://cogcomp.org/multirc/",
        "paragraph question answer",
        {"idx": FeaturesDict(_integers("paragraph question answer")), "label": _TRUTH}, 27243, 4848, 9693,
    ),
    _entry(
        "record", "ReCoRD",
        "Which entity of a news article belongs at the @placeholder of a query? (Zhang et al. 2018)",
        "https://sheng-z.github.io/ReCoRD-explorer/",
        "passage query",
        {
            "idx": FeaturesDict(_integers("passage query")),
            "entities": Sequence(String()),
            "answers": Sequence(String()),
        },
        100730, 10000, 10000,
    ),
    _entry(
        "rte", "RTE",
        "Does one text entail another? (the pairs of glue/rte)",
        "https://aclweb.org/aclwiki/Recognizing_Textual_Entailment",
        "premise hypothesis", {"label": _ENTAILMENT}, 2490, 277, 3000,
    ),
    _entry(
        "wic", "WiC",
        "Does a word have the same sense in two sentences? (Pilehvar and Camacho-Collados 2019)",
        "https://pilehvar.github.io/wic/",
        "word sentence1 sentence2", _integers("start1 start2 end1 end2") | {"label": _TRUTH}, 5428, 638, 1400,
    ),
    _winograd("wsc", "Does a pronoun (span 2) stand for a noun phrase (span 1)? (Levesque et al. 2012)"),
    _winograd("wsc.fixed", "The rows of wsc, with nearly every span spelled as it is in its text."),
    _entry(
        "axb", "AX-b",
        "Labelled pairs that probe a model of entailment for logic, grammar and knowledge.",
        "https://gluebenchmark.com/diagnostics",
        "sentence1 sentence2", {"label": _ENTAILMENT}, 1104,
    ),
    _entry(
        "axg", "AX-g",
        "Pairs that differ only in a pronoun's gender, to probe a model for bias. (Rudinger et al. 2018)",
        "https://github.com/rudinger/winogender-schemas",
        "premise hypothesis", {"label": _ENTAILMENT}, 356,
    ),
]  # fmt: skip
