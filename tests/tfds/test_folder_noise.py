"""Whatever the JSON of a prepared folder holds, it gives rows or one of textfeed's errors."""

import copy
import json
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import tfds


def feature(kind, name, **content):
    return {"pythonClassName": f"never.imported.{name}", kind: content}


def tensor(dtype, *sizes):
    return feature("tensor", "Tensor", dtype=dtype, shape={"dimensions": list(sizes)}, encoding="none")


def sequence(of):
    return feature("sequence", "Sequence", feature=of, length="-1")


TEXT = feature("text", "Text")
FEATURES = {
    "text": TEXT,
    "label": feature("classLabel", "ClassLabel", numClasses="2"),
    "flag": feature("tensor", "Scalar", dtype="bool"),
    "grid": tensor("float32", "-1", "2"),
    "lines": sequence(sequence(tensor("int32"))),
    "pair": feature("translation", "Translation", languages=["de", "en"]),
    "spans": sequence(feature("featuresDict", "FeaturesDict", features={"word": TEXT})),
}
SOUND = {
    "features.json": feature("featuresDict", "FeaturesDict", features=FEATURES),
    "dataset_info.json": {
        "name": "all",
        "version": "1.0.0",
        "configName": "c",
        "configDescription": "Plain.",
        "description": "Each kind.",
        "citation": "None.",
        "fileFormat": "tfrecord",
        "downloadSize": "10",
        "location": {"urls": ["a"]},
        "redistributionInfo": {"license": "MIT"},
        "supervisedKeys": {
            "tuple": {"items": [{"featureKey": "text"}, {"dict": {"dict": {"y": {"featureKey": "label"}}}}]}
        },
        "splits": [
            {
                "name": "train",
                "shardLengths": ["2"],
                "numBytes": "9",
                "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}",
            }
        ],
    },
}
RECORDS = {
    "text": ["a", "b"],
    "label": [1, 0],
    "flag": [1, 0],
    "grid": [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0]],
    "lines/ragged_flat_values": [[1, 2, 3], [4]],
    "lines/ragged_row_lengths_0": [[2, 1], [1]],
    "pair/de": ["ja", "nein"],
    "pair/en": ["yes", "no"],
    "spans/word": [["x"], ["y", "z"]],
}


def nested(depth):
    return sequence(nested(depth - 1)) if depth else TEXT


def paths_in(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in paths_in(node[key]))


GONE = object()
CHILDREN = [{}, {"\ud800": TEXT}, {"y" * 300: FEATURES["label"]}]
ODD = [
    GONE, None, True, 0, 1, -1, 2.5, 10**12, 10**400, float("inf"), float("nan"), [], {}, [[]], [None],
    "", "0", "3", "-2", "1000000000000", "9" * 30, "x" * 300, "\0", "\ud800", "../x", "all", "text", "[",
    "{}", "uint64", "int8", "float16", "float64", "string", "bytes", "complex64", "M8", "V999999999", "(,",
    ["1"] * 2000, ["3", "-1"], "{DATASET}" * 2000, nested(3), nested(40), nested(200), *FEATURES.values(),
    {"tuple": {"items": []}}, {"featureKey": "text"}, {"input": [], "output": 1}, {"dict": {"dict": {}}},
    *(feature("featuresDict", "FeaturesDict", features=each) for each in CHILDREN),
]  # fmt: skip
VALUES = st.sampled_from(ODD) | st.recursive(
    st.integers() | st.text(max_size=5), lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
PATHS = list(paths_in(SOUND))


@pytest.fixture
def folder(tmp_path):
    textfeed.write_tfrecord(pa.table(RECORDS), tmp_path / "all-train.tfrecord")
    return tmp_path


def use(folder, changes):
    files = copy.deepcopy(SOUND)
    for (*steps, last), value in sorted(changes, key=lambda change: (-len(change[0]), -len(str(change[0])))):
        node = files
        for step in steps:
            node = node[step]
        if value is not GONE:
            node[last] = value
        elif isinstance(node, dict):
            node.pop(last, None)
    for name in SOUND:
        (folder / name).write_text(json.dumps(files.get(name)))
    builder = tfds.builder_from_directory(folder)
    assert repr(builder.info) and builder.info.labels is not None
    data = builder.as_dataset("train")
    return list(data), list(data.padded_batch(2)), list(builder.as_dataset(as_supervised=True)["train"])


def survives(folder, changes):
    tracemalloc.start()
    try:
        use(folder, changes)
    except textfeed.TextfeedError:
        pass
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 300 << 20


def test_the_sound_folder(folder):
    [first, _], [batch], pairs = use(folder, [])
    assert json.loads(json.dumps(first, default=lambda each: each.tolist())) == {
        "text": "a",
        "label": 1,
        "flag": True,
        "grid": [[1, 2], [3, 4]],
        "lines": [[1, 2], [3]],
        "pair": {"de": "ja", "en": "yes"},
        "spans": {"word": ["x"]},
    }
    assert batch["grid"].shape == (2, 2, 2) and pairs == [("a", {"y": 1}), ("b", {"y": 0})]


def test_any_change_gives_rows_or_an_error(folder):
    use(folder, [])  # Imports and kernels do not count as memory.

    @settings(max_examples=100)
    @given(st.lists(st.tuples(st.sampled_from(PATHS), VALUES), min_size=1, max_size=2))
    def check(changes):
        survives(folder, changes)

    check()


TEXT_AT = ("features.json", "featuresDict", "features", "text")
SPLIT_AT = ("dataset_info.json", "splits", 0)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (TEXT_AT, nested(200), "nested deeper"),
        (TEXT_AT, tensor("int8", *["1"] * 2000), "nested deeper"),
        (TEXT_AT, tensor("int8", "1", "9" * 30), "no axis"),
        (TEXT_AT, tensor("V999999999"), "of the type"),
        (TEXT_AT, feature("featuresDict", "FeaturesDict"), "an empty dict"),
        (TEXT_AT[:-1], {"\ud800": TEXT}, r"features\.json is damaged"),
        ((*SPLIT_AT, "shardLengths"), ["3", "-1"], "no count"),
        ((*SPLIT_AT, "shardLengths"), [float("inf")], r"dataset_info\.json is damaged"),
        ((*SPLIT_AT, "shardLengths"), ["2", "2"], "the same name"),
        ((*SPLIT_AT, "filepathTemplate"), "x" * 300, "lacks the shard"),
        (("dataset_info.json", "supervisedKeys"), {"tuple": {"items": []}}, "is empty"),
    ],
)
def test_refusals(folder, path, value, message):
    with pytest.raises(textfeed.TextfeedError, match=message):
        use(folder, [(path, value)])


def test_more_classes_than_could_be_named_are_plain_numbers(folder):
    rows, _, _ = use(folder, [((*TEXT_AT[:-1], "label", "classLabel", "numClasses"), 10**12)])
    assert [row["label"] for row in rows] == [1, 0]
