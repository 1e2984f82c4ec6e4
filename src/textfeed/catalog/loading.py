"""`textfeed.load`: from a dataset's name to its splits."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, TypeVar

from textfeed._base.identity.digests import FilePath
from textfeed._base.trees import WITH_LISTS, map_leaves
from textfeed.catalog.downloads import NotDownloadedError
from textfeed.catalog.entry import UnknownDatasetError
from textfeed.catalog.locating import tfds_folder
from textfeed.catalog.prepared import DEFAULT_BUILD, prepare
from textfeed.catalog.registry import canonical_name, entries, resolve
from textfeed.catalog.split_grammar import SplitSpec
from textfeed.errors import UsageError, show
from textfeed.storage.options import Build

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# The arguments that only `textfeed.tfds.load` takes, each with the way to do without it.
_TFDS_ARGUMENTS = {
    "as_supervised": "Rows are dicts here; a Loader gives each column under its name",
    "batch_size": "Batches come from textfeed.Loader(data, batch_size)",
    "shuffle_files": "Shuffle with textfeed.Loader(data, batch_size, shuffle=True)",
    "with_info": "textfeed.catalog.resolve(name) describes a dataset, and Label() finds its class names",
    "decoders": "Choose columns with Dataset.select",
    "read_config": "A Loader takes the seed and the rank",
    "as_dataset_kwargs": "A Loader shuffles and batches",
    "builder_kwargs": "Write the config and version in the name, as in 'glue/cola:2.0.0'",
    "download_and_prepare_kwargs": "Pass manual_dir=, force=, max_examples_per_split= or num_shards=",
    "to": "A Loader takes to=, and has to_tf_dataset()",
    "try_gcs": "TFDS's bucket is never used",
    "file_format": "Rows are always stored as Arrow",
}


def _config_as_split(name: Any, config: Any) -> UsageError:
    joined = show(f"{name}/{config}")
    return UsageError(f"the second argument of load is the split; a config goes in the name, as in {joined}")


def _may_mean_tfds(error: Exception, name: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether TFDS has a folder of this name, or the name is not the catalog's and so may be a builder's."""
    first = re.split("[/:]", name)[0]
    if os.path.isdir(tfds_folder(keywords.get("data_dir")) / first):  # noqa: PTH112 - it never raises
        return True
    return isinstance(error, UnknownDatasetError) and not canonical_name(first)


def _explaining_other_habits(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Explains calls in the style of TFDS or `datasets`, without adding their arguments to the signature."""

    @functools.wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if len(arguments) == 2 and "split" in keywords:
            raise _config_as_split(*arguments)
        for name in keywords:
            if advice := _TFDS_ARGUMENTS.get(name):
                raise UsageError(
                    f"{name}= is an argument of textfeed.tfds.load, not of textfeed.load. {advice}"
                )
        try:
            return function(*arguments, **keywords)
        except (UnknownDatasetError, NotDownloadedError) as error:
            if not _may_mean_tfds(error, arguments[0] if arguments else keywords["name"], keywords):
                raise
            hint = "For a TFDS builder class or a folder that TFDS prepared, use textfeed.tfds.load."
            raise type(error)(f"{error}\n{hint}") from None

    return checked


@_explaining_other_habits
def load(
    name: str,
    split: SplitSpec | Sequence[Any] | Mapping[Any, Any] | None = None,
    *,
    data_dir: FilePath | None = None,
    manual_dir: FilePath | None = None,
    download: bool = True,
    force: bool | Literal["download"] = False,
    max_examples_per_split: int | None = None,
    num_shards: int | None = None,
    build: Build = DEFAULT_BUILD,
) -> Any:
    """Load a dataset by name, from the catalog or the Hugging Face Hub.

    The first call downloads the files, checks them and stores the rows. Later calls open the stored rows.
    Only the splits that you ask for are prepared.

    Args:
        name: `name[/config][:version]` for a dataset of the catalog or one that you have registered, such
            as `"glue/cola"`, or `owner/name[/config][@revision]` for a repository on the Hub.
        split: A split string such as `"train"` or `"train[:10%]+test"`, a part from `catalog.even_splits`,
            or a list or dict of these. By default, every split, except any whose files are missing from
            `manual_dir`.
        data_dir: The folder below which downloads and rows are kept. By default `TFDS_DATA_DIR` if that is
            set, else textfeed's cache.
        manual_dir: A folder with your own copy of the downloads, packed or unpacked. Nothing is then
            downloaded.
        download: If False, raise `NotDownloadedError` instead of using the network.
        force: True stores the rows again. `"download"` also fetches the files again, and moves a Hub
            dataset to the latest commit of its revision.
        max_examples_per_split: Keep only this many rows of each split, from the start of its files.
        num_shards: How many shards a split has in split strings such as `"train[0shard]"`.
        build: How the rows are built: workers, progress bar and cache.

    Returns:
        A `Dataset` for one split, a list or dict of them for a list or dict, and a dict of all splits if
            `split` is None.

    Raises:
        UnknownDatasetError: If there is no such dataset, config or version.
        DownloadError: If no mirror gives the right file.
        UsageError: If the split string does not fit the dataset, or for an argument that only
            `textfeed.tfds.load` takes, such as `batch_size`.

    Example:
        ```python
        # not run
        train, dev = textfeed.load("glue/cola", split=["train[:50%]", "validation"])
        train = train.encode(sentence=textfeed.Text("basic_english"), label=textfeed.Label())
        ```
    """
    entry = resolve(name, download=download)
    if any(split == each.config for each in entries(entry.name) if each.config) and split not in entry.splits:
        raise _config_as_split(entry.name, split)
    prepared = prepare(
        entry,
        data_dir=data_dir,
        manual_dir=manual_dir,
        download=download,
        force=force,
        max_examples_per_split=max_examples_per_split,
        num_shards=num_shards,
        splits=(),
        build=build,
    )
    wanted = {each: each for each in prepared.sizes} if split is None else split
    return map_leaves(prepared.split, wanted, WITH_LISTS)
