"""A web server on loopback that answers ranges, keeps a log, and can be slow or drop connections."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class RangeServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, delay: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.delay = folder, delay
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.has_ranges = self.has_etags = True
        # What happens to a GET of this path: None, "drop", "garble" or a status.
        self.fault: Callable[[str], Any] = lambda path: None
        self.log: list[tuple[str, int, int]] = []  # Each GET's path, first byte and length.

    @property
    def sent(self) -> int:
        return sum(length for *_, length in self.log)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up when they have seen enough."""

    @contextlib.contextmanager
    def running(self) -> Iterator["RangeServer"]:
        with self:
            threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: RangeServer

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def do_GET(self) -> None:
        server, is_get = self.server, self.command == "GET"
        time.sleep(server.delay)
        path = server.folder / self.path.partition("?")[0].lstrip("/")
        fault = server.fault(self.path) if is_get else None
        if isinstance(fault, int) or not path.is_file():
            return self._begin(fault if isinstance(fault, int) else 404, 0, {})
        status = path.stat()
        headers = {"ETag": f'"{status.st_mtime_ns}"'} if server.has_etags else {}
        start, stop = 0, status.st_size
        if asked := server.has_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, stop = int(asked[1]), min(int(asked[2]) + 1, stop)
            if start >= stop:
                return self._begin(416, 0, {})
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        if is_get:
            server.log.append((self.path, start, stop - start))
        self._begin(206 if asked else 200, stop - start, headers)
        if is_get:
            with path.open("rb") as file:
                file.seek(start)
                data = file.read(stop - start)
            self.close_connection = fault == "drop"
            self.wfile.write(data[: len(data) // 2] if fault == "drop" else data[::-1] if fault else data)
        return None

    do_HEAD = do_GET

    def _begin(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()
