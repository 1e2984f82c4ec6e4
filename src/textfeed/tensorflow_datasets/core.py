"""The names of `tfds.core`, with a base class for builders that give `tf.data.Dataset`s."""

from textfeed.tfds import core as _core
from textfeed.tfds.core import *  # noqa: F403


class GeneratorBasedBuilder(_core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[no-redef]
    _to = "tensorflow"
