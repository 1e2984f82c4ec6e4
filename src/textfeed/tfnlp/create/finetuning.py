"""What all fine-tuning tasks share: from a task's splits to files of records, and the meta-data."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.files import write_whole
from textfeed._base.overwriting import refuse_inputs
from textfeed.batching.batch import Batch
from textfeed.dataset import Dataset
from textfeed.encoding.features.text import Text
from textfeed.errors import DataError, UsageError
from textfeed.exporting.tf_examples import record_file
from textfeed.loading.loader import Loader
from textfeed.storage.options import Build
from textfeed.tasks.encoder import EncoderTask
from textfeed.tfnlp.create.outputs import Features, framed, group_size, output_places

SPLITS = ("train", "eval", "test")


@dataclass(frozen=True)
class Setting:
    """`text` is `bert_text`, with all its arguments but `align`."""

    text: Callable[..., Text]
    seq_length: int
    build: Build

    def batches(self, data: Dataset, task: EncoderTask) -> Iterator[tuple[Batch, dict[str, NDArray[Any]]]]:
        """In the rows' order, each with the three features that every record has."""
        size, length = group_size(self.seq_length), self.seq_length
        for batch in Loader(data, size, task=task, pad_to_multiple=length, rank=0, world_size=1):
            ids, mask = batch["input_ids"], batch["attention_mask"]
            types = batch.get("token_type_ids", np.zeros_like(ids))
            yield batch, {"input_ids": ids, "input_mask": mask, "segment_ids": types}


# The records of one file. Its input is first looked for when it is called.
Records = Callable[[Setting], Iterable[Features]]


@dataclass(frozen=True)
class Recipe:
    """A split is one file, or has one for each of its names, such as languages."""

    name: str
    splits: Mapping[str, Records | Mapping[str, Records]]
    meta: Mapping[str, Any]

    def path(self, given: str, split: str, name: str) -> str:
        if "{}" not in given:
            raise UsageError(
                f"{self.name} has a {split} set for each language, so --{split}_data_output_path "
                f"needs {{}} for the language, as in {split}_{{}}.tfrecord"
            )
        return given.replace("{}", name)

    def described(self, sizes: Mapping[str, Any], seq_length: int) -> dict[str, Any]:
        """The meta-data that depends on the number of records of each split, or of each of its names."""
        return {"train_data_size": 0} | {f"{split}_data_size": size for split, size in sizes.items()}


def write_finetuning_data(
    recipe: Recipe, setting: Setting, paths: Mapping[str, str], meta_path: str
) -> dict[str, int]:
    """`paths` has the wanted splits. Returns the size of each file. If an input is bad, no file appears."""
    files: list[tuple[str, str | None, str, Records]] = []
    for split, given in paths.items():
        if (records := recipe.splits.get(split)) is None:
            raise UsageError(
                f"{recipe.name} has no {split} set, so --{split}_data_output_path does not apply"
            )
        if isinstance(records, Mapping):
            files += [(split, name, recipe.path(given, split, name), each) for name, each in records.items()]
        else:
            files.append((split, None, given, records))
    *places, meta_place = output_places([*(path for _, _, path, _ in files), meta_path])
    sizes: dict[str, Any] = {}
    written = dict.fromkeys(map(str, places), 0)
    with contextlib.ExitStack() as stack:
        for place, (split, name, _, make) in zip(places, files, strict=True):
            file, count = stack.enter_context(record_file(place)), 0
            for frames in map(framed, make(setting)):
                file.write(frames.data.data)
                count += len(frames.borders) - 1
            if not count:
                raise DataError(f"the input has no examples for {place}")
            sizes[split] = count if name is None else sizes.get(split, {}) | {name: count}
            written[str(place)] = count
        refuse_inputs([*places, meta_place])  # All inputs are known only now, and no file has its name yet.
    meta = {
        **recipe.meta,
        "max_seq_length": setting.seq_length,
        **recipe.described(sizes, setting.seq_length),
    }
    write_whole(meta_place, json.dumps(meta, indent=4).encode() + b"\n")
    return written


def in_folder(folder: str, name: str) -> str:
    """For `read`. The folder may be a URL, or lie in an archive."""
    return f"{folder.rstrip('/')}/{name}"
