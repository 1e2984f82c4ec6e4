import functools
import http.server
import threading

import pytest

from textfeed import catalog


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    request = catalog.downloads.request

    def checked(url, *arguments):
        assert url.startswith("http://127.0.0.1:")
        return request(url, *arguments)

    monkeypatch.setattr(catalog.downloads, "request", checked)


@pytest.fixture
def server(tmp_path):
    """Serves a folder on the loopback address."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()
