"""Every job, by the name that the command line knows it by. A module of `jobs` lists its own in `JOBS`."""

import importlib
import pkgutil
from collections.abc import Callable

from benchmarks import jobs
from benchmarks.corpus import Corpus
from benchmarks.job import Job

JOBS: dict[str, Callable[[Corpus], Job]] = {
    name: job
    for module in pkgutil.iter_modules(jobs.__path__, f"{jobs.__name__}.")
    for name, job in getattr(importlib.import_module(module.name), "JOBS", {}).items()
}
PEERS = (
    "polars", "datasets", "torchtext", "dill", "tokenizers", "nanotoken", "gigatoken", "datatrove", "numpy",
    "litdata", "transformers", "tensorflow", "tensorflow_datasets", "keras", "tf-models-official", "ray",
    "tensorflow_text", "megatron-core", "pyarrow", "rensa", "sentence_transformers",
)  # fmt: skip
