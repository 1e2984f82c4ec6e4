"""The hidden and system files that are ignored when a pattern or folder is expanded."""


def is_hidden(name: str) -> bool:
    """Office keeps a lock file `~$name` beside each open document."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
