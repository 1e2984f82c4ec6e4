import dataclasses
import hashlib
import io
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pooch.core
import pytest

from tests.hub_server import hub  # noqa: F401
from textfeed import catalog


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A test fails rather than look up another host."""
    look_up = socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)
    monkeypatch.setattr(catalog.registry, "_registered", {})
    monkeypatch.setattr(pooch.core, "time", type("Impatient", (), {"sleep": staticmethod(lambda _: None)}))


class Server:
    """An answer is a body, a status, or a function of the handler. A list is given in turn."""

    def __init__(self):
        self.answers, self.asked, self.headers = {}, [], []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = unquote(self.path.partition("?")[0][1:])
                server.asked.append(path)
                server.headers.append(self.headers)
                answer = server.answers.get(path, 404)
                if isinstance(answer, list):
                    answer = answer.pop(0) if len(answer) > 1 else answer[0]
                if callable(answer):
                    answer(self)
                else:
                    self.reply(*((answer, b"") if isinstance(answer, int) else (200, answer)))

            def reply(self, status, body, headers=None):
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def offer(self, name, body):
        self.answers[name] = body
        return catalog.Download(f"{self.url}/{name}", len(body), hashlib.sha256(body).hexdigest())

    def hosting(self, entry, files):
        """The entry with its downloads here. `files` has each one's bytes, or the members of its archive."""
        assert set(files) == {download.name for download in entry.downloads}
        downloads = [self.offer(name, packed(name, content)) for name, content in files.items()]
        splits = {name: dataclasses.replace(split, size=None) for name, split in entry.splits.items()}
        return dataclasses.replace(entry, downloads=downloads, splits=splits)


def packed(name, content):
    if not isinstance(content, dict):
        return (
            content.encode()
            if isinstance(content, str)
            else getattr(content, "read_bytes", lambda: content)()
        )
    members = {member: packed(member, each) for member, each in content.items()}
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, body in members.items():
                archive.writestr(member, body)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            for member, body in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(body)
                archive.addfile(info, io.BytesIO(body))
    return buffer.getvalue()


@pytest.fixture
def pack():
    return packed


@pytest.fixture
def server():
    server = Server()
    thread = threading.Thread(target=server.http.serve_forever, args=(0.005,))
    thread.start()
    yield server
    server.http.shutdown()
    server.http.server_close()
    thread.join()


@pytest.fixture
def hashed():
    """Keys in TFDS's order."""
    return lambda split, keys: sorted(keys, key=lambda key: hashlib.md5(f"{split}{key}".encode()).digest())


@pytest.fixture
def cola_files():
    train = "".join(f"src\t{number % 2}\t\tSentence {number}.\n" for number in range(101))
    return {
        "CoLA/train.tsv": train,
        "CoLA/dev.tsv": 'src\t1\t\t"Quoted" one.\nsrc\t0\t*\tSecond the.\n',
        "CoLA/test.tsv": "index\tsentence\n0\tA test.\n",
    }


@pytest.fixture
def cola(server, cola_files):
    return server.hosting(catalog.resolve("glue/cola"), {"CoLA.zip": cola_files})
