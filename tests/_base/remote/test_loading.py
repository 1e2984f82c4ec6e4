"""Reading a saved dataset over HTTP."""

import errno
import itertools
import pickle
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import textfeed
from textfeed import Loader
from textfeed.cli import main
from textfeed.errors import DamagedError, MissingFileError, TransferError, UsageError
from textfeed.loading import feed
from textfeed.storage import remote_blocks
from textfeed.storage.cache.downloads import Download
from textfeed.storage.format.checksums import BLOCK_BYTES
from textfeed.tasks import CausalLM, Classify, MaskedLM


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def cached_bytes(home):
    return sum(kept.size for kept in Download.all_in(home))


def test_an_epoch_fetches_each_block_once_and_the_next_run_none(server, saved, epoch, expected):
    assert epoch(textfeed.open(f"{server.url}/data")) == expected
    assert server.sent == size_of(saved)
    server.log.clear()
    assert epoch(pickle.loads(pickle.dumps(textfeed.open(f"{server.url}/data/")))) == expected
    assert {path for path, *_ in server.log} == {"/data/manifest.json"}


def test_the_first_batch_needs_the_offsets_and_its_own_rows(server, saved):
    shards = len(list(saved.glob("shard-*")))
    dataset = textfeed.open(f"{server.url}/data")
    assert len(server.log) == 2  # The manifest and the vocabulary.
    batch = next(iter(Loader(dataset, 4)))
    assert batch["note"] == ["n0", "n1", "n2", "n3"]
    assert len(server.log) <= 2 + shards + 2 and server.sent < size_of(saved) / 6


def test_neighbouring_blocks_share_a_request(server, saved):
    assert textfeed.open(f"{server.url}/data").to_arrow() == textfeed.open(saved).to_arrow()
    assert len(server.log) == 2 + 2 * len(list(saved.glob("shard-*")))


def test_blocks_are_fetched_ahead_of_the_batches(server, saved, monkeypatch):
    monkeypatch.setattr(feed, "GROUP_TOKENS", 1 << 17)
    dataset = textfeed.open(f"{server.url}/data")
    list(itertools.islice(Loader(dataset, 16, prefetch=False), 3))
    assert server.sent < size_of(saved) / 4
    batches = iter(Loader(dataset, 16))
    list(itertools.islice(batches, 3))
    for _ in range(3000):
        if server.sent > size_of(saved) / 2:
            break
        time.sleep(0.01)
    assert server.sent > size_of(saved) / 2


@pytest.mark.parametrize("pairs", [None, "next_sentence"])
def test_all_the_sentences_of_a_line_are_fetched_ahead(server, tmp_path, monkeypatch, pairs):
    def one_at_a_time(plans, fetch):
        for plan in plans:
            fetch(plan)
            server.log.clear()
            yield plan
            assert not server.log

    monkeypatch.setattr(feed, "fetched_ahead", one_at_a_time)
    monkeypatch.setattr("textfeed.loading.loader.prefetched", lambda makers: (make() for make in makers))
    # A document fills several blocks.
    rows = [{"text": "a b c d " * 250 if number % 200 else ""} for number in range(1, 800)]
    text = textfeed.Text("split", start="<s>", end="</s>", specials=["<mask>"])
    textfeed.read(rows).encode(text=text).save(tmp_path / "sentences")
    task = MaskedLM("text", 4096, rows="sentences", pairs=pairs)
    assert len(list(Loader(textfeed.open(f"{server.url}/sentences"), 8, task=task))) > 20


def test_faults_on_the_way_are_retried(server, epoch, expected):
    faults, rng = {}, random.Random(0)

    def fault(path):
        """A file's first few requests fail, and none more often than is tried."""
        kinds = ["drop", 503, 429] + ["garble"] * ("manifest" not in path)
        return next(faults.setdefault(path, iter(rng.sample(kinds, len(kinds)))), None)

    server.fault = fault
    assert epoch(textfeed.open(f"{server.url}/data")) == expected


def test_a_loader_goes_on_after_an_outage(server, saved, expected):
    loader = Loader(textfeed.open(f"{server.url}/data"), 64, shuffle=True)
    server.fault = lambda path: "drop"
    with pytest.raises(TransferError, match=r"shard-\d+\.arrow could not be fetched"):
        list(loader)
    server.fault = lambda path: None
    assert [batch["note"] for batch in loader] == [notes for *_, notes in expected]


def test_a_server_without_ranges(server, epoch, expected):
    server.has_ranges = False
    assert epoch(textfeed.open(f"{server.url}/data")) == expected


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_shard_is_named(server, saved, tmp_path, epoch, damage):
    shard = shutil.copytree(saved, tmp_path / "copy") / "shard-00002.arrow"
    data = bytearray(shard.read_bytes())
    data[3 * BLOCK_BYTES] ^= 1
    shard.write_bytes(data if damage == "flip" else data[: 2 * BLOCK_BYTES])
    if damage == "remove":
        shard.unlink()
    with pytest.raises(DamagedError, match=f"{server.url}/copy/shard-00002.arrow is damaged"):
        epoch(textfeed.open(f"{server.url}/copy"))
    with pytest.raises(MissingFileError, match="no saved dataset"):
        textfeed.open(f"{server.url}/nothing")


def test_a_damaged_copy_is_fetched_again(server, home, epoch, expected):
    epoch(textfeed.open(f"{server.url}/data"))
    for number, copy in enumerate(home.glob("remote/*/[!.]*")):
        copy.write_bytes(copy.read_bytes()[:: -1 if number % 2 else 2])
    assert epoch(textfeed.open(f"{server.url}/data")) == expected


@pytest.mark.parametrize("limit", [0, 3_000_000])
def test_the_cache_stays_within_its_limit(server, home, saved, epoch, monkeypatch, limit):
    monkeypatch.setenv(remote_blocks.LIMIT_VARIABLE, str(limit / 1e9))
    monkeypatch.setattr(remote_blocks, "MEMORY_BYTES", 2_000_000)
    options = {"shuffle": False, "prefetch": False}
    assert epoch(textfeed.open(f"{server.url}/data"), **options) == epoch(textfeed.open(saved), **options)
    assert limit / 4 <= cached_bytes(home) <= 1.05 * limit < size_of(saved) / 2


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="reads /proc")
def test_a_reader_lets_go_of_evicted_shards(server, home, monkeypatch):
    monkeypatch.setenv(remote_blocks.LIMIT_VARIABLE, "0.003")
    dataset = textfeed.open(f"{server.url}/data")
    for row in [*range(0, 6000, 500), 5500]:
        assert dataset[row]["note"] == f"n{row}"
    mapped = [
        line for line in Path("/proc/self/maps").read_text().splitlines() if str(home / "remote") in line
    ]
    assert mapped and not any("(deleted)" in line for line in mapped)


def test_a_limit_that_is_no_number(server, monkeypatch):
    monkeypatch.setenv(remote_blocks.LIMIT_VARIABLE, "10GB")
    with pytest.raises(UsageError, match="number of gigabytes"):
        textfeed.open(f"{server.url}/data")


def test_a_full_disk_leaves_the_blocks_in_memory(server, epoch, expected, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(remote_blocks._Copied, "_has_block", full)
    assert epoch(textfeed.open(f"{server.url}/data")) == expected


def test_pruning_does_not_disturb_a_reader(server, home, expected, capsys):
    found = []
    for step, batch in enumerate(Loader(textfeed.open(f"{server.url}/data"), 64, shuffle=True)):
        found.append(batch["text"].tobytes())
        if step == 0:
            assert main(["cache", "list"]) == 0
            assert f"{server.url}/data" in capsys.readouterr().out.splitlines()[1]
        if step < 8:
            assert main(["cache", "prune", "--all"]) == 0
    assert found == [text for text, *_ in expected]


RANK = """
import sys, textfeed, xxhash
loader = textfeed.Loader(textfeed.open(sys.argv[1]), 32, shuffle=True, rank=int(sys.argv[2]), world_size=2)
print(xxhash.xxh3_64_hexdigest(b"".join(batch["text"].tobytes() for batch in loader)))
"""


def ranks_on(place):
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, place, rank], stdout=subprocess.PIPE) for rank in "01"
    ]
    return [(rank.communicate()[0], rank.returncode) for rank in ranks]


@pytest.mark.slow
def test_two_ranks_share_the_cache_and_survive_each_others_evictions(server, saved, home, monkeypatch):
    local = ranks_on(saved)
    assert ranks_on(f"{server.url}/data") == local and [code for _, code in local] == [0, 0]
    assert server.sent == size_of(saved) + (saved / "manifest.json").stat().st_size
    shutil.rmtree(home / "remote")
    monkeypatch.setenv(remote_blocks.LIMIT_VARIABLE, "0.006")
    assert ranks_on(f"{server.url}/data") == local


@pytest.mark.parametrize("task", [CausalLM("text", 512), MaskedLM("text", 512), Classify("text", label="y")])
def test_tasks_on_a_mix_resume_from_a_local_state(server, tmp_path, monkeypatch, task):
    monkeypatch.setenv(remote_blocks.LIMIT_VARIABLE, "0.001")
    text = textfeed.Text("split", start="<s>", end="</s>", specials=["<mask>"])
    rows = [{"text": f"w{row} " * (row % 400), "y": row % 3} for row in range(1200)]
    encoded = textfeed.read(rows).encode(text=text, y=textfeed.Label())
    encoded.save(tmp_path / "small", textfeed.Build(chunk_bytes=200_000))
    local, remote = (
        Loader(textfeed.mix([data[::3], data[500:]], weights=[1, 2]), 32, shuffle=True, task=task)
        for data in (encoded, textfeed.open(f"{server.url}/small#part"))
    )
    next(itertools.islice(batches := iter(local), 2, None))
    remote.load_state_dict(local.state_dict())
    right = [batch["input_ids"].tobytes() for batch in batches]
    assert right and [batch["input_ids"].tobytes() for batch in remote] == right


def test_peek_and_verify(server, capsys):
    assert main(["peek", f"{server.url}/data", "--batch-size", "2"]) == 0
    assert "6,000" in capsys.readouterr().out
    assert main(["cache", "verify", f"{server.url}/data"]) == 0


def test_downloads_are_listed_and_pruned(server, home, tmp_path, capsys):
    from textfeed.catalog.downloads import Download, UnverifiedWarning, fetch

    (tmp_path / "corpus.txt").write_text("some text")
    with pytest.warns(UnverifiedWarning):
        path = fetch(Download(f"{server.url}/corpus.txt"), home)
    main(["cache", "prune"])
    main(["cache", "list"])
    key, kind, *_, name = capsys.readouterr().out.splitlines()[-2].split()
    assert (kind, name) == ("download", "corpus.txt")
    main(["cache", "prune", key])
    assert not path.parent.exists()


@pytest.mark.slow
def test_forked_data_loader_workers(server, expected):
    data = pytest.importorskip("torch.utils.data")
    loader = Loader(textfeed.open(f"{server.url}/data"), 64, shuffle=True)
    next(iter(loader))  # The parent has connections and a cache of its own by now.
    batches = data.DataLoader(loader, batch_size=None, num_workers=2, timeout=60)
    assert [list(batch["note"]) for batch in batches] == [notes for *_, notes in expected]
