"""Parsing and writing `tf.Example` records that hold a text, its ids and a label."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs import nli
from benchmarks.results import Rows, digest

PEER, IN_PLACE = "TensorFlow", "TensorFlow, filling messages in place"
BATCH_SIZE = 1024


def job(corpus: Corpus, writes: bool) -> Job:
    mine, theirs = (write_ours, write_tensorflow) if writes else (parse_ours, parse_tensorflow)
    sides = [
        Side(OURS, mine, setups=[save]),
        Side(PEER, theirs, peer="tensorflow", setups=[save], loopback_only=True),
    ]
    if writes:
        sides.append(dataclasses.replace(sides[1], name=IN_PLACE, options={"in_place": True}))
    targets = [Ratio(PEER, 10, 30), Ratio(IN_PLACE)] if writes else [Ratio(PEER, 2, 4)]
    title = f"{'Write' if writes else 'Parse'} TFRecord examples"
    return Job(title, corpus.file("nli.jsonl"), "examples/s", sides, targets)


def save(run: Run) -> None:
    import textfeed

    raw = textfeed.read(run.file, columns={"ids": nli.TEXTS[0], "label": "label", "text": nli.TEXTS[1]})
    encoded = raw.encode(ids=textfeed.Text(), label=textfeed.Label())
    textfeed.write_tfrecord(encoded, run.kept / "all.tfrecord")
    textfeed.write_tfrecord(encoded[:100], run.kept / "head.tfrecord")


def _table(path: Path) -> Any:
    import textfeed

    return textfeed.read(path).to_arrow()


def _figures(table: Any) -> dict[str, Any]:
    arrays = [*Rows.of_arrow(table["ids"]), table["label"].to_numpy()]
    return {"amount": len(table), "digest": digest(arrays, table["text"].to_pylist())}


def parse_ours(run: Run) -> dict[str, Any]:
    _table(run.kept / "head.tfrecord")
    run.start()
    table = _table(run.kept / "all.tfrecord")
    run.stop()
    return _figures(table)


def parse_tensorflow(run: Run) -> dict[str, Any]:
    import tensorflow as tf

    features = {
        "ids": tf.io.RaggedFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "text": tf.io.FixedLenFeature([], tf.string),
    }

    def parsed(name: str) -> Any:
        records = tf.data.TFRecordDataset(str(run.kept / name)).batch(BATCH_SIZE)
        return records.map(lambda batch: tf.io.parse_example(batch, features), tf.data.AUTOTUNE)

    list(parsed("head.tfrecord"))
    dataset = parsed("all.tfrecord")
    run.start()
    batches = list(dataset)
    run.stop()
    ids, labels, texts = (tf.concat([batch[name] for batch in batches], 0) for name in features)
    arrays = [ids.values.numpy(), ids.row_lengths().numpy(), labels.numpy()]
    return {"amount": len(labels), "digest": digest(arrays, map(bytes.decode, texts.numpy()))}


def write_ours(run: Run) -> dict[str, Any]:
    import textfeed

    table, path = _table(run.kept / "all.tfrecord"), run.scratch / "out.tfrecord"
    textfeed.write_tfrecord(table.slice(0, 100), path)
    run.start()
    textfeed.write_tfrecord(table, path)
    run.stop()
    return _figures(_table(path))


def write_tensorflow(run: Run, in_place: bool = False) -> dict[str, Any]:
    import tensorflow as tf

    def constructed(row: dict[str, Any]) -> Any:
        """As TensorFlow's guide and BERT's scripts do it."""
        feature = {
            "ids": tf.train.Feature(int64_list=tf.train.Int64List(value=row["ids"])),
            "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[row["label"]])),
            "text": tf.train.Feature(bytes_list=tf.train.BytesList(value=[row["text"].encode()])),
        }
        return tf.train.Example(features=tf.train.Features(feature=feature))

    def filled(row: dict[str, Any]) -> Any:
        example = tf.train.Example()
        feature = example.features.feature
        feature["ids"].int64_list.value.extend(row["ids"])
        feature["label"].int64_list.value.append(row["label"])
        feature["text"].bytes_list.value.append(row["text"].encode())
        return example

    rows, path = _table(run.kept / "all.tfrecord").to_pylist(), run.scratch / "out.tfrecord"
    run.start()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for example in map(filled if in_place else constructed, rows):
            writer.write(example.SerializeToString())
    run.stop()
    return _figures(_table(path))


JOBS = {"tfrecord-parse": partial(job, writes=False), "tfrecord-write": partial(job, writes=True)}
