"""`GeneratorBasedBuilder`: a user's class, as an entry of the catalog."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textfeed import catalog
from textfeed._base.identity.digests import FilePath, digest_json
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed._base.identity.walk import Unidentifiable, Walk
from textfeed._base.trees import WITH_LISTS, leaves
from textfeed.catalog.version import Version
from textfeed.errors import UsageError
from textfeed.tfds.builders import DatasetBuilder, refuse_file_format
from textfeed.tfds.download import DownloadConfig, DownloadManager
from textfeed.tfds.features import FeaturesDict
from textfeed.tfds.info import BuilderConfig, Splits

# Defining a subclass makes its name known to `load`.
CLASSES: dict[str, type[GeneratorBasedBuilder]] = {}
_OWN_ATTRIBUTES = {"_data_root", "_prepared", "info"}
_FILE_PATTERN = re.compile(r"[^*\n\0]*(\w[/\\]\*\S*|\*\S*\.\w+)")  # As in rows/* and *.txt


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])", "_", name).lower()


@dataclass(frozen=True)
class SplitGenerator:
    """The older way to name a split and the arguments of `_generate_examples`."""

    name: str
    gen_kwargs: Mapping[str, Any] = field(default_factory=dict)


class GeneratorBasedBuilder(DatasetBuilder):
    """Rows are stored again when the class's code, its version or the files that it is given change."""

    VERSION: ClassVar[str | None] = None
    BUILDER_CONFIGS: ClassVar[Sequence[BuilderConfig]] = ()
    DEFAULT_BUILDER_CONFIG_NAME: ClassVar[str | None] = None

    def __init_subclass__(cls, skip_registration: bool = False, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.name = vars(cls).get("name") or snake_case(cls.__name__)
        if not skip_registration:
            CLASSES[cls.name] = cls

    def __init__(
        self,
        *,
        data_dir: FilePath | None = None,
        config: str | BuilderConfig | None = None,
        version: str | None = None,
        file_format: Any = None,
    ) -> None:
        refuse_file_format(file_format)
        super().__init__(data_dir)
        configs = {each.name: each for each in self.BUILDER_CONFIGS}
        config = config or self.DEFAULT_BUILDER_CONFIG_NAME or next(iter(configs), None)
        if isinstance(config, str) and config not in configs:
            raise catalog.UnknownDatasetError(f"{self.name} has no config {config!r}, only {list(configs)}")
        self.builder_config = configs[config] if isinstance(config, str) else config
        if (own := getattr(self.builder_config, "version", None) or self.VERSION) is None:
            raise UsageError(f"{type(self).__name__} needs a VERSION, such as Version('1.0.0')")
        self.version = Version(own)
        if version is not None and not self.version.match(version):
            raise catalog.UnknownDatasetError(f"{self.name} has no version {version}, only {self.version}")

    @abstractmethod
    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        """For each split's name, what `_generate_examples` returns."""

    @abstractmethod
    def _generate_examples(self, *arguments: Any, **keywords: Any) -> Iterator[tuple[Any, Any]]:
        """Each example after its key, a unique integer or string."""

    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        if not isinstance(self.info.features, FeaturesDict):
            raise UsageError(f"the features of {self.name} must be a FeaturesDict")
        folder = Path(self.data_dir)
        code_file = getattr(sys.modules.get(type(self).__module__), "__file__", None)
        checksums = Path(code_file).with_name("checksums.tsv") if code_file else None
        manager = DownloadManager(folder, config, checksums, may_download)
        generators = self._split_generators(manager)
        if not isinstance(generators, Mapping):
            generators = {each.name: self._generate_examples(**each.gen_kwargs) for each in generators}
        arguments = {name: self._arguments_of(each, manager) for name, each in generators.items()}
        if not (is_known := None not in arguments.values()):
            warnings.warn(
                f"The rows of {self.name} are not cached, as their origin cannot be told. To cache them, let "
                "_generate_examples yield, and give it paths or lists, not iterators or open files.",
                NotCachedWarning,
                stacklevel=2,
            )
        origins = [self._origin(each or [], manager.given, folder) for each in arguments.values()]
        # A generator may use what an earlier one left in the builder, so a change to one runs them all again.
        version = digest_json([str(self.version), [recipe for recipe, _ in origins]])
        files = sorted({file for _, its_files in origins for file in its_files})
        entry = catalog.Entry(
            name=self.name,
            config=self.info.config_name or None,
            version=str(self.version),
            splits={
                str(name): catalog.Split(partial(_given, each), version=version, depends_on=files)
                for name, each in generators.items()
            },
            features=self.info.features,
            order="key" if self.info.disable_shuffling else "hashed",
        )
        prepared = self._prepare_entry(entry, config, cache=is_known, force=bool(config.force))
        _ = prepared.sizes  # Generators may share state, so they run now, in their order.
        return prepared

    def _arguments_of(self, examples: Any, manager: DownloadManager) -> list[Any] | None:
        """What a generator was called with, or None if that does not tell its rows."""
        if (frame := getattr(examples, "gi_frame", None)) is None:
            return None
        known = set(map(id, [self, *manager.archives]))  # An archive is among the files given.
        arguments = [value for value in frame.f_locals.values() if id(value) not in known]
        others = (value for value in leaves(arguments, WITH_LISTS) if id(value) not in known)
        return None if any(isinstance(value, Iterator) for value in others) else arguments

    def _origin(self, arguments: list[Any], given: list[Path], folder: Path) -> tuple[Any, set[Path]]:
        """A generator cannot be identified, but the class and the arguments that made it can."""
        state = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        maker = partial(type(self), *arguments, **state)
        # What `extract` gives is named by its content.
        values = leaves(
            [*arguments, *state.values(), getattr(self.builder_config, "__dict__", None)], WITH_LISTS
        )
        named = [
            path for value in values for path in _named_by(value) if folder not in path.absolute().parents
        ]
        files = {each for path in {*given, *named} for each in _around(folder, path.absolute())}
        # The names that a pattern matches can decide a row's key and label.
        return [_identity(maker), sorted(map(str, named))], files


def _given(examples: Any) -> Any:
    return examples


def _identity(value: Any) -> dict[str, str] | None:
    """Where it cannot be told, the builder's version stands for it, as in TFDS."""
    with contextlib.suppress(Unidentifiable):
        return Walk(value).parts
    return None


def _around(cache: Path, path: Path) -> list[Path]:
    """`path` without the cache, which may lie within it and changes with every build."""
    if path in cache.parents:
        return [each for child in path.iterdir() if child.exists() for each in _around(cache, child)]
    return [] if path == cache else [path]


def _named_by(value: Any) -> list[Path]:
    """The files or folders that a path or a pattern names. Text such as "/" or "*" names none."""
    if isinstance(value, str) and not re.search(r"\w", value):
        return []
    if isinstance(value, os.PathLike | str) and os.path.exists(value):  # noqa: PTH110 - it takes any text
        return [Path(value)]
    if isinstance(value, os.PathLike | str) and _FILE_PATTERN.fullmatch(pattern := os.fspath(value)):
        return list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    return []
