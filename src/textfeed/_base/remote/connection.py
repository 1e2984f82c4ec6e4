"""The file system of a URL."""

import os
import re
from collections.abc import Mapping
from typing import Any


class Connection:
    """Holds the credentials. Each process makes its own file system, since none survives a fork."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, dict(options)
        self._opened: dict[int, tuple[Any, str]] = {}
        self.is_http = re.match("https?://", url) is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self._url, self._options)

    def open(self) -> tuple[Any, str]:
        """The file system, and the URL's path in it."""
        if os.getpid() not in self._opened:
            import fsspec

            options = self._options
            if self.is_http:
                options = _obeying_proxies(options)
            elif inner := re.search("::(https?)://", self._url):
                options = options | {inner[1]: _obeying_proxies(options.get(inner[1], {}))}
            self._opened[os.getpid()] = fsspec.url_to_fs(self._url, **options)
        return self._opened[os.getpid()]


def _obeying_proxies(options: dict[str, Any]) -> dict[str, Any]:
    """Unlike other clients, aiohttp reads the proxy variables only if it is told to."""
    import fsspec

    configured = fsspec.config.apply_config(fsspec.get_filesystem_class("http"), options)
    return options | {"client_kwargs": {"trust_env": True} | (configured.get("client_kwargs") or {})}
