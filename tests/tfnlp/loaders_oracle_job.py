"""Runs TF-NLP's loaders and ours on records that TF-NLP wrote, and saves what each gave as JSON."""

# ruff: noqa: E402
import importlib
import json
import random
import re
import sys
from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from unittest import mock

# TF-NLP imports these for Hub modules and for some metrics. Tagging's scores become counts of right tags.
libraries = mock.Mock()
for score in ("f1", "precision", "recall", "accuracy"):
    getattr(libraries.metrics, f"{score}_score").side_effect = lambda wanted, found: sum(
        map(str.__eq__, chain(*wanted), chain(*found))
    )
sys.modules.update(dict.fromkeys(["tensorflow_hub", "sklearn", "seqeval", "sacrebleu"], libraries))
sys.modules["official.nlp.metrics.bleu"] = mock.Mock()

import sentencepiece
import tasks_oracle_job
import tensorflow as tf
from absl import flags
from official.core import exp_factory
from official.modeling import hyperparams, optimization
from official.nlp.configs import finetuning_experiments, pretraining_experiments  # noqa: F401
from official.nlp.data import classifier_data_lib, create_pretraining_data, squad_lib, tagging_data_lib
from official.nlp.tools import tokenization

import textfeed
import textfeed.tfnlp.tokenization
from textfeed.training.experiments import EXPERIMENTS

PACKAGES = {"theirs": ("official.core", "official.nlp.data"), "ours": ("textfeed.tfnlp", "textfeed.tfnlp")}
shared = Path(sys.argv[1])
flags.FLAGS(["job"])
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sample = shared / "bert" / "sample_text.txt"
lines = [line for line in sample.read_text("utf-8").splitlines() if line]
words = Counter(re.findall("[a-z]+", sample.read_text("utf-8").lower()))
letters = "abcdefghijklmnopqrstuvwxyz"
vocab = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", *letters, *(f"##{each}" for each in letters)]
Path("vocab.txt").write_text("\n".join(dict.fromkeys([*vocab, *dict(words.most_common(300))])) + "\n")
tokenizer = tokenization.FullTokenizer("vocab.txt")


def write_records():
    instances = create_pretraining_data.create_training_instances(
        [str(sample)], tokenizer, lambda text: text, 64, 2, 0.5, 0.15, 8, random.Random(0)
    )
    for name, is_v2 in (("v1", False), ("v2", True)):
        create_pretraining_data.write_instance_to_example_files(
            instances, tokenizer, 64, 8, [name], is_v2, is_v2
        )
    for name, labels, kind in (("classes", [0, 1], None), ("scores", None, float)):
        examples = [
            classifier_data_lib.InputExample(
                at, line, lines[at - 1], at % 2 if labels else at / 4, example_id=at
            )
            for at, line in enumerate(lines)
        ]
        classifier_data_lib.file_based_convert_examples_to_features(
            examples, labels, 64, tokenizer, name, kind
        )
    examples = [
        tagging_data_lib.InputExample(
            at, words=line.split(), label_ids=[len(each) % 3 for each in line.split()]
        )
        for at, line in enumerate(lines)
    ]
    tagging_data_lib.write_example_to_file(examples, tokenizer, 32, "tags")
    questions = [
        squad_lib.SquadExample(str(at), lines[at - 1], line.split(), line.split()[1], 1, 1)
        for at, line in enumerate(lines)
    ]
    for name, is_training in (("questions", True), ("unanswered", False)):
        writer = squad_lib.FeatureWriter(name, is_training)
        squad_lib.convert_examples_to_features(
            questions, tokenizer, 48, 16, 12, is_training,
            lambda feature, is_padding=False, writer=writer: writer.process_feature(feature), batch_size=1,
        )  # fmt: skip
        writer.close()
    with tf.io.TFRecordWriter("texts") as writer:
        for at, line in enumerate(lines):
            example = tf.train.Example()
            for key, text in (("text", line + "\n" + lines[at - 2]), ("other", lines[at - 1])):
                example.features.feature[key].bytes_list.value.append(text.encode())
            example.features.feature["label"].int64_list.value.append(at % 3)
            writer.write(example.SerializeToString())


def described(dataset):
    specs = tf.nest.map_structure(lambda spec: f"{spec.dtype.name}{spec.shape}", dataset.element_spec)
    listed = partial(tf.nest.map_structure, lambda array: array.tolist())
    return {"specs": specs, "batches": list(map(listed, dataset.take(60).as_numpy_iterator()))}


PRETRAIN = ("pretrain_dataloader", "BertPretrainDataConfig")
SENTENCES = ("sentence_prediction_dataloader", "SentencePredictionDataConfig")
QUESTIONS = ("question_answering_dataloader", "QADataConfig")
SIZES = {"seq_length": 64, "max_predictions_per_seq": 8}
IN_ORDER = {"is_training": True, "shuffle_buffer_size": 1, "drop_remainder": True}
CASES = {
    "v1": (*PRETRAIN, {"input_path": "v1", **SIZES}),
    "repeated": (*PRETRAIN, {"input_path": "v1", "use_next_sentence_label": False, **SIZES, **IN_ORDER}),
    "v2": (
        *PRETRAIN,
        {"input_path": "v2", "use_v2_feature_names": True, "file_type": "tfrecord_compressed", **SIZES},
    ),
    "classes": (
        *SENTENCES,
        {
            "input_path": "classes",
            "seq_length": 64,
            "include_example_id": True,
            "label_name": ("label_ids", "y"),
        },
    ),
    "scores": (*SENTENCES, {"input_path": "scores", "seq_length": 64, "label_type": "float"}),
    "tags": (
        "tagging_dataloader",
        "TaggingDataConfig",
        {"input_path": "tags", "seq_length": 32, "include_sentence_id": True},
    ),
    "questions": (*QUESTIONS, {"input_path": "questions", "seq_length": 48, **IN_ORDER}),
    "xlnet": (*QUESTIONS, {"input_path": "questions", "seq_length": 48, "xlnet_format": True, **IN_ORDER}),
    "unanswered": (*QUESTIONS, {"input_path": "unanswered", "seq_length": 48}),
    "texts": (
        SENTENCES[0],
        "SentencePredictionTextDataConfig",
        {
            "input_path": "texts",
            "text_fields": ["text", "other"],
            "vocab_file": "vocab.txt",
            "seq_length": 72,
        },
    ),
    "dynamic": (
        "pretrain_dynamic_dataloader",
        PRETRAIN[1],
        {
            "input_path": "v1",
            "seq_bucket_lengths": (32, 48, 64),
            "deterministic": True,
            "drop_remainder": True,
        },
    ),
    "pretrain_text": (
        "pretrain_text_dataloader",
        "BertPretrainTextDataConfig",
        {"input_path": "texts", "vocab_file_path": "vocab.txt", "drop_remainder": True, **SIZES},
    ),
}


@tf.autograph.experimental.do_not_convert  # The loaders need no rewriting, which takes half of this job.
def loaded(package, module, config, options, context=None):
    config = getattr(importlib.import_module(f"{package}.{module}"), config)
    config = config(**{"global_batch_size": 4, "is_training": False, "drop_remainder": False} | options)
    return importlib.import_module(f"{package}.data_loader_factory").get_data_loader(config).load(context)


def bucketed(package):
    """The rows and the width of each evaluation batch, for random lengths, buckets and sizes."""
    rng, found = random.Random(0), []
    cases = [([60, 60, 100, 100, 60, 60], (64, 128), 2, 1)]
    for replicas in [1] * 6 + [2] * 2:
        buckets = (*sorted(rng.sample(range(1, 12), rng.randrange(4))), 12)
        cases.append((rng.choices(range(1, 13), k=rng.randint(40, 70)), buckets, rng.randint(1, 4), replicas))
    for number, (lengths, buckets, rows, replicas) in enumerate(cases):
        masked = {"masked_lm_positions": [0], "masked_lm_ids": [1], "masked_lm_weights": [1.0]}
        records = [
            dict.fromkeys(["input_ids", "input_mask", "segment_ids"], [row] * length + [0] * (row % 3))
            | masked
            for row, length in enumerate(lengths, 1)
        ]
        textfeed.write_tfrecord(textfeed.read(records), path := f"lengths/{number}")
        options = CASES["dynamic"][2] | {"input_path": path, "seq_bucket_lengths": buckets}
        options |= {"global_batch_size": rows * replicas, "use_next_sentence_label": False}
        context = tf.distribute.InputContext(1, 0, replicas) if number % 2 or replicas > 1 else None
        ids = [each["input_word_ids"] for each in loaded(package, *CASES["dynamic"][:2], options, context)]
        found.append([replicas, [[each.numpy()[:, 0].tolist(), each.shape[1]] for each in ids]])
    return found


def tokenized(module):
    """What a `tokenization` module makes of real and of odd texts."""
    rng, odd = (
        random.Random(0),
        [*"aB ,1\t\0\x1c\xa0\u2028\u200b\ufffd\ue000éΣİ中ﬁ#", "the", "[MASK]", "x" * 200],
    )
    texts = [*lines, *("".join(rng.choices(odd, k=rng.randrange(9))) for _ in range(500))]
    pieces = module.FullSentencePieceTokenizer("pieces.model")
    wordpieces = [module.FullTokenizer("vocab.txt", lower, splits) for lower in (0, 1) for splits in (0, 1)]
    found = []
    for each in [pieces, *wordpieces]:
        tokens = list(map(each.tokenize, [*texts, "é,".encode()]))
        ids = list(map(each.convert_tokens_to_ids, tokens))
        found += [list(each.vocab.items()), tokens, ids, list(map(each.convert_ids_to_tokens, ids))]
    words = module.WordpieceTokenizer(module.load_vocab("vocab.txt"), "?", 5)
    for text in texts:
        found += [module.BasicTokenizer().tokenize(text), words.tokenize(text)]
        found += [module.encode_ids(pieces.sp_model, module.preprocess_text(text, len(text) % 2, True))]
    return found


def own_program(package):
    """A program for the original, with nothing changed but its imports."""
    config = importlib.import_module(f"{package}.config_definitions").DataConfig(
        input_path={"x": "classes", "y": "classes"}, global_batch_size=4, is_training=False
    )
    features = {"example_id": tf.io.FixedLenFeature([], tf.int64), "input_ids": tf.io.VarLenFeature(tf.int64)}
    reader = importlib.import_module(f"{package}.input_reader").InputReader(
        config,
        dataset_fn=tf.data.TFRecordDataset,
        decoder_fn=lambda record: tf.io.parse_single_example(record, features),
        combine_fn=lambda sources: sources["x"].concatenate(sources["y"]),
        sample_fn=lambda data: data.skip(3),
        parser_fn=lambda row: (row["example_id"], tf.sparse.to_dense(row["input_ids"])),
        filter_fn=lambda number, ids: number % 3 > 0,
        transform_and_batch_fn=lambda data, context: data.batch(5),
        postprocess_fn=lambda number, ids: {"number": number, "ids": ids[:, :6]},
    )
    return reader.read()


def resumed():
    """Ours, as `tf.data` and for two replicas."""
    from textfeed import tfnlp

    loader = tfnlp.get_data_loader(
        tfnlp.pretrain_dataloader.BertPretrainDataConfig(SIZES, input_path="v1", global_batch_size=4)
    )
    first, second = (loader.load(tf.distribute.InputContext(1, 0, 2)) for _ in range(2))
    running = first.as_numpy_iterator()
    for _ in range(6):
        next(running)
    second.load_state_dict(first.state_dict())
    return [
        [next(each)["input_word_ids"].tolist() for _ in range(40)]
        for each in (running, second.as_numpy_iterator())
    ]


def rates(settings):
    config = optimization.OptimizationConfig({"optimizer": {"type": "sgd"}} | settings)
    schedule = optimization.OptimizerFactory(config).build_learning_rate()
    return [float(schedule(step)) for step in range(30)]


write_records()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(lines + ["1, 11, a1,"] * 50),
    model_prefix="pieces",
    vocab_size=300,
    split_by_number=False,
)
results = {"resumed": resumed(), "rates": list(map(rates, json.loads(sys.argv[2])))}
for side, (core, data) in PACKAGES.items():
    results[side] = {name: described(loaded(data, *case)) for name, case in CASES.items()}
    results[side]["own program"] = described(own_program(core))
    results[side]["bucketed"] = bucketed(data)
    results[side]["tokens"] = tokenized(tokenization if side == "theirs" else textfeed.tfnlp.tokenization)
results["tasks"] = tasks_oracle_job.results(lines)  # Last, because it replaces TF-NLP's loaders.
for number, name in enumerate(EXPERIMENTS):
    hyperparams.save_params_dict_to_yaml(exp_factory.get_exp_config(name), f"params-{number}.yaml")
Path("results.json").write_text(json.dumps(results))
