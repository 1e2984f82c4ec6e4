"""Hugging Face `datasets` loads the same repositories from a Hub on loopback."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.catalog.hub.hub_cases import OTHERS, WITHOUT_A_CARD, named
from textfeed.catalog import prepare, resolve
from textfeed.errors import TextfeedError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*in several splits")]

WORDS = ["train", "training", "test", "testing", "eval", "evaluation", "dev", "val", "valid", "validation"]
WORDS += ["full", "contest", "Train", "data", "en"]
SUFFIXES = ["parquet", "jsonl", "json", "csv", "tsv", "txt", "jsonl.gz", "arrow"]
PATTERNS = [
    "*",
    "**",
    "*/*",
    "**/*.{}",
    "data/*",
    "data/**",
    "*.{}",
    "**/t*",
    "**/*[0-9]*",
    "?????.{}",
    "**/.*",
]


def of_datasets(asked):
    pytest.importorskip("datasets")
    job = [sys.executable, Path(__file__).with_name("hub_oracle_job.py")]
    return json.loads(subprocess.check_output(job, input=json.dumps(asked), text=True).splitlines()[-1])


def of_textfeed(name, config):
    try:
        prepared = prepare(resolve(f"hf:{name}/{config}" if config else f"hf:{name}"))
        return {split: list(prepared.split(split)) for split in prepared.sizes}
    except TextfeedError as error:
        return repr(error)


def repository(rng):
    def name():
        forms = [
            "{}",
            "{}",
            "{}",
            "{}_set",
            "my-{}",
            "{}2023",
            "a.{}.b",
            "{}_{}",
            "x{}",
            "{} 1",
            ".{}",
            "__{}",
        ]
        return rng.choice(forms).format(*rng.sample(WORDS, 2))

    suffix, style = rng.choice(SUFFIXES), rng.choice(["files", "files", "folders", "shards"])

    def path():
        ending = suffix if rng.random() < 0.9 else rng.choice([*SUFFIXES, "md", "py", "png"])
        if style == "shards" and rng.random() < 0.7:
            return (
                f"data/{rng.choice(WORDS)}-0000{rng.randrange(3)}-of-00003{rng.choice(['', '-ab'])}.{ending}"
            )
        count = rng.randrange(3)
        folders = [name() if style == "folders" else rng.choice(["data", "en"]) for _ in range(count)]
        return "/".join([*folders, f"{name() if rng.random() < 0.9 else 'metadata'}.{ending}"])

    paths = sorted({path() for _ in range(rng.randint(2, 6))})

    def patterns():
        some = [rng.choice([rng.choice(paths), rng.choice(PATTERNS).format(suffix)]) for _ in range(2)]
        return rng.choice([some[0], some])

    def config(name):
        folder = rng.choice(paths).rpartition("/")[0]
        splits = [{"split": split, "path": patterns()} for split in rng.sample(WORDS, 2)]
        in_folder = [{"data_dir": folder}, {"data_dir": folder, "data_files": "*"}] if folder else []
        files = rng.choice([{"data_files": patterns()}, {"data_files": splits}, {}, *in_folder])
        return {"config_name": name, **files} | ({"default": True} if rng.random() < 0.2 else {})

    names = rng.sample(["default", "a", "b c"], rng.choice([0, 0, 1, 2]))
    card = {"configs": list(map(config, names))} if names else None
    return named(*paths), card, rng.choice([None, *names])


def test_the_cases_have_the_rows_that_datasets_gives(hub):
    cases = WITHOUT_A_CARD | OTHERS
    for name, (files, card, *_) in cases.items():
        hub.publish(f"me/{name}", files, card)
    results = of_datasets([(f"me/{name}", config) for name, (_, _, config, _) in cases.items()])
    assert dict(zip(cases, results, strict=True)) == {name: case[-1] for name, case in cases.items()}


def test_cases_63_and_64_generated_layouts_have_the_splits_of_datasets(hub):
    repositories = {f"me/r{seed}": repository(random.Random(seed)) for seed in range(120)}
    for name, (files, card, _) in repositories.items():
        hub.publish(name, files, card)
    asked = [(name, config) for name, (*_, config) in repositories.items()]
    loaded = {
        each: rows for each, rows in zip(asked, of_datasets(asked), strict=True) if isinstance(rows, dict)
    }
    assert len(loaded) > 80
    for (name, config), theirs in loaded.items():
        ours = of_textfeed(name, config)
        if "is not csv" in ours or "is not tsv" in ours:
            continue  # `datasets` reads both with one delimiter, which goes unnoticed in one column.
        # It also reads a file twice if its path has two words for the split.
        once = {
            split: [{"text": text} for text in dict.fromkeys(row["text"] for row in rows)]
            for split, rows in theirs.items()
        }
        assert ours in (theirs, once) and list(ours) == list(theirs), repositories[name]
