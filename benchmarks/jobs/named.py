"""The rows of a named dataset that is already prepared, singly and in batches."""

import json
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.nli import TEXTS
from benchmarks.results import digest

MOST_ROWS = 50_000  # TFDS takes about a minute to prepare and read these.


def job(corpus: Corpus, batch_size: int | None) -> Job:
    peer = {"peer": "tensorflow_datasets", "needs": ["tensorflow"], "loopback_only": True}
    sides = [Side(OURS, ours, setups=[prepare_ours]), Side("TFDS", tfds_side, setups=[prepare_tfds], **peer)]
    title = f"Rows of a named dataset, {f'in batches of {batch_size}' if batch_size else 'one by one'}"
    targets = [Ratio("TFDS", 20 if batch_size else 10, 50)]
    return Job(title, corpus.file("nli.jsonl"), "rows/s", sides, targets, {"batch_size": batch_size})


def _builder(tfds: Any, run: Run) -> Any:
    """The same class serves both libraries."""
    with run.file.open("rb") as lines:
        rows = [json.loads(line) for line, _ in zip(lines, range(MOST_ROWS), strict=False)]
    names = sorted({row["label"] for row in rows})

    class SentencePairs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            features = {name: tfds.features.Text() for name in TEXTS}
            features["label"] = tfds.features.ClassLabel(names=names)
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, dict[str, str]]]:
            for number, row in enumerate(rows):
                yield number, {name: row[name] for name in (*TEXTS, "label")}

    return SentencePairs(data_dir=str(run.kept / tfds.__name__))


def _real_tfds() -> Any:
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def prepare_ours(run: Run) -> None:
    from textfeed import tfds

    _builder(tfds, run).download_and_prepare()


def prepare_tfds(run: Run) -> None:
    tfds = _real_tfds()
    _builder(tfds, run).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def ours(run: Run) -> dict[str, Any]:
    from textfeed import tfds

    return _read(tfds, run)


def tfds_side(run: Run) -> dict[str, Any]:
    return _read(_real_tfds(), run)


def _read(tfds: Any, run: Run) -> dict[str, Any]:
    builder = _builder(tfds, run)
    builder.download_and_prepare()

    def elements(split: str) -> Iterator[Any]:
        return builder.as_dataset(split=split, batch_size=run.options["batch_size"]).as_numpy_iterator()

    list(elements("train[:10]"))  # Loads the compiled code.
    timed = elements("train")
    run.start()
    seen = list(timed)
    run.stop()
    columns = {name: np.hstack([np.array(each[name], object) for each in seen]) for name in seen[0]}
    texts = (text if isinstance(text, str) else text.decode() for name in TEXTS for text in columns[name])
    return {"amount": len(columns["label"]), "digest": digest([columns["label"]], texts)}


JOBS = {"named": partial(job, batch_size=None), "named-batches": partial(job, batch_size=32)}
