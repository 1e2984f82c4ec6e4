"""`hf://` against a mock of the Hub's API on loopback."""

import json
import os
import subprocess
import sys
from urllib.parse import parse_qs

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import textfeed
print(textfeed.open("hf://datasets/me/corpus/data")[-1]["note"], *textfeed.read("hf://datasets/me/corpus/a.txt")["text"])
"""


def test_a_dataset_and_an_input_on_the_hub(server, saved, tmp_path):
    (repository := tmp_path / "datasets/me/corpus/resolve/main").mkdir(parents=True)
    (repository / "data").symlink_to(saved)
    (repository / "a.txt").write_text("one\ntwo\n")

    def described(name):
        path = repository / name
        return {
            "path": name,
            "type": "directory" if path.is_dir() else "file",
            "size": path.stat().st_size,
            "oid": "0",
        }

    class Hub(server.RequestHandlerClass):
        def answer(self, value):
            self._begin(200, len(body := json.dumps(value).encode()), {})
            self.wfile.write(body)

        def do_POST(self):
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.answer([described(name) for name in asked["paths"]])

        def do_GET(self):
            if not self.path.startswith("/api/"):
                return super().do_GET()
            _, is_listing, folder = self.path.partition("?")[0].partition("/tree/main")
            names = (str(path.relative_to(repository)) for path in (repository / folder.strip("/")).iterdir())
            return self.answer(
                list(map(described, names)) if is_listing else {"id": "me/corpus", "sha": "0" * 40}
            )

    server.RequestHandlerClass = Hub
    settings = {
        "HF_ENDPOINT": server.url,
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "0",
    }
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | settings, text=True)
    assert output.split() == ["n5999", "one", "two"]
    assert server.sent < sum(path.stat().st_size for path in saved.iterdir()) / 4
