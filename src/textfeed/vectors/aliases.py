"""The published vectors that have a name, and how they are fetched."""

import glob
import os
from pathlib import Path

from textfeed._base.remote import without_secrets
from textfeed.errors import MissingFileError, show, show_all
from textfeed.reading.files.paths import find_files
from textfeed.storage.options import Build

# For each set: its archive, that file's SHA-256, and the dimensions in it.
_GLOVE = {
    "42B": ("glove.42B.300d.zip", "03d5d7fa28e58762ace4b85fb71fe86a345ef0b5ff39f5390c14869da0fc1970", [300]),
    "840B": (
        "glove.840B.300d.zip",
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        [300],
    ),
    "twitter.27B": (
        "glove.twitter.27B.zip",
        "792af52f795d1a32c9842a3240f5f3fe5e941a8ff6df5eb0f9d668092ebc019c",
        [25, 50, 100, 200],
    ),
    "6B": (
        "glove.6B.zip",
        "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        [50, 100, 200, 300],
    ),
}
GLOVE_URLS = {name: f"https://nlp.stanford.edu/data/{archive}" for name, (archive, _, _) in _GLOVE.items()}
FASTTEXT_URL = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki/wiki.{}.vec"
_CHARNGRAM_URL = (
    "https://www.logos.t.u-tokyo.ac.jp/~hassy/publications/arxiv2016jmt/jmt_pre-trained_embeddings.tar.gz"
)

# For each alias: the file's name, and the URL of that file or of its archive.
ALIASES = {
    **{
        f"glove.{name}.{dim}d": (f"glove.{name}.{dim}d.txt", GLOVE_URLS[name])
        for name, (_, _, dims) in _GLOVE.items()
        for dim in dims
    },
    **{f"fasttext.{code}.300d": (f"wiki.{code}.vec", FASTTEXT_URL.format(code)) for code in ("en", "simple")},
    "charngram.100d": ("charNgram.txt", _CHARNGRAM_URL),
}
CHECKSUMS = {GLOVE_URLS[name]: checksum for name, (_, checksum, _) in _GLOVE.items()} | {
    FASTTEXT_URL.format("en"): "ba5420ac217fb34f15f58ded0d911a4370dfb1f3341fa7511a49ae74c87de282"
}
# For a URL, the mirrors to try first.
MIRRORS = {
    GLOVE_URLS[name]: [f"https://huggingface.co/stanfordnlp/glove/resolve/main/{archive}"]
    for name, (archive, _, _) in _GLOVE.items()
}


def locate(name_or_path: str | os.PathLike[str], build: Build) -> str:
    """A path for the reader. An alias is downloaded if need be."""
    if name_or_path in ALIASES:
        return fetch(*ALIASES[str(name_or_path)], build.cache_folder, progress=build.progress)
    path = os.fsdecode(name_or_path)
    is_like_alias = path.lower().startswith(("glove.", "fasttext.", "charngram.")) and path.endswith("d")
    if is_like_alias and not Path(path).exists():
        raise MissingFileError(f"{show(path)} is no file, and none of the aliases {show_all(ALIASES)}")
    return path


def fetch(name: str, url: str, folder: Path, *, progress: bool | None = None) -> str:
    """Downloads `url`, and returns the path of the file `name`: the download itself, or a member of it."""
    from textfeed.catalog import downloads

    download = downloads.Download([*MIRRORS.get(url, ()), url], sha256=CHECKSUMS.get(url))
    # A downloaded file was verified when it arrived. Hashing gigabytes again would be most of a later load.
    if not (path := download.path_in(folder)).is_file():
        advice = "If you have it, pass its path to Vectors"
        downloads.fetch(download, folder, progress=progress, advice=advice)
    return within(path, name)


def kept_in(folder: Path, name: str, url: str) -> str | None:
    """The path of the file `name`, if the user has already downloaded `url` into `folder`."""
    path = folder / without_secrets(url).rpartition("/")[2]
    return within(path, name) if path.is_file() else None


def within(path: Path, name: str) -> str:
    is_archive = find_files(str(path))[0].members is not None
    return f"{path}/**/{glob.escape(name)}" if is_archive and name != path.name else str(path)
