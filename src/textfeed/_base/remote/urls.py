"""Telling a URL from a path, and showing it without its secrets."""

import re

_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")
# A `?` is a wildcard, unless `name=` follows it or it stands between a suffix and a word (`a.txt?raw`).
_QUERY = re.compile(r"(\?[^/?]+=.*)|\.[A-Za-z]\w*(\?[\w-]+$)")
_OBJECT = re.compile(r"(s3a?|gc?s|hf)://[\w.-]+/((?!://).)*")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def split_query(url: str) -> tuple[str, str]:
    """Split a URL, which may be a pattern, before the `?` of its query."""
    found = _QUERY.search(url)
    start = found.start(found.lastindex or 0) if found else len(url)
    return url[:start], url[start:]


def without_secrets(url: str) -> str:
    """A URL without its user, password and query."""
    if _OBJECT.fullmatch(url):  # In an object's key, `@`, `#` and `?` are mostly part of the name.
        return re.split(r"\?[^/]*=", url)[0]
    without_query = re.split("[?#]", re.sub("://[^/]*@", "://", url))[0]
    return re.sub("://.*:.*@", "://", without_query)  # A password may hold a slash.
