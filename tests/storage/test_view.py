"""`filter`, `select` and `Choose` copy nothing, and nobody can tell them from a copy."""

import json
import pickle
import random
import shutil

import numpy as np
import pytest

import textfeed
from textfeed import Build, Label, Text
from textfeed.storage.build.choosing import Choose, Select


def corpus(tmp_path, rows=600):
    rng, path = random.Random(0), tmp_path / "rows.jsonl"
    made = [
        {"n": n, "text": " ".join(f"w{rng.randrange(50)}" for _ in range(60)), "label": "ab"[n % 2]}
        for n in range(rows)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in made))
    return textfeed.read(path), made


def size_of(folder):
    return sum(path.stat().st_size for path in folder.glob("datasets/*/*"))


def test_filters_and_selections_share_one_copy_of_the_text(tmp_path):
    (raw, rows), build = corpus(tmp_path), Build(cache=tmp_path / "cache")
    odd = raw.filter(lambda row: row["n"] % 2, build)
    some = raw.select(["text", "n"], build).filter(lambda row: row["n"] % 3, build).select("text", build)
    assert list(odd) == rows[1::2]
    assert list(some) == [{"text": row["text"]} for row in rows if row["n"] % 3]
    assert size_of(tmp_path / "cache") < 1.1 * (tmp_path / "rows.jsonl").stat().st_size
    assert list(textfeed.open(odd.report.folder)) == rows[1::2]
    shutil.rmtree(odd.rows.store.base.folder)
    with pytest.raises(FileNotFoundError, match="only the numbers"):
        textfeed.open(odd.report.folder)
    assert list(raw.filter(lambda row: row["n"] % 2, build)) == rows[1::2]


@pytest.mark.parametrize("seed", range(6))
def test_a_chain_of_views_equals_its_saved_copy(tmp_path, seed):
    rng, build = random.Random(seed), Build(chunk_bytes=20_000)
    data = corpus(tmp_path, 300)[0].encode(build, text=Text("split"), label=Label())
    expected = data.to_arrow().to_pylist()
    for step in rng.sample(["filter", "slice", "choose", "select", "filter"], 5):
        if step == "filter":
            low = rng.randrange(200)
            data = data.filter(lambda row, low=low: row["n"] % 5 and not low < row["n"] < low + 90, build)
            expected = [row for row in expected if row["n"] % 5 and not low < row["n"] < low + 90]
        elif step == "slice":
            chosen = slice(None, None, -1) if seed % 2 else slice(3, -3, seed % 4 + 1)
            data, expected = data[chosen], expected[chosen]
        elif step == "choose":
            order = np.random.default_rng(seed).permutation(len(data))[2:]
            data = data._prepared(Choose(data.stored_features, {"seed": seed}, lambda _, o=order: o), build)
            expected = [expected[row] for row in order]
        else:
            data = data._prepared(Select(data.stored_features, {"ids": "text", "n": "n"}), build)
            expected = [{"ids": row["text"], "n": row["n"]} for row in expected]
        assert data.to_arrow().to_pylist() == expected
        assert data[-1]["n"] == expected[-1]["n"]
        assert step == "slice" or textfeed.open(data.report.folder).to_arrow() == data.to_arrow()
    assert pickle.loads(pickle.dumps(data)).to_arrow() == data.to_arrow()
    data = data.filter(bool)
    data.save(tmp_path / "saved")
    saved = textfeed.open(tmp_path / "saved")
    assert saved.to_arrow().to_pylist() == expected
    assert b"label" not in next((tmp_path / "saved").glob("shard-*")).read_bytes()
    one, other = (textfeed.Loader(each, batch_size=4, shuffle=True) for each in (data, saved))
    assert [each["ids"].tolist() for each in one] == [each["ids"].tolist() for each in other]
    assert one.state_dict() == other.state_dict()


def test_the_reported_folder_opens_as_the_result(tmp_path):
    corpus(tmp_path, 20)[0].encode(text=Text("split")).save(tmp_path / "saved")
    saved, build = textfeed.open(tmp_path / "saved"), Build(cache=tmp_path / "cache")
    for data in saved, saved[:9], saved.shuffle():
        steps = data.select("n", build), data.rename({"text": "ids"}, build), data.filter(bool, build)
        for result in steps:
            assert result.to_arrow()["n"] == data.to_arrow()["n"]
            assert textfeed.open(result.report.folder).to_arrow() == result.to_arrow()


def test_a_filter_that_keeps_nothing_keeps_the_columns(tmp_path):
    none = corpus(tmp_path, 5)[0].encode(text=Text("split")).filter(lambda _: False)
    none.filter(bool).save(tmp_path / "saved")
    assert (len(none), list(none)) == (0, [])
    assert textfeed.open(tmp_path / "saved").columns == ["n", "text", "label"]
