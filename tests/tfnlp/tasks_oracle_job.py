"""TF-NLP's tasks through `train_lib`: on its loaders, and then on ours. `loaders_oracle_job.py` runs it."""

import importlib
import json
from pathlib import Path
from unittest import mock

import tensorflow as tf
import tf_keras
from official.core import config_definitions, task_factory, train_lib
from official.nlp.data import (
    pretrain_dataloader,
    question_answering_dataloader,
    sentence_prediction_dataloader,
    tagging_dataloader,
)
from official.nlp.tasks import masked_lm, question_answering, sentence_prediction, tagging

BERT = {
    "vocab_size": 400,
    "hidden_size": 8,
    "num_layers": 1,
    "num_attention_heads": 1,
    "intermediate_size": 8,
}
MODEL = {"encoder": {"bert": BERT}}
NEXT_SENTENCE = {"inner_dim": 8, "num_classes": 2, "name": "next_sentence"}
OPTIMIZER = {
    "optimizer": {"type": "sgd"},
    "learning_rate": {"type": "constant", "constant": {"learning_rate": 0.1}},
}


def task_configs(lines):
    def both(kind, **options):
        train = kind(global_batch_size=4, shuffle_buffer_size=1, **options)
        return {"train_data": train, "validation_data": train.replace(is_training=False)}

    def changed(config, **changes):
        config.override(changes | {"model": MODEL | changes.get("model", {})})
        return config

    data = both(
        pretrain_dataloader.BertPretrainDataConfig, input_path="v1", seq_length=64, max_predictions_per_seq=8
    )
    yield "masked_lm", changed(masked_lm.MaskedLMConfig(**data), model={"cls_heads": [NEXT_SENTENCE]})
    data = both(
        sentence_prediction_dataloader.SentencePredictionDataConfig, input_path="classes", seq_length=64
    )
    yield "sentences", changed(sentence_prediction.SentencePredictionConfig(**data), model={"num_classes": 2})
    data = both(tagging_dataloader.TaggingDataConfig, input_path="tags", seq_length=32)
    yield (
        "tagging",
        changed(tagging.TaggingConfig(**data), class_names=list("abc")),
    )
    answers = [{"text": "a", "answer_start": 0}]
    paragraphs = [
        {"context": line, "qas": [{"id": str(at), "question": "what", "answers": answers}]}
        for at, line in enumerate(lines[:6])
    ]
    Path("dev.json").write_text(json.dumps({"version": "1.1", "data": [{"paragraphs": paragraphs}]}))
    data = both(
        question_answering_dataloader.QADataConfig,
        input_path="questions", seq_length=48, query_length=12, doc_stride=16, vocab_file="vocab.txt",
    )  # fmt: skip
    data["validation_data"].input_path = "dev.json"
    yield "questions", changed(question_answering.QuestionAnsweringConfig(**data))


def trained(strategy, task_config, folder, steps, mode="train_and_post_eval", traced=False):
    """The metrics of the evaluation, and the sum of each weight's squares. Tracing takes seconds."""
    params = config_definitions.ExperimentConfig(task=task_config)
    loop = {"train_steps": steps, "steps_per_loop": 2, "summary_interval": 2, "validation_steps": 2}
    loop |= dict.fromkeys(["train_tf_function", "train_tf_while_loop", "eval_tf_function"], traced)
    params.trainer.override(loop | {"optimizer_config": OPTIMIZER})
    Path(folder).mkdir(exist_ok=True)
    with strategy.scope():
        task = task_factory.get_task(params.task, logging_dir=folder)
    model, logs = train_lib.run_experiment(
        strategy, task, mode, params, folder, save_summary=False, run_post_eval=mode != "train"
    )
    logs.pop("steps_per_second", None)
    weights = [float((each.numpy() ** 2).sum()) for each in model.trainable_weights]
    is_ours = hasattr(task.build_inputs(params.task.train_data), "state_dict")
    return {"metrics": {key: float(each) for key, each in logs.items()}, "weights": weights, "ours": is_ours}


# Some heads have dropout that no config turns off, and initializers that keep a seed from their first use.
@mock.patch.object(tf_keras.layers.Dropout, "call", lambda self, inputs, training=None: inputs)
@mock.patch("tf_keras.src.backend.RandomGenerator.make_seed_for_stateless_op", lambda self: [0, 0])
def results(lines):
    mirrored, alone = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), tf.distribute.get_strategy()
    found = {"theirs": {}, "ours": {}}
    for side in found:
        if side == "ours":
            importlib.import_module("textfeed.tfnlp.registry_imports")
        for name, config in task_configs(lines):
            strategy = mirrored if name == "sentences" else alone
            found[side][name] = trained(strategy, config, f"{side}-{name}", 4)
    sentences = dict(task_configs(lines))["sentences"]
    trained(mirrored, sentences, "stopped", 2, "train")
    return found | {"restarted": trained(mirrored, sentences, "stopped", 4, "train", traced=True)}
