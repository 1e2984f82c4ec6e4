"""The Hugging Face Hub on loopback, as far as textfeed, `huggingface_hub` and `datasets` ask it."""

import gzip
import hashlib
import io
import json
import re
import zipfile
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from benchmarks.range_server import RangeServer

_ADDRESS = re.compile(
    r"/(?P<api>api/)?(datasets/|models/)?(?P<name>[^/]+/[^/]+)"
    r"(/(?P<call>[\w-]+)/(?P<revision>[^/]+)/?(?P<path>.*))?"
)


def file_of(path, rows):
    """Rows, as the bytes of the format that a path names."""
    if isinstance(rows, str | bytes):
        return rows.encode() if isinstance(rows, str) else rows
    stem, _, suffix = path.rpartition(".")
    buffer = io.BytesIO()
    if suffix == "gz":
        return gzip.compress(file_of(stem, rows), mtime=0)
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, each in rows.items():
                archive.writestr(member, file_of(member, each))
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), buffer)
    elif suffix == "arrow":
        with pa.ipc.new_stream(buffer, (table := pa.Table.from_pylist(rows)).schema) as writer:
            writer.write(table)
    elif suffix in ("csv", "tsv"):
        lines = [rows[0], *(map(str, row.values()) for row in rows)]
        return "".join(",\t"[suffix == "tsv"].join(line) + "\n" for line in lines).encode()
    elif suffix == "json":
        return json.dumps(rows).encode()
    else:
        return "".join(
            (json.dumps(row) if suffix == "jsonl" else row["text"]) + "\n" for row in rows
        ).encode()
    return buffer.getvalue()


class Hub(RangeServer):
    """Here `fault` gets the handler, and may give a status and headers in place of the answer."""

    def __init__(self):
        super().__init__(None)
        self.RequestHandlerClass = _Handler
        self.revisions, self.calls = {}, []

    def publish(self, name, files, card=None, revision="main"):
        files = {path: file_of(path, rows) for path, rows in files.items()}
        if card:
            files["README.md"] = f"---\n{yaml.safe_dump(card)}---\n".encode()
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.revisions[name, revision] = self.revisions[name, commit] = commit, files, card

    @property
    def api_calls(self):
        return [call for call in self.calls if call.startswith("/api/")]

    @property
    def environment(self):
        return {"HF_ENDPOINT": self.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}


def _described(path, body):
    if body is None:
        return {"type": "directory", "path": path, "oid": "0", "size": 0}
    blob = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
    file = {"type": "file", "path": path, "rfilename": path, "size": len(body), "oid": blob, "blobId": blob}
    if path.endswith((".parquet", ".gz", ".zip")):
        digest = hashlib.sha256(body).hexdigest()
        file["lfs"] = {"size": len(body), "sha256": digest, "oid": digest, "pointerSize": 1}
    return file


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.calls.append(self.path)
        self.sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        fault = self.server.fault(self)
        status, headers, body = (*fault, b"") if fault else self.answer()
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET

    def answer(self):
        address, _, query = self.path.partition("?")
        asked = _ADDRESS.fullmatch(address)
        if not asked or not any(name == asked["name"] for name, _ in self.server.revisions):
            return 401, {"X-Error-Code": "RepoNotFound"}, {}
        name, path = asked["name"], unquote(asked["path"] or "")
        if (key := (name, unquote(asked["revision"] or "main"))) not in self.server.revisions:
            return 404, {"X-Error-Code": "RevisionNotFound"}, {}
        commit, files, card = self.server.revisions[key]
        missing = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, {}
        if not asked["api"]:
            return self.content(files[path], commit) if path in files else missing
        if asked["call"] in (None, "revision"):
            siblings = [_described(*each) for each in files.items()]
            return 200, {}, {"id": name, "sha": commit, "siblings": siblings, "cardData": card}
        tree = {each[: cut.start()]: None for each in files for cut in re.finditer("/", each)} | files
        if asked["call"] == "paths-info":
            return (
                200,
                {},
                [_described(each, tree[each]) for each in parse_qs(self.sent)["paths"] if each in tree],
            )
        prefix = f"{path}/".lstrip("/")
        below = [each for each in sorted(tree) if each.startswith(prefix)]
        if "recursive=true" not in query.lower():
            below = [each for each in below if "/" not in each[len(prefix) :]]
        return (200, {}, [_described(each, tree[each]) for each in below]) if below else missing

    def content(self, body, commit):
        headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"', "X-Repo-Commit": commit}
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return 206, headers, body[int(asked[1]) : int(asked[2]) + 1]
        return 200, headers, body


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub that this process and its children reach without options."""
    from huggingface_hub import HfFileSystem, file_download  # First, as they read the environment once.

    with Hub().running() as running:
        for name, value in (running.environment | {"HF_HOME": str(tmp_path / "hf")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_TOKEN", "hf_for_the_test")
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", running.url)
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Versions before 1 keep a copy of the template, and reuse a file system whatever its endpoint.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        HfFileSystem.clear_instance_cache()
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        yield running
        HfFileSystem.clear_instance_cache()
