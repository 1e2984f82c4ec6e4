"""Runs TF-NLP's two scripts, its tokenizers and its loaders, as `orders.json` in this folder asks."""

import importlib
import json
import random
import sys
from pathlib import Path
from unittest import mock

# TF-NLP imports this for Hub modules, which do not run here.
sys.modules["tensorflow_hub"] = mock.Mock()

import tensorflow as tf  # noqa: E402
from absl import flags  # noqa: E402
from official.nlp.data import classifier_data_lib, data_loader_factory  # noqa: E402
from official.nlp.tools import tokenization  # noqa: E402

orders = json.loads(Path("orders.json").read_text())


def mrpc(name, split, try_gcs):
    """In place of TFDS, from which the script downloads GLUE."""
    path = Path(orders["mrpc"], f"{split.replace('validation', 'dev')}.tsv")
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]
    columns = {"sentence1": [row[3] for row in rows], "sentence2": [row[4] for row in rows]}
    numbers = {"label": [int(row[0]) for row in rows], "idx": list(range(len(rows)))}
    return tf.data.Dataset.from_tensor_slices(columns | numbers)


def run(name, command_lines):
    """The two scripts define the same flags, so each takes its own away afterwards."""
    script = importlib.import_module(f"official.nlp.data.{name}")
    for arguments in command_lines:
        random.seed(0)  # The sizes of n-grams come from this generator.
        flags.FLAGS.unparse_flags()
        script.main(flags.FLAGS([name, *arguments]))
    flags.FLAGS.remove_flag_values([each.name for each in flags.FLAGS.get_flags_for_module(script)])


def ids(file, lower):
    if file.endswith(".model"):
        tokenizer = tokenization.FullSentencePieceTokenizer(file)
        texts = [tokenization.preprocess_text(text, lower=lower) for text in orders["texts"]]
    else:
        tokenizer, texts = tokenization.FullTokenizer(file, lower), orders["texts"]
    return [tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text)) for text in texts]


@tf.autograph.experimental.do_not_convert  # The loaders need no rewriting, which is slow.
def loaded(module, config, settings):
    """The sum of each feature over all records."""
    kind = getattr(importlib.import_module(f"official.nlp.data.{module}"), config)
    params = kind(**{"is_training": False} | settings, global_batch_size=256, drop_remainder=False)
    sums = {}
    for batch in data_loader_factory.get_data_loader(params).load().as_numpy_iterator():
        for part in batch if isinstance(batch, tuple) else [batch]:
            for key, values in (part if isinstance(part, dict) else {"label_ids": part}).items():
                sums[key] = sums.get(key, 0) + int(values.sum(dtype="int64"))
    return sums


flags.mark_flag_as_required = mock.Mock()  # One run's requirement would bind the next.
run("create_pretraining_data", orders["pretraining"])
with mock.patch.object(classifier_data_lib.tfds, "load", mrpc):
    run("create_finetuning_data", orders["finetuning"])
answers = {"ids": [ids(*each) for each in orders["tokenizers"]]}
answers["loaded"] = {name: loaded(*each) for name, each in orders["loaders"].items()}
Path("answers.json").write_text(json.dumps(answers))
