"""The tutorial programs print the same about their data when they import torchtext itself, and they learn."""

import runpy
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "torchtext"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a program in a scratch folder that has all its files. Neither side may download."""
    for library in ("torch", "spacy", "dill"):
        pytest.importorskip(library)
    theirs = pytest.importorskip("torchtext")
    monkeypatch.setattr(theirs.data.dataset, "download_from_url", None)
    monkeypatch.setattr(theirs.vocab, "urlretrieve", None)
    monkeypatch.setattr("textfeed.catalog.downloads._fetch_from_mirrors", None)
    monkeypatch.chdir(tmp_path)
    threads = sys.modules["torch"].get_num_threads()
    sys.modules["torch"].set_num_threads(1)

    def run(name, package="textfeed.torchtext"):
        code = (EXAMPLES / name).read_text("utf-8").replace("from textfeed.torchtext", f"from {package}")
        Path(name).write_text(code, "utf-8")
        runpy.run_path(name)
        lines = [line.split(": ", 1) for line in capsys.readouterr().out.splitlines()]
        return [text for kind, text in lines if kind == "data"], [
            float(x) for kind, x in lines if kind == "error"
        ]

    yield run
    sys.modules["torch"].set_num_threads(threads)


def put(source, target, lines=None):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_bytes(b"".join(source.read_bytes().splitlines(True)[:lines]))


def check(run, name, error_below):
    facts, errors = run(name)
    assert facts == run(name, "torchtext")[0] != []
    assert errors[-1] < error_below


def test_snli_with_glove(run, shared_data):
    for name, source, lines in (("train", "test", None), ("dev", "dev", 2000), ("test", "dev", 10)):
        put(
            shared_data / f"snli/snli_1.0_{source}.jsonl", f".data/snli/snli_1.0/snli_1.0_{name}.jsonl", lines
        )
    put(shared_data / "vectors/glove.6B.50d.head.txt", ".vector_cache/glove.6B.50d.txt")
    check(run, "snli_glove.py", 0.6)  # Guessing gives 0.67.


def test_tsv_with_spacy(run, shared_data):
    put(shared_data / "glue/SST-2/train.tsv", "train.tsv", 10_000)
    put(shared_data / "glue/SST-2/dev.tsv", "dev.tsv")
    check(run, "tsv_spacy.py", 0.3)


def test_multi30k(run, shared_data):
    for name in ("training", "validation"):
        with tarfile.open(shared_data / f"multi30k/{name}.tar.gz") as archive:
            archive.extractall(".data/multi30k", filter="data")
    for side in ("de", "en"):
        put(Path(f".data/multi30k/val.{side}"), f".data/multi30k/test2016.{side}")
    check(run, "multi30k_translation.py", 4.5)  # Guessing gives 6.9.


def test_wikitext_2(run, shared_data):
    for name, source in (("train", "test"), ("valid", "valid"), ("test", "valid")):
        put(
            shared_data / f"wikitext-2/wiki.{source}.tokens",
            f".data/wikitext-2/wikitext-2/wiki.{name}.tokens",
        )
    check(run, "wikitext2_language_model.py", 4.5)


def test_dill_files_serve_after_the_cache_and_the_data_are_gone(run, shared_data, home):
    put(shared_data / "glue/SST-2/train.tsv", "train.tsv", 3000)
    expected = run("dill_cache.py", "torchtext")
    Path("examples.dill").unlink()
    assert run("dill_cache.py") == expected
    shutil.rmtree(home)
    Path("train.tsv").unlink()
    assert run("dill_cache.py") == expected
