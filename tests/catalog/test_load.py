import inspect
import subprocess
import sys

import pytest

import textfeed
from textfeed import catalog, tfds


@pytest.fixture(autouse=True)
def registered(cola):
    catalog.register(cola)


def test_the_result_is_a_plain_dataset():
    train = textfeed.load("glue/cola", "train[:50%]")
    assert type(train) is textfeed.Dataset and type(train[0]["idx"]) is int
    assert list(train) == list(tfds.load("glue/cola", split="train[:50%]"))
    assert train.encode(label=textfeed.Label()).features["label"].names == ["unacceptable", "acceptable"]
    assert train.map(lambda row: {"n": len(row["sentence"])}).columns == ["sentence", "label", "idx", "n"]
    with pytest.raises(KeyError, match="sentense"):
        train.map(lambda row: {"n": len(row["sentense"])})


def test_splits_keep_their_shape():
    sizes = {name: len(each) for name, each in textfeed.load("glue/cola").items()}
    assert sizes == {"train": 101, "validation": 2, "test": 1}
    both, parts = textfeed.load("cola", split=["test+validation", {"x": catalog.even_splits("train", 2)}])
    assert (len(both), [len(each) for each in parts["x"]]) == (3, [51, 50])


def test_options_reach_the_preparation(server, tmp_path):
    with pytest.raises(catalog.NotDownloadedError):
        textfeed.load("glue/cola", download=False)
    options = {"data_dir": tmp_path / "data", "max_examples_per_split": 6, "num_shards": 2}
    assert len(textfeed.load("glue/cola", "train[1shard]", **options)) == 3
    assert any((tmp_path / "data").rglob("CoLA.zip"))
    textfeed.load("glue/cola", "test", force="download", **options)
    assert server.asked == ["CoLA.zip"] * 2
    textfeed.load("glue/cola", "test", build=textfeed.Build(cache=tmp_path / "cache"))
    assert any((tmp_path / "cache").rglob("CoLA.zip"))
    with pytest.raises(textfeed.UsageError, match="build= takes"):
        textfeed.load("glue/cola", build={"workers": 1})


def test_every_other_argument_of_tfds_points_there():
    others = inspect.signature(tfds.load).parameters.keys() - inspect.signature(textfeed.load).parameters
    assert {"as_supervised", "batch_size", "with_info"} < others
    for name in others:
        with pytest.raises(textfeed.UsageError, match=rf"{name}= is an argument of textfeed\.tfds\.load"):
            textfeed.load("glue/cola", **{name: True})
    with pytest.raises(TypeError, match="splits"):
        textfeed.load("glue/cola", splits="train")


def test_a_name_that_only_tfds_may_know_points_there():
    with pytest.raises(
        catalog.UnknownDatasetError, match=r"(?s)no dataset 'my_builder'.*textfeed\.tfds\.load"
    ):
        textfeed.load("my_builder")


def test_nothing_of_tfds_is_imported(tmp_path):
    (tmp_path / "test.tsv").write_text("index\tsentence\n0\tA test.\n")
    code = (
        "import sys, textfeed\n"
        "assert len(list(textfeed.load('glue/cola', 'test', manual_dir=sys.argv[1]))) == 1\n"
        "assert 'textfeed.tfds' not in sys.modules"
    )
    assert subprocess.call([sys.executable, "-c", code, tmp_path]) == 0


@pytest.mark.parametrize("options", [{}, {"split": "train"}])
def test_a_config_as_the_second_argument_is_pointed_to_the_name(options):
    with pytest.raises(textfeed.UsageError, match="as in 'glue/mrpc'"):
        textfeed.load("glue", "mrpc", download=False, **options)


@pytest.mark.parametrize("name", ["glue/colaa", "snli"])
def test_tfds_is_not_suggested_where_it_would_not_help(name, tmp_path):
    with pytest.raises(textfeed.TextfeedError) as raised:
        textfeed.load(name, data_dir=tmp_path, download=False)
    assert "tfds" not in str(raised.value).replace(str(tmp_path), "")
