"""The JSON files of a folder that TFDS prepared. The class names in them are only compared, never imported.

A value of the wrong kind raises one of Python's errors, which `parsing_json` turns into a `DataError`.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textfeed.errors import DataError, MissingFileError, TextfeedError, show
from textfeed.reading import limits
from textfeed.tfds import features

_KIND_OF_CLASS = {
    "FeaturesDict": "featuresDict",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "Text": "text",
    "ClassLabel": "classLabel",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
    "Sequence": "sequence",
}
_NUMBER_TYPE = re.compile("u?int(8|16|32|64)|float(16|32|64)|bool_?")
# Above this, a label without names becomes a plain integer. Else a tiny file could demand billions of names.
_MOST_UNNAMED_CLASSES = 1 << 20


@contextlib.contextmanager
def parsing_json(path: Path) -> Iterator[Any]:
    """Yields a file's JSON. An error in the block, such as a missing key, is reported as a damaged file."""
    if not os.path.isfile(path):  # noqa: PTH113 - Path raises for a long name
        raise MissingFileError(f"{path.parent} is no folder that TFDS prepared: it has no {path.name}")
    try:
        written = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON: {error}") from None
    try:
        yield written
    except TextfeedError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} is damaged: {type(error).__name__}: {show(str(error))}") from None


def checked_text(written: Any) -> str:
    return str.encode(written).decode()  # Raises for other types, and for a lone surrogate.


def checked_count(written: Any) -> int:
    if not 0 <= (count := int(written)) < 1 << 62:
        raise ValueError(f"{count} is no count")
    return count


def read_keys(node: Any) -> Any:
    """The supervised keys, which may be nested in tuples and dicts."""
    if "tuple" in node:
        keys: Any = tuple(map(read_keys, node["tuple"]["items"]))
    elif "dict" in node:
        keys = {key: read_keys(each) for key, each in node["dict"]["dict"].items()}
    elif "featureKey" in node:
        keys = checked_text(node["featureKey"])
    else:
        keys = checked_text(node["input"]), checked_text(node["output"])
    if not keys:
        raise ValueError("a supervised key is empty")
    return keys


def read_feature(
    node: dict[str, Any], folder: Path, path: tuple[str, ...] = (), depth: int = 0
) -> features.FeatureConnector:
    name = node.get("pythonClassName", node.get("type", "")).rpartition(".")[2]
    kind = next((kind for kind in _KIND_OF_CLASS.values() if kind in node), _KIND_OF_CLASS.get(name))
    content = node.get(kind or "", node.get("content", {}))
    content = json.loads(content) if isinstance(content, str) else content
    shape = content.get("shape", ()) if kind == "tensor" else ()
    sizes = list(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))

    def refuse(what: str) -> DataError:
        return DataError(
            f"{folder}: the feature {show('/'.join(path))} is {what}, which textfeed does not read"
        )

    if depth + len(sizes) > limits.NESTING:
        raise refuse(f"nested deeper than {limits.NESTING} levels")
    match kind:
        case "featuresDict":
            is_old = "pythonClassName" not in node and "proto_cls" not in node
            if not (children := content if is_old else content.get("features")):
                raise refuse("an empty dict")
            keys = sorted(map(checked_text, children.keys()))
            return features.FeaturesDict(
                {key: read_feature(children[key], folder, (*path, key), depth + 1) for key in keys}
            )
        case "text":
            return features.Text()
        case "classLabel":
            names = folder / f"{'-'.join(path).replace('/', '.')}.labels.txt"
            if names.parent == folder and os.path.isfile(names):  # noqa: PTH113
                return features.ClassLabel(names_file=names)
            count = checked_count(content.get("numClasses", content.get("num_classes")) or 0)
            is_few = count <= _MOST_UNNAMED_CLASSES
            return features.ClassLabel(num_classes=count) if is_few else features.Scalar("int64")
        case "translation":
            if content.get("variableLanguagesPerExample") or name == "TranslationVariableLanguages":
                return features.Sequence({"language": features.Text(), "translation": features.Text()})
            if not content["languages"]:
                raise refuse("a translation without languages")
            return features.Translation(map(checked_text, content["languages"]))
        case "sequence":
            item = read_feature(content["feature"], folder, path, depth + 1)
            return features.Sequence(item, _size(content.get("length")))
        case "tensor":
            if content.get("encoding", "none") != "none":
                raise refuse(f"a tensor stored as {show(content['encoding'])}")
            is_text = content["dtype"] in ("string", "str", "object")
            if not is_text and not _NUMBER_TYPE.fullmatch(content["dtype"]):
                raise refuse(f"of the type {show(content['dtype'])}")
            dtype = str if is_text else content["dtype"]
            return features.Scalar(dtype) if name == "Scalar" else features.Tensor(shape=sizes, dtype=dtype)
    raise refuse(f"of the kind {show(name)}")


def _size(written: Any) -> int | None:
    if written is not None and int(written) >= 1 << 31:
        raise ValueError(f"no axis is {int(written)} long")
    return None if written is None or int(written) < 0 else int(written)
