import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import textfeed
from textfeed import Build, DataError, UsageError, tfds
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed.catalog import (
    ClassLabel,
    Entry,
    Scalar,
    Sequence,
    Split,
    String,
    Translation,
    UnknownDatasetError,
    names,
    prepare,
    register,
    resolve,
)
from textfeed.catalog.columns import fingerprint
from textfeed.cli import main


def entry_of(rows, **options):
    return Entry(name="mine", splits={"train": rows if isinstance(rows, Split) else Split(rows)}, **options)


def train(rows, **options):
    return prepare(entry_of(rows, **options)).split("train")


def test_a_dataset_in_a_few_lines(server, tmp_path):
    download = server.offer("reviews.csv", b"text,label,extra\ngood,pos,1\nbad,neg,2\n")
    features = {"text": String(), "label": ClassLabel(["pos", "neg"])}
    register(
        entry_of(Split(textfeed.read, "reviews.csv"), downloads=[download], features=features, order="file")
    )
    assert "mine" in names()
    assert list(prepare(resolve("Mine")).split("train")) == [
        {"text": "good", "label": 0},
        {"text": "bad", "label": 1},
    ]
    (tmp_path / "reviews.csv").write_text("text,label\ngood,pos\nodd,neutral\n")
    with pytest.raises(DataError, match=r"reviews\.csv, line 3: column 'label'"):
        prepare(resolve("mine"), manual_dir=tmp_path)


def test_a_folder_as_input(tmp_path):
    def read(folder):
        return textfeed.read(folder, format="folders")

    (tmp_path / "docs" / "a").mkdir(parents=True)
    for count in (1, 2):
        (tmp_path / "docs" / "a" / f"{count}.txt").write_text("text")
        assert prepare(entry_of(Split(read, "docs")), manual_dir=tmp_path).sizes == {"train": count}


def test_orders(hashed):
    keys = [5, -1, np.int64(300), 2]

    def rows():
        return ((key, {"key": int(key)}) for key in keys)

    assert train(rows)["key"] == hashed("train", keys)
    assert train(rows, order="key")["key"] == sorted(keys)
    assert train(rows, order="file")["key"] == keys
    assert train(lambda: [{"n": n} for n in range(2000)])["n"] == hashed("train", range(2000))


def test_every_kind_of_feature():
    spans = Sequence({"at": Scalar("int8"), "tag": ClassLabel(["y", "z"])})
    features = {
        "spans": spans,
        "nested": Sequence(spans),
        "pair": Translation(["de", "en"]),
        "raw": Scalar("bytes"),
    }
    given = [{"at": 1, "tag": "z"}, {"at": np.int64(2), "tag": -1}]
    example = {"spans": given, "nested": [given, []], "pair": {"en": "a", "de": b"\xc3\xa4"}, "raw": b"\xff"}
    assert train(lambda: [example], features=features)[0] == {
        "spans": {"at": [1, 2], "tag": [1, -1]},
        "nested": {"at": [[1, 2], []], "tag": [[1, -1], []]},
        "pair": {"de": "ä", "en": "a"},
        "raw": b"\xff",
    }
    undeclared = prepare(entry_of(lambda: [{"text": "a", "ids": [1]}]))
    assert undeclared.features == {"text": String(), "ids": Sequence(Scalar("int64"))}
    assert prepare(entry_of(list, features=features)).sizes == prepare(entry_of(list)).sizes == {"train": 0}


def test_the_spelling_that_loader_states_depend_on():
    grid = tfds.features.Tensor(shape=(None, 2), dtype=str)
    features = {"a": Sequence({"n": np.int8, "c": ClassLabel(["y"])}), "grid": grid, "raw": Scalar("bytes")}
    assert fingerprint(entry_of(list, features=features).features) == (
        "{'a': {'n': Sequence(of=Scalar(dtype='int8')), 'c': Sequence(of=ClassLabel(names=('y',)))}, "
        "'grid': Sequence(of=Sequence(of=String())), 'raw': Scalar(dtype='bytes')}"
    )


@pytest.mark.parametrize("feature", [String, None, "text", complex, textfeed.Label()])
def test_what_describes_no_column(feature):
    with pytest.raises(textfeed.UsageError, match="neither a feature"):
        Sequence(feature)


@pytest.mark.parametrize(
    ("feature", "value", "cause"),
    [
        (String(), None, "not text"),
        (String(), b"\xff", "utf-8"),
        (Scalar("int8"), 300, "does not fit"),
        (Scalar("int32"), 1.5, "float"),
        (ClassLabel(["a"]), 1, "not among"),
        (ClassLabel(["1", "2"]), "0", "not among"),
        (Sequence(String()), "abc", "not a list"),
        ({"a": String()}, {"b": ""}, "the keys are 'b'"),
    ],
)
def test_a_value_that_does_not_fit_names_its_example(feature, value, cause):
    with pytest.raises(DataError, match=f"mine train, example 'k': column 'x': .*{cause}"):
        train(lambda: [("k", {"x": value})], features={"x": feature})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(1, {"x": "a"}), (2, {"x": "b"}), ("1", {"x": "c"})], "examples 0 and 2.*same key"),
        ([(1.5, {"x": "a"})], "a key is an integer or a string"),
        ([(1, "a")], "an example is a dict"),
        ([{"x": "a", "y": "b"}], "the keys are 'x', 'y'"),
        (None, "returns a Dataset or examples"),
    ],
)
def test_wrong_examples(rows, cause):
    for _ in range(2):
        with pytest.raises(textfeed.TextfeedError, match=cause):
            train(lambda: rows, features={"x": String()})


def test_a_fault_deep_in_a_list_names_its_example():
    features = {"x": Sequence(Sequence({"n": Scalar("int8")}))}
    rows = [{"x": [[{"n": 1}, {"n": 2}], []]}, {"x": []}, {"x": [[], [{"n": 3}]]}]
    assert train(lambda: rows, features=features, order="file")["x"] == [
        {"n": [[1, 2], []]},
        {"n": []},
        {"n": [[], [3]]},
    ]
    with pytest.raises(DataError, match="example 3: column 'x': 300 does not fit in int8"):
        train(lambda: [*rows, {"x": [[{"n": 300}]]}], features=features)


def test_a_generator_may_reuse_what_it_yields():
    def rows():
        example = {"tokens": []}
        for number in range(20):
            example["tokens"][:] = [number]
            yield number, example

    assert train(rows, order="file")["tokens"] == [[number] for number in range(20)]


def test_a_generator_is_cached_until_its_code_values_or_files_change(tmp_path):
    path = tmp_path / "last.txt"

    def made(suffix):
        def rows():
            yield from ({"text": "same"} for _ in range(50))
            yield {"text": path.read_text() + suffix}

        return train(Split(rows, depends_on=path), order="file")

    path.write_text("a")
    assert made("!").rows.store.folder == made("!").rows.store.folder
    assert made("?")[-1] == {"text": "a?"}
    path.write_text("b")
    assert made("?")[-1] == {"text": "b?"}


def test_what_cannot_be_identified_is_not_reused():
    numbers = iter(range(100))
    with pytest.warns(NotCachedWarning):
        assert [train(lambda: [{"n": next(numbers)}])["n"] for _ in range(2)] == [[0], [1]]


def test_a_failed_build_leaves_no_rows_to_the_next(tmp_path):
    path = tmp_path / "mood"

    def rows():
        mood = path.read_text()
        yield from ({"text": mood * (number > 8)} for number in range(6000))
        assert mood == "good"

    path.write_text("fail")
    with pytest.raises(AssertionError):
        prepare(entry_of(rows), build=Build(chunk_bytes=2000, workers=1))
    path.write_text("good")
    prepared = prepare(entry_of(rows), build=Build(chunk_bytes=2000))
    assert set(prepared.split("train")["text"]) == {"", "good"}


def test_callers_at_the_same_time_share_one_build(cola):
    start = threading.Barrier(4)

    def folder(_):
        start.wait()
        return prepare(cola).split("train").rows.store.folder

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(folder, range(4)))) == 1


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("glue", "glue/cola:2.0.0"),
        ("Glue/sst2:2.*.*", "glue/sst2:2.0.0"),
        ("SST2", "glue/sst2:2.0.0"),
        ("IMDBReviews", "imdb_reviews/plain_text:1.0.0"),
        ("AG_NEWS", "ag_news_subset:1.0.0"),
        ("squad_v2", "squad/v2.0:3.0.0"),
        ("WikiText103", "wikitext/wikitext-103-v1:1.0.0"),
        ("wikipedia/20190301.zh-min-nan", "wikipedia/20190301.zh-min-nan:1.0.0"),
    ],
)
def test_names(name, full_name):
    assert resolve(name).full_name == full_name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("imbd_reviews", "did you mean imdb_reviews"),
        ("gleu/cola", "did you mean glue/cola"),
        ("glue/kola", "its configs are 'cola'"),
        ("glue/cola/more", "not of the form"),
        ("glue:1.*.*", "only '2.0.0'"),
        ("trec/x", "it has none"),
        ("wikipedia/en", "<date>.<language>"),
        ("../../x", "neither in the catalog"),
        ("", "lists them"),
    ],
)
def test_unknown_names(name, cause):
    with pytest.raises(UnknownDatasetError, match=cause):
        resolve(name)


def test_the_latest_matching_version_is_chosen():
    for version in ("1.9.0", "1.10.0", "2.0.0"):
        register(entry_of(list, version=version))
    assert [resolve(name).version for name in ("mine", "mine:1.*.*")] == ["2.0.0", "1.10.0"]


@pytest.mark.parametrize("options", [{"version": "1"}, {"order": "random"}, {"features": {"x": str}}])
def test_a_wrong_declaration(options):
    with pytest.raises(UsageError):
        entry_of(list, **options)


def test_the_command(capsys):
    assert main(["datasets"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == names()
    assert main(["datasets", "cola"]) == 0
    out = capsys.readouterr().out
    assert all(
        fact in out for fact in ("train: 8,551 rows", "unacceptable, acceptable", "CoLA.zip (377.0 kB)")
    )
    assert "cola: Is a sentence" in out and "sst2: Is a phrase" in out
    assert main(["datasets", "imbd"]) == 1 and "did you mean imdb" in capsys.readouterr().err
