"""Names that other packages still import. `Text.holds_conversations` replaces the class."""

from abc import ABCMeta

from textfeed.encoding.feature import Feature


class _HoldsConversations(ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        return getattr(instance, "holds_conversations", False)


class Conversations(Feature, metaclass=_HoldsConversations):
    pass
