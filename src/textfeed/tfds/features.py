"""The names of `tfds.features`. The classes are the catalog's columns, which have TFDS's interface."""

from collections.abc import Iterable
from typing import Any

from textfeed.catalog import columns
from textfeed.catalog.columns import ClassLabel, FeaturesDict, Sequence, Tensor
from textfeed.tfds import text

__all__ = [
    "ClassLabel", "FeatureConnector", "FeaturesDict", "Scalar", "Sequence", "Tensor", "Text", "Translation",
    "text",
]  # fmt: skip

FeatureConnector = columns.Column
Text = columns.String


class Scalar(columns.Scalar):
    """Unlike a bare type, it prints with its class name, as in TFDS."""

    _title = "Scalar"


class Translation(columns.Translation):
    """The languages are sorted, as in TFDS."""

    def __init__(self, languages: Iterable[str], *, doc: Any = None) -> None:
        super().__init__(sorted(languages), doc=doc)
