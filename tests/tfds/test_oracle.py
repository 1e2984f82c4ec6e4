"""Real TFDS and TensorFlow as the oracle. They run once, in `oracle_job.py`, cut off from the network."""

import importlib.util
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import tfds
from textfeed.tfds.deprecated import text

pytestmark = pytest.mark.slow

LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SIZES = {"train": 8551, "validation": 1043, "test": 1063}
chance = random.Random(0)


def random_term():
    name, unit = chance.choice(list(SIZES)), chance.choice(["", "", "%", "%", "shard"])
    most = {"": SIZES[name], "%": 100, "shard": 3}[unit]
    low, high = sorted(chance.sample(range(most + 1), 2))
    bounds = [bound - most if 0 < bound < most and chance.random() < 0.3 else bound for bound in (low, high)]
    if unit == "%" and 0 <= bounds[0] < high - 1:
        bounds[0] += chance.choice([0, 0.5])
    start, stop = (f"{bound}{unit}" for bound in bounds)
    return chance.choice([f"{name}[{start}:{stop}]", f"{name}[{start}:]", f"{name}[:{stop}]"])


SPLITS = [
    *("+".join(random_term() for _ in range(chance.randint(1, 3))) for _ in range(40)),
    *["all", "test+test", "train[1shard]", "train[:1_000]", "test[:50%]", "train[-0:]"],
    *["dev", "train[:]", "train[3]", "train[:9000]", "train[:101%]", "all[:5]", "train[5:5]", "train[ :5]"],
    *[["train[:10]+test", 3, index] for index in range(3)],
]
WORDS = [
    "the",
    "The",
    "cat",
    "it's",
    "<EOS>",
    "EOS",
    "a-b",
    "naïve",
    "ΟΔΟΣ",
    "οδος",
    "İ",
    "語",
    "5_0",
    ",",
    ". ",
]
TEXTS = [
    "".join(chance.choices([*WORDS, " ", " ", " ", ".", "\t", "x"], k=chance.randrange(20)))
    for _ in range(200)
]
ENCODERS = [
    [
        {
            "vocab_list": WORDS[:-2] if lowercase is False else ["the", "It's", "οδος", "The"],
            "lowercase": lowercase,
            "oov_buckets": buckets,
        },
        tokenizer,
    ]
    for lowercase in (False, True)
    for buckets in (1, 7)
    for tokenizer in (None, {"alphanum_only": False, "reserved_tokens": ["<EOS>", "cat"]})
]
RECORDS = pa.table(
    {
        "ids": [
            [chance.getrandbits(64) - 2**63 >> chance.randrange(64) for _ in range(n % 40)]
            for n in range(200)
        ],
        "text": TEXTS,
        "weights": pa.array([[n / 8] * (n % 3) for n in range(200)], pa.list_(pa.float32())),
    }
)


def encoder_of(options, tokenizer):
    return text.TokenTextEncoder(**options, tokenizer=tokenizer and text.Tokenizer(**tokenizer))


def plain(value):
    return json.loads(json.dumps(value, default=lambda each: each.tolist()))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("oracle")


@pytest.fixture(scope="module")
def answers(work, shared_data):
    if not all(map(importlib.util.find_spec, ("tensorflow", "tensorflow_datasets"))):
        pytest.skip("tensorflow and tensorflow-datasets are not both installed")
    if (
        not shutil.which("unshare")
        or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    ):
        pytest.skip("TFDS may only run with loopback alone, and `unshare` cannot make such a network here")
    (work / "questions.json").write_text(json.dumps({"splits": SPLITS, "texts": TEXTS, "encoders": ENCODERS}))
    for number, arguments in enumerate(ENCODERS):
        encoder_of(*arguments).save_to_file(work / f"ours-{number}")
    textfeed.write_tfrecord(RECORDS, work / "ours.tfrecord.gz")
    command = [*LOOPBACK_ONLY, sys.executable, Path(__file__).with_name("oracle_job.py"), shared_data, work]
    environment = os.environ | {"NO_GCE_CHECK": "true", "TEXTFEED_HOME": str(work / "home")}
    environment["TFDS_DATA_DIR"] = str(work / "data")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((work / "answers.json").read_text())


@pytest.fixture(params=["catalog", "their folder"])
def cola(request, answers, work, shared_data):
    if request.param == "catalog":
        builder = tfds.builder("glue/cola")
        config = tfds.download.DownloadConfig(manual_dir=shared_data / "glue", num_shards=3)
        builder.download_and_prepare(download_config=config)
        return builder
    builder = tfds.builder("glue", data_dir=work / "data")
    assert builder.data_dir == str(work / "data" / "glue" / "cola" / "2.0.0")
    return builder


def test_split_strings_select_the_same_rows(cola, answers):
    for spec, expected in zip(SPLITS, answers["cola"]["selected"], strict=True):
        split = spec if isinstance(spec, str) else tfds.even_splits(spec[0], spec[1])[spec[2]]
        if expected is None:
            with pytest.raises(ValueError, match=r"split|goes beyond|cannot be sliced"):
                cola.as_dataset(split)
        else:
            assert cola.as_dataset(split, batch_size=-1)["idx"].tolist() == expected, spec
    assert answers["cola"]["selected"].count(None) < 15


def test_batches_are_the_same(cola, answers):
    batches = list(cola.as_dataset("validation", batch_size=100))
    assert plain(batches) == answers["cola"]["validation"]
    assert (batches[0]["idx"].dtype, batches[0]["label"].dtype) == (np.int32, np.int64)
    assert cola.info.features["label"].names == ["unacceptable", "acceptable"]


def test_every_kind_of_feature(answers, work):
    folder = tfds.builder_from_directory(work / "data" / "kinds" / "1.0.0")
    assert plain(list(folder.as_dataset("train"))) == answers["kinds"] == answers["kinds by our builder"]
    assert folder.info.features["tags"]["tag"].names == ["x", "y"]
    assert folder.info.supervised_keys == ("text", "flag")


@pytest.mark.parametrize(
    ("name", "split", "file", "given_as"),
    [
        ("glue/rte", "validation", "glue/RTE/dev.tsv", "RTE/dev.tsv"),
        ("trec", "test", "trec/TREC_10.label", "TREC_10.label"),
        ("ag_news_subset", "test", "ag_news/test.csv", "test.csv"),
        ("imdb_reviews", "train", "imdb/aclImdb_sample.tar.gz", "aclImdb_v1.tar.gz"),
        ("squad/v2.0", "validation", "squad/dev-v2.0.sample.json", "dev-v2.0.json"),
    ],
)
def test_other_entries_have_the_same_rows_in_the_same_order(
    answers, shared_data, tmp_path, name, split, file, given_as
):
    (tmp_path / given_as).parent.mkdir(exist_ok=True)
    shutil.copyfile(shared_data / file, tmp_path / given_as)
    assert plain(list(tfds.load(name, split=split, manual_dir=tmp_path))) == answers["orders"][name]


@pytest.mark.parametrize("number", range(len(ENCODERS)))
def test_encoders_give_the_same_ids(answers, work, number):
    theirs, encoder = answers["encoders"][number], encoder_of(*ENCODERS[number])
    from_theirs = text.TokenTextEncoder.load_from_file(work / f"theirs-{number}")
    whole = encoder.encode_dataset(textfeed.read([{"text": each} for each in TEXTS]))
    assert list(map(encoder.encode, TEXTS)) == plain(whole["text"]) == theirs["ids"] == theirs["from ours"]
    assert list(map(from_theirs.encode, TEXTS)) == theirs["ids"]
    assert (list(map(encoder.decode, theirs["ids"])), encoder.vocab_size) == (
        theirs["decoded"],
        theirs["size"],
    )
    assert (work / f"ours-{number}.tokens").read_bytes() == (work / f"theirs-{number}.tokens").read_bytes()


def test_each_reads_the_others_records(answers, work):
    assert answers["records"] == RECORDS.to_pydict()
    for name in ("theirs.tfrecord", "theirs.tfrecord.gz"):
        assert textfeed.read(work / name).to_arrow().equals(RECORDS)


def test_a_chain_does_what_tf_data_does(answers):
    ours, converted, theirs = answers["chains"]["results"]
    assert ours == converted == theirs != []
    assert answers["chains"]["is real"] and answers["chains"]["cardinality"] == 20
