"""The proxy variables, with a proxy and a server on loopback."""

import http.client
import os

import pytest

import textfeed
from benchmarks.range_server import RangeServer
from textfeed import catalog


@pytest.fixture
def proxy(server, tmp_path, monkeypatch):
    """Passes requests on to `server` alone, and logs them."""
    with RangeServer(tmp_path).running() as running:

        class Forwarding(running.RequestHandlerClass):
            def do_GET(self):
                running.log.append(self.path)
                onward = http.client.HTTPConnection(server.host)
                onward.request(self.command, self.path.removeprefix(server.url), headers=dict(self.headers))
                answer = onward.getresponse()
                headers = {
                    name: value for name, value in answer.getheaders() if name in ("ETag", "Content-Range")
                }
                self._begin(answer.status, int(answer.headers["Content-Length"]), headers)
                self.wfile.write(answer.read())
                onward.close()

            do_HEAD = do_GET

        running.RequestHandlerClass = Forwarding
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTP_PROXY", running.url)
        (tmp_path / "a.txt").write_text("one\n")
        yield running


@pytest.mark.filterwarnings("ignore:.*no known checksum")
def test_inputs_datasets_and_downloads_go_through_the_proxy(server, proxy, tmp_path):
    url = f"{server.url}/a.txt"
    for use in (
        lambda: next(iter(textfeed.read(url))),
        lambda: next(iter(textfeed.read(url, storage_options={"client_kwargs": {"headers": {"A": "b"}}}))),
        lambda: next(iter(textfeed.read(f"simplecache::{url}"))),
        lambda: textfeed.open(f"{server.url}/data")[0],
        lambda: catalog.fetch(catalog.Download(url), tmp_path),
    ):
        server.log.clear()
        proxy.log.clear()
        assert use() and 0 < len(server.log) <= len(proxy.log)


def test_no_proxy_exempts_a_host(server, proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert textfeed.read(f"{server.url}/a.txt")["text"] == ["one"] and not proxy.log


def test_https_asks_the_proxy_for_a_tunnel(server, proxy, monkeypatch):
    def refuse(handler):
        proxy.log.append(handler.path)
        handler._begin(403, 0, {})

    proxy.RequestHandlerClass.do_CONNECT = refuse
    monkeypatch.setenv("https_proxy", proxy.url)
    with pytest.raises(textfeed.DataError, match="HTTP status 403"):
        textfeed.read(f"https://{server.host}/a.txt")
    assert set(proxy.log) == {server.host}
