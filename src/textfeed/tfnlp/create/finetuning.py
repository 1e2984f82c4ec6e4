"""What all fine-tuning tasks share: writing each split's records, and the meta-data file."""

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
class RecordOptions:
    """The flags that apply to every task. `text` is `bert_text` with all arguments bound except `align`."""

    text: Callable[..., Text]
    seq_length: int
    build: Build

    def batches(self, data: Dataset, task: EncoderTask) -> Iterator[tuple[Batch, dict[str, NDArray[Any]]]]:
        """The task's batches in row order, each with the three features that every record has."""
        size, length = group_size(self.seq_length), self.seq_length
        for batch in Loader(data, size, task=task, pad_to_multiple=length, rank=0, world_size=1):
            ids, mask = batch["input_ids"], batch["attention_mask"]
            types = batch.get("token_type_ids", np.zeros_like(ids))
            yield batch, {"input_ids": ids, "input_mask": mask, "segment_ids": types}


# Makes the records of one file. It opens its input only when called, so unwanted splits need no files.
Records = Callable[[RecordOptions], Iterable[Features]]


@dataclass(frozen=True)
class Processor:
    """A fine-tuning dataset's splits and the fixed part of its meta-data, like TF-NLP's `DataProcessor`.

    A split is written to one file or, if it is a mapping, to a file for each key, such as a language.
    """

    name: str
    splits: Mapping[str, Records | Mapping[str, Records]]
    meta: Mapping[str, Any]

    def path(self, given: str, split: str, name: str) -> str:
        """The output path for one key of a split, from the path that the flag has `given`."""
        if "{}" not in given:
            raise UsageError(
                f"{self.name} has a {split} set for each language, so --{split}_data_output_path "
                f"needs {{}} for the language, as in {split}_{{}}.tfrecord"
            )
        return given.replace("{}", name)

    def size_meta(self, sizes: Mapping[str, Any], seq_length: int) -> dict[str, Any]:
        """The rest of the meta-data. `sizes` has each split's number of records, or a dict of them."""
        return {"train_data_size": 0} | {f"{split}_data_size": size for split, size in sizes.items()}


def write_finetuning_data(
    processor: Processor, options: RecordOptions, paths: Mapping[str, str], meta_path: str
) -> dict[str, int]:
    """Write the splits in `paths`, and return each file's number of records. After an error, none appears."""
    files: list[tuple[str, str | None, str, Records]] = []
    for split, given in paths.items():
        if (records := processor.splits.get(split)) is None:
            raise UsageError(
                f"{processor.name} has no {split} set, so --{split}_data_output_path does not apply"
            )
        if isinstance(records, Mapping):
            for key, each in records.items():
                files.append((split, key, processor.path(given, split, key), each))
        else:
            files.append((split, None, given, records))
    *places, meta_place = output_places([*(path for _, _, path, _ in files), meta_path])
    sizes: dict[str, Any] = {}
    written: dict[str, int] = {}
    with contextlib.ExitStack() as stack:
        for place, (split, name, _, make) in zip(places, files, strict=True):
            file, count = stack.enter_context(record_file(place)), 0
            for frames in map(framed, make(options)):
                file.write(frames.data.data)
                count += len(frames.borders) - 1
            if not count:
                raise DataError(f"the input has no examples for {place}")
            sizes[split] = count if name is None else sizes.get(split, {}) | {name: count}
            written[str(place)] = count
        # Only now are all the inputs known. The outputs still have temporary names, so nothing is lost.
        refuse_inputs([*places, meta_place])
    length = options.seq_length
    meta = {**processor.meta, "max_seq_length": length, **processor.size_meta(sizes, length)}
    write_whole(meta_place, json.dumps(meta, indent=4).encode() + b"\n")
    return written


def in_folder(folder: str, name: str) -> str:
    """A path for `read`. It is joined as text, since the folder may be a URL or lie in an archive."""
    return f"{folder.rstrip('/')}/{name}"
