import gzip
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed.reading import concat_tables, limits, open_source

TABLE = pa.table(
    {
        "blob": [b"\xff\x00", b"", b"x" * 300],
        "ids": [[0, 127, 128, 2**21, 2**63 - 1], [], [-1, -(2**63)]],
        "maybe": [1, None, 3],
        "score": pa.array([0.5, -1e30, float("inf")], pa.float32()),
        "text": ["naïve", "", "日本"],
        "tokens": [["a", ""], None, []],
        "weights": pa.array([[1.5, 2.0], [], [3.0]], pa.list_(pa.float32())),
    }
)


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(*messages):
    heads = [struct.pack("<Q", len(message)) for message in messages]
    return b"".join(h + checksum(h) + m + checksum(m) for h, m in zip(heads, messages, strict=True))


def field(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def example(*entries):
    return field(1, b"".join(field(1, field(1, key) + field(2, feature)) for key, feature in entries))


ONE = example((b"a", field(3, field(1, b"\x01"))))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tfrecord"


def rows_in(path, content):
    path.write_bytes(content)
    return list(textfeed.read(path))


def test_the_bytes_of_one_record(path):
    assert textfeed.write_tfrecord(pa.table({"a": [1]}), path) == 1
    expected = bytes.fromhex("0e00000000000000 c5e5693f 0a0c0a0a0a016112051a030a0101 39e87850")
    assert path.read_bytes() == framed(ONE) == expected


@pytest.mark.parametrize("name", ["x.tfrecord", "x.tfrecord.gz", "x.tfrecord-00000-of-00001"])
def test_round_trip(tmp_path, name):
    textfeed.write_tfrecord(TABLE, tmp_path / name)
    assert textfeed.read(tmp_path / name).to_arrow().equals(TABLE)
    assert textfeed.read(tmp_path / name, columns={"t": "text"})[2] == {"t": "日本"}
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")


def test_writing_other_types_and_slices(path):
    table = pa.table(
        {
            "flag": [False, True],
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "pair": [{"de": "a", "en": "b"}, {"de": "c", "en": "d"}],
            "small": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint16(), 2)),
        }
    )
    textfeed.write_tfrecord(table.slice(1), path)
    assert list(textfeed.read(path)) == [
        {"flag": 1, "kind": "y", "small": [3, 4], "pair/de": "c", "pair/en": "d"}
    ]


def test_writing_an_encoded_dataset(path):
    encoded = textfeed.read([{"text": "a b a"}, {"text": "b"}]).encode(text=textfeed.Text())
    textfeed.write_tfrecord(encoded, path)
    assert textfeed.read(path)["text"] == [[2, 3, 2], [3]]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1], [None]], "row 1: the list in 'a' holds a null"),
        (pa.array([1, 2**63], pa.uint64()), "row 1: 9223372036854775808 in 'a' does not fit int64"),
        ([1e300], "does not fit float32"),
        ([[[1]]], "'a' has list"),
    ],
)
def test_what_cannot_be_written_leaves_the_old_file(path, column, message):
    path.write_bytes(b"old")
    with pytest.raises(textfeed.TextfeedError, match=message):
        textfeed.write_tfrecord(pa.table({"a": column}), path)
    assert [(each.name, each.read_bytes()) for each in path.parent.iterdir()] == [(path.name, b"old")]


def test_unpacked_numbers_repeated_keys_and_empty_records(path):
    integers = field(3, b"\x08\x05" + field(1, b"\x06\x07") + b"\x08" + b"\xff" * 9 + b"\x01")
    floats = field(2, b"\x0d" + struct.pack("<f", 1.5) + b"\x0d" + struct.pack("<f", 2))
    first = example((b"i", field(3, b"\x08\x09")), (b"f", floats), (b"i", integers))
    assert rows_in(path, framed(first, b"", example((b"i", b"")))) == [
        {"f": [1.5, 2.0], "i": [5, 6, 7, -1]},
        {"f": None, "i": None},
        {"f": None, "i": []},
    ]
    assert rows_in(path, b"") == []


def test_a_late_record_decides_the_types_of_all(path):
    count = 30_000
    table = pa.table({"ids": [[7]] * count + [[1, 2]], "text": [b"plain" * 9] * count + [b"\xff"]})
    textfeed.write_tfrecord(table, path)
    for chunk_bytes in (50_000, 1 << 22):
        chunks = list(open_source(path).chunks(chunk_bytes))
        assert concat_tables(chunk.load() for chunk in chunks).equals(table)
    assert chunks[0].locate(count) == f"{path}, record {count + 1}"


def test_a_record_longer_than_a_read(path):
    table = pa.table({"text": ["a", "b" * 3_000_000, "c"]})
    textfeed.write_tfrecord(table, path)
    assert textfeed.read(path).to_arrow().equals(table)


HUGE = struct.pack("<Q", limits.RECORD_BYTES + 1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (framed(ONE)[:-1], "the file ends within"),
        (framed(ONE)[:5], "the file ends within"),
        (framed(ONE)[:-1] + b"?", "does not match its checksum"),
        (gzip.compress(b"x"), "no TFRecord file"),
        (HUGE + checksum(HUGE), "longer than the limit"),
        (framed(b"plain text"), "not a tf.Example"),
        (framed(field(2, b"")), "SequenceExample"),
        (framed(example((b"a", field(1, field(1, b"x"))))), "another kind"),
        (framed(example((b"a", field(3, field(1, b"\x80"))))), "the list of 'a' is malformed"),
        (framed(example((b"\xff", b""))), "a key is not UTF-8"),
    ],
)
def test_errors_name_the_file_and_the_record(path, second, message):
    with pytest.raises(textfeed.DataError, match=rf"x\.tfrecord, record 2: .*{message}"):
        rows_in(path, framed(ONE) + second)


def test_files_that_disagree_on_a_kind(tmp_path):
    textfeed.write_tfrecord(pa.table({"a": [1]}), tmp_path / "1.tfrecord")
    textfeed.write_tfrecord(pa.table({"a": [None, "x"]}), tmp_path / "2.tfrecord")
    with pytest.raises(textfeed.DataError, match=r"2\.tfrecord, record 2: the key 'a' holds bytes instead"):
        len(textfeed.read(tmp_path / "*.tfrecord"))


def test_too_many_keys(path):
    textfeed.write_tfrecord(pa.table({f"k{number}": [1] for number in range(limits.KEYS + 1)}), path)
    with pytest.raises(textfeed.DataError, match="more than 1,000 different keys"):
        len(textfeed.read(path))


def test_any_changed_byte_is_noticed(path):
    textfeed.write_tfrecord(TABLE.select(["ids", "text"]), path)
    sound = path.read_bytes()
    for place in range(len(sound)):
        with pytest.raises(textfeed.DataError, match="checksum"):
            rows_in(path, sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])


def test_garbled_messages_under_sound_checksums_are_read_or_refused(path):
    textfeed.write_tfrecord(TABLE.slice(0, 1), path)
    sound, choose, outcomes = path.read_bytes()[12:-4], random.Random(0), set()
    for _ in range(1500):
        message = bytearray(sound)
        for _ in range(choose.randint(1, 3)):
            place = choose.randrange(len(message))
            message[place : place + choose.randint(0, 2)] = choose.choices(
                b"\0\1\x08\n\r\x12\x1a\x7f\x80\xff"
            )
        path.write_bytes(framed(bytes(message)))
        try:
            textfeed.read(path).to_arrow().validate(full=True)
            outcomes.add("read")
        except textfeed.DataError as error:
            assert "record 1" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_integers_of_every_size(path):
    random_bits = np.random.default_rng(0).integers(-(2**63), 2**63, (200, 64))
    table = pa.table({"a": (random_bits >> np.arange(64)).tolist()})
    textfeed.write_tfrecord(table, path)
    assert textfeed.read(path).to_arrow().equals(table)
