import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import textfeed
from textfeed import Build, DamagedError, UsageError, Vectors
from textfeed.cli import main
from textfeed.reading.formats.text.parsing import TextChunk


@pytest.fixture
def path(tmp_path):
    (tmp_path / "v.txt").write_text("cat 1 2\ndog 3 4\neel 5 6\n")
    return tmp_path / "v.txt"


@pytest.fixture
def vocab():
    rows = [{"text": "cat cat cat yak yak dog ant"}]
    return textfeed.read(rows).encode(text=textfeed.Text()).features["text"].vocab


def test_single_tokens(path):
    vectors = Vectors(path)
    vectors["dog"][:] = 0
    assert (vectors["dog"].tolist(), vectors["dog"].dtype) == ([3, 4], np.float32)
    assert [token in vectors for token in ("cat", "Cat", "", "\ud800", 0)] == [True, *[False] * 4]
    with pytest.raises(KeyError, match="yak"):
        vectors["yak"]
    assert Vectors(path, unk_init=lambda zeros: zeros + 7)["yak"].tolist() == [7, 7]
    assert Vectors(path, unk_init=lambda zeros: zeros.fill(8))["yak"].tolist() == [8, 8]


def test_matrix(path, vocab):
    assert vocab.tokens == ["<pad>", "<unk>", "cat", "yak", "ant", "dog"]
    assert Vectors(path).matrix(vocab)[:, 0].tolist() == [0, 0, 1, 0, 0, 3]
    assert Vectors(path, unk_init=np.ones_like).matrix(vocab)[:, 1].tolist() == [0, 1, 2, 1, 1, 4]
    assert Vectors(path).matrix(iter(["eel", "eel"])).tolist() == [[5, 6], [5, 6]]
    assert Vectors(path).matrix([]).shape == (0, 2)


def test_coverage(path, vocab):
    vectors = Vectors(path)
    for tokens in (vocab, Counter(ant=1, cat=3, yak=2, dog=1)):
        coverage = vectors.coverage(tokens)
        assert (coverage.tokens, coverage.occurrences, coverage.missing) == (0.5, 4 / 7, ["yak", "ant"])
    coverage = vectors.coverage(["cat", "x", "dog", "eel"])
    assert (coverage.tokens, coverage.occurrences, coverage.missing) == (0.75, None, ["x"])


def test_wrong_arguments(path):
    vectors = Vectors(path, unk_init=lambda zeros: 1.0)
    for mistake in (
        lambda: Vectors(path, max_vectors=0),
        lambda: Vectors(path, unk_init="zeros"),
        lambda: Vectors(path, "folder"),
        lambda: Vectors(None),
        lambda: vectors.matrix("cat"),
        lambda: vectors.matrix([1]),
        lambda: vectors["yak"],
    ):
        with pytest.raises(UsageError):
            mistake()
    for position in (-2, 3):
        with pytest.raises(IndexError):
            vectors.take([position])
    with pytest.raises(FileNotFoundError, match=r"glove\.6B\.100d"):
        Vectors("glove.6B.101d")


def test_the_cache_goes_by_content(path, capsys):
    assert not Vectors(path).report.hit
    path = path.rename(path.with_name("moved.vec"))
    assert Vectors(path).report.hit
    assert [len(Vectors(path, max_vectors=count)) for count in (2, 9)] == [2, 3]
    path.write_text("cat 7 2\ndog 3 4\neel 5 6\n")
    assert Vectors(path)["cat"][0] == 7
    assert main(["cache", "list"]) == main(["cache", "verify"]) == 0
    assert "moved.vec" in capsys.readouterr().out


def test_damage_never_becomes_a_vector(tmp_path):
    path = tmp_path / "v.txt"
    path.write_text("".join(f"w{row}{' 1' * 100}\n" for row in range(2000)))
    (shard,) = Vectors(path).report.folder.glob("shard-*")
    with shard.open("r+b") as file:
        file.seek(500_000)
        file.write(b"oops")
    with pytest.raises(DamagedError):
        Vectors(path).take(range(2000))
    assert (Vectors(path).take(range(2000)) == 1).all()


def test_an_interrupted_build_goes_on(tmp_path, monkeypatch):
    path, build = tmp_path / "v.txt", Build(chunk_bytes=100, workers=1)
    path.write_text("200 2\n" + "".join(f"w{row} {row} 0\n" for row in range(200)))
    load, starts = TextChunk.load, []

    def interrupted_once(chunk):
        starts.append(chunk.extents[0].start)
        if len(starts) == 10:
            raise KeyboardInterrupt
        return load(chunk)

    monkeypatch.setattr(TextChunk, "load", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        Vectors(path, build)
    assert Vectors(path, build).take(range(200))[:, 0].tolist() == list(range(200))
    assert starts.count(starts[0]) == 1


def test_another_process_can_use_a_pickle(path):
    vectors = Vectors(path)
    assert "dog" in vectors
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)['dog'].tolist())"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(vectors))
    assert output.strip() == b"[3.0, 4.0]"


def test_the_first_search_and_later_ones_agree(tmp_path):
    (tmp_path / "repeats.txt").write_text("a 1\nb 2\na 3\nc 4\n")
    vectors = textfeed.Vectors(tmp_path / "repeats.txt")
    for _ in range(2):
        assert vectors.find(["c", "a", "none", "a"]).tolist() == [3, 2, -1, 2]
