"""Fetches a tokenizer's files from one commit of a repository on the Hugging Face Hub."""

import contextlib
import re
from pathlib import Path

from textfeed._base.files import home, write_note
from textfeed._base.identity.digests import digest_json
from textfeed._base.remote.attempts import GATED_ADVICE
from textfeed.errors import MissingFileError, UsageError


class Repository:
    def __init__(self, name: str) -> None:
        self._name = name
        self.repository, _, self.revision = name.partition("@")
        self.problems: list[Exception] = []

    def find(self, file_name: str) -> Path | None:
        """The local copy of a file, if there is one. With a `*`, of the only file that matches."""
        import huggingface_hub
        from huggingface_hub import errors

        if self._absence_note(file_name).exists():
            return None
        try:
            if "*" in file_name:
                folder = Path(
                    huggingface_hub.snapshot_download(
                        self.repository, revision=self.revision or None, allow_patterns=file_name
                    )
                )
                path = only_match(folder, file_name)
            else:
                path = Path(
                    huggingface_hub.hf_hub_download(
                        self.repository, file_name, revision=self.revision or None
                    )
                )
                folder = path.parents[file_name.count("/")]
        except errors.EntryNotFoundError as error:
            self.problems.append(error)
            self._remember_absence(file_name, error)
            return None
        except errors.GatedRepoError:
            raise MissingFileError(f"{self._name} is gated on the Hub; {GATED_ADVICE}") from None
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise MissingFileError(
                f"{self._name} is no existing path, and the Hub refused it: {error}"
            ) from None
        self.revision = folder.name  # Pin the commit, so that all files match and load from the cache.
        return path

    def _absence_note(self, file_name: str) -> Path:
        return (
            home()
            / "digests"
            / digest_json(["absent from the Hub", self.repository, self.revision, file_name])
        )

    def _remember_absence(self, file_name: str, error: Exception) -> None:
        """The client would ask again on each run, though a commit never gains a file."""
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        is_absent = any(getattr(response, "status_code", None) == 404 for response in responses)
        if is_absent and re.fullmatch("[0-9a-f]{40}", self.revision):
            with contextlib.suppress(OSError):
                write_note(self._absence_note(file_name), b"")


def only_match(folder: Path, pattern: str) -> Path | None:
    found = sorted(path for path in folder.glob(pattern) if path.is_file())
    if len(found) > 1:
        raise UsageError(f"{folder} has {' and '.join(path.name for path in found)}; give the path of one")
    return found[0] if found else None
