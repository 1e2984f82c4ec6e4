import gzip
import json
import os
import random
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import Build, DamagedError, Label, Loader, Text
from textfeed.storage import store
from textfeed.storage.build import jobs
from textfeed.storage.format import checksums


@pytest.fixture
def path(tmp_path):
    rng = random.Random(0)
    rows = (
        {
            "text": " ".join(f"w{rng.randrange(500)}" for _ in range(rng.randrange(30))),
            "y": rng.choice("ab"),
            "note": "é" * rng.randrange(4),
        }
        for _ in range(2000)
    )
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "train.jsonl"


def encode(path, **options):
    return textfeed.read(path).encode(Build(**{"chunk_bytes": 10_000} | options), text=Text(), y=Label())


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_workers_change_no_byte_and_chunks_no_id(path, tmp_path):
    one, many = (encode(path, workers=workers, cache=tmp_path / str(workers)) for workers in (1, 5))
    assert contents(one.report.folder) == contents(many.report.folder)
    assert encode(path, chunk_bytes=777).to_arrow() == one.to_arrow()


@pytest.mark.parametrize("step", ["_draft", "finish"])
def test_an_interrupted_build_goes_on_from_its_receipts(path, tmp_path, monkeypatch, step):
    clean = contents(encode(path, cache=tmp_path / "clean").report.folder)
    original, calls = getattr(jobs.Encode, step), []

    def interrupt_once(*arguments):
        calls.append(step)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(jobs.Encode, step, interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        encode(path, workers=1)
    before = len(calls)
    resumed = encode(path)
    assert contents(resumed.report.folder) == clean
    left = sum(name.startswith("shard") for name in clean) - 10
    assert left - 1 <= len(calls) - before <= left  # The chunk after the failed one may have been under way.


BUILD = """
import sys, time, textfeed
from textfeed.storage.format.checksums import PendingFile
publish = PendingFile.publish
def slowly(*arguments, **options):
    time.sleep(float(sys.argv[2]))
    return publish(*arguments, **options)
PendingFile.publish = slowly
build = textfeed.Build(chunk_bytes=10_000)
dataset = textfeed.read(sys.argv[1]).encode(build, text=textfeed.Text(), y=textfeed.Label())
print(dataset.report.hit, dataset.rows.store.digest)
"""


def test_case_20_four_processes_build_at_once_and_one_is_killed(path, tmp_path, home):
    clean = encode(path, cache=tmp_path / "clean")

    def start(delay):
        return subprocess.Popen([sys.executable, "-c", BUILD, path, delay], stdout=subprocess.PIPE, text=True)

    victim = start("0.5")
    while not list(home.glob("datasets/*/*.receipt")):
        assert victim.poll() is None
        time.sleep(0.01)
    others = [start("0") for _ in range(3)]
    time.sleep(0.7)
    victim.kill()
    victim.communicate()
    digest = clean.rows.store.digest
    assert (
        sorted(each.communicate()[0].strip() for each in others)
        == [f"False {digest}"] + [f"True {digest}"] * 2
    )
    (entry,) = (home / "datasets").iterdir()
    assert contents(entry) == contents(clean.report.folder)


def read_everything(folder):
    dataset = textfeed.open(folder)
    batches = [(batch["text"].tolist(), batch["y"].tolist(), batch["note"]) for batch in Loader(dataset, 500)]
    return batches, dataset.features["text"].vocab.tokens, dataset.features["y"].names


def test_damage_is_named_and_never_gives_wrong_values(path, tmp_path):
    encode(path).save(folder := tmp_path / "saved", Build(chunk_bytes=30_000))
    rng, clean = random.Random(0), contents(folder)
    for _ in range(150):
        name = rng.choice(sorted(clean))
        data, place = bytearray(clean[name]), rng.randrange(len(clean[name]))
        data[place] ^= 1 << rng.randrange(8)
        (folder / name).unlink()
        (folder / name).write_bytes(rng.choice([data, data, data[:place], data + b"\0"]))
        with pytest.raises(DamagedError, match=name):
            read_everything(folder)
        (folder / name).unlink()
        (folder / name).write_bytes(clean[name])


def test_only_the_blocks_that_are_read_are_verified(tmp_path):
    raw = textfeed.read([{"text": "a b " * 500}] * 1000)
    one_shard = Build(chunk_bytes=4 << 20)
    raw.encode(one_shard, text=Text()).save(folder := tmp_path / "saved", one_shard)
    (shard,) = folder.glob("shard-*")
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    dataset = textfeed.open(folder)
    assert len(list(Loader(dataset[:100], 10))) == 10
    for read in (lambda: list(Loader(dataset, 10)), dataset.to_arrow, lambda: dataset[500]):
        with pytest.raises(DamagedError, match=shard.name):
            read()


def test_offsets_out_of_bounds_never_reach_a_kernel(tmp_path):
    textfeed.read([{"text": "a b"}] * 3).encode(text=Text()).save(folder := tmp_path / "saved")
    manifest = textfeed.open(folder).rows.store.manifest
    offsets, values = pa.py_buffer(np.array([0, 2**40, 4, 6])), pa.array([2] * 6, pa.uint16())
    column = pa.Array.from_buffers(pa.large_list(pa.uint16()), 3, [None, offsets], children=[values])
    record = checksums.PendingFile.write(folder / "shard-00000.arrow", pa.table({"text": column})).publish()
    manifest._replace(shards=[record]).write(folder)
    for read in (lambda dataset: list(Loader(dataset, 2)), lambda dataset: dataset[0]):
        with pytest.raises(DamagedError, match="shard-00000"):
            read(textfeed.open(folder))


def test_a_manifest_cannot_name_files_outside_its_folder(tmp_path):
    textfeed.read([{"text": "a"}]).save(folder := tmp_path / "saved")
    manifest = textfeed.open(folder).rows.store.manifest
    outside = manifest.shards[0]._replace(name="../saved/shard-00000.arrow")
    manifest._replace(shards=[outside]).write(folder)
    with pytest.raises(DamagedError, match="list of files"):
        textfeed.open(folder)


def test_a_damaged_cache_entry_is_built_again(path):
    folder = encode(path).report.folder
    clean = contents(folder)
    (folder / "shard-00003.arrow").unlink()
    with pytest.raises(DamagedError, match=r"shard-00003.*next run"):
        encode(path).to_arrow()
    assert contents(encode(path).report.folder) == clean


def test_shards_are_mapped_when_needed_and_their_number_is_bounded(path, monkeypatch):
    monkeypatch.setattr(store, "MAX_MAPPED_SHARDS", 3)
    dataset = encode(path)
    opened = dataset.rows.store
    assert not opened._mapped.files
    for row in range(0, 2000, 50):
        assert next(iter(Loader(dataset[row : row + 1], 1)))["text_lengths"] == len(dataset[row]["text"])
        assert len(opened._mapped.files) <= 4


def test_a_shard_that_changes_under_a_reader_is_verified_again(tmp_path):
    textfeed.read([{"text": "a b"}] * 3).encode(text=Text()).save(folder := tmp_path / "saved")
    dataset, (shard,) = textfeed.open(folder), folder.glob("shard-*")
    right = dataset[0]["text"].tolist()
    os.utime(shard, (0, 0))
    assert dataset[0]["text"].tolist() == right
    with shard.open("r+b") as file:
        file.write(bytes(shard.stat().st_size))
    with pytest.raises(DamagedError, match=shard.name):
        dataset[0]


FEW_ROWS = """
import sys, textfeed
table = textfeed.open(sys.argv[1])[[1900, 7, 3, 7, 1000]].to_arrow()
print("pyarrow.compute" in sys.modules, ascii(table.to_pylist()))
"""


def test_a_few_rows_are_taken_without_importing_compute(path):
    dataset = encode(path)
    done = subprocess.run([sys.executable, "-c", FEW_ROWS, dataset.report.folder], capture_output=True)
    right = dataset.to_arrow().take([1900, 7, 3, 7, 1000]).to_pylist()
    assert done.stdout.decode().strip() == f"False {right!a}"


@pytest.mark.parametrize("workers", [1, 16])
def test_the_first_fault_is_told_whatever_the_workers(tmp_path, workers):
    rows = [json.dumps({"n": "x" if row == 5 else "1", "text": f"{row} " * 50}) for row in range(20_000)]
    packed = gzip.compress("\n".join(rows).encode())
    (path := tmp_path / "a.jsonl.gz").write_bytes(packed[:-100])
    with pytest.raises(textfeed.DataError, match="line 6, column 'n'"):
        textfeed.read(path).encode(textfeed.Build(workers=workers, chunk_bytes=1 << 19), n=textfeed.Number())
