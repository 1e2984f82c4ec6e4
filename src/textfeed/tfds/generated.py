"""`GeneratorBasedBuilder`: turns a user's builder class into an entry of the catalog."""

from __future__ import annotations

import glob
import os
import re
import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textfeed import catalog
from textfeed._base.identity.digests import FilePath, digest_json
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed._base.identity.walk import identity_of
from textfeed._base.trees import WITH_LISTS, leaves
from textfeed.catalog.version import Version
from textfeed.errors import UsageError
from textfeed.tfds.builders import DatasetBuilder, refuse_file_format
from textfeed.tfds.download import DownloadConfig, DownloadManager
from textfeed.tfds.features import FeaturesDict
from textfeed.tfds.info import BuilderConfig, DatasetInfo, Splits

# Defining a subclass makes its name known to `load`.
CLASSES: dict[str, type[GeneratorBasedBuilder]] = {}
_OWN_ATTRIBUTES = {"_data_root", "_prepared", "_to", "info"}
_MODULE_ENDING = "_dataset_builder"
_FILE_PATTERN = re.compile(r"[^*\n\0]*(\w[/\\]\*\S*|\*\S*\.\w+)")  # As in rows/* and *.txt


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])", "_", name).lower()


def _name_of(kind: type) -> str:
    """The class that `tfds new` writes is called `Builder`, and takes the name of its module or package."""
    package, _, module = kind.__module__.rpartition(".")
    if kind.__name__ == "Builder" and module.endswith(_MODULE_ENDING):
        return module.removesuffix(_MODULE_ENDING)
    return package.rpartition(".")[2] if kind.__name__ == "Builder" and package else snake_case(kind.__name__)


@dataclass(frozen=True)
class SplitGenerator:
    """The older way to name a split and the arguments of `_generate_examples`."""

    name: str
    gen_kwargs: Mapping[str, Any] = field(default_factory=dict)


class GeneratorBasedBuilder(DatasetBuilder):
    """The base class for your own dataset. Defining a subclass makes its snake_case name known to `load`.

    A subclass sets `VERSION`, and defines `_info`, `_split_generators` and `_generate_examples`, as in TFDS.
    Its rows are stored again whenever its code, its version or its input files change.

    Args:
        data_dir: The folder below which downloads and rows are kept.
        config: A `BuilderConfig`, or the name of one in `BUILDER_CONFIGS`. By default it is
            `DEFAULT_BUILDER_CONFIG_NAME`, else the first.
        version: A pattern such as `"1.*.*"` that the builder's version must match.
        file_format: Must be None, because rows are always stored as Arrow.
    """

    VERSION: ClassVar[str | None] = None
    DEFAULT_BUILDER_CONFIG_NAME: ClassVar[str | None] = None

    def __init_subclass__(cls, skip_registration: bool = False, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.name = vars(cls).get("name") or _name_of(cls)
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
        configs = self.builder_configs
        config = config or self.DEFAULT_BUILDER_CONFIG_NAME or next(iter(configs), None)
        if isinstance(config, str) and config not in configs:
            raise catalog.UnknownDatasetError(f"{self.name} has no config {config!r}, only {list(configs)}")
        self.builder_config = configs[config] if isinstance(config, str) else config
        if (own := getattr(self.builder_config, "version", None) or self.VERSION) is None:
            raise UsageError(f"{type(self).__name__} needs a VERSION, such as Version('1.0.0')")
        self.version = Version(own)
        if version is not None and not self.version.match(version):
            raise catalog.UnknownDatasetError(f"{self.name} has no version {version}, only {self.version}")

    def dataset_info_from_configs(self, **kwargs: Any) -> DatasetInfo:
        """A `DatasetInfo` with the texts of a `README.md` and `CITATIONS.bib` beside the builder's file.

        Args:
            **kwargs: Arguments of `DatasetInfo`. Those files override `description` and `citation`.
        """
        for option, name in {"description": "README.md", "citation": "CITATIONS.bib"}.items():
            if path := self._beside_code(name):
                kwargs[option] = path.read_text("utf-8-sig", "replace") or kwargs.get(option)
        return DatasetInfo(builder=self, **kwargs)

    def _beside_code(self, name: str) -> Path | None:
        code_file = getattr(sys.modules.get(type(self).__module__), "__file__", None)
        return path if code_file and (path := Path(code_file).with_name(name)).is_file() else None

    @abstractmethod
    def _split_generators(self, dl_manager: DownloadManager) -> Any:
        """Return a dict from each split's name to a call of `_generate_examples`."""

    @abstractmethod
    def _generate_examples(self, *arguments: Any, **keywords: Any) -> Iterator[tuple[Any, Any]]:
        """Yield `(key, example)` pairs, where the key is a unique integer or string."""

    def _prepare(self, config: DownloadConfig, may_download: bool) -> Splits:
        if not isinstance(self.info.features, FeaturesDict):
            raise UsageError(f"the features of {self.name} must be a FeaturesDict")
        folder = Path(self.data_dir)
        manager = DownloadManager(folder, config, self._beside_code("checksums.tsv"), may_download)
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
        keys, files = [], set(manager.used_paths)
        for each in arguments.values():
            key, named = self._key_and_paths(each or [], folder)
            keys.append(key)
            files.update(named)
        # A generator may use state that an earlier one left in the builder, so all splits share one version.
        version = digest_json([str(self.version), keys])
        depends_on = sorted({each for path in files for each in _without_cache(folder, path.absolute())})
        entry = catalog.Entry(
            name=self.name,
            config=self.info.config_name or None,
            version=str(self.version),
            splits={
                str(name): catalog.Split(partial(_given, each), version=version, depends_on=depends_on)
                for name, each in generators.items()
            },
            features=self.info.features,
            order="key" if self.info.disable_shuffling else "hashed",
        )
        prepared = self._prepare_entry(entry, config, cache=is_known, force=bool(config.force))
        _ = prepared.sizes  # Generators may share state, so they run now, in their order.
        return prepared

    def _arguments_of(self, examples: Any, manager: DownloadManager) -> list[Any] | None:
        """A generator's arguments. None if it is no generator, or if an iterator is among them."""
        if (frame := getattr(examples, "gi_frame", None)) is None:
            return None
        known = set(map(id, [self, *manager.archives]))  # An archive's path is tracked instead.
        arguments = [value for value in frame.f_locals.values() if id(value) not in known]
        others = (value for value in leaves(arguments, WITH_LISTS) if id(value) not in known)
        return None if any(isinstance(value, Iterator) for value in others) else arguments

    def _key_and_paths(self, arguments: list[Any], folder: Path) -> tuple[Any, list[Path]]:
        """A generator's cache key, made from its class and arguments, and the paths that those name."""
        state = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        maker = partial(type(self), *arguments, **state)
        values = [*arguments, *state.values(), getattr(self.builder_config, "__dict__", None)]
        paths = [path for value in leaves(values, WITH_LISTS) for path in _paths_named_by(value)]
        # Paths inside the cache are skipped, because their names already contain a digest of the content.
        named = [path for path in paths if folder not in path.absolute().parents]
        # If the class cannot be identified, only its version tracks changes to the code, as in TFDS.
        # File names are part of the key too, because they can decide a row's key and label.
        return [identity_of(maker), sorted(map(str, named))], named


def _given(examples: Any) -> Any:
    return examples


def _without_cache(cache: Path, path: Path) -> list[Path]:
    """Paths that cover `path` except for the cache, which may lie inside it and changes with every build."""
    if path in cache.parents:
        return [each for child in path.iterdir() if child.exists() for each in _without_cache(cache, child)]
    return [] if path == cache else [path]


def _paths_named_by(value: Any) -> list[Path]:
    """The files or folders that a path or a pattern names. Text such as "/" or "*" names none."""
    if not isinstance(value, os.PathLike) and not (isinstance(value, str) and re.search(r"\w", value)):
        return []
    if os.path.exists(value):  # noqa: PTH110 - it never raises
        return [Path(value)]
    if _FILE_PATTERN.fullmatch(pattern := os.fspath(value)):
        return list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    return []
