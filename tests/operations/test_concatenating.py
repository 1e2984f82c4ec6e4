import gzip

import pytest

import textfeed
from textfeed import DataError, Label, Text, UsageError, concat, read


def test_it_joins_any_datasets_that_are_encoded_alike(data, plain, tmp_path):
    joined = concat([data[100:], concat([data[:0], data]), data.shuffle()])
    expected = plain(data)[100:] + plain(data) + plain(data.shuffle())
    assert plain(joined) == plain(joined[:]) == expected and joined.features == data.features
    joined.save(tmp_path / "joined")
    assert plain(textfeed.open(tmp_path / "joined")) == expected
    if data.features:
        assert sum(batch.real.sum() for batch in textfeed.Loader(joined, 32)) == 260


def test_it_joins_formats_and_notices_a_change(tmp_path):
    (first := tmp_path / "a.csv").write_text("label,text\nyes,a b\n")
    (second := tmp_path / "b.jsonl.gz").write_bytes(
        gzip.compress(b'{"text": "b c", "label": "no", "n": 1}\n')
    )
    joined = concat([read(first), read(second)])
    assert joined[0] == {"label": "yes", "text": "a b", "n": None} and joined[1]["n"] == 1
    assert len(joined.encode(text=Text(), label=Label()).features["text"].vocab) == 5
    assert concat([read(first), read(second)]).encode(text=Text(), label=Label()).report.hit

    first.write_text("label,text\nyes,a b\nno,d\n")
    assert len(joined.encode(text=Text(), label=Label())) == 3
    with pytest.raises(UsageError, match="is an input"):
        textfeed.export(joined, second, overwrite=True)


def test_a_bad_row_is_named_or_skipped(tmp_path):
    (good := tmp_path / "a.txt").write_text("a\n")
    (bad := tmp_path / "b.jsonl").write_text('{"text": "b"}\n{"text": null}\n{\n')
    with pytest.raises(DataError, match=r"b.jsonl, line 3"):
        concat([read(good), read(bad)]).encode(text=Text())
    joined = concat([read(good), *read(bad, skip_bad_rows=True).dedup().split(0.5)])
    assert len(joined) == 3 and joined.sort("text").report.skipped == 1
    encoded = concat([read(each, skip_bad_rows=True) for each in (good, bad)]).encode(text=Text())
    assert len(encoded) == 2 and encoded.report.skipped == 2


def test_it_refuses_ids_that_mean_different_things(raw):
    encoded = raw.encode(text=Text())
    shorter = Text(vocab=encoded.features["text"].vocab, max_length=2)
    for other in (raw[:5].encode(text=Text()), raw.encode(text=shorter)):
        with pytest.raises(UsageError, match="encode 'text' differently"):
            concat([encoded, other])
    with pytest.raises(UsageError, match="dataset 1 has the encoded column 'text', and dataset 0 does not"):
        concat([raw, encoded])
    for wrong in ([], raw, ["rows.jsonl"]):
        with pytest.raises(UsageError, match="list of one or more datasets"):
            concat(wrong)


@pytest.mark.parametrize("skip", [None, True])
def test_numbers_join_the_text_of_a_csv_file(tmp_path, skip):
    (tmp_path / "a.csv").write_text("label,score\n1,10\n0,\n")
    (tmp_path / "b.jsonl").write_text('{"label": 1, "score": 9.5}\n')
    joined = concat([read(tmp_path / name, skip_bad_rows=skip) for name in ("a.csv", "b.jsonl")])
    assert joined.sort("score")["score"] == ["9.5", "10", ""]
    assert sorted(joined.shuffle().encode(label=Label())["label"]) == [0, 1, 1]
