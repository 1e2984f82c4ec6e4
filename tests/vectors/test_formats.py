import bz2
import contextlib
import gzip
import io
import random
import struct
import tarfile
import warnings
import zipfile

import numpy as np
import pytest

from textfeed import Build, DataError, UsageError, Vectors

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = {"cat": [1, 2], "dog": [-0.5, 4]}


@pytest.fixture
def load(tmp_path):
    def load(content, chunk_bytes=1 << 20, name="v.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Vectors(tmp_path / name, Build(cache=False, chunk_bytes=chunk_bytes), **options)

    return load


def contents(vectors):
    return {token: vectors[token].tolist() for token in vectors}


def everything(vectors):
    return vectors.take(np.arange(len(vectors)))


def as_float32(rows):
    with np.errstate(over="ignore"):
        return np.array([[float(number) for number in row] for row in rows]).astype(np.float32)


def binary(rows, ending=b"", count=None):
    header = b"%d %d\n" % (count or len(rows), len(rows[0][1]))
    return header + b"".join(
        token + b" " + struct.pack(f"<{len(row)}f", *row) + ending for token, row in rows
    )


def test_case_13_tokens_with_spaces(load):
    vectors = load("cat 1 2\n.\u00a0. 3 4\nice cream 5 6\n")
    assert (len(vectors), vectors.dim) == (3, 2)
    assert contents(vectors) == {"cat": [1, 2], ".\u00a0.": [3, 4], "ice cream": [5, 6]}


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1000])
@pytest.mark.parametrize(
    "content",
    [
        "cat 1 2\ndog -.5 4.",
        "2 2\ncat 1 2 \ndog -0.5 4 \n",
        "2 2\ncat 1 2\ndog -0.5 4",
        "\ufeff2 2\r\ncat 1 2\r\ndog -5e-1 +4\r\n",
        "\ufeffcat 1 2 \r\ndog -0.5 4 \r\n",
        "\n\n2 2\n\ncat 1 2\n \t\n\ndog -0.5 4\n\n",
        "cat\t1\t2\ndog\t-0.5 4\n",
        "  cat  1   2\n\tdog -0.5 4\n",
        "cat 1 2\n1 2\ndog -0.5 4\n",
    ],
)
def test_ways_to_write_the_same_vectors(load, content, chunk_bytes):
    assert contents(load(content, chunk_bytes)) == PLAIN
    assert contents(load(gzip.compress(content.encode()), chunk_bytes, "v.txt.gz")) == PLAIN
    assert contents(load(content, chunk_bytes, max_vectors=1)) == {"cat": [1, 2]}


@pytest.mark.parametrize(
    "token",
    ["1", "2.5", "nan", "ice cream", ". . .", "7 up", "\x85", "\u2028", "a\u00a01", "", " ", '"', "#"],
)
def test_odd_tokens(load, token):
    assert contents(load(f"cat 1 2\n{token} 3 4\n")) == {"cat": [1, 2], token: [3, 4]}
    assert contents(load(f"{token} 3.0 4\ncat 1 2\n")) == {"cat": [1, 2], token: [3, 4]}


def test_one_dimension(load):
    assert contents(load("2 1\n7 1\n8 2\n")) == {"7": [1], "8": [2]}
    assert contents(load("a 1\n8 1\n")) == {"a": [1], "8": [1]}


def test_the_last_duplicate_wins(load):
    vectors = load("a 1 2\nb 3 4\na 5 6\n", chunk_bytes=5)
    assert (vectors.tokens, vectors["a"].tolist()) == (["a", "b", "a"], [5, 6])


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("dog 1 2", "'dog' has 2 numbers, but this file's vectors have 3"),
        ("dog 1 2 3 4", "'dog' has 4 numbers"),
        ("dog 1", "'dog' has 1 number,"),
        ("x", "'x' has 0 numbers"),
        ("1.5 2.5 3.5", "'1.5' has 2 numbers"),
        ("dog 1 2 3 eel 4 5 6", "'dog' has 6 numbers"),
        ("dog 1 2,5 3", "'2,5' is not a number"),
        ("dog 1 2 3e", "'3e' is not a number"),
        ("dog 1 . 3", "'.' is not a number"),
        ("dog 1 2-1 3", "'2-1' is not a number"),
        ("dog 1 2 3\0", r"'3\\x00' is not a number"),
    ],
)
def test_a_bad_line_is_named(load, name, line, cause):
    content = ("\ufeff41 3\n" + "cat 1 2 3\n" * 30 + line + "\n" + "cat 1 2 3\n" * 10).encode()
    with pytest.raises(DataError, match=f"{name}, line 32: {cause}"):
        load(gzip.compress(content) if name.endswith("gz") else content, 64, name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no vectors"),
        ("\n \n", "holds no vectors"),
        ("5 3\n", "but no vectors"),
        ("<html>\n", "line 1: a token and numbers"),
        ("cat 1 2\rdog 3 4\r", "line 1: lines seem to end with CR"),
        ("cat,1,2\n", "line 1: a token and numbers"),
        ("2 3\ncat 1 2\ndog 3 4\n", "line 2: 'cat' has 2 numbers"),
        ("9 9999999\n" + "a 1\n" * 100_000, "line 2: 'a' has 1 number"),
        ("3 2\ncat 1 2\ndog 3 4.1", "line 3: this line seems to be cut off"),
        (struct.pack("<ii", 793712314, 12), "fastText model"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_are_refused(load, content, message):
    with pytest.raises(DataError, match=f"v.txt.*{message}"):
        load(content)


@pytest.mark.parametrize("declared", [1, 9])
def test_a_header_that_is_out_of_date(load, declared):
    with pytest.warns(UserWarning, match=f"gives {declared} vectors?, but the file holds 2"):
        assert contents(load(f"{declared} 2\ncat 1 2\ndog -.5 4\n")) == PLAIN


def test_tokens_that_are_not_utf8(load, tmp_path):
    rows = [(b"caf\xe9", [7, 8]), (b"cat", [1, 2]), (b"dog", [-0.5, 4]), (b"eel", [0, 0])]
    text = b"4 2\n" + b"".join(b"%s %r %r\n" % (token, *row) for token, row in rows)
    for content in (text, binary(rows)):
        assert load(content, encoding="latin-1")["café"].tolist() == [7, 8]
        for _ in ("built", "cached"):
            with pytest.warns(UserWarning, match=r"left out 1 token .* b'caf\\xe9' of vector 1"):
                assert contents(Vectors(tmp_path / "v.txt", max_vectors=2)) == PLAIN


def test_utf16(load):
    content = "2 2\ncat 1 2\ndog -.5 4\n".encode("utf-16")
    assert contents(load(content, encoding="utf-16")) == PLAIN
    with pytest.raises(DataError, match="encoding="):
        load(content)


def test_archives(load, tmp_path):
    content = b"cat 1 2\ndog -.5 4\n"
    assert contents(load(bz2.compress(content), name="v.txt.bz2")) == PLAIN
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("a.txt", content)
        archive.writestr("b.bin", binary([(b"eel", [1, 2, 3])]))
    with tarfile.open(tmp_path / "v.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("folder/a.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    assert contents(Vectors(tmp_path / "v.tar.gz")) == contents(Vectors(tmp_path / "v.zip/a.txt")) == PLAIN
    assert contents(Vectors(tmp_path / "v.zip/b.bin")) == {"eel": [1, 2, 3]}
    for several in ("v.zip", "v.zip/*", "v.*"):
        with pytest.raises(UsageError, match="several files"):
            Vectors(tmp_path / several)
    with pytest.raises(DataError, match="damaged"):
        load(gzip.compress(content * 100)[:-12], name="cut.gz")


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("chunk_bytes", [1, 50, 10_000])
def test_binary_files(load, ending, chunk_bytes):
    chance = random.Random(chunk_bytes)
    # The values hold spaces and line feeds.
    values = np.frombuffer(bytes(chance.choices(b" \n\0\x3f\xbe1", k=40 * 12)), "<f4").reshape(40, 3)
    rows = [(f"ж{number}".encode(), row) for number, row in enumerate(values)]
    content = binary(rows, ending)
    for vectors in (load(content, chunk_bytes), load(gzip.compress(content), chunk_bytes, "v.bin.gz")):
        assert vectors.tokens == [token.decode() for token, _ in rows]
        assert everything(vectors).tobytes() == values.tobytes()
    assert everything(load(content, chunk_bytes, max_vectors=7)).tobytes() == values[:7].tobytes()


def test_a_binary_file_cut_anywhere_is_an_error(load):
    rows = [(b"cat", [1, 2]), (b"dog", [3, 4]), (b"eel", [5, 6])]
    content = binary(rows)
    for size in range(len(content)):
        with pytest.raises(DataError, match="v.bin" + r", vector \d: the file ends" * (size > 8)):
            load(content[:size], name="v.bin")
    with pytest.raises(DataError, match="vector 3: the file goes on"):
        load(binary(rows, count=2))


def random_number(chance):
    value = chance.gauss(0, 1) * 10.0 ** chance.choice([0, 0, -3, chance.randint(-60, 50)])
    low = np.float32(chance.gauss(0, 1))
    halfway = (float(low) + float(np.nextafter(low, np.float32(9)))) / 2
    digits = chance.randint(0, 25)
    return chance.choice(
        [
            f"{value:.5g}",
            f"{value:+.{digits}f}",
            f"{value:.{digits}E}",
            repr(value),
            f"{halfway:.{digits}f}",
            str(chance.getrandbits(digits * 3)),
            chance.choice(
                ["-0", "-0.0", "0e999", "1e-999", "inf", "-Infinity", "nan", "16777217", "007.", "1e-45"]
            ),
        ]
    )


@pytest.mark.parametrize("dim", [1, 3])
def test_numbers_are_exactly_those_of_float(load, dim):
    chance = random.Random(dim)
    rows = [[random_number(chance) for _ in range(dim)] for _ in range(15_000)]
    vectors = load("".join(f"w{number} {' '.join(row)}\n" for number, row in enumerate(rows)), 100_000)
    assert everything(vectors).tobytes() == as_float32(rows).tobytes()


def test_damaged_text_is_refused_or_read_as_written(load):
    chance, outcomes = random.Random(0), set()
    for _ in range(300):
        content = bytearray(b"4 3\ncat 1.5 -2 3e1\ndog .25 4 5 \r\neel 6 7 8\nfox 9 1e-2 0\n")
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(4, len(content))
            content[place : place + chance.randint(0, 2)] = chance.choices(
                b" \n\r\t-+.e5x\0\xff", k=chance.randint(0, 2)
            )
        with warnings.catch_warnings(action="ignore"):
            try:
                vectors = load(bytes(content), chance.choice([20, 1000]), encoding="latin-1")
            except DataError as error:
                assert "v.txt, " in str(error)
                outcomes.add("refused")
                continue
        lines = [fields for line in content.split(b"\n")[1:] if (fields := line.split())]
        assert everything(vectors).tobytes() == as_float32(fields[-3:] for fields in lines).tobytes()
        assert [token.encode("latin-1").split() for token in vectors] == [fields[:-3] for fields in lines]
        outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("glove.6B.50d.head.txt", (2446, 50)),
        ("glove.840B.300d.head.zip", (100, 300)),
        ("wiki.en.head.vec", (99, 300)),
        ("lee_fasttext.vec", (1762, 10)),
        ("crime-and-punishment.vec", (291, 5)),
    ],
)
def test_real_text_files(shared_data, name, shape):
    path = shared_data / "vectors" / name
    content = (zipfile.Path(path, "glove.840B.300d.txt") if name.endswith("zip") else path).read_bytes()
    rows = [line.rstrip().split(b" ") for line in content.splitlines()][name.endswith("vec") :]
    with pytest.warns(match="2,519,370") if name == "wiki.en.head.vec" else contextlib.nullcontext():
        vectors = Vectors(path, Build(chunk_bytes=50_000))
    assert (len(vectors), vectors.dim) == shape
    assert vectors.tokens == [row[0].decode() for row in rows]
    assert everything(vectors).tobytes() == as_float32(row[1:] for row in rows).tobytes()


def test_real_binary_file(shared_data):
    path = shared_data / "vectors" / "euclidean_vectors.bin"
    vectors = Vectors(path, Build(chunk_bytes=50_000))
    assert (len(vectors), vectors.dim, vectors.tokens[:3]) == (2747, 10, ["the", "to", "of"])
    assert binary([(token.encode(), vectors[token]) for token in vectors]) == path.read_bytes()
