"""XTREME's retrieval tasks: for each language, a file of its sentences and one of English ones."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from textfeed.errors import DataError
from textfeed.opening import read
from textfeed.tfnlp.create.finetuning import Processor, RecordOptions, Records, in_folder
from textfeed.tfnlp.create.outputs import Features
from textfeed.tfnlp.create.sentences import sentence_records

LANGUAGES = {
    "bucc": "de fr ru zh",
    "tatoeba": "af ar bg bn de el es et eu fa fi fr he hi hu id it ja jv ka kk ko ml mr nl pt ru sw ta te "
    "th tl tr ur vi zh",
}
_PARTS = {"eval": "dev", "test": "test"}
_BUCC_ID = re.compile(r"\w+-([0-9]{1,18})")


def _bucc(path: str, options: RecordOptions) -> Iterator[Features]:
    raw = read(path, format="tsv", delimiter="\t", quoting=False, names=["id", "text"], skip_surplus=True)
    data = raw.encode(options.build, text=options.text())
    ids = np.empty(len(data), np.int64)
    for row, name in enumerate(data["id"]):
        if not (found := _BUCC_ID.fullmatch(name.strip())):
            raise DataError(f"{data.rows.name}, row {row}: {name!r} is no id like 'de-000000001'")
        ids[row] = int(found[1])
    return sentence_records(options, data, ["text"], {"example_id": ids})


def _tatoeba(path: str, options: RecordOptions) -> Iterator[Features]:
    data = read(path, format="text").encode(options.build, text=options.text())
    return sentence_records(options, data, ["text"], {"example_id": np.arange(len(data))})


class _Retrieval(Processor):
    def path(self, given: str, split: str, name: str) -> str:
        return in_folder(given, f"{name.replace('.', '-')}.{_PARTS[split]}.tfrecords")

    def size_meta(self, sizes: Mapping[str, Any], seq_length: int) -> dict[str, Any]:
        return {f"number_{split}_data": sizes.get(split, {}) for split in _PARTS}


def retrieval(retrieval_task_name: str, input_data_dir: str) -> Processor:
    sides = [(f"{each}-en", side) for each in LANGUAGES[retrieval_task_name].split() for side in (each, "en")]
    if retrieval_task_name == "bucc":
        records, infixes = _bucc, {"eval": ".dev", "test": ".test"}
    else:
        records, infixes = _tatoeba, {"test": ""}

    def files(infix: str) -> dict[str, Records]:
        paths = {f"{pair}.{side}": in_folder(input_data_dir, f"{pair}{infix}.{side}") for pair, side in sides}
        return {name: partial(records, path) for name, path in paths.items()}

    splits = {split: files(infix) for split, infix in infixes.items()}
    return _Retrieval(retrieval_task_name, splits, {"processor_type": retrieval_task_name.upper()})
