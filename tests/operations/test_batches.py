import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import textfeed
from textfeed import Build, NotCachedWarning, UsageError
from textfeed.operations.batches import MapBatches, _Batch


def first_rows(batch):
    return batch.slice(0, 2).append_column("size", pa.repeat(len(batch), min(2, len(batch))))


@pytest.mark.parametrize("chunk_bytes", [300, 100_000])
def test_batches_do_not_depend_on_chunks(data, plain, chunk_bytes):
    changed = data.map_batches(first_rows, Build(chunk_bytes=chunk_bytes, workers=2), batch_size=7)
    expected = [row | {"size": min(7, 120 - at + at % 7)} for at, row in enumerate(plain(data)) if at % 7 < 2]
    assert plain(changed) == expected and changed.features == data.features


def test_a_worker_sends_back_only_the_rows_of_its_batch():
    chunk = pa.table({"text": ["some words"] * 10_000, "words": [["some", "words"]] * 10_000})
    sent = pickle.dumps(MapBatches.apply(lambda batch: batch, _Batch(0, chunk.slice(50, 10))))
    assert len(sent) < 2000 and pickle.loads(sent).table == chunk.slice(50, 10)


def test_it_is_cached_by_function_and_batch_size(raw):
    def run(factor, batch_size=4):
        return raw.map_batches(
            lambda batch: {"n": pc.multiply(batch["score"], factor)}, batch_size=batch_size
        )

    assert [each.report.hit for each in (run(2), run(2), run(3), run(3, 5))] == [False, True, False, False]
    assert run(3)["n"] == [3 * score for score in raw["score"]]


def test_a_function_with_state_gets_each_batch_once_and_in_order(raw):
    seen = []

    def numbered(batch):
        seen.extend(batch["text"].to_pylist())
        return {"so far": [len(seen)]}

    with pytest.warns(NotCachedWarning):
        changed = raw.map_batches(numbered, Build(workers=2, chunk_bytes=500), batch_size=3)
    assert seen == raw["text"] and changed["so far"] == list(range(3, 121, 3))


def test_columns_may_be_lists_or_arrays(raw):
    def kinds(batch):
        return {
            "a": [{"k": 1}, None],
            "b": np.eye(2),
            "c": pa.array(["x", "y"], pa.large_string()),
            "d": np.array(["p", "q"]),
        }

    assert raw.map_batches(kinds)[0] == {"a": {"k": 1}, "b": [1.0, 0.0], "c": "x", "d": "p"}
    assert not len(raw.map_batches(lambda batch: {})) and raw[:0].map_batches(kinds).columns == raw.columns


def test_an_encoded_column_may_be_changed_or_left_out(raw, tmp_path):
    encoded = raw.encode(text=textfeed.Text())
    short = encoded.map_batches(lambda batch: {"text": [ids[:1] for ids in batch["text"].to_pylist()]})
    assert next(iter(textfeed.Loader(short, 2)))["text"].tolist() == [[row["text"][0]] for row in encoded[:2]]
    for _ in range(2):  # The second is a hit.
        without = encoded.map_batches(lambda batch: batch.drop_columns("text"))
        without.save(tmp_path / "without", overwrite=True)
        assert not without.features and not textfeed.open(tmp_path / "without").features


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda batch: batch.to_pylist(), "a table or a dict of columns"),
        (lambda batch: {"a": [1], "b": []}, "different lengths"),
        (lambda batch: {"a": "text"}, "a list or array for 'a'"),
        (lambda batch: batch.append_column("score", batch["score"]), "two columns one name"),
        (lambda batch: {"text": [[60_000]]}, "no such id"),
        (lambda batch: {"text": [None]}, "is encoded"),
        (lambda batch: batch if len(batch) == 50 else batch.select(["score"]), "some batches only"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [300, 100_000])
def test_a_bad_result_is_refused(raw, change, message, chunk_bytes):
    with pytest.raises(UsageError, match=message):
        raw.encode(text=textfeed.Text()).map_batches(change, Build(chunk_bytes=chunk_bytes), batch_size=50)


@pytest.mark.slow
def test_it_takes_frames_and_series_of_pandas_and_polars(raw):
    import polars as pl

    high = raw.filter(pc.field("score") > 5)
    assert list(raw.map_batches(lambda batch: batch.to_pandas().query("score > 5"), batch_size=9)) == list(
        high
    )
    assert list(raw.map_batches(lambda batch: pl.DataFrame(batch).filter(pl.col("score") > 5))) == list(high)
    series = raw.map_batches(lambda batch: {"a": batch.to_pandas()["text"], "b": pl.DataFrame(batch)["text"]})
    assert series["a"] == series["b"] == raw["text"]


def test_objects_stay_objects_on_their_way_through_a_dict():
    rows = [{"meta": {"a": at}, "turns": [{"b": at}, {"c": None}]} for at in range(3)] + [
        {"meta": None, "turns": []}
    ]
    assert list(textfeed.read(rows).map_batches(lambda batch: batch.to_pydict(), batch_size=2)) == rows
    assert textfeed.read(rows).map_batches(lambda batch: {"meta": ["new"]})["meta"] == ["new"]


def test_the_list_of_skipped_rows_is_kept(tmp_path):
    (path := tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{\n')
    assert textfeed.read(path, skip_bad_rows=True).map_batches(lambda batch: batch).report.skipped == 1
