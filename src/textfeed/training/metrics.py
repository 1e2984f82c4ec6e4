"""GLUE's metrics, from a classifier's outputs and the labels. An undefined metric is 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.errors import UsageError

Array = NDArray[Any]


def scorers(metric_type: str, classes: int) -> dict[str, Callable[[Array, Array], float]]:
    fits = {"f1": classes == 2, "matthews_corrcoef": classes > 1, "pearson_spearman_corr": classes == 1}
    if not fits.get(metric_type, True):
        raise UsageError(f"task.metric_type: {metric_type} does not go with num_classes: {classes}")
    named = {"f1": f1, "matthews_corrcoef": matthews_corrcoef, "pearson_spearman_corr": pearson_spearman_corr}
    chosen = {metric_type: named[metric_type]} if metric_type in named else {}
    return {**({"auc": average_precision} if classes == 2 else {}), **chosen}


def f1(outputs: Array, labels: Array) -> float:
    predicted = outputs.argmax(axis=1)
    return float(2 * (predicted * labels).sum() / max(predicted.sum() + labels.sum(), 1))


def matthews_corrcoef(outputs: Array, labels: Array) -> float:
    one_hot = np.eye(outputs.shape[1])
    return _correlation(one_hot[outputs.argmax(axis=1)], one_hot[labels])


def pearson_spearman_corr(outputs: Array, labels: Array) -> float:
    return (_correlation(outputs[:, 0], labels) + _correlation(_ranks(outputs[:, 0]), _ranks(labels))) / 2


def average_precision(outputs: Array, labels: Array) -> float:
    """The area under the curve of precision and recall."""
    negated_scores = outputs[:, 0] - outputs[:, 1]
    positives = np.sort(negated_scores[labels == 1])
    found = np.searchsorted(positives, positives, "right")
    taken = np.searchsorted(np.sort(negated_scores), positives, "right")
    return float((found / taken).sum() / max(len(positives), 1))


def _correlation(first: Array, second: Array) -> float:
    first, second = (each - each.mean(axis=0, dtype=np.float64) for each in (first, second))
    scale = np.sqrt(np.square(first).sum() * np.square(second).sum())
    return float((first * second).sum() / scale) if scale else 0.0


def _ranks(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
