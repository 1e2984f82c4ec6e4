import json
import random

import pytest

import textfeed
from textfeed.inspection import inspect

WORDS = ["the", "The", "a", "hen", "hens", "é", "日本", "42", "x" * 30, *(f"w{n}" for n in range(200))]
ODD = [
    "<script>document.title='x'</script>",
    "<img/src=//127.0.0.1:9/a>",
    "</style></svg></title><b>",
    '"onload="x',
    r"$\frac{1}{$",
    "{{7*7}}",
    "\x1b[2J\x07\x9b",
    "a\u202eb\u2066c",
    "שלום",
    "z" * 500,
]


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def messy():
    """Rows with empty, missing and repeated texts, and with missing labels."""

    def rows(count, seed):
        rng = random.Random(seed)

        def text():
            length = rng.choice([0, 1, 1, 2, 3, 5, 9, 20, rng.randint(0, 70)])
            words = rng.choices(WORDS, [1 / n**1.3 for n in range(1, len(WORDS) + 1)], k=length)
            return None if rng.random() < 0.02 else " ".join(words)

        labels = ["yes", "yes", "no", "maybe", None]
        return [{"text": text(), "pair": text(), "label": rng.choice(labels)} for _ in range(count)]

    return rows


@pytest.fixture
def wordpiece(tmp_path):
    """Makes a `Text` with a small BERT vocabulary."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "a", "hen", "##s", "who", "?", ",", "日"]
    (path := tmp_path / "vocab.txt").write_text("\n".join(tokens), "utf-8")
    return lambda **options: textfeed.Text(path, **options)


@pytest.fixture(scope="session")
def odd_report(tmp_path_factory):
    """Markup, mathtext and control characters in every place that shows what a user wrote."""
    column, label = ODD[0] + ODD[7], ODD[2] + ODD[6]
    rows = [{column: f"{one} {other}", label: one, ODD[1]: 1} for one in ODD for other in ODD[:2] * 2]
    unknown = [{column: f"{each}! {each}", label: f"{each}!"} for each in ODD]
    splits = {ODD[4] + ODD[0]: textfeed.read(rows), ODD[3] + ODD[6] + ODD[7]: textfeed.read(rows + unknown)}
    features = {column: textfeed.Text(), label: textfeed.Label()}
    build = textfeed.Build(cache=tmp_path_factory.mktemp("cache"))
    return inspect(splits, features, task="classify", title=" ".join(ODD), build=build)
