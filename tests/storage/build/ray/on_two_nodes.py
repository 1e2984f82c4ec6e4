"""Builds on a real cluster, beside local ones. test_cluster.py runs these in a network of their own."""

import errno
import gzip
import json
import os
import posix
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tokenizers

import textfeed
from benchmarks.jobs.cluster import cluster, kill
from tests.s3_server import s3, s3_server  # noqa: F401
from textfeed import Build, DataError, Label, Text
from textfeed._base.identity import digests
from textfeed.cleaning.matches import ColumnsJob
from textfeed.cli import main
from textfeed.errors import ClusterError
from textfeed.reading import open_source, parts
from textfeed.storage.build.executors import executor_for, hash_ahead
from textfeed.storage.build.ray import hashing
from textfeed.storage.build.ray import nodes as ray_nodes
from textfeed.storage.build.ray.executor import RayExecutor
from textfeed.tfnlp.create import pretraining

ROWS = 3000


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """The nodes have another disk here, with another `same.txt`."""
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module", autouse=True)
def nodes(private, s3_server):  # noqa: F811
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    os.environ |= {"RAY_health_check_period_ms": "200", "RAY_health_check_initial_delay_ms": "0"}
    os.environ |= s3_server.environment
    script = 'mount -t tmpfs none "$0" && echo other > "$0/same.txt" && exec "$@"'
    with cluster([["unshare", "--mount", "sh", "-c", script, private]] * 2) as nodes:
        yield nodes


@pytest.fixture
def path(tmp_path):
    rng = random.Random(0)
    texts = (" ".join(f"w{rng.randrange(500)}é" for _ in range(rng.randrange(30))) for _ in range(ROWS))
    rows = ({"text": text, "y": rng.choice("ab"), "n": n} for n, text in enumerate(texts))
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "train.jsonl"


@pytest.fixture
def local(tmp_path):
    return Build(chunk_bytes=30_000, cache=tmp_path / "local")


def on_ray(**options):
    return Build(executor="ray", chunk_bytes=30_000, **options)


def contents(folder, but_for=None):
    files = {file.name: file.read_bytes() for file in folder.iterdir() if file.name != but_for}
    if "manifest.json" in files:  # A filter's says where its source is. The first line is its checksum.
        files["manifest.json"] = (
            files["manifest.json"].replace(str(folder.parent).encode(), b"").split(b"\n")[1:]
        )
    return files


def assert_same(built, expected, but_for=None):
    assert not built.report.hit
    assert built.report.folder.name == expected.report.folder.name
    assert contents(built.report.folder, but_for) == contents(expected.report.folder, but_for)


def words(source, build):
    return textfeed.read(source).encode(build, text=Text(min_freq=70), y=Label())


def test_the_nodes_read_the_text_for_cleaning(path, local, monkeypatch):
    def cleaned(build):
        data = textfeed.read(path).dedup("text", build)
        data = data.dedup("text", build, near=True, against=data[:20])
        data = data.decontaminate("text", build, against=textfeed.read([{"text": "W7É"}]))
        assert not data.report.hit
        return data["n"], *map(list, data.report.removed)

    expected = cleaned(local)
    monkeypatch.delattr(ColumnsJob, "_step")  # The nodes still have it.
    assert all(expected) and cleaned(on_ray()) == expected


def test_everyday_operations_and_a_new_tokenizer(path, local, tmp_path):
    (tmp_path / "more.csv").write_text("text,n\n" + "w1é w2é,7\n" * 50)

    def prepared(build):
        data = textfeed.concat([textfeed.read(path), textfeed.read(tmp_path / "more.csv")])
        data = data.filter(pc.utf8_length(pc.field("text")) > 5, build).rename({"text": "body"}, build)
        data = data.sort("n", build, reverse=True).drop("y", build)
        data = data.map_batches(lambda batch: batch[1:], build, batch_size=70)
        text = textfeed.train_tokenizer(data, "body", vocab_size=300, build=build)
        data = data.encode(build, body=text).shuffle().select("body", build).dedup("body", build)
        assert not data.report.hit
        return data.to_arrow()

    assert prepared(on_ray()) == prepared(local)


def test_a_learned_vocabulary(path, local):
    assert_same(built := words(path, on_ray()), words(path, local))
    assert len(built.rows.store.manifest.shards) > 10


def test_inputs_that_have_no_ranges(path, local):
    (packed := path.with_suffix(".jsonl.gz")).write_bytes(gzip.compress(path.read_bytes()))
    for source in (packed, textfeed.read(path).to_arrow()):
        assert_same(words(source, on_ray()), words(source, local))


def packed_copies(path, count):
    lines = path.read_bytes().splitlines(keepends=True)
    (folder := path.parent / "packed").mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"{number}.jsonl.zst").write_bytes(pa.compress(b"".join(lines[number::count]), "zstd"))
    return folder


@pytest.mark.parametrize("cores", [2, 9])
def test_nodes_open_packed_files(path, local, monkeypatch, cores):
    """With more cores than files, several tasks share each file."""
    monkeypatch.setattr(parts, "_usual_run_bytes", lambda sizes: 1)
    monkeypatch.setattr(ray_nodes, "_LEAST_STRIPE_BYTES", 1)
    monkeypatch.setattr(RayExecutor, "tasks_at_once", lambda _: cores)
    sent, pickled = [], ray_nodes._pickled
    monkeypatch.setattr(ray_nodes, "_pickled", lambda item: sent.append(item) or pickled(item))
    folder = packed_copies(path, 3)
    assert_same(words(folder, on_ray()), words(folder, local))
    stripes = [item for item in sent if isinstance(item, ray_nodes._Stripe)]
    assert len(stripes) == max(cores, 3) and stripes == sent[: len(stripes)]

    lines = path.read_text().splitlines()
    lines[3 * 500 + 1] = lines[3 * 900 + 1] = '{"text": '
    path.write_text("\n".join([*lines[:2], "[]", *lines[3:]]) + "\n")
    with pytest.raises(DataError, match=r"1\.jsonl\.zst, line 501"):
        words(packed_copies(path, 3), on_ray())


def test_nodes_survey_tfrecords_and_report_titles(path, local, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_usual_run_bytes", lambda sizes: 1)
    monkeypatch.setattr(hashing, "WORTH_SPREADING_BYTES", 1)
    for number in range(2):
        textfeed.write_tfrecord(textfeed.read(path)[number::2], tmp_path / f"{number}.tfrecord")
        (tmp_path / f"{number}.csv").write_text(f"Survey {number}\n\ntext,y\nw,a\nw,b\n")
    assert_same(words(tmp_path / "*.tfrecord", on_ray()), words(tmp_path / "*.tfrecord", local))
    with pytest.warns(textfeed.TitleWarning):
        titles = textfeed.read(tmp_path / "*.csv").encode(on_ray(), text=Text()).report.titles
    assert [title.text for title in titles] == ["Survey 0", "Survey 1"]


def test_a_published_corpus_to_megatron_files(path, tmp_path, monkeypatch):
    if not (tokenizer := os.environ.get("SMOLLM3_TOKENIZER")):
        pytest.skip("SmolLM3's tokenizer could not be fetched")
    monkeypatch.setattr(parts, "_usual_run_bytes", lambda sizes: 1)
    command = ["export", str(packed_copies(path, 4)), "--text", "text", "--tokenizer", tokenizer]
    for name, flags in [("here", []), ("there", ["--executor", "ray"])]:
        output, cache = str(tmp_path / name / "corpus.idx"), str(tmp_path / f"{name}-cache")
        assert main([*command, "-o", output, "--cache-in", cache, *flags]) == 0
    assert contents(tmp_path / "here") == contents(tmp_path / "there")

    reference = tokenizers.Tokenizer.from_file(tokenizer)
    texts = [row["text"] for number in range(4) for row in textfeed.read(path)[number::4]]
    end = [reference.token_to_id("<|im_end|>")]
    expected = [id_ for text in texts for id_ in reference.encode(text).ids + end]
    assert np.fromfile(tmp_path / "there/corpus.bin", np.int32).tolist() == expected


def test_decimal_marks_that_clash_across_the_nodes(tmp_path):
    (path := tmp_path / "a.csv").write_text("t;x\na;2,5\n" + "a;7\n" * 70_000 + "a;1.234\n")
    with pytest.raises(DataError, match=r"line 70,?003, column 'x': '1\.234' may have"):
        textfeed.read(path).encode(on_ray(), x=textfeed.Number())


def test_a_pretrained_tokenizer(path, local):
    vocab = {token: id_ for id_, token in enumerate(["[UNK]", "w", *(f"##{each}" for each in "0123456789é")])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    assert_same(*(textfeed.read(path).encode(build, text=Text(tokenizer)) for build in (on_ray(), local)))


def test_functions_of_a_module_that_the_nodes_lack(path, local, private, tmp_path, monkeypatch):
    (private / "mine.py").write_text(
        "def cut(text): return text.split('é')\n"
        "def is_long(row): return len(row['text']) > 5\n"
        "def shorten(row): return {'text': row['text'][:3], 'twice': 2 * row['n']}\n"
    )
    monkeypatch.syspath_prepend(private)
    import mine

    def steps(build, saved):
        encoded = textfeed.read(path).encode(build, text=Text(mine.cut))
        kept = encoded.filter(mine.is_long, build)
        changed = kept[::-2].map(mine.shorten, build)
        changed.save(saved, build)
        return encoded, kept, changed, changed.encode(build, y=Label())

    for built, expected in zip(steps(on_ray(), tmp_path / "a"), steps(local, tmp_path / "b"), strict=True):
        assert_same(built, expected)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_each_worker_keeps_its_word_cache(tmp_path):
    (path := tmp_path / "same.txt").write_text("the same line\n" * 50_000)
    log = str(tmp_path / "log")

    def split(text):
        with open(log, "a") as file:  # noqa: PTH123
            print(os.getpid(), file=file)
        return text.split()

    textfeed.read(path).encode(on_ray(assume_stateless=True), text=Text(split))
    workers = [pid for pid in Path(log).read_text().split() if int(pid) != os.getpid()]
    assert workers and len(workers) == len(set(workers))


@pytest.mark.parametrize("line", ['{"text": ', '{"text": "w1", "y": null}'])
def test_errors_name_their_line(path, local, line):
    lines = path.read_text().splitlines()
    lines[1500] = lines[2900] = line
    path.write_text("\n".join(lines))
    errors = set()
    for build in (on_ray(), local):
        with pytest.raises(DataError, match=r"train\.jsonl, line 1501") as raised:
            words(path, build)
        errors.add((raised.type, str(raised.value)))
    assert len(errors) == 1


def test_bad_rows_are_skipped(path, local):
    lines = path.read_text().splitlines()
    lines[1500], lines[2900] = '{"text": ', '{"text": "w1", "y": null}'
    path.write_text("\n".join(lines))
    raw = textfeed.read(path, skip_bad_rows=True)
    built, expected = (raw.encode(build, text=Text(), y=Label()) for build in (on_ray(), local))
    assert_same(built, expected)
    assert built.report.skipped == 2


def test_a_functions_error_keeps_its_class(path):
    class MyError(KeyError):
        pass

    def fail(row):
        if row["n"] == 2001:
            raise MyError("no")

    with pytest.raises(MyError, match=r"(?s)The function was given.*2001.*Raised on the node.*in fail"):
        textfeed.read(path).filter(fail, on_ray(assume_stateless=True))


def test_a_function_that_keeps_state_is_refused(path):
    seen = set()

    def is_new(row):
        return row["y"] not in seen and not seen.add(row["y"])

    with pytest.raises(ClusterError, match="is_new: it keeps state"):
        textfeed.read(path).filter(is_new, on_ray())
    with pytest.raises(ClusterError, match="<lambda>: it changes values"):
        textfeed.read(path).filter(lambda row: row["n"] != 2001 or seen.add("late"), on_ray())
    with pytest.raises(ClusterError, match="<lambda>: it may depend on this process"):
        textfeed.read(path).encode(on_ray(), text=Text(lambda text: [os.getcwd()]))  # noqa: PTH109


def test_what_the_nodes_do_not_share_is_named(path, private):
    with pytest.raises(ClusterError, match=f"does not share {private}"):
        words(path, on_ray(cache=private))
    for name, fault in [("only.txt", "cannot find"), ("same.txt", "has another size or time of change for")]:
        (private / name).write_text("right\n")
        with pytest.raises(ClusterError, match=f"{fault} {private / name}"):
            textfeed.read(private / name).encode(on_ray(), text=Text())
    with pytest.raises(ClusterError, match="does not share the rows of train"):
        words(path, Build(cache=private)).filter(lambda row: True, on_ray())


def test_another_version_of_a_library_is_refused(path, monkeypatch):
    monkeypatch.setattr(textfeed, "__version__", "99")
    with pytest.raises(ClusterError, match=r"has textfeed .*; install 99"):
        words(path, on_ray())


def test_a_wrong_address_is_refused(path):
    command = [sys.executable, "-m", "textfeed", "prepare", path, "--text", "text", "--executor", "ray"]
    done = subprocess.run([*command, "--address", "127.0.0.1:9"], capture_output=True, text=True)
    assert done.stderr.startswith("Error: the Ray cluster at 127.0.0.1:9 could not be joined")
    with pytest.raises(ClusterError, match="is connected to the Ray cluster at 127"):
        words(path, on_ray(address="127.0.0.1:9"))


def test_the_executor_keeps_the_order():
    with executor_for(on_ray()) as executor:
        assert list(executor.map(lambda number: -number, range(50))) == [-number for number in range(50)]


def test_after_a_full_disk_no_finished_chunk_is_redone(path, local, tmp_path, home):
    full = str(tmp_path / "full")

    def keep(row):
        if row["n"] == 2001 and posix.access(full, os.F_OK):  # Unlike `os.access`, it is no dependency.
            raise OSError(errno.ENOSPC, "No space left on device")
        return True

    Path(full).touch()
    with pytest.raises(OSError, match="No space left"):
        textfeed.read(path).filter(keep, on_ray(assume_stateless=True))
    Path(full).unlink()
    finished = {file: file.stat().st_ino for file in home.glob("datasets/*/shard-*.arrow")}
    resumed = textfeed.read(path).filter(keep, on_ray(assume_stateless=True))
    # The keys of reusable parts include `assume_stateless`.
    assert_same(resumed, textfeed.read(path).filter(keep, local), but_for="parts.json")
    assert len(finished) > 8 and finished == {file: file.stat().st_ino for file in finished}


def test_from_s3_to_s3(path, local, s3, s3_server, tmp_path):  # noqa: F811
    import ray

    store = s3_server.filesystem
    store.put_file(path, f"{s3}/train.jsonl")
    built = words(f"{s3}/train.jsonl", on_ray(cache=f"{s3}/cache"))
    assert_same(built, words(path, Build(chunk_bytes=30_000, cache=f"{s3}/local")))
    assert built.to_arrow() == words(path, local).to_arrow()
    assert words(f"{s3}/train.jsonl", on_ray(cache=f"{s3}/cache")).report.hit

    command = [sys.executable, "-m", "textfeed", "prepare", f"{s3}/train.jsonl", "--text", "text", "-o"]
    cluster = ["--executor", "ray", "--address", ray.get_runtime_context().gcs_address]
    subprocess.run([*command, f"{s3}/saved", *cluster, "--cache-in", f"{s3}/cache"], check=True)
    subprocess.run([*command, tmp_path / "saved"], check=True)
    assert textfeed.open(f"{s3}/saved").to_arrow() == textfeed.open(tmp_path / "saved").to_arrow()


def test_nodes_hash_a_large_input(private, s3, s3_server, tmp_path, monkeypatch):  # noqa: F811
    content = random.Random(0).randbytes(20 << 20)
    for folder in (tmp_path, private):
        (folder / "large.txt").write_bytes(content)
    s3_server.filesystem.pipe_file(f"{s3}/large.txt", content)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("TEXTFEED_HOME", str(tmp_path / "other"))
        expected = open_source(tmp_path / "large.txt").recipe()

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    monkeypatch.setattr(hashing, "WORTH_SPREADING_BYTES", 1)
    monkeypatch.setattr(digests, "side_by_side", None)  # What would hash it here.
    for location in (tmp_path / "large.txt", f"{s3}/large.txt", private / "large.txt"):
        source, before = open_source(location), bytes_read()
        hash_ahead(source, on_ray())
        assert source.recipe() == expected
        assert (bytes_read() - before >= len(content)) == (location == private / "large.txt")


@pytest.fixture
def create(path, tmp_path, monkeypatch, capsys):
    """Runs create-pretraining-data on relative paths, with several windows in each pass."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pretraining, "_WINDOW_TOKENS", 32 * 700)
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    Path("vocab.txt").write_text("\n".join([*specials, "w", *(f"##{each}" for each in "0123456789e")]))
    Path("docs.txt").write_text("".join(row["text"] + "\n" for row in textfeed.read(path)))

    def create(outputs, *flags):
        fixed = ["--input_file=docs.txt", "--vocab_file=vocab.txt", "--max_seq_length=32", "--dupe_factor=2"]
        status = main(["create-pretraining-data", *fixed, f"--output_file={','.join(outputs)}", *flags])
        return capsys.readouterr().err if status else None

    return create


@pytest.mark.parametrize("flags", [[], ["--gzip_compress"]])
def test_pretraining_records(create, tmp_path, flags, monkeypatch):
    import ray

    names, received, get = ["a/0", "b/1", "a/2"], [], ray.get
    monkeypatch.setattr(ray, "get", lambda task: received.append(result := get(task)) or result)
    (tmp_path / "ray/a/.0.parts").mkdir(parents=True)
    (tmp_path / "ray/a/.0.parts/of-a-killed-run").touch()
    assert not create([f"ray/{name}" for name in names], *flags, "--executor=ray", "--cache_in=shared")
    assert not create([f"local/{name}" for name in names], *flags)
    for folder in "ab":
        assert contents(tmp_path / "ray" / folder) == contents(tmp_path / "local" / folder)
    assert len(received) > 10 and max(map(len, received)) < 1000
    assert list(tmp_path.glob("shared/datasets/*/manifest.json"))


def test_pretraining_records_on_s3(create, s3, s3_server, tmp_path):  # noqa: F811
    assert not create([f"{s3}/out/0", f"{s3}/out/1"], "--executor=ray", "--cache-in", f"{s3}/cache")
    assert not create(["local/0", "local/1"])
    store = s3_server.filesystem
    written = {name.partition("/out/")[2]: store.cat_file(name) for name in store.find(f"{s3}/out")}
    assert written == contents(tmp_path / "local")


def test_pretraining_leaves_nothing_after_a_failure(create, private, tmp_path):
    assert f"does not share {private}. Put the outputs" in create(["out/0", f"{private}/1"], "--executor=ray")
    assert not create(["local"], f"--cache-in={private}")
    assert "does not share the rows" in create(["out/0"], "--executor=ray", f"--cache-in={private}")
    Path("docs.txt").write_text("\n\n")
    assert "has no text" in create(["out/0"], "--executor=ray")
    assert not [*(tmp_path / "out").iterdir(), *private.glob("*1*")]


def test_a_node_is_killed_midway(path, local, tmp_path, nodes):
    """It comes last, as it leaves one node."""
    middle, gate = json.loads(path.read_text().splitlines()[1500])["text"], str(tmp_path / "gate")

    def split(text):
        if text == middle and not posix.access(gate, os.F_OK):
            os.symlink(f"/proc/{os.getsid(0)}", gate + ".node")  # noqa: PTH211
            time.sleep(600)
        return text.split()

    def encode(build):
        return textfeed.read(path).encode(build, text=Text(split), y=Label())

    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(encode, on_ray(assume_stateless=True))
        while not (sign := Path(gate + ".node")).is_symlink():
            assert not building.done(), building.result()
            time.sleep(0.01)
        Path(gate).touch()
        kill(next(node for node in nodes if node.pid == int(sign.readlink().name)))
        assert_same(building.result(), encode(local))
