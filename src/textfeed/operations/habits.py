"""What to say when a user writes a call of Hugging Face's `datasets`, or of tf.data."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from textfeed.errors import UsageError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Our way, and the names that it stands for.
_ATTRIBUTES = {
    "dataset.columns": "column_names",
    "len(dataset)": "num_rows shape",
    "len(dataset.columns)": "num_columns",
    'dataset.rename({"old": "new"})': "rename_column rename_columns",
    'dataset.drop(["name"])': "remove_columns",
    'dataset.select(["name"])': "select_columns",
    "train, test = dataset.split(0.9)": "train_test_split",
    "dataset[index::count]": "shard",
    'dataset.map(lambda row: {"name": ...})': "add_column cast cast_column",
    "dataset.encode(label=textfeed.Label())": "class_encode_column align_labels_with_mapping",
    'textfeed.read(path, columns={"b": "a.b"})': "flatten",
    'set(dataset["name"])': "unique",
    "textfeed.concat([dataset, textfeed.read([row])])": "add_item",
    "dataset.save(path)": "save_to_disk",
    "textfeed.export(dataset, path)": "to_json to_parquet",
    "dataset.to_pandas().to_csv(path)": "to_csv",
    "dataset.to_arrow().to_pydict()": "to_dict",
    "dataset.to_arrow()": "data",
    "list(dataset)": "to_list",
    "polars.DataFrame(dataset)": "to_polars",
    "the dataset as it is, since it streams": "to_iterable_dataset flatten_indices",
    "textfeed.Loader(dataset, 32, transform=...)": "set_transform with_transform",
    'textfeed.Loader(dataset, 32, to="torch")': "set_format with_format iter",
}
_FUNCTIONS = {
    "textfeed.load(name), or textfeed.read(files)": "load_dataset",
    "textfeed.open(path)": "load_from_disk",
    "textfeed.concat(datasets)": "concatenate_datasets",
    "textfeed.mix(datasets, weights)": "interleave_datasets",
    "a dict of datasets": "DatasetDict",
    "textfeed.Label()": "ClassLabel",
}
_KEYWORDS = {
    "dataset.map_batches(function), or dataset.encode to tokenize": "batched batch_size",
    "textfeed.Build(workers=...); every core is used by default": "num_proc",
    "dataset.drop(columns) afterwards": "remove_columns",
    "functools.partial(function, ...)": "fn_kwargs",
    "textfeed.Build(cache=False)": "load_from_cache_file keep_in_memory",
    "textfeed.Build(progress=...)": "desc",
    "a function of the whole row": "input_columns with_indices",
    "train, test = dataset.split(0.9)": "test_size train_size",
    "stratify=": "stratify_by_column",
}
_TF_DATA_METHODS = {
    "apply", "as_numpy_iterator", "batch", "cache", "cardinality", "concatenate", "padded_batch", "prefetch",
    "repeat", "skip", "take", "to_tf_dataset", "unbatch",
}  # fmt: skip


def _way(ways: dict[str, str], name: str) -> str | None:
    return next((way for way, names in ways.items() if name in names.split()), None)


def refuse_attribute(name: str) -> None:
    """For one that a `Dataset` lacks. It returns if there is nothing to say."""
    if name in _TF_DATA_METHODS:
        raise AttributeError(
            f"a Dataset has no {name!r}. Slice it, or shuffle and batch it with textfeed.Loader; "
            "for the methods of tf.data, load it with textfeed.tfds.load"
        )
    if way := _way(_ATTRIBUTES, name):
        raise AttributeError(f"a Dataset has no {name!r}; use {way}")


def missing_function(name: str) -> AttributeError:
    way = _way(_FUNCTIONS, name)
    return AttributeError(f"module 'textfeed' has no attribute {name!r}" + (f"; use {way}" if way else ""))


def knowing_habits(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Answers a keyword of `datasets` that the method lacks with our way."""
    code = method.__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> _Result:
        for name in keywords:
            if name not in own and (way := _way(_KEYWORDS, name)):
                raise UsageError(f"{method.__name__} has no {name}=; use {way}")
        return method(*arguments, **keywords)

    return checked
