"""Publishes a dataset atomically. It is built in a staging area, where an interrupted build can resume."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from textfeed._base.files import Place, finish_replacing, replace_folder, staging_folder, temporary_name
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.overwriting import Listing, refuse_inputs
from textfeed._base.remote import Remote
from textfeed.errors import DamagedError, DataError, MissingFileError, TransferError, UsageError
from textfeed.storage.format.manifest import FILE_NAME, Manifest
from textfeed.storage.leftovers import discard, file_names, remove_files, tidy
from textfeed.storage.store import Store

Writer = Callable[[Place], None]
# Behind a URL, the files of one save begin with a tag of their own; see `_publish_remote`.
_TAG = re.compile(
    r"[0-9a-f]{12}-((shard|draft|words)-\d+(_\d+)?\.arrow|(manifest|parts)\.json|skipped\.jsonl|head\.ipc"
    r"|\w+\.mark|[\w-]+-\d+\.(ipc|bin))"
)


def check_free(path: Place, overwrite: bool, inputs: Iterable[Listing] = ()) -> None:
    """Refuse to save over anything but an empty folder or, with `overwrite`, a dataset that is no input."""
    if isinstance(path, Remote):
        path.check_writable()
        if path.is_file():
            raise UsageError(f"{path} is a file, and a dataset is saved as a folder")
        names = {each.name for each in path.iterdir() if not _TAG.match(each.name)}
    else:
        finish_replacing(path)
        found = path.iterdir() if path.is_dir() else [path] * path.exists()
        names = {each.name for each in found}
    if not names:
        return
    # This comes first, since the advice to pass overwrite=True would not help here.
    replaced = [path] if isinstance(path, Path) and path.is_file() else path.iterdir()
    refuse_inputs(replaced, inputs, spares_links=True)
    if not overwrite:
        raise UsageError(f"{path} exists; to replace a saved dataset, pass overwrite=True")
    if foreign := sorted(names - file_names(Store(path).manifest)):
        raise UsageError(f"{path} also holds {foreign[0]!r}, which replacing the dataset would delete")


@contextlib.contextmanager
def dropped_if_hopeless(folder: Place) -> Iterator[None]:
    """Discard the finished chunks after bad data or options, which would stop a resumed build too."""
    try:
        yield
    except TransferError:
        raise
    except (DataError, UsageError):
        discard(folder)
        raise


def publish(path: Place, key: str, write: Writer) -> None:
    """Let `write` fill a staging folder, which then becomes `path`. A call with the same `key` resumes."""
    if isinstance(path, Remote):
        _publish_remote(path, key, write)
        return
    path = path.resolve()
    with _staging(path) as staging:
        for other in staging.glob("[!.]*"):
            if other.name != key:
                shutil.rmtree(other)
        if not _is_whole(staging / key):
            write(staging / key)
        replace_folder(staging / key, path)


@contextlib.contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """A folder beside `path` that is kept after a failure. A concurrent save gets a temporary one instead."""
    import filelock

    staging = staging_folder(path)
    staging.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(filelock.FileLock(staging / ".lock", timeout=0))
        except (TimeoutError, FileNotFoundError):
            lock, staging = None, temporary_name(path)
        is_done = False
        try:
            yield staging
            is_done = True
        finally:
            if is_done or lock is None or not any(staging.glob("[!.]*")):
                shutil.rmtree(staging, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    """Whether an earlier build completed this folder. If so, its leftovers are removed."""
    with contextlib.suppress(MissingFileError, DamagedError):
        (store := Store(folder)).verify()
        tidy(folder, store.manifest)
        return True
    return False


def _publish_remote(folder: Remote, key: str, write: Writer) -> None:
    """Object stores cannot rename a folder, so the new files go beside the old ones, under a new prefix.

    Writing the manifest is then the one step that changes what readers see.
    """
    before = b""
    with contextlib.suppress(MissingFileError):
        before = (folder / FILE_NAME).read_bytes()
    tag = digest_json([key, digest_bytes(before)])[:12] + "-"
    staging = folder.with_prefix(tag)
    if not (staging / FILE_NAME).exists():
        write(staging)
    manifest = _tagged(Manifest.parse((staging / FILE_NAME).read_bytes(), staging / FILE_NAME), tag)
    kept = file_names(manifest) - {FILE_NAME}
    found = {each.name for each in folder.iterdir()}
    if not kept <= found:
        (staging / FILE_NAME).unlink(missing_ok=True)
        raise TransferError(
            f"{folder} lost files while it was written; only one process may write it at a time"
        )
    manifest.write(folder)
    replaced = set(filter(_TAG.match, found))
    with contextlib.suppress(DamagedError):
        replaced |= {record.name for record in Manifest.parse(before, folder).files}
    remove_files([folder / name for name in replaced - kept])


def _tagged(manifest: Manifest, tag: str) -> Manifest:
    features = [
        feature
        | {"files": {role: file | {"name": tag + file["name"]} for role, file in feature["files"].items()}}
        for feature in manifest.features
    ]
    shards = [shard._replace(name=tag + shard.name) for shard in manifest.shards]
    skipped = manifest.skipped and manifest.skipped._replace(name=tag + manifest.skipped.name)
    kept = tuple(tag + name for name in manifest.kept)
    return manifest._replace(shards=shards, features=features, skipped=skipped, kept=kept)
