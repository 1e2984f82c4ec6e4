"""Which files of a Hub repository make which config and split, and what its card says of the classes."""

import bisect
import contextlib
import fnmatch
import re
from typing import Any

from textfeed.catalog.columns import ClassLabel, Column, Sequence
from textfeed.errors import UsageError

Configs = dict[str, dict[str, list[str]]]

_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}[^/]*\.parquet")
_USUAL_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)


def layout_of(paths: list[str], declared: list[dict[str, Any]]) -> tuple[Configs, str | None]:
    """The configs and the default one, as the card declares them or else as the sorted paths show them."""
    configs: Configs = {}
    for config in declared:
        splits = _declared_splits(paths, config)
        if splits and all(splits.values()):  # Else its files are of another format.
            configs[str(config["config_name"])] = splits
    for path in () if declared else paths:
        name, split = _place_of(path)
        configs.setdefault(name, {}).setdefault(split, []).append(path)
    marked = [str(config["config_name"]) for config in declared if config.get("default")]
    choices = [*marked, "default", *(configs if len(configs) == 1 else ())]
    return configs, next((name for name in choices if name in configs), None)


def _declared_splits(paths: list[str], config: dict[str, Any]) -> dict[str, list[str]]:
    folder = f"{config.get('data_dir') or ''}/".lstrip("./")
    splits: dict[str, list[str]] = {}
    if not config.get("data_files"):
        for path in _matching(paths, f"{folder}**"):
            splits.setdefault(_place_of(path)[1], []).append(path)
    for item in _listed(config.get("data_files")):
        split, patterns = (item["split"], item["path"]) if isinstance(item, dict) else ("train", item)
        found = [path for pattern in _listed(patterns) for path in _matching(paths, folder + pattern)]
        splits[str(split)] = list(dict.fromkeys(splits.get(str(split), []) + found))
    return splits


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _matching(paths: list[str], pattern: str) -> list[str]:
    pattern = pattern.removeprefix("./")
    prefix = re.split(r"[*?\[]", pattern)[0]
    near = paths[bisect.bisect_left(paths, prefix) : bisect.bisect_left(paths, prefix + "\U0010ffff")]
    if "**" in pattern:
        return fnmatch.filter(near, pattern.replace("**/", "*"))
    return [path for path in fnmatch.filter(near, pattern) if path.count("/") == pattern.count("/")]


def _place_of(path: str) -> tuple[str, str]:
    """For `config/split-00000-of-00001.parquet`, `config/split/0000.parquet` and `my_test.parquet`."""
    *folders, name = path.split("/")
    words = [_USUAL_SPLITS[word] for word in re.split("[^a-z]+", name.lower()) if word in _USUAL_SPLITS]
    if shard := _SHARD.fullmatch(name):
        split = shard[1]
    elif folders and folders[-1] in _USUAL_SPLITS:
        split = _USUAL_SPLITS[folders.pop()]
    elif len(folders) == 2 and re.fullmatch(r"\d+\.parquet", name):
        split = folders.pop()  # `partial-train` keeps its name, as it is not the whole split.
    else:
        split = words[0] if words else "train"
    return folders[0] if folders and folders[0] != "data" else "default", split


def class_labels(info: Any, config: str) -> dict[str, Column]:
    """The columns of classes or tags in a card's `dataset_info`. What is not understood stays plain."""
    labels: dict[str, Column] = {}
    for described in _listed(info):
        if isinstance(described, dict) and described.get("config_name", "default") == config:
            for feature in _listed(described.get("features")):
                with contextlib.suppress(KeyError, TypeError, AttributeError, ValueError, UsageError):
                    labels[feature["name"]] = _label(feature)
    return labels


def _label(feature: dict[str, Any]) -> Column:
    if inner := feature.get("sequence") or feature.get("list"):
        return Sequence(_label(inner))
    names = feature.get("dtype", feature)["class_label"]["names"]
    return ClassLabel(names if isinstance(names, list) else [names[key] for key in sorted(names, key=int)])
