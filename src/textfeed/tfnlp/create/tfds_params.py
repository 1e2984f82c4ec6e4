"""Classification or regression on any named dataset, as `--tfds_params` describes it."""

import importlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from textfeed import tfds
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, check_choice
from textfeed.tfnlp.create.finetuning import Processor
from textfeed.tfnlp.create.sentences import Classification, Labelled, Labels

_SPLIT_KEYS = {"train": "train_split", "eval": "dev_split", "test": "test_split"}
_DEFAULTS = {"train_split": "train", "dev_split": "validation", "test_split": "test"}
_DEFAULTS |= {"text_key": "text", "label_key": "label"}
_COLUMN_KEYS = ("text_key", "text_b_key", "test_text_key", "test_text_b_key", "label_key", "weight_key")
_SOURCE_KEYS = ("dataset", "data_dir", "module_import")
_LABEL_KEYS = ("test_label", "label_type", "is_regression", "skip_label")


def _parsed(text: str) -> dict[str, str]:
    """Parse `key=value,...` over the defaults. An empty value removes its key."""
    params, known = dict(_DEFAULTS), [*_SOURCE_KEYS, *_LABEL_KEYS, *_SPLIT_KEYS.values(), *_COLUMN_KEYS]
    for pair in filter(str.strip, text.split(",")):
        key, has_value, value = map(str.strip, pair.partition("="))
        if not has_value or key not in known:
            raise UsageError(f"--tfds_params takes key=value, not {pair!r}. The keys are {', '.join(known)}")
        params[key] = value
    for key in ("dataset", "text_key", "label_key"):
        if not params.get(key):
            raise UsageError(f"--tfds_params needs a value for {key}")
    return {key: value for key, value in params.items() if value}


def _number(params: dict[str, str], key: str, labels: Labels) -> float | None:
    try:
        return labels.kind(params[key]) if key in params else None
    except ValueError:
        raise UsageError(
            f"{key} is a label of the type {labels.kind.__name__}, not {params[key]!r}"
        ) from None


def _labels(params: dict[str, str], info: tfds.core.DatasetInfo, task_type: str) -> Labels:
    column = params["label_key"]
    said = params.get("is_regression", str(task_type == "regression")).lower()
    is_regression = check_choice("is_regression", said, ("true", "1", "false", "0")) in ("true", "1")
    if task_type == "regression" and not is_regression:
        raise UsageError("is_regression=false contradicts --fine_tuning_task_type=regression")
    if not is_regression and column not in info.labels:
        raise UsageError(
            f"{column!r} has no classes; for regression, add is_regression=true to --tfds_params"
        )
    is_float = is_regression and np.issubdtype(info.features[column].dtype, np.floating)
    kind = params.get("label_type", "float" if is_float else "int")
    check_choice("label_type", kind, ("int", "float"))
    classes = None if is_regression else Labels.named(info.labels[column].names).classes
    return Labels(classes, float if kind == "float" else int)


def from_tfds(tfds_params: str, fine_tuning_task_type: str) -> Processor:
    params = _parsed(tfds_params)
    if module := params.get("module_import"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise UsageError(f"module_import={module}: {error}") from None
    _, info = tfds.load(params["dataset"], split=[], data_dir=params.get("data_dir"), with_info=True)
    for key in _COLUMN_KEYS:
        if key in params and params[key] not in info.features:
            raise UsageError(f"{key}={params[key]}, but {info.name} has only {', '.join(info.features)}")
    labels, column = _labels(params, info, fine_tuning_task_type), params["label_key"]
    skipped, test_label = _number(params, "skip_label", labels), _number(params, "test_label", labels)

    def rows(split: str) -> Iterator[Dataset]:
        data = tfds.load(params["dataset"], split=params[_SPLIT_KEYS[split]], data_dir=params.get("data_dir"))
        yield data if skipped is None or split == "test" else data[np.asarray(data[column]) != skipped]

    def records(split: str) -> Labelled:
        is_test = split == "test"
        prefix = "test_" if is_test else ""
        texts = [params.get(prefix + key, params.get(key)) for key in ("text_key", "text_b_key")]
        label = test_label if is_test and test_label is not None else column
        weight = params.get("weight_key")
        return Labelled(partial(rows, split), list(filter(None, texts)), labels, label, weight, is_test)

    splits = {split: records(split) for split, key in _SPLIT_KEYS.items() if key in params}
    more = {"has_sample_weights": True} if "weight_key" in params else {}
    return Classification.of(f"TFDS_{params['dataset']}", labels, splits, **more)
