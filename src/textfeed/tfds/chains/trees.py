from textfeed._base.trees import leaves

__all__ = ["leaves"]
