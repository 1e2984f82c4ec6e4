"""A prepared folder's `features.json`. The class names in it are only compared, never imported."""

import json
from pathlib import Path
from typing import Any

from textfeed.errors import DataError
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


def read_feature(node: dict[str, Any], folder: Path, path: tuple[str, ...] = ()) -> features.FeatureConnector:
    name = node.get("pythonClassName", node.get("type", "")).rpartition(".")[2]
    kind = next((kind for kind in _KIND_OF_CLASS.values() if kind in node), _KIND_OF_CLASS.get(name))
    content = node.get(kind or "", node.get("content", {}))
    content = json.loads(content) if isinstance(content, str) else content

    def refuse(what: str) -> DataError:
        return DataError(f"{folder}: the feature {'/'.join(path)!r} is {what}, which textfeed does not read")

    match kind:
        case "featuresDict":
            is_old = "pythonClassName" not in node and "proto_cls" not in node
            children = content if is_old else content.get("features", {})
            return features.FeaturesDict(
                {key: read_feature(children[key], folder, (*path, key)) for key in sorted(children)}
            )
        case "text":
            return features.Text()
        case "classLabel":
            names = folder / f"{'-'.join(path).replace('/', '.')}.labels.txt"
            if names.parent == folder and names.is_file():
                return features.ClassLabel(names_file=names)
            return features.ClassLabel(
                num_classes=int(content.get("numClasses", content.get("num_classes")) or 0)
            )
        case "translation":
            if content.get("variableLanguagesPerExample") or name == "TranslationVariableLanguages":
                return features.Sequence({"language": features.Text(), "translation": features.Text()})
            return features.Translation(content["languages"])
        case "sequence":
            return features.Sequence(
                read_feature(content["feature"], folder, path), _size(content.get("length"))
            )
        case "tensor":
            if content.get("encoding", "none") != "none":
                raise refuse(f"a tensor stored as {content['encoding']!r}")
            shape = content.get("shape", ())
            sizes = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
            dtype = str if content["dtype"] in ("string", "object") else content["dtype"]
            return (
                features.Scalar(dtype)
                if name == "Scalar"
                else features.Tensor(shape=map(_size, sizes), dtype=dtype)
            )
    raise refuse(f"of the kind {name!r}")


def _size(written: Any) -> int | None:
    return None if written is None or int(written) < 0 else int(written)
