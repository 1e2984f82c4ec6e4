"""From a name such as `glue/cola:2.*.*` to its entry."""

from __future__ import annotations

import importlib
import re

from textfeed.catalog.entry import Entry, UnknownDatasetError
from textfeed.catalog.version import Version
from textfeed.errors import UsageError, show, show_all

# The module of `builtin` that declares each dataset. It is imported on first use.
_MODULES = {
    "ag_news_subset": "classification",
    "glue": "glue",
    "imdb_reviews": "classification",
    "iwslt2016": "translation",
    "iwslt2017": "translation",
    "multi30k": "translation",
    "multi_nli": "inference",
    "ptb_text_only": "language_models",
    "snli": "inference",
    "squad": "squad",
    "sst": "classification",
    "super_glue": "super_glue",
    "ted_hrlr_translate": "translation",
    "trec": "classification",
    "ud_english": "tagging",
    "universal_dependencies": "tagging",
    "wikipedia": "wikipedia",
    "wikitext": "language_models",
    "wmt14_translate": "translation",
    "wnut_17": "tagging",
}
_ALIASES = {
    "ag_news": "ag_news_subset",
    "imdb": "imdb_reviews",
    "iwslt": "iwslt2017",
    "penn_treebank": "ptb_text_only",
    "ptb": "ptb_text_only",
    "squad_v2": "squad/v2.0",
    "wikitext2": "wikitext/wikitext-2-v1",
    "wikitext103": "wikitext/wikitext-103-v1",
    "wmt14": "wmt14_translate",
} | {task: f"glue/{task}" for task in ("cola", "sst2", "mrpc", "qqp", "stsb", "mnli", "qnli", "rte", "wnli")}

_LONGEST_NAME = 500
_NAME = re.compile(
    r"(?P<name>[A-Za-z][\w-]*)(/(?P<config>[\w+.-]+))?(:(?P<version>(\d+|\*)(\.(\d+|\*)){2}))?"
)
_HUB_PREFIX = re.compile("(hf|huggingface):")
# A name that is this similar to one in the catalog counts as a typo, and is not sent to the Hub.
_TYPO_SIMILARITY = 0.85

_registered: dict[str, dict[tuple[str | None, str], Entry]] = {}


def register(entry: Entry) -> Entry:
    """Make an entry known to `textfeed.load` and `resolve`, in this process.

    Args:
        entry: The dataset. It replaces any entry with the same name, config and version.

    Returns:
        The same entry.
    """
    if not isinstance(entry, Entry):
        raise UsageError(f"register takes an Entry, not {show(entry)}")
    if not _NAME.fullmatch(entry.full_name) or "/" in entry.name:
        raise UsageError(f"{show(entry.label)} cannot be a dataset's name; use letters, digits and _")
    _registered.setdefault(entry.name, {})[entry.config, entry.version] = entry
    return entry


def names() -> list[str]:
    """The names of the built-in and registered datasets, sorted."""
    return sorted({*_MODULES, *_registered})


def entries(name: str) -> list[Entry]:
    """Every config and version of a dataset, with the default config first.

    Args:
        name: One of `names()`.
    """
    module = _MODULES.get(name)
    listed = importlib.import_module(f"{__package__}.builtin.{module}").ENTRIES if module else []
    built_in = {(entry.config, entry.version): entry for entry in listed if entry.name == name}
    return list((built_in | _registered.get(name, {})).values())


def resolve(name: str, *, download: bool = True) -> Entry:
    """Find the entry for a name. It describes the dataset; no data is downloaded.

    Args:
        name: `name[/config][:version]`, or `owner/name[/config][@revision]` for a repository on the Hub.
            The Hub is asked for a repository's files only once, and its answer is cached.
        download: If False, raise `NotDownloadedError` instead of asking the Hub.

    Raises:
        UnknownDatasetError: If there is no such dataset, config or version.

    Example:
        ```python
        cola = textfeed.catalog.resolve("glue/cola")
        print(cola.licence, list(cola.splits), cola.features["label"].names)
        ```
    """
    if not isinstance(name, str) or len(name) > _LONGEST_NAME:
        raise UsageError(f"a dataset's name is a string such as 'glue/cola', not {show(name)}")
    if prefix := _HUB_PREFIX.match(name):
        rest = name[prefix.end() :]
        return _on_hub(re.sub("^([^/]+?)__", r"\1/", rest), download)  # TFDS writes `owner__name`.
    found = _NAME.fullmatch(name)
    if found and (known := canonical_name(found["name"])):
        base, _, config = known.partition("/")
        if config and found["config"]:
            raise UnknownDatasetError(f"{found['name']} stands for {known}, and takes no config")
        return _choose(base, config or found["config"], found["version"])
    if canonical_name(re.split("[/:]", name)[0]):
        raise UnknownDatasetError(f"{show(name)} is not of the form name[/config][:1.2.3]")
    if "/" in name and not _similar_names(name, _TYPO_SIMILARITY):
        return _on_hub(name, download)
    near = " or ".join(_similar_names(name, 0.6))
    hint = f"did you mean {near}?" if near else "`textfeed datasets` lists them."
    on_hub = f" For a dataset on the Hugging Face Hub, write {show('hf:' + name)}." * ("/" in name)
    raise UnknownDatasetError(f"there is no dataset {show(name)}; {hint}{on_hub}")


def _on_hub(name: str, download: bool) -> Entry:
    from textfeed.catalog.hub.repository import hub_entry

    return hub_entry(name, download)


def _normalized(name: str) -> str:
    """One spelling for `ImdbReviews`, `imdb_reviews` and `imdb-reviews`."""
    return re.sub("[_-]", "", name).lower()


def canonical_name(name: str) -> str | None:
    if name in _registered:
        return name
    meanings = _ALIASES | {each: each for each in names()}
    return {_normalized(each): meant for each, meant in meanings.items()}.get(_normalized(name))


def _similar_names(name: str, cutoff: float) -> list[str]:
    import difflib

    # Listing a dataset's configs imports its module, so do that only for similar names.
    alike = difflib.get_close_matches(name.partition("/")[0].lower(), names(), 3, 0.5) if "/" in name else []
    labels = [entry.label for each in alike for entry in entries(each)]
    return difflib.get_close_matches(name.lower(), {*names(), *_ALIASES, *labels}, 3, cutoff)


def _choose(name: str, config: str | None, version: str | None) -> Entry:
    listed = entries(name)
    wanted = listed[0].config if config is None else config
    fitting = [entry for entry in listed if entry.config == wanted]
    if not fitting and name == "wikipedia":  # Every date and language is a config, so they are not listed.
        from textfeed.catalog.builtin.wikipedia import wikipedia

        fitting = [wikipedia(str(config))]
    if not fitting:
        configs = list(dict.fromkeys(entry.config for entry in listed if entry.config))
        choices = f"its configs are {show_all(configs)}" if configs else "it has none"
        raise UnknownDatasetError(f"{name} has no config {show(config)}; {choices}")
    if not (matching := [entry for entry in fitting if Version(entry.version).match(version or "*.*.*")]):
        versions = show_all([entry.version for entry in fitting])
        raise UnknownDatasetError(f"{fitting[0].label} has no version {version}, only {versions}")
    return max(matching, key=lambda entry: Version(entry.version))
