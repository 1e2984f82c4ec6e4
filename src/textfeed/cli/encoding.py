"""The build flags of `prepare` and `export`, and the encoding step that they and `peek` run."""

from collections.abc import Mapping
from typing import Any

from click import Option

from textfeed.cli.chat import as_chat_if_asked
from textfeed.cli.cleaning import cleaned
from textfeed.cli.failures import refuse
from textfeed.cli.features import choose_features
from textfeed.cli.inputs import columns_of
from textfeed.cli.options import CACHE_IN, EXECUTOR_OPTIONS, given
from textfeed.dataset import Dataset
from textfeed.storage.options import Build

BUILD_OPTIONS = [
    *EXECUTOR_OPTIONS,
    Option(["--progress/--no-progress"], default=None, help="Show a bar. A terminal gets one by default."),
    CACHE_IN,
    Option(["--cache/--no-cache", "caching"], default=True, help="Use the cache, which is the default."),
]


def choose_build(values: Mapping[str, Any]) -> Build:
    options = given(BUILD_OPTIONS, values)
    if not (caching := options.pop("caching")):
        refuse(["cache"], "does not go with --no-cache")
    return Build(**{"cache": caching} | options)


def encode_input(data: Dataset, values: Mapping[str, Any], build: Build) -> Dataset:
    """Also cleans the rows, for a command that has those flags."""
    data = as_chat_if_asked(data, values)
    features = choose_features(values, lambda: columns_of(data))
    return (cleaned(data, features, values, build) if "dedup" in values else data).encode(features, build)
