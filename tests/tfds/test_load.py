import gzip
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import catalog, tfds

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def cola(shared_data):
    return lambda **options: tfds.load("glue/cola", manual_dir=shared_data / "glue", **options)


@pytest.fixture
def words(monkeypatch):
    """A small entry with supervised keys and lists."""
    monkeypatch.setattr(catalog.registry, "_registered", {})
    rows = lambda: ({"tokens": ["w"] * (1 + n % 3), "label": n % 2, "n": n} for n in range(10))  # noqa: E731
    features = {"tokens": catalog.Sequence(catalog.String()), "label": catalog.ClassLabel(["a", "b"])}
    entry = catalog.Entry(
        name="words",
        features=features | {"n": catalog.Scalar("int32")},
        supervised_keys=("tokens", "label"),
        splits={"train": catalog.Split(rows, size=10)},
    )
    return catalog.register(entry).name


def ids(dataset, name="idx"):
    return [int(row[name]) for row in dataset]


def test_splits_keep_their_shape(cola):
    assert {name: len(each) for name, each in cola().items()} == {
        "train": 8551,
        "validation": 1043,
        "test": 1063,
    }
    half, both = cola(split=["train[:50%]", {"x": tfds.Split.TEST + "+validation[:7]"}])
    assert (len(half), len(both["x"])) == (4276, 1070)
    assert ids(half.take(3)) == [1680, 1456, 4223]
    assert ids(cola(split=tfds.core.ReadInstruction("train", to=50, unit="%"))) == ids(half)
    assert sum(map(ids, cola(split=tfds.even_splits("train[:50%]", 3))), []) == ids(half)  # noqa: RUF017
    with pytest.raises(ValueError, match="Unknown split 'dev'"):
        cola(split="dev")


def test_the_result_is_a_dataset(cola):
    train, info = cola(split="train[:100]", with_info=True)
    assert isinstance(train, textfeed.Dataset) and train.features == {}
    assert train[1] == list(train)[1] == train[1:][0] and type(train[1]["idx"]) is np.int32
    lowered = train.map(lambda row: row | {"sentence": row["sentence"].lower()})
    encoded = lowered.encode(sentence=textfeed.Text(), label=textfeed.Label(info.features["label"].names))
    dev = cola(split="validation[:10]+test[:10]").encode(**encoded.features)
    batches = list(textfeed.Loader(textfeed.mix([encoded, dev.shuffle()]), batch_size=60))
    assert [len(batch["label"]) for batch in batches] == [60, 60]
    assert cola(split="train[:1]").map(lambda row: {"x": 1})[0] == {"x": 1}


def test_info_gives_the_class_names_to_encode(cola):
    train, info = cola(split="train[:1]", with_info=True)
    train = train.encode(sentence=textfeed.Text(), **info.labels)
    assert train.features["label"].names == ["unacceptable", "acceptable"] and train["label"] == [1]
    assert not info.is_official and "is_official=False" in repr(info)


def test_trying_the_bucket_falls_back_to_preparing(words):
    rows = ids(tfds.load(words, split="train"), "n")
    assert ids(tfds.load(words, split="train", try_gcs=True, **preparing(try_download_gcs=True)), "n") == rows


def test_articles_can_be_shuffled_but_a_stream_cannot(shared_data, tmp_path):
    (folder := tmp_path / "20231101.en").mkdir()
    titles = list("abcdefghijkl")
    pq.write_table(pa.table({"title": titles, "text": titles}), folder / "train-00000-of-00001.parquet")
    articles = tfds.load("wikipedia/20231101.en", split="train", shuffle_files=True, manual_dir=tmp_path)
    assert articles["title"] != titles and sorted(articles["title"]) == titles
    with pytest.raises(textfeed.UsageError, match="rows matters"):
        tfds.load("ptb", split="test", shuffle_files=True, manual_dir=shared_data / "ptb")


def test_progress_bars_can_be_switched_off(words, monkeypatch):
    builds, prepare = [], catalog.prepare
    monkeypatch.setattr(catalog, "prepare", lambda *a, **k: builds.append(k["build"]) or prepare(*a, **k))
    for switch in (tfds.disable_progress_bar, tfds.enable_progress_bar):
        switch()
        tfds.load(words)
    assert [build.progress for build in builds] == [False, None]


def test_info_tells_the_size_of_the_download_beforehand():
    assert tfds.builder("glue/cola").info.download_size == 376971


def test_info(cola):
    _, info = cola(split="train", with_info=True)
    assert (info.full_name, info.version.major, info.splits.total_num_examples) == (
        "glue/cola/2.0.0",
        2,
        10657,
    )
    assert info.splits["train[:10%]"].num_examples == 855 and "dev" not in info.splits
    assert info.features["label"].str2int("acceptable") == 1 and info.features["idx"].dtype is np.int32
    for part in ("num_examples=8551", "num_classes=2", "gluebenchmark", "license='The", "Bowman", "KiB"):
        assert part in str(info)
    assert tfds.builder("glue", config="cola", version="2.*.*").info.splits["test"].num_examples == 1063


def test_batches_and_pairs(words):
    tokens, labels = next(iter(tfds.load(words, split="train", as_supervised=True, batch_size=10)))
    assert tokens.shape == (10, 3) and (tokens == "").sum() == 11 and labels.dtype == np.int64
    assert [len(batch["n"]) for batch in tfds.load(words, split="train", batch_size=4)] == [4, 4, 2]
    whole = tfds.as_numpy(tfds.load(words, batch_size=-1))["train"]
    assert sorted(whole["n"]) == list(range(10)) and whole["n"].dtype == np.int32
    pairs = tfds.load(words, split="train", as_dataset_kwargs={"as_supervised": True})
    encoded = pairs.encode(tokens=textfeed.Text())
    assert encoded.columns == ["tokens", "label"] and isinstance(encoded[0], tuple)
    assert tfds.data_source(words)["train"][0]["n"] == whole["n"][0]


def test_read_config_and_decoders(words):
    def load(shuffle_files=False, **config):
        return tfds.load(
            words, split="train", shuffle_files=shuffle_files, read_config=tfds.ReadConfig(**config)
        )

    plain, shuffled = ids(load(), "n"), load(True, shuffle_seed=1)
    first = ids(shuffled, "n")
    assert sorted(first) == sorted(plain) and first not in (plain, ids(shuffled, "n"), ids(load(True), "n"))
    assert ids(load(repeat_filenames=True).take(20), "n") == plain * 2
    context = SimpleNamespace(num_input_pipelines=3, input_pipeline_id=1)
    assert ids(load(input_context=context), "n") == plain[4:7]
    only = tfds.decode.PartialDecoding({"n": True, "label": False}, {"n": tfds.decode.SkipDecoding()})
    assert tfds.load(words, split="train", decoders=only)[0] == {"n": plain[0]}


def test_builder_and_data_dir(words, tmp_path, monkeypatch):
    builder = tfds.builder(words, data_dir=tmp_path / "data")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(max_examples_per_split=6, num_shards=2)
    )
    assert (
        builder.info.splits["train"].shard_lengths == [3, 3] and len(builder.as_dataset("train[1shard]")) == 3
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "other"))
    assert len(tfds.load(words)["train"]) == 10
    assert any((tmp_path / "data").rglob("*.json")) and any((tmp_path / "other").rglob("*.json"))
    assert {"glue", words} <= set(tfds.list_builders())


def preparing(**config):
    return {"download_and_prepare_kwargs": {"download_config": tfds.download.DownloadConfig(**config)}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_dataset_kwargs": {"size": 1}}, "as_dataset_kwargs= takes split, batch_size.*not 'size'"),
        ({"download_and_prepare_kwargs": {"manual_dir": "x"}}, "takes download_dir, .*not 'manual_dir'"),
        ({"file_format": "tfrecord"}, "file_format"),
        ({"read_config": {"shuffle_seed": 1}}, "takes textfeed's ReadConfig"),
        (
            {"download_and_prepare_kwargs": {"download_config": {"num_shards": 1}}},
            "textfeed's DownloadConfig",
        ),
        ({"batch_size": 0}, "batch_size"),
        ({"builder_kwargs": {"size": 1}}, "takes data_dir="),
        ({"builder_kwargs": {"version": "9.0.0"}}, "no version 9.0.0"),
        ({"data_dir": "a", "builder_kwargs": {"data_dir": "b"}}, "given twice"),
        ({"download_and_prepare_kwargs": {"download_dir": "x"}}, "download_dir"),
        (preparing(register_checksums=True), "register_checksums"),
        (preparing(download_mode="update_dataset_info"), "download_mode"),
        ({"decoders": {"n": len}}, "use `map`"),
        ({"decoders": {"other": tfds.decode.SkipDecoding()}}, "not among the features"),
        (
            {"decoders": tfds.decode.PartialDecoding({"n"}), "as_supervised": True},
            "needs the feature 'tokens'",
        ),
        ({"read_config": tfds.ReadConfig(add_tfds_id=True)}, "add_tfds_id"),
        ({"read_config": tfds.ReadConfig(interleave_cycle_length=0)}, "interleave_cycle_length"),
        ({"read_config": tfds.ReadConfig(experimental_interleave_sort_fn=sorted)}, "list the shards"),
        ({"read_config": tfds.ReadConfig(options=object())}, "use textfeed.tensorflow_datasets"),
        ({"to": "torch"}, "to="),
    ],
)
def test_refusals(words, options, message):
    with pytest.raises(textfeed.UsageError, match=message):
        tfds.load(words, **options)


def test_a_sum_is_interleaved_unless_it_is_read_at_random(cola, shared_data):
    first, second = ids(cola(split="train[10%:20%]")), ids(cola(split="validation"))
    both = "train[10%:20%]+validation"
    assert ids(cola(split=both))[:48] == first[:16] + second[:16] + first[16:32]
    assert ids(cola(split=both, read_config=tfds.ReadConfig(interleave_cycle_length=1))) == first + second
    tuned = tfds.ReadConfig().replace(interleave_cycle_length=tfds.AUTOTUNE)
    assert ids(cola(split=both, read_config=tuned)) == ids(cola(split=both))
    assert ids(tfds.data_source("glue/cola", split=both, manual_dir=shared_data / "glue")) == first + second


def test_a_stream_is_not_interleaved(shared_data):
    def lines(split, **config):
        options = {"manual_dir": shared_data / "ptb", "read_config": tfds.ReadConfig(**config)}
        return list(tfds.load("ptb", split=split, **options))

    assert lines("test[:40]+test[40:80]") == lines("test[:80]")
    with pytest.raises(textfeed.UsageError, match="rows matters"):
        lines("test", interleave_cycle_length=2)


def test_instructions_and_the_parts_of_jax_processes(words, monkeypatch):
    instruction = tfds.core.ReadInstruction.from_spec("train[20%:]")
    assert (instruction.split_name, instruction.from_, instruction.to) == ("train", 20, None)
    assert instruction == tfds.core.ReadInstruction("train", 20, unit="%")
    whole = ids(tfds.load(words, split="train"), "n")
    summed = tfds.core.ReadInstruction.from_spec("train[:1] + train[1:2]") + instruction
    assert ids(tfds.load(words, split=summed), "n") == whole
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(process_index=lambda: 1, process_count=lambda: 3))
    assert ids(tfds.load(words, split=tfds.split_for_jax_process("train")), "n") == whole[4:7]
    last = tfds.split_for_jax_process("train", process_index=3, process_count=4, drop_remainder=True)
    assert ids(tfds.load(words, split=last), "n") == whole[6:8]
    with pytest.raises(textfeed.UsageError, match="process_index=3"):
        tfds.split_for_jax_process("train", process_index=3)


@pytest.mark.parametrize("front", [tfds, textfeed.tensorflow_datasets])
def test_only_a_prefix_leads_to_the_hub(front, monkeypatch):
    asked = []
    monkeypatch.setattr(
        catalog.registry, "_on_hub", lambda name, _: asked.append(name) or catalog.resolve("trec")
    )
    for name in ("foo/bar", "foo/bar:1.0.0", "some-one/data@main", "foo:1.0.0/bar"):
        for find in (front.load, front.builder, front.data_source):
            with pytest.raises(catalog.UnknownDatasetError, match=f"write 'huggingface:{name}'"):
                find(name)
    assert not asked
    front.builder("huggingface:foo/bar")
    assert asked == ["foo/bar"]


def test_both_spellings_have_the_same_names():
    assert set(tfds.__all__) - set(textfeed.tensorflow_datasets.__all__) == {"AUTOTUNE", "TextLineDataset"}


def test_a_builder_lists_its_configs():
    builder = tfds.builder("glue/cola")
    assert builder.info.config_description == builder.builder_configs["cola"].description != ""
    assert builder.BUILDER_CONFIGS[1].name == "sst2"


def test_subwords_are_learned_once_for_the_same_reviews(tmp_path, monkeypatch):
    def load(review, config="subwords8k"):
        (folder := tmp_path / "aclImdb/train/pos").mkdir(parents=True, exist_ok=True)
        (folder / "0_9.txt").write_text(review)
        data, info = tfds.load(f"imdb_reviews/{config}", split="train", manual_dir=tmp_path, with_info=True)
        assert info.features["text"].ints2str(data[0]["text"]) == review
        assert info.features["text"].str2ints(review) == data[0]["text"].tolist()
        return len(data[0]["text"])

    assert tfds.builder("imdb_reviews/subwords8k").info.features["text"].encoder is None
    assert load("fine " * 8 + "film", "bytes") == 44
    assert load("fine " * 8 + "film") == load("splendid " * 8 + "film") == 9
    monkeypatch.delattr(tfds.deprecated.text.SubwordTextEncoder, "build_from_corpus")
    assert load("fine " * 8 + "film") == 9


def test_what_cola_lacks(cola):
    with pytest.raises(ValueError, match="no supervised keys"):
        cola(split="train", as_supervised=True)
    with pytest.raises(catalog.NotDownloadedError):
        tfds.load("glue/cola", split="train", download=False)


def test_text_lines(tmp_path):
    (tmp_path / "a.csv").write_bytes("\ufeffone, two\r\n\nthree".encode())
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"four\n"))
    assert list(tfds.TextLineDataset([tmp_path / "a.csv", tmp_path / "b.gz"])) == [
        "one, two",
        "",
        "three",
        "four",
    ]
    assert list(tfds.TextLineDataset(tmp_path / "b.gz", "GZIP")) == ["four"]
    with pytest.raises(textfeed.UsageError, match="compression_type"):
        tfds.TextLineDataset(tmp_path / "a.csv", "GZIP")
    assert tfds.features.text.Tokenizer is tfds.deprecated.text.Tokenizer


def run(example, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / example, *arguments], text=True)


def test_the_cola_tour(shared_data):
    output = run("cola_tour.py", shared_data / "glue")
    for line in (
        "train: 8,551 rows",
        "train[:50%]: 4,276",
        "1680 acceptable It is",
        "268 batches",
        "721 of the",
    ):
        assert line in output


def test_the_iliad_example(shared_data):
    lines = run(
        "iliad_lines.py", *(shared_data / "iliad" / name for name in ("derby.txt", "butler.txt"))
    ).splitlines()
    assert lines[0].startswith("30,014 lines")
    assert lines[1].strip("'\" ").startswith("Of Peleus") and lines[3].startswith("Of Peleus son")
    assert lines[4].startswith("test: 79 batches") and lines[5].endswith("labels [0, 1]")


def test_a_translation_keeps_its_languages_once_loaded(tmp_path):
    for language in ("de", "en"):
        (tmp_path / f"train.{language}").write_text("one line\n")
    _, info = tfds.load("multi30k", split="train", manual_dir=tmp_path, with_info=True)
    assert info.features.languages == ["de", "en"]
    assert repr(info.features) == repr(tfds.builder("multi30k").info.features)
