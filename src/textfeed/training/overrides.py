"""YAML files and `--params_override`, applied to an experiment's defaults."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from textfeed._base.extras import require
from textfeed._base.files import place_of
from textfeed._base.overwriting import read_input
from textfeed.errors import DataError, MissingFileError, UsageError
from textfeed.training.experiments import ExperimentConfig, get_exp_config

_NAME = r"[A-Za-z](?:[\w.]|\[\d+\])*"
# A value ends at the next `,name=`, unless that is inside the value's quotes or brackets.
_END = rf"(?=[,\s]*$|\s*,[,\s]*{_NAME}\s*=)"
_ASSIGNMENT = re.compile(rf"""[,\s]*({_NAME})\s*=\s*('.*?'|".*?"|\[.*?\]|\{{.*?\}}|.*?){_END}""", re.S)


def parse_configuration(
    experiment: str, files: Sequence[str] = (), overrides: Sequence[str | Mapping[str, Any]] = ()
) -> ExperimentConfig:
    """Build an experiment's configuration, as `textfeed train` does. Later settings win.

    Args:
        experiment: The experiment whose defaults to start from, such as `"bert/pretraining"`.
        files: Paths or URLs of YAML files, which are applied in order.
        overrides: Applied after the files. Each is a nested dict, or a string as for `--params_override`:
            `a.b=1,c=[1,2]`, YAML, JSON or the name of a file.

    Raises:
        UsageError: If a key is unknown, or its value is mistyped, out of range or not supported.

    Example:
        ```python
        from textfeed.training.overrides import parse_configuration

        config = parse_configuration("bert/pretraining", overrides=["trainer.train_steps=1000"])
        ```
    """
    config = get_exp_config(experiment)
    for path in files:
        changes = _read(path)
        try:
            config.override(changes)
        except UsageError as error:
            raise UsageError(f"{place_of(path)}: {error}") from None
    for override in overrides:
        for changes in _changes(override) if isinstance(override, str) else [override]:
            config.override(changes)
    config.validate()
    return config


def as_yaml(config: ExperimentConfig) -> str:
    return str(_yaml().safe_dump(config.as_dict()))


def _changes(text: str) -> list[Any]:
    if not (text := text.strip(", \n")):
        return []
    if _ASSIGNMENT.match(text):
        return [
            functools.reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), _value(value))
            for name, value in _ASSIGNMENT.findall(text)
        ]
    changes = _parse(text, "--params_override")
    return [changes if isinstance(changes, dict) else _read(text)]


def _value(text: str) -> Any:
    """Parse a value as YAML. Text that is not valid YAML, such as `*.tfrecord`, stays a string."""
    try:
        return _parse(text, "") if text else ""
    except DataError:
        return text


def _read(path: str) -> Mapping[str, Any]:
    name = str(place := place_of(path))
    try:
        content = _parse(read_input(place), name)
    except FileNotFoundError:
        raise MissingFileError(f"the configuration file {name} does not exist") from None
    if not isinstance(content, dict | None):
        raise DataError(f"{name} holds no keys such as task and trainer")
    return content or {}


def _parse(text: str | bytes, name: str) -> Any:
    try:
        return _yaml().load(text, _loader())
    except _yaml().YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise DataError(f"{name}{line}: {getattr(error, 'problem', error)}") from None


def _yaml() -> Any:
    return require("yaml", "textfeed train")


@functools.cache
def _loader() -> Any:
    """The safe loader, extended to read 1e-4 as a float, and the tuples in TF-NLP's own params.yaml."""
    loader: Any = type("Loader", (_yaml().SafeLoader,), {})
    exponent = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")
    loader.add_implicit_resolver("tag:yaml.org,2002:float", exponent, list("-+.0123456789"))
    loader.add_constructor("tag:yaml.org,2002:python/tuple", loader.construct_sequence)
    return loader
