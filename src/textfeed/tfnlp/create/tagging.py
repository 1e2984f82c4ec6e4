"""XTREME's tagging tasks: a word and its tag on each line, and a blank line after each sentence."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from textfeed._base.files import place_of
from textfeed._base.kernels import I64
from textfeed.batching.segments import Segments
from textfeed.batching.task import Values
from textfeed.encoding import Feature, Label
from textfeed.opening import read
from textfeed.tasks.tag import Tag
from textfeed.tfnlp.create.finetuning import Processor, RecordOptions, in_folder
from textfeed.tfnlp.create.outputs import Features

_NO_LABEL = -1
TAGS = {
    "panx": "O B-PER I-PER B-LOC I-LOC B-ORG I-ORG",
    "udpos": "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X",
}
LANGUAGES = {
    "panx": "ar he vi id jv ms tl eu ml ta te af nl en de el bn hi mr ur fa fr it pt es bg ru ja ka ko th "
    "sw yo my zh kk tr et fi hu",
    "udpos": "af ar bg de el en es et eu fa fi fr he hi hu id it ja kk ko mr nl pt ru ta te th tl "
    "tr ur vi yo zh",
}


class _NumberedTag(Tag):
    """Also says which piece of a long sentence each sequence is."""

    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        super()._add_targets(values, segments, ids)
        values["sub_sentence_id"] = segments.share.by_line(segments.share.starts, 0)


def _records(
    paths: Sequence[str], tags: list[str], is_test: bool, options: RecordOptions
) -> Iterator[Features]:
    for path in paths:
        raw = read(path, format="conll", delimiter="\t")
        features: dict[str, Feature] = {"tokens": options.text(align="words")}
        if has_tags := not is_test or "tags" in raw.columns:
            features["tags"] = Label(tags)
        task = _NumberedTag("tokens", "tags" if has_tags else None, seq_length=options.seq_length)
        for batch, inputs in options.batches(raw.encode(features, options.build), task):
            labels = np.maximum(batch["labels"], _NO_LABEL) if has_tags else np.minimum(batch.origins, 0)
            numbers = {"sentence_id": batch.rows, "sub_sentence_id": batch["sub_sentence_id"]}
            yield inputs | {"label_ids": labels} | numbers


class _Tagging(Processor):
    def size_meta(self, sizes: Mapping[str, Any], seq_length: int) -> dict[str, Any]:
        return super().size_meta(sizes, seq_length) | {"label_shape": [seq_length]}


def tagging(
    tagging_task_name: str, input_data_dir: str, tagging_only_use_en_train: bool, only_use_en_dev: bool
) -> Processor:
    tags, languages = TAGS[tagging_task_name].split(), LANGUAGES[tagging_task_name].split()

    def paths(part: str, only_english: bool) -> list[str]:
        names = [f"{part}-en.tsv"]
        if not only_english and tagging_task_name == "panx":
            names += [f"{part}-{each}.tsv" for each in languages if each != "en"]
        elif not only_english:  # Some languages have only a test set.
            found = sorted(each.name for each in place_of(input_data_dir).iterdir())
            names = fnmatch.filter(found, f"{part}-*.tsv") or names
        return [in_folder(input_data_dir, name) for name in names]

    train = partial(_records, paths("train", tagging_only_use_en_train), tags, False)
    dev = partial(_records, paths("dev", only_use_en_dev), tags, False)
    test = {
        each: partial(_records, [in_folder(input_data_dir, f"test-{each}.tsv")], tags, True)
        for each in languages
    }
    meta = {"processor_type": tagging_task_name, "task_type": "tagging", "label_type": "int"}
    splits: dict[str, Any] = {"train": train, "eval": dev, "test": test}
    return _Tagging(tagging_task_name, splits, meta | {"num_labels": len(tags), "label_list": tags})
