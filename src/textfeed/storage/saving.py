"""Where a dataset is built so that it appears whole, and so that an interrupted build can go on."""

from __future__ import annotations

import contextlib
import dataclasses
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
_TAG = re.compile(
    r"[0-9a-f]{12}-((shard|draft)-\d+\.arrow|manifest\.json|skipped\.jsonl|\w+\.mark|[\w-]+-\d+\.(ipc|bin))"
)


def check_free(path: Place, overwrite: bool, inputs: Iterable[Listing] = ()) -> None:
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
    # Before advice to overwrite it, which would not help.
    refuse_inputs([path] if isinstance(path, Path) and path.is_file() else path.iterdir(), inputs)
    if not overwrite:
        raise UsageError(f"{path} exists; to replace a saved dataset, pass overwrite=True")
    if foreign := sorted(names - file_names(Store(path).manifest)):
        raise UsageError(f"{path} also holds {foreign[0]!r}, which replacing the dataset would delete")


@contextlib.contextmanager
def dropped_if_hopeless(folder: Place) -> Iterator[None]:
    """Bad data or options would stop the next attempt too, so its chunks are not kept."""
    try:
        yield
    except TransferError:
        raise
    except (DataError, UsageError):
        discard(folder)
        raise


def publish(path: Place, key: str, write: Writer) -> None:
    """`write` fills a folder, going on from what an earlier call with the same `key` left in it."""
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
    """A folder beside `path` that outlives a failure. A second saver meanwhile gets one that does not."""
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
    """Whether a build got as far as its manifest. What it had not yet tidied away is removed."""
    with contextlib.suppress(MissingFileError, DamagedError):
        (store := Store(folder)).verify()
        tidy(folder, store.manifest)
        return True
    return False


def _publish_remote(folder: Remote, key: str, write: Writer) -> None:
    """A store cannot rename a folder. So the files get names that the dataset there now does not use, and
    writing the manifest is the one step that changes what readers see."""
    before = b""
    with contextlib.suppress(MissingFileError):
        before = (folder / FILE_NAME).read_bytes()
    tag = digest_json([key, digest_bytes(before)])[:12] + "-"
    staging = folder.with_prefix(tag)
    if not (staging / FILE_NAME).exists():
        write(staging)
    manifest = _tagged(Manifest.parse((staging / FILE_NAME).read_bytes(), staging / FILE_NAME), tag)
    kept = {record.name for record in manifest.files}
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
    shards = [dataclasses.replace(shard, name=tag + shard.name) for shard in manifest.shards]
    skipped = manifest.skipped and dataclasses.replace(manifest.skipped, name=tag + manifest.skipped.name)
    return dataclasses.replace(manifest, shards=shards, features=features, skipped=skipped)
