"""The input files: found by name, cut to a head, or repeated."""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

NAMES = (
    "en.txt",
    "multi.txt",
    "nli.jsonl",
    "lm.jsonl",
    "docs.txt",
    "zh.txt",
    "english.jsonl",
    "code.jsonl",
    "chinese.jsonl",
)


class MissingInputError(Exception):
    pass


@dataclass(frozen=True)
class Corpus:
    """`path` is a folder with the files of `NAMES`, or one file that stands for whichever a job asks for."""

    path: Path
    scratch: Path
    rows: int | None = None
    megabytes: float | None = None
    repeat: int = 1

    def file(self, name: str, repeat: int | None = None) -> Path:
        source = self.path / name if self.path.is_dir() else self.path
        if not source.is_file():
            raise MissingInputError(f"{source} is not there")
        if source.suffix != Path(name).suffix:
            raise MissingInputError(f"it needs a file like {name}")
        head = source if self.rows is None and self.megabytes is None else self._head(source)
        repeat = repeat or self.repeat
        return head if repeat == 1 else self._repeated(head, repeat)

    def _head(self, source: Path) -> Path:
        head = self.scratch / f"head-of-{source.name}"
        if not head.exists():
            with source.open("rb") as lines, head.open("wb") as output:
                for line in itertools.islice(lines, self.rows):
                    output.write(line)
                    if self.megabytes and output.tell() >= self.megabytes * 1e6:
                        break
        return head

    def _repeated(self, source: Path, times: int) -> Path:
        repeated = self.scratch / f"{times}-repeats-of-{source.name}"
        if not repeated.exists():
            with source.open("rb") as content, repeated.open("wb") as output:
                content.seek(-1, 2)
                ending = b"" if content.read(1) == b"\n" else b"\n"
                for _ in range(times):
                    content.seek(0)
                    shutil.copyfileobj(content, output)
                    output.write(ending)
        return repeated

    def tokenizer(self, name: str) -> str:
        """Fetch a Hub tokenizer now, since the sides run offline. Its configuration lies beside it."""
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download(name, "tokenizer_config.json")
            return hf_hub_download(name, "tokenizer.json")
        except OSError as error:
            raise MissingInputError(f"the tokenizer {name} could not be fetched: {error}") from None
