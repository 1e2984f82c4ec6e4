"""Spoiled input gives a result or one of textfeed's errors, never another error or a crash.

`python -m tests.fuzz.targets EXAMPLES SEED [NAME...]` runs for longer than the tests do.
"""

import contextlib
import io
import itertools
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import textfeed
from tests.formats.test_version_1 import LOADERS, STORED, loader_for
from tests.fuzz.mutations import guarded, spoiled_bytes, spoiled_json
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.json_values import python_values
from textfeed.errors import DataError, RowError, TextfeedError
from textfeed.reading import open_source
from textfeed.reading.formats.json.columns import read_with_kernels
from textfeed.reading.formats.json.rows import read_row_by_row
from textfeed.reading.formats.text.blocks import PADDING, Block, find_lines
from textfeed.reading.formats.tfrecord.examples import Examples
from textfeed.reading.formats.tfrecord.frames import HEAD, TAIL, Frames, seal
from textfeed.storage.build.builder import Builder
from textfeed.vectors.source import open_vectors

ROWS = [
    {"text": 'a "b" é\n😀', "ids": [1, -2, 300], "score": 0.5, "meta": {"a": [None, True]}},
    {"text": "c" * 70, "ids": [], "score": -1e-3, "meta": None},
]
TABLE = pa.table({name: [row[name] for row in ROWS] for name in ("text", "ids", "score")})
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def write(name, content):
    Path(name).write_bytes(content)
    return name


def load_all(source):
    with contextlib.suppress(TextfeedError):
        for chunk in source.chunks(64):
            chunk.load().validate(full=True)


def records():
    textfeed.write_tfrecord(TABLE, "sound.tfrecord")
    return Path("sound.tfrecord").read_bytes()


def frames():
    return spoiled_bytes(records()), lambda data: load_all(open_source(write("a.tfrecord", data)))


def examples():
    data = records()
    sound = data[HEAD : HEAD + int.from_bytes(data[:8], "little")]

    def check(messages):
        borders = np.cumsum([0, *(HEAD + len(each) + TAIL for each in messages)])
        framed = guarded(int(borders[-1]))
        framed[:] = np.frombuffer(b"".join(bytes(HEAD) + each + bytes(TAIL) for each in messages), np.uint8)
        seal(Frames(framed, borders))
        with contextlib.suppress(RowError):
            parsed = Examples(Frames(framed, borders), 4)
            for name in parsed:
                column = parsed.column(name)
                column.values.validate(full=True)
                assert column.offsets[-1] == len(column.values)
        load_all(open_source(write("a.tfrecord", framed.tobytes())))

    return st.lists(spoiled_bytes(sound) | st.just(sound), min_size=1, max_size=3), check


def json_kernels():
    def check(data):
        text = data.decode(errors="ignore").encode() + b"\n"
        block = Block(guarded(len(text) + PADDING), len(text))
        block.data[: len(text)] = np.frombuffer(text, np.uint8)
        starts, ends, blank = find_lines(block)
        with contextlib.suppress(DataError):
            fast = read_with_kernels(block, starts[~blank], ends[~blank], None)
            if fast is None:
                return
            try:
                general = read_row_by_row(block, starts[~blank], ends[~blank], None)
            except DataError as error:
                raise AssertionError("the kernels take what the general parser refuses") from error
            assert fast.column_names == general.column_names
            assert list(map(python_values, fast.columns)) == list(map(python_values, general.columns))

    return spoiled_bytes(LINES), check


def json_documents():
    def check(data):
        load_all(open_source(write("a.json", data), field="rows" if b"rows" in data else None))

    return spoiled_bytes(*(json.dumps(each).encode() for each in (ROWS, {"n": 1, "rows": ROWS}))), check


def skipping():
    """The rows and the list of those skipped, or else the refusal, are the same at any chunk size."""
    samples = {
        "a.jsonl": LINES * 2,
        "a.csv": b'text,y\n"a\n""b""",1\nc,0\n\nd,1\n',
        "a.conll": b"a B\nb O\n\n-DOCSTART- O\n\nc O\n",
    }

    def outcome(path, chunk_bytes):
        with contextlib.suppress(TextfeedError):
            sifted = [chunk.sift() for chunk in open_source(path, skip_bad_rows=True).chunks(chunk_bytes)]
            return sum(each.skipped.good_rows for each in sifted), "".join(each.lines for each in sifted)

    def check(file):
        path = write(*file)
        assert outcome(path, 7) == outcome(path, 1 << 20)

    return st.one_of(st.tuples(st.just(name), spoiled_bytes(data)) for name, data in samples.items()), check


def arrow_files():
    samples = []
    for new in (pa.ipc.new_file, pa.ipc.new_stream):
        with new(
            sink := io.BytesIO(), TABLE.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
        ) as file:
            file.write_table(TABLE)
        samples.append(sink.getvalue())
    return spoiled_bytes(*samples), lambda data: load_all(open_source(write("a.arrow", data)))


def write_manifest(folder, content):
    if isinstance(content, dict):
        content.pop("checksum", None)
    rest = json.dumps(content).encode()[1:]
    write(folder / "manifest.json", b'{"checksum": "%s",%s' % (digest_bytes(rest).encode(), rest))


def manifests():
    shutil.copytree(STORED / "dataset", "saved")
    sound = json.loads(Path("saved/manifest.json").read_bytes())

    def check(content):
        write_manifest(Path("saved"), content)
        with contextlib.suppress(TextfeedError):
            data = textfeed.open("saved")
            repr(data), data[0], data[-1], data[:50].to_arrow()
            next(iter(textfeed.Loader(data, 4, shuffle=True)), None)

    return spoiled_json(sound), check


def receipts():
    """Whatever a receipt says, the build has its rows."""
    path, build = write("a.txt", b"a b\nc\nd e f\n"), textfeed.Build(chunk_bytes=6, cache="cache")

    def prepare():
        return textfeed.read(path).encode(build, text=textfeed.Text(vocab=["<unk>", *"abcdef"]))

    with (
        mock.patch.object(Builder, "write_manifest", side_effect=SystemExit),
        contextlib.suppress(SystemExit),
    ):
        prepare()
    shutil.copytree("cache", "stopped")
    receipt = min(Path("cache").rglob("*.receipt"))
    sound, expected = json.loads(receipt.read_bytes().partition(b" ")[2]), prepare().to_arrow()

    def check(content):
        shutil.rmtree("cache")
        shutil.copytree("stopped", "cache")
        text = json.dumps(content).encode()
        write(receipt, digest_bytes(text).encode() + b" " + text)
        assert prepare().to_arrow() == expected

    return spoiled_json(sound), check


def loader_states():
    dataset, stored = textfeed.open(STORED / "dataset"), json.loads((STORED / "states.json").read_text())

    def check(case):
        loader = loader_for(dataset, case[0])
        with contextlib.suppress(TextfeedError):
            loader.load_state_dict(case[1])
            assert len(list(itertools.islice(loader, 1000))) < 1000
            json.dumps(loader.state_dict())

    return st.one_of(st.tuples(st.just(name), spoiled_json(stored[name]["state"])) for name in LOADERS), check


def vocabularies():
    sound = {"format": "textfeed vocabulary", "version": 1, "pad": "<pad>", "unk": "<unk>"}
    sound |= {"tokens": ["<pad>", "<unk>", "é"], "counts": [0, 0, 2]}

    def check(file):
        with contextlib.suppress(TextfeedError):
            vocab = textfeed.Vocab.load(write(*file))
            assert vocab.to_table().num_rows == len(vocab)
            assert all(vocab.tokens[vocab[token]] == token for token in vocab.tokens)

    texts = spoiled_json(sound, {"a": 0, "b": 1}, ["a", "b"]).map(lambda each: json.dumps(each).encode())
    as_json = st.tuples(st.just("a.json"), texts | spoiled_bytes(json.dumps(sound).encode()))
    return as_json | st.tuples(st.just("a.txt"), spoiled_bytes(b"[UNK]\na\n##b\n")), check


def _vectors(*samples):
    def check(case):
        load_all(open_vectors(write("a.vec", case[0]), case[1], "utf-8")[0])

    return st.tuples(spoiled_bytes(*samples), st.sampled_from([None, 2])), check


def text_vectors():
    rows = b"cat 1 -2.5e-3 .5\nice cream 3 4 nan\n\xc3\xa9 0.123456789012345678901 1e30 +7.\n"
    return _vectors(rows, b"3 3\n" + rows)


def binary_vectors():
    rows = [token + b" " + np.float32([1, -2.5, 1e-9]).tobytes() for token in (b"cat", b"\xc3\xa9", b"x")]
    return _vectors(b"3 3\n" + b"".join(rows), b"3 3\n" + b"\n".join(rows))


TARGETS = [
    frames, examples, json_kernels, json_documents, skipping, arrow_files, manifests, receipts, loader_states,
    vocabularies, text_vectors, binary_vectors,
]  # fmt: skip


def main(count, first_seed, *names):
    pa.allocate_buffer = lambda size: pa.py_buffer(guarded(size))
    warnings.simplefilter("ignore")
    limits = settings(
        max_examples=int(count), deadline=None, database=None, suppress_health_check=HealthCheck
    )
    for target in TARGETS:
        if target.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                os.environ["TEXTFEED_HOME"] = folder
                strategy, check = target()
                seed(int(first_seed))(limits(given(strategy)(check)))()
            print(target.__name__, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
