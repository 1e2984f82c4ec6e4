"""The flags with which `export` takes each of its inputs as one source of a mix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click
from click import Choice, Option

from textfeed._base.remote import is_url, without_secrets
from textfeed.cli.chat import as_chat_if_asked
from textfeed.cli.cleaning import cleaned_in_turn
from textfeed.cli.failures import refuse
from textfeed.cli.features import FEATURE_OPTIONS, choose_features
from textfeed.cli.inputs import columns_of, find_input
from textfeed.cli.options import converted, given
from textfeed.dataset import Dataset, concat
from textfeed.encoding import Feature
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed.loading.mix import Mix


def _weights(value: str) -> list[float]:
    try:
        return [float(each) for each in value.split(",")]
    except ValueError:
        raise ValueError(f"{value!r} is not a list of numbers, such as 7,3") from None


_OPTIONS_OF_MIX = [
    Option(["--mix-unit"], type=Choice(["examples", "tokens"]), help="Let the weights count these."),
    Option(
        ["--mix-length", "length"],
        type=int,
        metavar="N",
        help="Write this many units. The default is as many as all sources have.",
    ),
    Option(
        ["--exhausted"],
        type=Choice(["repeat", "stop", "continue"]),
        help="Choose what happens when a source runs out. By default it starts again.",
    ),
]
_SHUFFLE = Option(
    ["--shuffle", "seed"], type=int, metavar="SEED", help="Shuffle each source of the mix first."
)
MIX_OPTIONS = [
    Option(
        ["--weights"],
        metavar="A,B",
        callback=converted(_weights),
        help="Mix FILES in these proportions. Each path or quoted pattern is one source.",
    ),
    *_OPTIONS_OF_MIX,
    _SHUFFLE,
]


def find_sources(values: Mapping[str, Any]) -> dict[str, Dataset] | None:
    """Each of FILES by its name, or None if no mix is asked for."""
    if (weights := values["weights"]) is None:
        refuse(given(MIX_OPTIONS, values), "needs --weights")
        return None
    refuse(["parallel"], "does not go with --weights; save each source with `prepare` first")
    files, label = values["files"], values["label"]
    if len(weights) != len(files):
        raise click.UsageError(
            f"--weights needs one number for each of FILES, and has {len(weights)} for {len(files)}. "
            "Put a pattern in quotes, so that its files are one source"
        )
    labels = label if isinstance(label, tuple) else [label] * len(files)
    if len(labels) != len(files):
        raise click.UsageError("give --file-label once, or once for each of FILES")
    sources = {
        without_secrets(name) if is_url(name) else name: find_input({**values, "files": [name], "label": its})
        for name, its in zip(files, labels, strict=True)
    }
    if len(sources) < len(files):
        raise click.UsageError("a source is named twice; give it a larger weight instead")
    return sources


def encode_sources(
    sources: Mapping[str, Dataset], values: Mapping[str, Any], build: Build
) -> dict[str, Dataset]:
    """Clean all sources, and tokenize those that are not prepared yet, with one vocabulary."""
    raw = {name: as_chat_if_asked(each, values) for name, each in sources.items() if not each.features}
    features: dict[str, Feature]
    if raw:
        features = choose_features(values, lambda: _shared_columns(list(raw.values())))
    else:
        refuse(given(FEATURE_OPTIONS, values), "does not apply to a prepared dataset")
        features = next(iter(sources.values())).features
    clean = cleaned_in_turn({**sources, **raw}, features, values, build)
    if raw and any(each.learns for each in features.values()):
        features = concat([clean[name] for name in raw]).encode(features, build).features
    return clean | {name: clean[name].encode(features, build) for name in raw}


def _shared_columns(datasets: list[Dataset]) -> list[str]:
    first, *others = map(columns_of, datasets)
    return [name for name in first if all(name in each for each in others)] or first


def mix_of(sources: Mapping[str, Dataset], values: Mapping[str, Any]) -> Mix:
    from textfeed.loading.mix import mix  # It brings in the loader, which other exports can do without.

    if (seed := values["seed"]) is not None:
        # Each gets its own seed, or sources of equal length would be in the same order.
        sources = {name: each.shuffle(seed + at) for at, (name, each) in enumerate(sources.items())}
    options = {name.removeprefix("mix_"): value for name, value in given(_OPTIONS_OF_MIX, values).items()}
    return mix(sources, dict(zip(sources, values["weights"], strict=True)), **options)
