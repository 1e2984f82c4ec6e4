"""Build, open and training reads against a real S3 server."""

import os
import subprocess
import sys

import pytest

import textfeed
from textfeed import Build, Text
from textfeed.reading.files.urls import RemoteInput

pytestmark = pytest.mark.slow

RANK = """
import sys, textfeed
loader = textfeed.Loader(textfeed.open(sys.argv[1]), 32, shuffle=True, rank=int(sys.argv[2]), world_size=2)
print(sum(int(batch["text"].sum()) for batch in loader))
"""


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="reads /proc")
def test_the_server_listens_on_loopback_alone(s3_server):
    process = f"/proc/{s3_server.pid}"
    sockets = {os.readlink(f"{process}/fd/{name}") for name in os.listdir(f"{process}/fd")}  # noqa: PTH115, PTH208
    hosts = set()
    for table in ("tcp", "tcp6"):
        with open(f"{process}/net/{table}") as lines:  # noqa: PTH123
            hosts |= {
                row[1].split(":")[0] for row in map(str.split, lines) if f"socket:[{row[9]}]" in sockets
            }
    assert hosts == {"0100007F"}


def test_training_reads(s3, saved, epoch, expected, home):
    local = textfeed.open(saved)
    local.save(f"{s3}/data", Build(chunk_bytes=2_000_000))
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, f"{s3}/data", rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    total = sum(int(rank.communicate()[0]) for rank in ranks)
    assert total == sum(int(batch["text"].sum()) for batch in textfeed.Loader(local, 64, shuffle=True))
    assert len(list(home.glob("remote/*"))) == 1
    assert epoch(textfeed.open(f"{s3}/data")) == expected


@pytest.mark.parametrize("key", ["語 é+%20", "part#1", "why?", "me@host"])
def test_odd_keys(s3, s3_server, key):
    dataset = textfeed.read([{"text": "a b"}]).encode(text=Text(end="</s>"))
    dataset.save(f"{s3}/{key}")
    done = textfeed.export(textfeed.open(f"{s3}/{key}"), f"{s3}/{key}", "megatron")
    assert done.files == (f"{s3}/{key}.bin", f"{s3}/{key}.idx")
    assert all(map(s3_server.filesystem.isfile, done.files))


def test_inputs_are_known_by_their_etags(s3, s3_server, tmp_path, monkeypatch):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(f"{name} one two\n" * 20_000)
        s3_server.filesystem.put_file(str(tmp_path / name), f"{s3}/raw/{name}")
    s3_server.filesystem.pipe_file(f"{s3}/raw/_SUCCESS", b"")
    built = textfeed.read(f"{s3}/raw/*.txt").encode(Build(chunk_bytes=100_000), text=Text())
    assert len(built) == 40_000 and textfeed.read(f"{tmp_path}/*.txt").encode(text=Text()).report.hit
    with monkeypatch.context() as patch:
        patch.delattr(RemoteInput, "read_range")
        assert textfeed.read(f"{s3}/raw").encode(text=Text()).report.hit
    s3_server.filesystem.pipe_file(f"{s3}/raw/b.txt", b"b.txt six ten\n" * 20_000)
    assert "six" in textfeed.read(f"{s3}/raw").encode(text=Text()).features["text"].vocab
