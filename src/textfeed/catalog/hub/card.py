"""Reads a Hub dataset card: its configs, their columns, and the options for reading their files."""

import contextlib
import warnings
from typing import Any

from textfeed.catalog.columns import ClassLabel, Column, Sequence
from textfeed.catalog.hub.data_files import as_list
from textfeed.catalog.hub.rows import CLASS_ID, CLASS_NAME, Reading
from textfeed.errors import DataError, UsageError, show
from textfeed.reading import check_options

# Keys of a config that are handled elsewhere, or that do not affect the rows.
_WITHOUT_EFFECT = {
    "config_name", "default", "data_dir", "data_files", "features", "description", "version", "batch_size",
    "block_size", "chunksize", "engine", "float_precision", "fragment_scan_options", "memory_map",
    "on_mixed_types", "use_threads", "verbose", "warn_bad_lines",
}  # fmt: skip
# Options of Hugging Face `datasets` that we accept only with their default value.
_DEFAULTS_OF_CSV = {
    **dict.fromkeys(("comment", "converters", "date_format", "dialect", "escapechar", "false_values")),
    **dict.fromkeys(
        ("index_col", "lineterminator", "na_values", "nrows", "prefix", "thousands", "true_values")
    ),
    **dict.fromkeys(("doublequote", "error_bad_lines", "mangle_dupe_cols", "skip_blank_lines"), True),
    "decimal": ".",
    "encoding_errors": "strict",
    "on_bad_lines": "error",
    "quotechar": '"',
    "skipfooter": 0,
    "skipinitialspace": False,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "csv": _DEFAULTS_OF_CSV,
    "tsv": _DEFAULTS_OF_CSV,
    "json": {"encoding_errors": "strict", "newlines_in_values": None},
    "text": {"encoding_errors": "strict", "keep_linebreaks": False},
    "parquet": {"on_bad_files": "error"},
    "arrow": {},
}
_UNITS = {"line": "line", "paragraph": "paragraph", "document": "file"}
_QUOTE_NONE = 3


def configs_of(card: dict[str, Any]) -> tuple[dict[str, dict[str, Any]], str | None]:
    """The card's configs by name, and the default one's name. A card without any has an empty `default`."""
    configs = {str(config["config_name"]): config for config in card.get("configs") or []} or {"default": {}}
    marked = [name for name, config in configs.items() if config.get("default")]
    described = list(_described(card))
    choices = [*marked, "default", *(names[0] for names in (list(configs), described) if len(names) == 1)]
    return configs, next((name for name in choices if name in configs), None)


def _described(card: dict[str, Any]) -> dict[str, dict[str, Any]]:
    infos = (info for info in as_list(card.get("dataset_info")) if isinstance(info, dict))
    return {str(info.get("config_name", "default")): info for info in infos}


def features_of(card: dict[str, Any], name: str, config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The card's description of each column that a config keeps."""
    features = as_list(config.get("features") or _described(card).get(name, {}).get("features"))
    kept = config.get("columns") or config.get("usecols")
    named = {str(each["name"]): each for each in features if isinstance(each, dict) and "name" in each}
    return {column: each for column, each in named.items() if not kept or column in kept}


def class_labels(features: dict[str, dict[str, Any]]) -> dict[str, Column]:
    """Descriptions of the columns of classes or tags. Any other or malformed feature is skipped."""
    labels: dict[str, Column] = {}
    for name, feature in features.items():
        with contextlib.suppress(KeyError, TypeError, AttributeError, ValueError):
            labels[name] = _label(feature)
    return labels


def _label(feature: dict[str, Any]) -> Column:
    if inner := feature.get("sequence") or feature.get("list"):
        return Sequence(_label(inner))
    names = feature.get("dtype", feature)["class_label"]["names"]
    return ClassLabel(names if isinstance(names, list) else [names[key] for key in sorted(names, key=int)])


def reading_of(format: str, config: dict[str, Any], features: dict[str, dict[str, Any]]) -> Reading:
    """Translates a config's options for our reader. One that we cannot honour is an error."""
    left = {key: value for key, value in config.items() if key not in _WITHOUT_EFFECT and value is not None}
    types = {name: each["dtype"] for name, each in features.items() if isinstance(each.get("dtype"), str)}
    # In CSV, `datasets` takes a number for a class's id, unless the config itself lists the classes.
    kind = CLASS_NAME if config.get("features") else CLASS_ID
    types |= {name: kind for name, each in class_labels(features).items() if isinstance(each, ClassLabel)}
    options = {} if format in ("parquet", "arrow") else {"encoding": left.pop("encoding", "utf-8")}
    columns = list(features) if config.get("features") else None
    filters, has_nulls = None, True
    if format in ("csv", "tsv"):
        options |= _table_options(format, config, left)
        has_nulls = all([left.pop("keep_default_na", True), left.pop("na_filter", True)])
        columns = _names("usecols", left.pop("usecols", columns))
    elif format == "json":
        options["field"] = left.pop("field", "")  # A file that is one object is then one row.
    elif format == "text":
        if (unit := left.pop("sample_by", "line")) not in _UNITS:
            raise _refusal("sample_by", unit)
        options |= {"unit": _UNITS[unit], "columns": columns and {columns[0]: "text"}}
    elif format == "parquet":
        columns, filters = _names("columns", left.pop("columns", columns)), left.pop("filters", None)
    for key, value in left.items():
        if key not in _DEFAULTS[format]:
            warnings.warn(
                f"a card's {show(key)} is no option for {format} files, so it has no effect", stacklevel=2
            )
        elif value != _DEFAULTS[format][key]:
            raise _refusal(key, value)
    try:
        check_options(format, options)
    except UsageError as error:
        raise DataError(f"its card's options cannot be followed: {error}") from None
    return Reading(format, options, columns, filters, types, has_nulls)


def _table_options(format: str, config: dict[str, Any], left: dict[str, Any]) -> dict[str, Any]:
    """Pops the CSV options that we support from `left`. It sets them all, so the reader sniffs nothing."""
    delimiter = left.pop("delimiter", left.pop("sep", "," if format == "csv" else "\t"))
    names = _names("names", left.pop("column_names", left.pop("names", None)))
    left.pop("header", None)
    header = config.get("header", "infer")
    if header not in ("infer", 0) and not (names and header is None):
        raise _refusal("header", header)
    if type(skipped := left.pop("skiprows", 0)) is not int:
        raise _refusal("skiprows", skipped)
    if (quoting := left.pop("quoting", 0)) not in (0, 1, _QUOTE_NONE):
        raise _refusal("quoting", quoting)
    delimiter = "\t" if delimiter == r"\t" else delimiter
    if isinstance(delimiter, str) and len(delimiter) > 1:  # pandas takes a longer one as a pattern.
        raise _refusal("sep", delimiter)
    return {
        "delimiter": delimiter,
        "names": names,
        "quoting": quoting != _QUOTE_NONE,
        "skip_lines": skipped + bool(names and header == 0),
    }


def _names(key: str, value: Any) -> list[str] | None:
    if value is not None and not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise _refusal(key, value)
    return value


def _refusal(key: str, value: Any) -> DataError:
    return DataError(f"its card has `{key}: {show(value)}`, which textfeed cannot follow")
