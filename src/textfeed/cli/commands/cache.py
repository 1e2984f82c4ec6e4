"""`textfeed cache`."""

import contextlib
import math
import time
from pathlib import Path

import click

from textfeed._base.files import Place, home, place_of
from textfeed._base.remote import is_url
from textfeed._base.temporary import remove_abandoned
from textfeed.cli.failures import Command, Failure, cause_of, refuse
from textfeed.cli.inputs import SHORT_KEY_LENGTH, find_by_key, find_entry
from textfeed.cli.options import converted, quantity
from textfeed.cli.terminal import SIZE_UNITS, say, say_table, size_in_words
from textfeed.errors import TextfeedError, UsageError, count_of
from textfeed.storage.cache.downloads import Download
from textfeed.storage.cache.entries import Cache, Entry
from textfeed.storage.cache.pruning import DAY, Prunable, Usage, prune_entries, tidy_notes
from textfeed.storage.store import Store

_TIME_UNITS = {"h": 3600, "d": DAY, "w": 7 * DAY}


@click.group()
def cache() -> None:
    """List, verify or prune the cache.

    The cache is in TEXTFEED_HOME if that is set, and otherwise in the platform's cache folder.
    """


@cache.command("list", cls=Command)
def list_entries() -> None:
    """List the entries, the most recently used first.

    An entry is a prepared dataset, the fetched part of a remote dataset, a download or an extracted archive.
    "shared" is the part of its size that other entries have too. The total counts such files once.
    """
    entries = sorted(_everything(), key=lambda entry: entry.last_used, reverse=True)
    usage = Usage(entries)
    if entries:
        header = ("key", "rows", "size", "shared", "last used", "source", "encoded")
        say_table([header, *(_listing(entry, usage) for entry in entries)])
    say(f"{_amount(len(entries), usage.total)}, in {home()}")


def _everything() -> list[Prunable]:
    return [*Cache(home()).entries(), *Download.all_in(home())]


def _listing(entry: Prunable, usage: Usage) -> tuple[str, ...]:
    rows, encoded = _contents(entry) if isinstance(entry, Entry) else (entry.kind, "")
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
    size, shared = size_in_words(usage.size_of(entry)), usage.shared_by(entry)
    return (
        entry.key[:SHORT_KEY_LENGTH],
        rows,
        size,
        size_in_words(shared) if shared else "",
        used,
        entry.name,
        encoded,
    )


def _contents(entry: Entry) -> tuple[str, str]:
    try:
        store = Store(entry.folder)
    except (TextfeedError, OSError):
        return "unreadable" if entry.is_finished else "unfinished", ""
    with contextlib.closing(store):
        encoded = (name for name in store.manifest.columns if name in store.manifest.numbers)
        return f"{len(store):,}", "(row numbers)" if store.manifest.chosen else ", ".join(encoded)


@cache.command(cls=Command)
@click.argument("datasets", nargs=-1)
def verify(datasets: tuple[str, ...]) -> None:
    """Check every stored byte against its checksum.

    DATASETS are cache keys or saved datasets. Without any, the whole cache is checked. A damaged cache entry
    is marked invalid, so its next use rebuilds it. A saved dataset is never changed.
    """
    targets: list[Entry | Place] = [
        place_of(name) if is_url(name) or Path(name).exists() else find_entry(name) or Path(name)
        for name in datasets
    ] or [entry for entry in Cache(home()).entries() if entry.is_finished]
    failed = [target for target in targets if not _verify(target)]
    if failed:
        raise Failure(f"{len(failed):,} of {count_of(len(targets), 'dataset')} failed the check")
    say(f"{count_of(len(targets), 'dataset')} checked, no damage")


def _verify(target: Entry | Place) -> bool:
    folder, title = (target.folder, _title(target)) if isinstance(target, Entry) else (target, str(target))
    try:
        Store(folder, in_cache=isinstance(target, Entry)).verify()
    except (TextfeedError, OSError) as error:
        say(f"FAILED  {title}: {cause_of(error)}")
        return False
    say(f"ok      {title}")
    return True


@cache.command(cls=Command)
@click.argument("keys", nargs=-1)
@click.option(
    "--older-than",
    metavar="AGE",
    callback=converted(quantity(_TIME_UNITS, "30d")),
    help="Also remove entries that were not used for this long, such as 12h, 30d or 8w.",
)
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=converted(quantity(SIZE_UNITS, "10GB")),
    help="Also remove the least recently used entries until the rest fit this size, such as 10GB.",
)
@click.option("--all", "everything", is_flag=True, help="Remove every entry.")
@click.option(
    "--dry-run", is_flag=True, help="Remove nothing, and list what would be removed if it is not in use."
)
def prune(keys: tuple[str, ...], everything: bool, dry_run: bool, **limits: float | None) -> None:
    """Remove unfinished builds, or more if asked.

    With KEYS, only those entries are removed. An entry that a process is building, downloading or reading
    is kept. The fetched part of a remote dataset can always go, because its reader fetches it again.
    """
    if keys:
        refuse([*limits, "everything"], "cannot be combined with KEYS")
    if keys or everything:
        refuse(limits, "cannot be combined with --all")
        limits = {"older_than": -math.inf}
    every = _everything()
    entries, usage = list(dict.fromkeys(_entry(key, every) for key in keys)) or every, Usage(every)
    verb, removed, before = "would remove" if dry_run else "removed", [], usage.total

    def remove(entry: Prunable) -> bool:
        title = _title(entry)
        if not (dry_run or entry.remove()):
            say(f"kept {title}: it is in use, or not yours to remove")
            return False
        say(f"{verb} {title}")
        removed.append(entry)
        return True

    prune_entries(
        entries, remove, usage, **{name: limit for name, limit in limits.items() if limit is not None}
    )
    if not dry_run:
        tidy_notes(Cache(home()), everything=everything)
        remove_abandoned()
    say(f"{verb.capitalize()} {_amount(len(removed), before - usage.total)}")


def _entry(key: str, entries: list[Prunable]) -> Prunable:
    if (entry := find_by_key(key, entries)) is None:
        raise UsageError(f"the cache has no entry {key}; `textfeed cache list` shows the keys")
    return entry


def _title(entry: Prunable) -> str:
    return f"{entry.key[:SHORT_KEY_LENGTH]} {entry.name}".rstrip()


def _amount(count: int, size: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'} of {size_in_words(size)}"
