"""Functions with state, files and variables. Each test runs its program twice over one cache."""

import bisect
import contextlib
import datetime
import decimal
import functools
import io
import os
import random
import sqlite3
import subprocess
import sys
import textwrap
import threading
import time
import types
import uuid
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sentencepiece

import textfeed
from textfeed import Build, Label, Text, catalog
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed.storage.cache.entries import Cache

pytestmark = pytest.mark.filterwarnings("ignore::textfeed._base.identity.user_code.NotCachedWarning")
WORDS = [f"w{number}" for number in range(1001)]


def read(texts=WORDS):
    return textfeed.read([{"text": text} for text in texts])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("others", [[], WORDS])
def test_case_35_one_set_filters_train_and_dev(others):
    def program():
        seen = set()

        def is_new(row):
            return row["text"] not in seen and not seen.add(row["text"])

        return [read(texts).filter(is_new)["text"] for texts in ([*others, "x", "y"], ["y", "z"])]

    assert program() == program() == [[*others, "x", "y"], ["z"]]


@pytest.mark.parametrize("repeats", [1, 10, 100])
def test_case_36_one_numbering_for_train_and_dev(repeats):
    def program():
        ids = {}
        splits = (["neg"] * repeats + ["pos"], ["pos", "neg"])
        return [
            read(each).map(lambda row: {"id": ids.setdefault(row["text"], len(ids))})["id"] for each in splits
        ]

    assert program() == program() == [[0] * repeats + [1], [1, 0]]


def test_case_37_rows_are_remembered_by_any_means():
    def in_list(row):
        return row["text"] not in known and not bisect.insort(known, row["text"])

    def in_database(row):
        with sqlite3.connect("seen.db") as database:
            database.execute("pragma synchronous = off")
            database.execute("create table if not exists seen (text primary key)")
            return database.execute("insert or ignore into seen values (?)", [row["text"]]).rowcount

    for _ in range(2):
        known = []
        Path("seen.db").unlink(missing_ok=True)
        for keep in (in_list, in_database):
            assert (len(read().filter(keep)), len(read().filter(keep))) == (1001, 0)


@pytest.mark.parametrize("way", ["open", "lru_cache", "filled lru_cache", "filled by train", "Arrow"])
def test_case_38_a_file_that_a_function_reads_is_edited(way):
    def program(stop):
        Path("stop.txt").write_text(stop)
        pq.write_table(pa.table({"word": [stop]}), "stop.parquet")
        table = "stop.parquet"
        loaded = functools.lru_cache(lambda name: Path(f"{name}.txt").read_text().split())
        keep = {
            "open": lambda row: row["text"] != Path("stop.txt").read_text(),
            "Arrow": lambda row: row["text"] != "w500" or pq.read_table(table)[0][0].as_py() != "w500",
        }.get(way, lambda row: row["text"] not in loaded("stop"))
        if way.startswith("filled"):
            loaded("stop") if way == "filled lru_cache" else read(WORDS[:30]).filter(keep)
        kept = read().filter(keep)
        return len(kept), kept.report.hit

    results = [program(stop) for stop in ("none", "none", "w500", "w500", "none")]
    assert results == [(1001, False), (1001, True), (1000, False), (1000, True), (1001, True)]


def test_case_39_a_variable_changes(monkeypatch, home):
    def expand(row):
        import os

        return {"text": os.path.expandvars(row["text"])}

    def program(value):
        monkeypatch.setenv("ANSWER", value)
        changed = read([*WORDS, "$ANSWER"]).map(expand)
        return changed[-1]["text"], changed.report.changes

    assert program("secret")[0] == "secret"
    assert program("secret") == ("secret", ())
    assert program("other") == ("other", ("variable ANSWER changed",))
    assert not any(b"secret" in path.read_bytes() for path in home.rglob("*.json"))


@pytest.mark.parametrize("library", ["random", "numpy", pytest.param("torch", marks=pytest.mark.slow)])
def test_case_40_another_seed(library):
    torch = pytest.importorskip("torch") if library == "torch" else None
    seed, keep = {
        "random": (random.seed, lambda row: random.random() < 0.01),
        "numpy": (np.random.seed, lambda row: np.random.rand() < 0.01),
        "torch": (torch and torch.manual_seed, lambda row: torch.rand(1) < 0.01),
    }[library]
    for number in (1, 2, 2):
        seed(number)
        expected = [[text for text in WORDS if keep(text)] for _ in range(2)]
        seed(number)
        with warnings.catch_warnings(action="error"):
            assert [read().filter(keep)["text"] for _ in range(2)] == expected


@pytest.mark.parametrize(
    ("late", "cause"),
    [
        (lambda: uuid.uuid4(), "random numbers without a seed"),
        (lambda: np.random.default_rng().random(), "random numbers without a seed"),
        (lambda: datetime.date.today(), "reads the clock"),
        (lambda: time.time(), "reads the clock"),
        (lambda: time.strftime("%Y"), "reads the clock"),
        (lambda: subprocess.call([sys.executable, "-S", "-c", ""], stdin=-3), "starts a program"),
        (lambda: print("late"), "prints"),
        (lambda: Path("log").write_text("late"), "writes to log"),
    ],
)
def test_one_warning_names_the_cause_and_version(late, cause, home):
    def keep(row):
        return row["text"] != "w500" or late()

    with pytest.warns(NotCachedWarning, match=f"of keep are not cached: it.* {cause}.*version=") as caught:
        read().filter(keep)
    assert [each.filename for each in caught] == [__file__]
    assert [entry.folder for entry in Cache(home).entries()] == [read().rows.store.folder]
    with warnings.catch_warnings(action="error"):
        assert [read().filter(keep, version=1).report.hit for _ in range(2)] == [False, True]


def test_a_memo_is_cached_under_a_version_for_every_split():
    def program():
        memo = {}

        def split(text):
            return memo.setdefault(text, [text.upper()])

        return [read(part).encode(text=Text(split, version=1)).report.hit for part in (WORDS, WORDS[::-1])]

    assert (program(), program()) == ([False] * 2, [True] * 2)


@pytest.mark.parametrize("step", ["map", "encode"])
@pytest.mark.parametrize("kind", ["assigned", "lru_cache"])
def test_loading_on_first_use_and_lru_cache_stay_cached(step, kind):
    def program():
        model = None
        loaded = functools.cache(lambda: Path("model").read_text())
        upper = functools.lru_cache(100)(lambda text: text.upper())

        def assigning(text):
            nonlocal model
            model = model or Path("model").read_text()
            return [model, upper(text)]

        split = assigning if kind == "assigned" else lambda text: [loaded(), upper(text)]

        def hit(part):
            if step == "map":
                return read(part).map(lambda row: {"words": split(row["text"])}).report.hit
            return read(part).encode(text=Text(split)).report.hit

        return hit(WORDS), hit(WORDS[::-1]), model or loaded()

    Path("model").write_text("one")
    assert (program(), program()) == ((False, False, "one"), (True, True, "one"))
    Path("model").write_text("two")
    assert program() == (False, False, "two")


def test_state_that_shows_late_in_another_process(monkeypatch):
    monkeypatch.setattr(textfeed._base.workers, "PATIENCE_SECONDS", 0)
    odd = []

    def count(row, delay=2000):  # The delay gives the other process time to start.
        if row["n"] > 40_000 and row["n"] % 997 == 0:
            odd.append(row["n"])
        return {"before": len(odd) + 0 * sum(range(delay))}

    rows = [{"n": number} for number in range(50_000)]
    given, left = textfeed.read(rows).map(count, Build(workers=2))["before"], odd.copy()
    odd.clear()
    assert (given, left) == ([count(row, 0)["before"] for row in rows], odd)


def test_a_result_that_turns_out_to_have_state_leaves_a_remote_cache():
    import fsspec

    def program():
        late = []
        kept = read().map(
            lambda row: {"n": row["text"] == "w900" and bool(late.append(1))}, Build(cache="memory://c")
        )
        return len(kept), late, fsspec.filesystem("memory").find("/c")

    assert program() == program() == (1001, [1], [])


@pytest.mark.parametrize("holder", ["variable", "dict", "attribute"])
def test_a_tokenizer_with_a_flag_that_is_set_and_cleared(holder):
    inside, flags, space = False, {"inside": False}, types.SimpleNamespace(inside=False)

    def by_variable(text):
        nonlocal inside
        inside = {"<": True, ">": False}.get(text, inside)
        return [str(inside)]

    def by_dict(text):
        flags["inside"] = {"<": True, ">": False}.get(text, flags["inside"])
        return [str(flags["inside"])]

    def by_attribute(text):
        space.inside = {"<": True, ">": False}.get(text, space.inside)
        return [str(space.inside)]

    text = Text({"variable": by_variable, "dict": by_dict, "attribute": by_attribute}[holder])
    encoded = read([*WORDS[:30], "<", "w1", "x", ">", "x"]).encode(text=text)
    assert [text.decode(ids) for ids in encoded["text"][30:]] == ["True"] * 3 + ["False"] * 2


def test_a_tokenizer_that_samples_gets_every_text():
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a aa aaaa"]), model_prefix="m", model_type="bpe", vocab_size=8, minloglevel=2
    )
    model = sentencepiece.SentencePieceProcessor(model_file="m.model")
    text = Text(lambda text: model.encode(text, out_type=str, enable_sampling=True, alpha=0.5))
    assert len(set(map(tuple, read(["a" * 60] * 300).encode(text=text)["text"]))) > 50


def test_another_threads_work_is_not_undone():
    has_begun, may_end, late = threading.Event(), threading.Event(), []

    class Console(io.StringIO):
        def write(self, text):
            has_begun.set()
            return may_end.wait()

    def split(text):
        if text == "w500":
            sys.stderr.write("waiting")
            late.append(text)
        return [text]

    with contextlib.redirect_stderr(Console()), ThreadPoolExecutor(1) as thread:
        building = thread.submit(read().encode, text=Text(split))
        has_begun.wait()
        globals()["set_meanwhile"] = random.random()
        state = random.getstate()
        may_end.set()
        building.result()
    assert (late, random.getstate()) == (["w500"], state) and globals().pop("set_meanwhile")


def test_settings_of_the_calling_thread_hold_and_are_in_the_key():
    def program(rounding):
        with decimal.localcontext(rounding=rounding):
            text = Text(lambda text: [str(decimal.Decimal(text).to_integral_value())])
            encoded = read(["1"] * 50 + ["2.5"]).encode(Build(chunk_bytes=100), text=text)
        return text.decode(encoded[-1]["text"])

    assert [program(each) for each in (decimal.ROUND_HALF_UP, decimal.ROUND_HALF_EVEN)] == ["3", "2"]


def test_a_function_that_fills_the_same_dict_again():
    result = {}
    assert read().map(lambda row: result.update(copy=row["text"]) or result)["copy"] == WORDS


def test_bad_rows_do_not_make_a_tokenizer_see_others_twice():
    seen = []
    rows = [{"text": text, "label": None if text == "w500" else "a"} for text in WORDS]
    text = Text(lambda text: seen.append(text) or [str(len(seen))])
    dataset = textfeed.read(rows, skip_bad_rows=True).encode(text=text, label=Label())
    assert (len(dataset), seen, text.decode(dataset[-1]["text"])) == (1000, WORDS, "1001")


@pytest.mark.parametrize("kind", ["pure", "file", "edited file", "state"])
def test_an_interrupted_build_goes_on_only_where_that_changes_nothing(kind, capsys):
    def program(is_interrupted):
        seen = set()

        def keep(row):
            print(row["text"], file=sys.stderr)
            if row["text"] == "w900" and sys.stderr.is_interrupted():
                raise KeyboardInterrupt
            if kind == "state" and row["text"] in ("w100", "w950"):
                return not seen and not seen.add(1)
            return "file" not in kind or row["text"] != Path("stop.txt").read_text()

        type(sys.stderr).is_interrupted = lambda _: is_interrupted  # Out of the key's sight.
        try:
            return read().filter(keep, Build(chunk_bytes=500))["text"]
        finally:
            del type(sys.stderr).is_interrupted

    Path("stop.txt").write_text("w100")
    with pytest.raises(KeyboardInterrupt):
        program(True)
    capsys.readouterr()
    Path("stop.txt").write_text("w200" if kind == "edited file" else "w100")
    dropped = {"file": "w100", "edited file": "w200", "state": "w950"}.get(kind)
    assert program(False) == [text for text in WORDS if text != dropped]
    assert ("w30\n" in capsys.readouterr().err) == (kind == "edited file")


def test_a_generator_of_a_named_dataset_is_watched_too():
    def program(last):
        Path("last.txt").write_text(last)
        ids = {}

        def from_file():
            yield from ({"n": 0} for _ in range(600))
            yield {"n": len(Path("last.txt").read_text())}

        def numbered(texts):
            return catalog.Split(lambda: ({"n": ids.setdefault(text, len(ids))} for text in texts))

        splits = {"file": catalog.Split(from_file), "train": numbered(WORDS), "dev": numbered([last])}
        prepared = catalog.prepare(catalog.Entry(name="mine", splits=splits, order="file"))
        return prepared.split("file")[-1]["n"], prepared.split("dev")["n"]

    assert [program(last) for last in ("w50", "w50", "w500")] == [(3, [50]), (3, [50]), (4, [500])]


def test_a_generator_that_reads_an_archive_through_textfeed_stays_cached():
    def rows():
        yield from textfeed.read("a.zip/a.txt")

    def program():
        entry = catalog.Entry(name="mine", splits={"train": catalog.Split(rows)}, order="file")
        stored = catalog.prepare(entry).split("train")
        return stored[-1]["text"], stored.rows.store.folder

    for last in "ab":
        with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.txt", "\n".join([*WORDS, last]))
        assert (first := program()) == program() and first[0] == last


def test_a_build_leaves_python_as_it_was():
    before = os.stat, os.urandom, type(os.environ).__getitem__, sys.stdout, random.getstate()
    read().filter(lambda row: True)
    assert before == (os.stat, os.urandom, type(os.environ).__getitem__, sys.stdout, random.getstate())


TOKENIZERS = """
    import functools, warnings, jieba, nltk, spacy, textfeed
    from textfeed._base.identity.user_code import NotCachedWarning
    warnings.simplefilter("error", NotCachedWarning)
    nlp, stem, late = spacy.blank("en"), nltk.PorterStemmer().stem, None
    @functools.cache
    def pipeline(): return spacy.blank("de")
    def on_first_use(text):
        global late
        late = late or spacy.blank("fr")
        return [token.text for token in late(text)]
    raw = textfeed.read([{"text": f"Mr. Qx{n} isn't here, 我们喜欢{n}文本."} for n in range(200)])
    print(*{raw.encode(text=textfeed.Text(each)).report.hit for each in [
        jieba.lcut, lambda text: jieba.cut(text), nlp, nltk.TweetTokenizer(), on_first_use,
        lambda text: [token.lower_ for token in nlp(text) if not token.is_stop],
        lambda text: [token.norm_ for token in pipeline()(text)],
        lambda text: [stem(word) for word in nltk.word_tokenize(text, preserve_line=True)],
    ]})
"""


@pytest.mark.slow
def test_the_tokenizers_of_libraries_stay_cached(tmp_path):
    pytest.importorskip("spacy")
    command, scratch = [sys.executable, "-c", textwrap.dedent(TOKENIZERS)], {"TMPDIR": str(tmp_path)}
    outputs = [subprocess.check_output(command, text=True, env=os.environ | scratch) for _ in range(2)]
    assert outputs == ["False\n", "True\n"]
