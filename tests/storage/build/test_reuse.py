"""A build takes the parts that have not changed from earlier entries, and gives what a cold build gives."""

import collections
import gc
import gzip
import itertools
import json
import logging
import os
import random
import warnings
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import Build, Label, Text
from textfeed.reading import parts
from textfeed.storage.build.chunk_work import ChunkWork
from textfeed.storage.build.jobs import Encode
from textfeed.storage.cache.entries import Cache
from textfeed.storage.cache.pruning import Usage

COLD = Build(cache=False)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    """Files of a few rows are parts of their own, and smaller ones form runs."""
    monkeypatch.setattr(parts, "_usual_run_bytes", lambda sizes: 600)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def computed(monkeypatch):
    """How many chunks each kind of job has worked on."""
    counts, compute = collections.Counter(), ChunkWork._compute
    monkeypatch.setattr(
        ChunkWork,
        "_compute",
        lambda work, *rest: counts.update([type(work.job).__name__]) or compute(work, *rest),
    )
    return counts


def write(name, seed, count=40, **more):
    rng = random.Random(seed)
    words = [f"w{int(rng.paretovariate(0.6))}" for _ in range(count * 8)]
    rows = [
        {
            "id": f"{seed}-{at}",
            "text": " ".join(words[8 * at :][: rng.randint(1, 8)]),
            "label": rng.choice(["a", "b", f"c{seed}"]),
        }
        | more
        for at in range(count)
    ]
    if name.endswith(".parquet"):
        pq.write_table(
            pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(["id", "text", "label"], pa.string()))), name
        )
        return
    text = "".join(json.dumps(row) + "\n" for row in rows)
    if name.endswith(".csv"):
        text = "id,text,label\n" + "".join(",".join(row.values()) + "\n" for row in rows)
    Path(name).write_bytes(gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode())


def corpus(count=6):
    for number in range(count):
        write(f"{number}0.jsonl", number)


def chain(pattern, build, **options):
    kept = textfeed.read(pattern).filter(lambda row: len(row["text"]) % 4, build)
    mapped = kept.map(lambda row: {"text": row["text"].upper()}, build)
    return mapped.encode(build, text=Text("split", **options), label=Label())


def facts(data):
    loader = textfeed.Loader(data, batch_size=7, shuffle=True)
    first = next(iter(loader))["text"].tolist()
    vocab, manifest = data.features["text"].vocab, data.rows.store.manifest
    learned = vocab.to_table(), data.features["label"].names
    return data.to_arrow(), learned, manifest.numbers, manifest.shards, first, loader.state_dict()


@pytest.mark.parametrize(
    ("seed", "steps"),
    [(0, 5), (1, 5), *(pytest.param(seed, 12, marks=pytest.mark.slow) for seed in range(2, 10))],
)
def test_any_chain_of_edits_gives_what_a_cold_build_gives(seed, steps, home):
    suffix = [".jsonl", ".jsonl.gz", ".parquet", ".csv"][seed % 4]
    rng, options = random.Random(seed), {"min_freq": 2, "max_size": 30} if seed % 3 else {}
    for step in range(steps):
        files = sorted(Path().glob("*" + suffix))
        edit = rng.choice(["add", "add", "remove", "change", "move", "prune"]) if step else "add"
        for _ in range(1 if step else 7):
            name, content = (
                f"{rng.randrange(1000):03}{suffix}",
                (rng.randrange(30), rng.choice([0, 2, 5, 40, 40])),
            )
            if edit == "remove":
                rng.choice(files).unlink()
            elif edit == "move":
                rng.choice(files).rename(name)
            else:
                write(rng.choice(files).name if edit == "change" else name, *content)
        if edit == "prune":
            gc.collect()
            assert all(entry.remove() for entry in Cache(home).entries() if rng.random() < 0.5)
        build = Build(workers=rng.choice([1, 3]), executor="threads")
        assert facts(chain("*" + suffix, build, **options)) == facts(chain("*" + suffix, COLD, **options))
    for entry in Cache(home).entries():
        textfeed.storage.store.Store(entry.folder).verify()


@pytest.mark.parametrize("cache", [True, "memory://reuse"])
@pytest.mark.parametrize("workers", [1, 2])
def test_only_the_changed_file_is_worked_on(computed, cache, workers, tmp_path):
    corpus()
    build = Build(workers=workers, cache=cache if cache is True else f"{cache}/{tmp_path.name}")
    chain("*.jsonl", build)
    for seed, name in enumerate(["0.jsonl", "25.jsonl", "99.jsonl", "0.jsonl", "30.jsonl"], 10):
        write(name, seed)
        computed.clear()
        data = chain("*.jsonl", build)
        assert computed == {"Job": 1, "Filter": 1, "Map": 1, "Encode": 1}
    assert data.to_arrow() == chain("*.jsonl", COLD).to_arrow()
    Path("0.jsonl").unlink()
    computed.clear()
    assert not chain("*.jsonl", build).report.hit
    assert not computed


@pytest.mark.slow
def test_s3_copies_the_shards_of_unchanged_files(s3, computed):
    corpus(3)
    chain("*.jsonl", Build(cache=s3))
    write("0.jsonl", 9)
    computed.clear()
    data = chain("*.jsonl", Build(cache=s3))
    assert computed == {"Job": 1, "Filter": 1, "Map": 1, "Encode": 1}
    assert facts(data)[:3] == facts(chain("*.jsonl", COLD))[:3]
    assert textfeed.open(data.filter(bool, Build(cache=s3)).report.folder).to_arrow() == data.to_arrow()


def test_entries_and_saves_share_files_but_do_not_need_one_another(home):
    def encoded():
        return textfeed.read("*.jsonl").encode(
            text=Text("split", vocab=["<unk>", "w1"]), label=Label(unlabelled=[])
        )

    for number in range(20):
        write(f"{number:02}.jsonl", number, 2000, label="a")
    old = Cache(home).entry(encoded().rows.store.manifest.recipe)
    before = Usage(Cache(home).entries()).total
    write("005.jsonl", 50, 2000, label="a")
    (data := encoded()).save("saved")
    usage, expected = Usage(Cache(home).entries()), data.to_arrow().to_pylist()
    assert usage.total < 1.1 * before
    assert usage.shared_by(old) > 0.9 * old.size
    assert {path.stat().st_nlink for path in Path("saved").glob("shard-*")} == {2, 3}
    shards = [pa.ipc.open_file(path).read_all() for path in sorted(Path("saved").glob("shard-*"))]
    assert pa.concat_tables(shards).to_pylist() == expected
    assert old.remove()
    assert encoded().report.hit
    assert encoded().to_arrow().to_pylist() == expected
    del data
    gc.collect()
    assert all(entry.remove() for entry in Cache(home).entries())
    assert textfeed.open("saved").to_arrow().to_pylist() == expected


def test_entries_share_an_equal_vocabulary_file_unless_it_is_damaged():
    def vocabulary_file(files):
        write(f"{files}.jsonl", files)
        return textfeed.read("*.jsonl").encode(text=text).report.folder / "vocab-0.ipc"

    write("0.jsonl", 0)
    text = textfeed.read("0.jsonl").encode(text=Text()).features["text"]
    first, second = vocabulary_file(1), vocabulary_file(2)
    assert first.samefile(second)
    content = first.read_bytes()
    first.write_bytes(content[::-1])
    assert vocabulary_file(3).read_bytes() == content


def test_without_hard_links_the_shards_are_copied(computed, monkeypatch):
    monkeypatch.setattr(os, "link", mock.Mock(side_effect=PermissionError))
    corpus()
    chain("*.jsonl", Build())
    write("99.jsonl", 9)
    computed.clear()
    chain("*.jsonl", Build()).save("saved")
    assert computed["Map"] == computed["Encode"] == 1
    assert facts(textfeed.open("saved")) == facts(chain("*.jsonl", COLD))


@pytest.mark.parametrize("step", ["_draft", "finish"])
def test_an_interrupted_build_that_reuses_parts_goes_on(step):
    corpus()
    chain("*.jsonl", Build())
    write("05.jsonl", 8), write("99.jsonl", 9)
    calls, original = itertools.count(), getattr(Encode, step)

    def interrupt(*given):
        if next(calls):
            raise KeyboardInterrupt
        return original(*given)

    with mock.patch.object(Encode, step, interrupt), pytest.raises(KeyboardInterrupt):
        chain("*.jsonl", Build(workers=1))
    for name in ("99.jsonl", "98.jsonl"):
        write(name, 9)
        assert facts(chain("*.jsonl", Build())) == facts(chain("*.jsonl", COLD))


def test_words_of_long_compressed_files_are_all_counted():
    for number in range(3):
        write(f"{number}.jsonl.gz", number, 200)
    raw = textfeed.read("*.gz")
    found = raw.encode(Build(chunk_bytes=700), text=Text("split"))
    assert (
        found.features["text"].vocab.to_table()
        == textfeed.read(list(raw)).encode(text=Text("split")).features["text"].vocab.to_table()
    )
    names = [shard.name for shard in found.rows.store.manifest.shards]
    assert len(names) > 40 and sorted(names) == names


@pytest.mark.parametrize("pattern", ["shard-00002*", "words-00002*", "parts.json"])
def test_damage_is_not_passed_on(pattern):
    corpus()
    (file,) = chain("*.jsonl", Build()).report.folder.glob(pattern)
    content = file.read_bytes()
    file.write_bytes(content[:-200] + bytes(byte ^ 1 for byte in content[-200:]))
    write("99.jsonl", 9)
    data = chain("*.jsonl", Build())
    assert facts(data) == facts(chain("*.jsonl", COLD))
    data.rows.store.verify()


def test_damage_that_leaves_no_trace_is_found_on_reading_and_then_mended():
    def texts():
        return textfeed.read("*.jsonl").map(dict)

    corpus()
    file = texts().report.folder / "shard-00002.arrow"
    status, content = file.stat(), file.read_bytes()
    file.write_bytes(content.replace(b"w1", b"w2"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    write("99.jsonl", 9)
    with pytest.raises(textfeed.DamagedError, match="next run"):
        list(texts())
    assert list(texts()) == list(textfeed.read("*.jsonl"))


def counter():
    seen = []
    return lambda row: {"out": seen.append(1) or len(seen)}


def section():
    """Its state is back to the first by the end, so it is cached."""
    state = [False]

    def change(row):
        state[0] = {"1-39": True, "7-39": True, "4-39": False}.get(row["id"], state[0])
        return {"out": state[0]}

    return change


def late_switch():
    state = []
    return lambda row: {"out": len(state) if row["id"] != "7-30" else state.append(1)}


def first_row():
    state = []

    def change(row):
        is_first = not state
        state[:] = [1]
        return {"out": is_first}

    return change


def unseen_counter():
    """Its state is a library's, which nothing can see."""
    logging.textfeed_calls = 0
    return lambda row: {"out": logging.getLevelName(None) and _next_call()}


def _next_call():
    calls = vars(logging)
    calls["textfeed_calls"] += 1
    return calls["textfeed_calls"]


@pytest.mark.filterwarnings("ignore::textfeed.NotCachedWarning")
@pytest.mark.parametrize(
    ("make", "workers", "version"),
    [
        *itertools.product([section, late_switch, first_row], [1, 2], [None]),
        (counter, 1, "1"),
        (late_switch, 2, "1"),
        (unseen_counter, 1, None),
    ],
)
def test_a_function_with_state_gives_the_results_of_a_plain_loop(make, workers, version):
    corpus()
    edits = [lambda: None, lambda: write("05.jsonl", 7), Path("10.jsonl").unlink, lambda: write("0.jsonl", 8)]
    for edit in [*edits, Path("05.jsonl").unlink, Path("0.jsonl").unlink, Path("00.jsonl").unlink]:
        edit()
        raw, function = textfeed.read("*.jsonl"), make()
        expected = [function(row)["out"] for row in raw]
        assert raw.map(make(), Build(workers=workers, executor="threads"), version=version)["out"] == expected


@pytest.mark.parametrize("name", ["0.jsonl", "99.jsonl"])
@pytest.mark.parametrize("workers", [1, 2])
def test_results_are_reused_only_while_what_the_function_uses_is_unchanged(
    name, workers, computed, monkeypatch
):
    def change(row):
        return {"out": Path("late").read_text() if row["id"] == "3-5" else logging.getLevelName(99)}

    def check():
        with warnings.catch_warnings(action="error"):
            data = textfeed.read("*.jsonl").map(change, Build(workers=workers))
        assert data["out"] == [change(row)["out"] for row in textfeed.read("*.jsonl")]

    corpus()
    Path("late").write_text("one")
    check()
    write(name, 7)
    computed.clear()
    check()
    assert computed == {"Map": 1}
    Path("late").write_text("two")  # The entry that reused the part must know that it read this.
    check()
    write(name, 8)
    Path("late").write_text("three")
    check()
    write(name, 9)
    monkeypatch.setitem(logging._levelToName, 99, "a library's setting")
    check()


def test_skipped_rows_and_titles_of_reused_files_are_reported_under_their_present_names():
    def report(build):
        with warnings.catch_warnings(action="ignore"):
            found = textfeed.read("*.csv", skip_bad_rows=True).encode(build, text=Text("split"))
        return found.report.titles, found.report.skipped_file.read_text()

    for number in range(4):
        write(name := f"{number}.csv", number)
        Path(name).write_text("My survey\n\n" + Path(name).read_text() + "too,few\n")
    report(Build())
    write("9.csv", 9)
    Path("1.csv").rename("11.csv")
    assert report(Build()) == report(COLD)
