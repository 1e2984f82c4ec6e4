"""The kinds of feature that a stored dataset can have. A new feature needs a line here."""

from textfeed.encoding.chat.mask import AssistantMask
from textfeed.encoding.companion import Companion
from textfeed.encoding.feature import Feature
from textfeed.encoding.features.ids import Ids
from textfeed.encoding.features.label import Label
from textfeed.encoding.features.number import Number
from textfeed.encoding.features.text import Text
from textfeed.errors import UsageError

# Manifests hold these names, so they never change. Each class's `restore` reads its kind.
KINDS: dict[str, type[Feature]] = {
    "Text": Text,
    "Conversations": Text,
    "Ids": Ids,
    "Label": Label,
    "Number": Number,
    "Companion": Companion,
    "AssistantMask": AssistantMask,
}


def stored_kind(feature: Feature) -> str:
    """The feature's name in a manifest. A user's subclass is stored as its nearest base class."""
    names = [feature.kind, *(each.__name__ for each in type(feature).__mro__)]
    for name in names:
        if isinstance(feature, KINDS.get(name, ())):
            return name
    raise UsageError(f"{feature.kind} cannot be stored: it needs a line in KINDS, in {__name__}")
