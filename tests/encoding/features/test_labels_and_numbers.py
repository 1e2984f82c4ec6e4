import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textfeed
from textfeed import Build, DataError, Label, Loader, Number


def encode(values, feature):
    return textfeed.read([{"y": value} for value in values]).encode(y=feature)


def test_case_14_classes_have_no_unknown(tmp_path):
    train = encode(["yes", "no", "yes"], Label())
    assert (train.features["y"].names, train["y"]) == (["no", "yes"], [1, 0, 1])
    (tmp_path / "dev.csv").write_text("y,x\nno,1\nmaybe,2\n")
    with pytest.raises(DataError, match=r"dev\.csv, line 3, column 'y': the label 'maybe' is not among"):
        textfeed.read(tmp_path / "dev.csv").encode(**train.features)


@pytest.mark.parametrize(
    "values", [[10, 2, -1], [10.0, 2.0, -1.0], ["10", " 2.0", "-1"], ["+10", "02", "-1.0"]]
)
def test_integers_keep_their_value(values):
    dataset = encode(values, Label(unlabelled=-1))
    assert (dataset["y"], len(dataset.features["y"].names)) == ([10, 2, -1], 11)


def test_other_labels_are_trimmed_and_sorted():
    assert encode([" b", "a ", "b", "-1"], Label())["y"] == [1, 0, 1, -1]
    assert encode([True, False], Label())["y"] == [1, 0]


def test_letter_case_is_never_guessed():
    with pytest.raises(DataError, match=r"'Yes' and 'yes'.*case=\"merge\".*case=\"keep\""):
        encode(["yes", "Yes", "no"], Label())
    assert encode(["yes", "Yes", "no"], Label(case="merge"))["y"] == [1, 1, 0]
    assert encode(["yes", "Yes", "no"], Label(case="keep"))["y"] == [2, 0, 1]


def test_names_fix_the_order():
    assert encode(["neg", "pos"], Label(["pos", "neg"]))["y"] == [1, 0]
    assert encode([1, 0], Label(["pos", "neg"]))["y"] == [1, 0]
    assert encode(["neg", "pos"], Label({"neg": 1, "pos": 0}))["y"] == [1, 0]
    assert encode(["neg", "pos"], Label({1: "neg", 0: "pos"}))["y"] == [1, 0]
    with pytest.raises(DataError, match=r"counts from 1, use Label\(range\(1, 3\)\)"):
        encode([1, 2], Label(["pos", "neg"]))
    assert encode([1, -1], Label([-1, 1]))["y"] == [1, 0]
    with pytest.raises(DataError, match="'1' is not among"):
        encode([1], encode(["pos", "neg"], Label()).features["y"])


def test_a_missing_label_is_an_error_unless_it_is_declared(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        '{"y": "b", "x": 0}\n{"y": "-", "x": 0}\n{"x": 0}\n{"y": " ", "x": 0}\n'
    )
    for chunk_bytes in (1, 1000):
        build = Build(chunk_bytes=chunk_bytes, cache=False)
        with pytest.raises(DataError, match=r"line 3.*unlabelled="):
            textfeed.read(path).encode(build, y=Label())
        assert textfeed.read(path).encode(build, y=Label(unlabelled=["", "-"]))["y"] == [0, -1, -1, -1]


@pytest.mark.parametrize("value", [-2, 10**12])
def test_integers_that_are_no_classes_are_refused(value):
    with pytest.raises(DataError, match=f"found {value}"):
        encode([0, value], Label())


def test_tags_are_padded_with_the_ignored_label():
    batch = next(iter(Loader(encode([["O", "B"], ["O"]], Label()), 2)))
    assert (batch["y"].tolist(), batch["y_lengths"].tolist()) == ([[1, 0], [1, -100]], [2, 1])


def test_numbers():
    assert encode([" 1.5", "2e1", "-3"], Number())["y"] == [1.5, 20, -3]
    assert encode(["9007199254740993", "4.0"], Number("int64"))["y"] == [9007199254740993, 4]
    batch = next(iter(Loader(encode([[0.5, 1], [2]], Number("float64")), 2)))
    assert (batch["y"].tolist(), batch["y"].dtype) == ([[0.5, 1], [2, 0]], np.float64)


@pytest.mark.parametrize(
    ("bad", "dtype"),
    [
        ("x", "float32"),
        ("", "float32"),
        ("nan", "float32"),
        ("1e60", "float32"),
        ("1.5", "int32"),
        ("300", "uint8"),
    ],
)
def test_a_value_that_does_not_fit_names_its_row(bad, dtype):
    with pytest.raises(DataError, match=f"row 37, column 'y': {bad!r} is not a finite number"):
        encode(["1"] * 37 + [bad] + ["2"] * 9, Number(dtype))


def numbers(cells, *arguments, **options):
    raw = textfeed.read([{"x": cell} for cell in cells])
    return raw.encode(x=textfeed.Number(*arguments, **options))["x"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3,5", "2", " -0,250 ", "1,5e3"], [3.5, 2, -0.25, 1500]),
        (["1,234", "0,500", "1.234,0"], [1.234, 0.5, 1234]),
        (["1,234", "2.5", "1,234,567.5"], [1234, 2.5, 1234567.5]),
        (["1\u00a0234,5", "\u22121'000"], [1234.5, -1000]),
        (["1.234", "2.500"], [1.234, 2.5]),
    ],
)
def test_numbers_as_people_type_them(cells, expected):
    assert numbers(cells, "float64") == expected


def test_a_number_that_can_be_read_both_ways():
    with pytest.raises(DataError, match=r"'1,234' may have .*decimal="):
        numbers(["7", "1,234"])
    assert numbers(["1,000", "1.000"], "int64", decimal=",") == [1, 1000]
    assert numbers(["1,000", "1.000"], "int64", decimal=".") == [1000, 1]
    with pytest.raises(DataError, match="'2,5' does not fit"):
        numbers(["2,5"], decimal=".")
    with pytest.raises(DataError, match="'1,2,3' is not a finite number"):
        numbers(["2,5", "1,2,3"])


@pytest.mark.parametrize("chunk_bytes", [100, None])
def test_the_chunks_do_not_decide_what_a_point_means(tmp_path, chunk_bytes):
    (path := tmp_path / "a.csv").write_text("t;x\na;2,5\n" + "a;1.234\n" * 100)
    build = Build(chunk_bytes=chunk_bytes)
    with pytest.raises(DataError, match=r"line 3.*'1\.234' may have .*decimal="):
        textfeed.read(path).encode(build, x=Number())
    assert textfeed.read(path).encode(build, x=Number(decimal=","))["x"] == [2.5] + [1234] * 100


@pytest.fixture(params=[("2,5", "1.234"), ("1.234", "2,5")])
def far_apart(tmp_path, request):
    rows = ("a;7\n" * 500).join(f"a;{each}\n" for each in request.param)
    (path := tmp_path / "a.csv").write_text(f"t;x\n{rows}")
    return path


AMBIGUOUS = r"line 503, column 'x': '1\.234' may have .*'2,5'.*decimal="


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("skip_bad_rows", [False, True])
def test_a_point_and_a_comma_in_different_chunks(far_apart, workers, skip_bad_rows):
    raw = textfeed.read(far_apart, skip_bad_rows=skip_bad_rows)
    with pytest.raises(DataError, match=AMBIGUOUS):
        raw.encode(Build(chunk_bytes=200, workers=workers), x=Number())


def test_a_point_and_a_comma_on_both_sides_of_an_interruption(far_apart, monkeypatch):
    convert, calls, build = Number.finish, [], Build(chunk_bytes=200, workers=1)

    def interrupt_once(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return convert(*arguments)

    monkeypatch.setattr(Number, "finish", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        textfeed.read(far_apart).encode(build, x=Number())
    with pytest.raises(DataError, match=AMBIGUOUS):
        textfeed.read(far_apart).encode(build, x=Number())


def test_a_point_and_a_comma_in_lists_of_different_chunks():
    raw = textfeed.read([{"x": ["2,5"]}] + [{"x": ["7", "8"]}] * 500 + [{"x": ["9", "1.234"]}])
    with pytest.raises(DataError, match=r"row 501, column 'x': '1\.234' may have"):
        raw.encode(Build(chunk_bytes=200), x=Number())


@given(
    st.lists(
        st.sampled_from(["1.234", "1,234", "0,125", "1.234,567", ",5", "1.234.567", "2.5", "7"]), max_size=4
    )
)
def test_cells_far_apart_are_refused_or_read_as_they_are_side_by_side(cells):
    def read(gap):
        raw = textfeed.read([{"x": each} for cell in [*cells, "7"] for each in [cell, *["7"] * gap]])
        with contextlib.suppress(DataError):
            return raw.encode(Build(chunk_bytes=200, cache=False), x=Number("float64"))["x"][:: gap + 1]

    assert read(100) in (None, read(0))


def test_each_column_has_its_own_decimal_mark():
    number = Number("float64")
    assert textfeed.read([{"x": "2,5", "y": "1.234"}]).encode(x=number, y=number)[0] == {"x": 2.5, "y": 1.234}


def test_labels_in_other_unicode_forms():
    def names(labels, **options):
        raw = textfeed.read([{"label": label} for label in labels])
        return raw.encode(label=textfeed.Label(**options)).features["label"].names

    assert names(["caf\u00e9", "cafe\u0301"]) == ["caf\u00e9"]
    assert names(["ｐｏｓ", "pos"], case="merge") == ["pos"]
    with pytest.raises(DataError, match="case="):
        names(["ｐｏｓ", "pos"])
    with pytest.raises(DataError, match="case="):
        names(["ｐｏｓ"], names=["neg", "pos"])
    assert encode(["０１", "１.０", "1", "－１"], Label(case="merge", unlabelled=-1))["y"] == [1, 1, 1, -1]
