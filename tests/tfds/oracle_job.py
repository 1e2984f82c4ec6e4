"""Real TFDS and TensorFlow at work. They look for Google's storage by themselves, so the test runs this
with a network of loopback alone.

python oracle_job.py SHARED_DATA WORK reads WORK/questions.json and writes WORK/answers.json.
"""

import json
import socket
import sys
from pathlib import Path
from unittest import mock

if [name for _, name in socket.if_nameindex() if name != "lo"]:
    sys.exit("this must run in a network namespace with loopback alone")

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import hashing

import textfeed
import textfeed.tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
SHARED, WORK = map(Path, sys.argv[1:])
DATA_DIR = str(WORK / "data")
QUESTIONS = json.loads((WORK / "questions.json").read_text())


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tf.RaggedTensor):
        return plain(value.to_list())
    if isinstance(value, tf.Tensor):
        return plain(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


def prepare(builder, shards):
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    )
    return builder


def cola():
    with mock.patch.object(tfds.download.DownloadManager, "download_and_extract", lambda *_: SHARED / "glue"):
        builder = prepare(tfds.builder("glue/cola", data_dir=DATA_DIR), shards=3)

    only_idx = tfds.decode.PartialDecoding({"idx"})

    def rows(spec):
        try:
            split = spec if isinstance(spec, str) else tfds.even_splits(spec[0], spec[1])[spec[2]]
            return (
                next(iter(builder.as_dataset(split, decoders=only_idx).batch(10**5)))["idx"].numpy().tolist()
            )
        except (ValueError, NotImplementedError):
            return None

    return {
        "selected": list(map(rows, QUESTIONS["splits"])),
        "validation": plain(list(builder.as_dataset("validation", batch_size=100))),
    }


def kinds(module):
    """A builder with every kind of feature, for either library."""
    features = module.features

    class Kinds(module.core.GeneratorBasedBuilder):
        VERSION = module.core.Version("1.0.0")

        def _info(self):
            described = {
                "text": features.Text(),
                "flag": np.bool_,
                "score": features.Scalar(np.float32),
                "grid": features.Tensor(shape=(None, 2), dtype=np.int32),
                "pair": features.Translation(["de", "en"]),
                "tags": features.Sequence(
                    {"tag": features.ClassLabel(names=["x", "y"]), "word": features.Text()}
                ),
                "nested": features.Sequence(features.Sequence(features.Sequence(np.int64))),
            }
            return module.core.DatasetInfo(
                builder=self, features=features.FeaturesDict(described), supervised_keys=("text", "flag")
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n in range(20):
                example = {
                    "text": f"é{n}",
                    "flag": n % 2 == 0,
                    "score": n / 4,
                    "pair": {"de": "ja", "en": f"{n}"},
                }
                example["grid"] = np.arange(n % 3 * 2, dtype=np.int32).reshape(-1, 2)
                example["tags"] = [{"tag": "xy"[k % 2], "word": f"w{k}"} for k in range(n % 3)]
                example["nested"] = [[[n] * k for k in range(j + 1)] for j in range(1 + n % 3)]
                yield f"key {n}", example

    return Kinds(data_dir=DATA_DIR)


def generated(name, split, *arguments):
    """A builder's own examples, in the order of their hashed keys."""
    builder, hasher = tfds.builder(name, data_dir=DATA_DIR), hashing.Hasher(split)
    pairs = sorted(builder._generate_examples(*arguments), key=lambda pair: hasher.hash_key(pair[0]))
    return plain([builder.info.features.encode_example(example) for _, example in pairs])


def orders():
    reviews = tfds.download.iter_archive(
        SHARED / "imdb/aclImdb_sample.tar.gz", tfds.download.ExtractMethod.TAR_GZ
    )
    return {
        "glue/rte": generated("glue/rte", "validation", SHARED / "glue/RTE/dev.tsv", "dev"),
        "trec": generated("trec", "test", SHARED / "trec/TREC_10.label"),
        "ag_news_subset": generated("ag_news_subset", "test", SHARED / "ag_news/test.csv"),
        "imdb_reviews": generated("imdb_reviews", "train", reviews, "aclImdb/train"),
        "squad/v2.0": generated("squad/v2.0", "validation", SHARED / "squad/dev-v2.0.sample.json"),
    }


def encoders():
    text, answers = tfds.deprecated.text, []
    for number, (options, tokenizer) in enumerate(QUESTIONS["encoders"]):
        encoder = text.TokenTextEncoder(**options, tokenizer=tokenizer and text.Tokenizer(**tokenizer))
        encoder.save_to_file(str(WORK / f"theirs-{number}"))
        from_ours = text.TokenTextEncoder.load_from_file(str(WORK / f"ours-{number}"))
        ids = list(map(encoder.encode, QUESTIONS["texts"]))
        answers.append(
            {"ids": ids, "decoded": list(map(encoder.decode, ids)), "size": encoder.vocab_size}
            | {"from ours": list(map(from_ours.encode, QUESTIONS["texts"]))}
        )
    return answers


def records():
    """Parse the records that textfeed wrote, and write them again."""
    features = {"ids": tf.io.RaggedFeature(tf.int64), "weights": tf.io.RaggedFeature(tf.float32)}
    features["text"] = tf.io.FixedLenFeature([], tf.string)
    serialised = next(iter(tf.data.TFRecordDataset(str(WORK / "ours.tfrecord.gz"), "GZIP").batch(10**5)))
    for name, compression in (("theirs.tfrecord", None), ("theirs.tfrecord.gz", "GZIP")):
        with tf.io.TFRecordWriter(str(WORK / name), compression) as writer:
            for record in serialised.numpy():
                writer.write(tf.train.Example.FromString(record).SerializeToString())
    return plain(tf.io.parse_example(serialised, features))


def chains():
    """The same steps on our chain, and on the `tf.data.Dataset` that it converts to."""

    def steps(dataset):
        pairs = (
            dataset.map(lambda row: (row["tags"], row["grid"]))
            .skip(3)
            .concatenate(dataset.take(2).map(lambda row: (row["tags"], row["grid"])))
        )
        return pairs.repeat(2).padded_batch(5, drop_remainder=True)

    ours = kinds(textfeed.tfds).as_dataset(
        "train", decoders=textfeed.tfds.decode.PartialDecoding({"tags", "grid"})
    )
    ours = ours.filter(lambda row: len(row["grid"]))
    converted = steps(ours).to_tf_dataset()
    return {
        "results": [plain(list(each)) for each in (steps(ours), converted, steps(ours.to_tf_dataset()))],
        "is real": isinstance(converted, tf.data.Dataset),
        "cardinality": int(
            kinds(textfeed.tfds).as_dataset("train", as_supervised=True).to_tf_dataset().cardinality()
        ),
    }


answers = {
    "cola": cola(),
    "orders": orders(),
    "encoders": encoders(),
    "records": records(),
    "chains": chains(),
}
answers["kinds"] = plain(list(prepare(kinds(tfds), shards=2).as_dataset("train")))
answers["kinds by our builder"] = plain(list(kinds(textfeed.tfds).as_dataset("train")))
(WORK / "answers.json").write_text(json.dumps(answers))
