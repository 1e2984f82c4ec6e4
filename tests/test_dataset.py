import collections
import copy
import gc
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Build, Label, Text, UsageError

ROWS = [
    {"id": number, "text": "w " * (number % 7) + str(number), "label": "abbc"[number % 4]}
    for number in range(100)
]


@pytest.fixture
def dataset():
    return textfeed.read(ROWS).encode(Build(chunk_bytes=300), text=Text(), label=Label())


def test_rows_columns_and_arrow(dataset):
    row, text = dataset[-1], dataset.features["text"]
    assert (len(dataset), dataset.columns) == (100, ["id", "text", "label"])
    assert (row["id"], text.decode(row["text"]), row["label"]) == (99, "w 99", 2)
    assert [text.decode(row["text"]) for row in dataset] == [row["text"] for row in ROWS]
    assert dataset.to_arrow().schema.field("text").type == pa.large_list(pa.uint16())
    assert list(textfeed.read(ROWS)) == ROWS == textfeed.read(ROWS).to_arrow().to_pylist()
    with pytest.raises(IndexError):
        dataset[100]


def test_changing_a_row_does_not_change_the_dataset(dataset):
    dataset[1]["text"][:] = 0
    assert dataset[1]["text"].all()


def test_indexing_is_like_that_of_a_list(dataset):
    @settings(max_examples=50)
    @given(st.slices(100), st.slices(50), st.lists(st.integers(-100, 99)))
    def check(outer, inner, numbers):
        ids = list(range(100))
        assert (
            dataset[outer][inner]["id"] == ids[outer][inner] == [row["id"] for row in dataset[outer][inner]]
        )
        assert dataset[numbers][inner]["id"] == [ids[number] for number in numbers][inner]

    check()
    assert dataset[np.arange(100) % 50 == 0]["id"] == [0, 50]


def test_any_name_can_be_a_column():
    raw = textfeed.read([{"self": "a", "workers": "b", "Two Words ": "c"}])
    dataset = raw.encode({"two words": Text()}, Build(workers=1), self=Text(), workers=Label())
    assert dataset.columns == ["self", "workers", "two words"]
    with pytest.raises(UsageError, match=r"textfeed\.Build"):
        raw.encode(self=Text(), workers=2)
    with pytest.raises(UsageError, match=r"'txet'.*'self'"):
        raw.encode(txet=Text())
    with pytest.raises(UsageError, match="already encoded"):
        dataset.encode(self=Text())


def test_filter_and_map(dataset):
    short = dataset.filter(lambda row: len(row["text"]) < 2, Build(chunk_bytes=200))
    assert short["id"] == list(range(0, 100, 7))
    changed = dataset.map(lambda row: {"text": row["text"][:1], "size": len(row["text"])})
    assert (changed[3]["text"].tolist(), changed[3]["size"], changed[3]["id"]) == ([2], 4, 3)
    assert changed.features == dataset.features
    assert dataset.select(["label", "id"])[1] == {"label": 1, "id": 1}
    assert textfeed.read(ROWS).map(lambda row: {"text": "x"} if row["id"] else {})["text"][:2] == ["0", "x"]
    with pytest.raises(UsageError, match="'text' is encoded"):
        dataset.map(lambda row: {"text": "words"})
    with pytest.raises(UsageError, match="returns a dict"):
        dataset.map(lambda row: row["id"])


def test_nothing_left_is_still_a_dataset():
    empty = textfeed.read(ROWS).filter(lambda row: False).encode(text=Text(), label=Label())
    assert (len(empty), list(empty), empty.columns) == (0, [], ["id", "text", "label"])
    assert list(textfeed.Loader(empty, 4, shuffle=True, bucket=True)) == []


def test_a_slow_function_gives_the_same_in_processes(monkeypatch):
    monkeypatch.setattr(textfeed._base.workers, "PATIENCE_SECONDS", 0)
    factor = 3

    def change(row):
        return {"id": row["id"] * factor, "sum": sum(range(3000))}

    raw = textfeed.read([{"id": number} for number in range(30_000)])
    assert raw.map(change, Build(workers=2))["id"] == list(range(0, 90_000, 3))


def test_case_10_a_key_that_most_chunks_lack(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        '{"text": "a"}\n' * 50 + '{"text": "b", "note": "x"}\n' + '{"text": "a", "note": null}\n' * 50
    )
    dataset = textfeed.read(path).encode(Build(chunk_bytes=100), text=Text())
    notes = [None] * 50 + ["x"] + [None] * 50
    assert dataset["note"] == notes == [dataset[row]["note"] for row in range(101)]
    assert [note for batch in textfeed.Loader(dataset, 8) for note in batch["note"]] == notes


def test_split(dataset):
    train, dev = dataset.split(0.9)
    assert (len(train), len(dev), sorted(train["id"] + dev["id"])) == (90, 10, list(range(100)))
    assert dev["id"] == dataset.split([9, 1])[1]["id"] == textfeed.read(ROWS).split(0.9)[1]["id"]
    assert dev["id"] != dataset.split(0.9, seed=1)[1]["id"]
    with pytest.raises(UsageError, match="between 0 and 1"):
        dataset.split(80)


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=80), st.lists(st.integers(1, 9), min_size=2, max_size=3)
)
def test_a_stratified_split_shares_out_each_class(labels, weights):
    raw = textfeed.read([{"id": number, "y": label} for number, label in enumerate(labels)])
    parts = raw.split(dict(zip("abc", weights, strict=False)), stratify="y")
    assert sorted(number for part in parts.values() for number in part["id"]) == list(range(len(labels)))
    for part, weight in zip(parts.values(), weights, strict=True):
        assert abs(len(part) - len(labels) * weight / sum(weights)) <= 1
        for label, count in collections.Counter(labels).items():
            assert abs(part["y"].count(label) - count * weight / sum(weights)) < len(weights)


def test_the_parts_of_a_raw_split_are_encoded_apart():
    train, dev = textfeed.read(ROWS).split(0.8)
    train = train.encode(text=Text())
    assert len(train.features["text"].vocab) == 83
    assert {ids[-1] for ids in dev.encode(**train.features)["text"]} == {1}


def test_save_and_open(dataset, tmp_path):
    part = dataset[::-3]
    part.save(tmp_path / "saved")
    for other in (textfeed.open(tmp_path / "saved"), pickle.loads(pickle.dumps(part))):
        assert other.to_arrow() == part.to_arrow()
        assert other.features["text"].vocab == part.features["text"].vocab
        assert other.features["label"].names == ["a", "b", "c"]
        assert textfeed.read(ROWS).encode(**other.features).to_arrow() == dataset.to_arrow()
    shards = sorted((tmp_path / "saved").glob("*.arrow"))
    assert pa.concat_tables(pa.ipc.open_file(shard).read_all() for shard in shards) == part.to_arrow()


def test_saving_never_replaces_by_accident(dataset, tmp_path):
    dataset.save(path := tmp_path / "saved")
    with pytest.raises(UsageError, match="overwrite=True"):
        dataset[:5].save(path)
    dataset[:5].save(path, overwrite=True)
    (path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        dataset.save(path, overwrite=True)
    assert (len(textfeed.open(path)), [each.name for each in tmp_path.iterdir()]) == (5, ["saved"])


def test_a_function_is_not_saved_but_its_vocabulary_is(tmp_path):
    textfeed.read(ROWS).encode(text=Text(lambda text: text.split())).save(tmp_path / "saved")
    opened = textfeed.open(tmp_path / "saved")
    assert opened.features["text"].decode(opened[1]["text"]) == "w 1"
    with pytest.raises(UsageError, match="vocab="):
        textfeed.read(ROWS).encode(**opened.features)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_function_with_state_sees_each_row_once_and_in_order(workers):
    raw, build = textfeed.read(ROWS), Build(workers=workers, chunk_bytes=300)
    seen, numbers = set(), {}
    distinct = raw.filter(lambda row: row["id"] // 2 not in seen and not seen.add(row["id"] // 2), build)
    assert distinct["id"] == list(range(0, 100, 2))
    assert raw.map(lambda row: {"n": numbers.setdefault(row["text"], len(numbers))}, build)["n"] == list(
        range(100)
    )


@pytest.mark.parametrize("change", [lambda row: {"text": row["text"] + 1000}, lambda row: {"label": 3}])
def test_map_cannot_make_up_ids(dataset, change):
    with pytest.raises(UsageError, match="no such id"):
        dataset.map(change)


def test_an_error_in_a_worker_process_comes_through_as_it_is(monkeypatch):
    monkeypatch.setattr(textfeed._base.workers, "PATIENCE_SECONDS", 0)

    class TwoPartError(Exception):
        def __init__(self, one, other):
            super().__init__(f"{one} {other}")

    def change(row):
        if row["id"] > 20_000:
            raise TwoPartError("too", "large")
        return {"sum": sum(range(4000))}

    with pytest.raises(TwoPartError):
        textfeed.read([{"id": number} for number in range(30_000)]).map(change, Build(workers=2))


def test_a_dataset_with_a_lambda_can_be_pickled_and_copied():
    dataset = textfeed.read(ROWS).encode(Build(cache=False), text=Text(lambda text: text.split("w")))
    assert pickle.loads(pickle.dumps(dataset)).features["text"].encode("w 1") == dataset[1]["text"].tolist()
    dataset = copy.deepcopy(dataset)
    gc.collect()
    assert dataset[5]["id"] == 5


def test_a_folder_that_was_replaced_is_not_called_damaged(dataset, tmp_path):
    dataset.save(tmp_path / "saved")
    opened = textfeed.open(tmp_path / "saved")
    dataset[:3].save(tmp_path / "saved", overwrite=True)
    with pytest.raises(FileNotFoundError, match="moved or replaced"):
        opened[0]


def test_equal_ids_under_another_vocabulary_are_another_entry():
    raw = textfeed.read([{"text": "A B"}])
    for lower, words in ((False, "A B"), (True, "a b")):
        stored = textfeed.open(raw.encode(text=Text(lower=lower)).map(dict).report.folder)
        assert stored.features["text"].decode(stored[0]["text"]) == words


@pytest.mark.slow
def test_tables_of_pandas_and_hugging_face():
    frame = pytest.importorskip("pandas").DataFrame(ROWS).iloc[[5, 2, 9]]
    selected = pytest.importorskip("datasets").Dataset.from_list(ROWS).select([5, 2, 9])
    assert list(textfeed.read(frame)) == list(textfeed.read(selected)) == [ROWS[5], ROWS[2], ROWS[9]]


def test_methods_of_tf_data_point_to_the_loader():
    data = textfeed.read([{"n": 1}])
    with pytest.raises(AttributeError, match=r"textfeed\.Loader"):
        data.padded_batch(2)
    with pytest.raises(AttributeError, match="has no attribute 'colums'"):
        data.colums  # noqa: B018


def test_rows_without_keys_are_rows():
    data = textfeed.read([{}, {}])
    assert (list(data), len(data), data[1]) == ([{}, {}], 2, {})


def test_reordered_rows_are_iterated_in_their_new_order():
    order = np.random.default_rng(0).permutation(100).tolist()
    assert [row["n"] for row in textfeed.read([{"n": n} for n in range(100)])[order]] == order
