"""`textfeed create-finetuning-data`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import click

from textfeed.cli.absl_flags import AbslCommand, choice, flag
from textfeed.cli.bert_flags import COUNT, SHARED_FLAGS, tokenizer_options
from textfeed.cli.failures import refuse
from textfeed.cli.terminal import say_table
from textfeed.errors import count_of
from textfeed.storage.options import Build
from textfeed.tfnlp.create import glue, multilingual, retrieval, squad, tagging, tfds_params
from textfeed.tfnlp.create.finetuning import SPLITS, Recipe, Setting, write_finetuning_data
from textfeed.tfnlp.tokenization import bert_text

_CLASSIFICATION = glue.TASKS | multilingual.TASKS
_OTHER_TYPES: dict[str, Callable[..., Recipe]] = {
    "regression": tfds_params.from_tfds,
    "squad": squad.squad,
    "retrieval": retrieval.retrieval,
    "tagging": tagging.tagging,
}
_GENERAL_FLAGS = [
    choice("fine_tuning_task_type", ["classification", *_OTHER_TYPES], "The kind of task."),
    flag("train_data_output_path", None, "A path or URL.", metavar="PATH"),
    flag("eval_data_output_path", None, "The same. For retrieval, a folder.", metavar="PATH"),
    flag(
        "test_data_output_path",
        None,
        "The same, with {} for the language if there are several.",
        metavar="PATH",
    ),
    flag("meta_data_file_path", None, "Gets the sizes and settings as JSON.", metavar="PATH", required=True),
    *SHARED_FLAGS,
    flag("workers", None, "Threads; by default one for each core. The records stay the same.", type=COUNT),
]
_TASK_FLAGS = [
    flag("input_data_dir", None, "The task's files. Without it, GLUE is downloaded.", metavar="FOLDER"),
    choice("classification_task_name", list(_CLASSIFICATION), "The classification task."),
    flag("tfds_params", None, "A named dataset in place of that.", metavar="dataset=NAME,text_key=..."),
    choice("mnli_type", ["matched", "mismatched"], "MNLI's evaluation and test sets."),
    flag("xnli_language", "en", "The language of XNLI's training set, or all."),
    flag("pawsx_language", "en", "The language of PAWS-X's training set, or all."),
    flag("translated_input_data_dir", None, "XTREME's translations of those two.", metavar="FOLDER"),
    flag("only_use_en_dev", True, "Evaluate XTREME's tasks in English alone."),
    choice("retrieval_task_name", list(retrieval.LANGUAGES), "The retrieval task."),
    choice("tagging_task_name", list(tagging.TAGS), "The tagging task."),
    flag("tagging_only_use_en_train", True, "Train it in English alone."),
    flag("squad_data_file", None, "SQuAD's JSON.", metavar="PATH"),
    flag("translated_squad_data_folder", None, "More such files.", metavar="FOLDER"),
    flag("doc_stride", 128, "How many tokens apart a paragraph's windows begin.", type=COUNT),
    flag("max_query_length", 64, "Longer questions are cut.", type=COUNT),
    flag("version_2_with_negative", False, "Some questions have no answer, as in SQuAD 2.0."),
    flag("xlnet_format", False, "The order paragraph, question, [CLS]."),
]


def _recipe(flags: Mapping[str, Any]) -> Recipe:
    """A task is a function, and the flags that apply to it are its parameters."""
    kind, chosen_by = flags["fine_tuning_task_type"], "fine_tuning_task_type"
    if kind != "classification":
        task = _OTHER_TYPES[kind]
    elif flags["tfds_params"]:
        task, chosen_by = tfds_params.from_tfds, "tfds_params"
    else:
        chosen_by = "classification_task_name"
        task = _CLASSIFICATION[flags[chosen_by]]
    parameters, named = inspect.signature(task).parameters, f"--{chosen_by}={flags[chosen_by]}"
    given = (str(each.name) for each in _TASK_FLAGS if flags[str(each.name)] != "")
    refuse((name for name in given if name not in (*parameters, chosen_by)), f"does not apply to {named}")
    for name, parameter in parameters.items():
        if flags[name] in (None, "") and parameter.default is parameter.empty:
            raise click.UsageError(f"{named} needs --{name}")
    return task(**{name: flags[name] for name in parameters if flags[name] != ""})


@click.command(cls=AbslCommand, params=[*_GENERAL_FLAGS, *_TASK_FLAGS])
def create_finetuning_data(meta_data_file_path: str, **flags: Any) -> None:
    """Write BERT's fine-tuning records, as TF-NLP's script of this name does.

    \b
      textfeed create-finetuning-data --classification_task_name=MRPC \\
        --vocab_file=vocab.txt --train_data_output_path=train.tfrecord \\
        --meta_data_file_path=meta.json
    """
    paths = {split: path for split in SPLITS if (path := flags[f"{split}_data_output_path"])}
    if not paths:
        raise click.UsageError("name an output, such as --train_data_output_path")
    text = functools.cache(functools.partial(bert_text, **tokenizer_options(flags)))
    text()  # A bad vocabulary should not wait for a download.
    setting = Setting(text, flags["max_seq_length"], Build(workers=flags["workers"]))
    written = write_finetuning_data(_recipe(flags), setting, paths, meta_data_file_path)
    say_table((count_of(count, "record"), path) for path, count in written.items())
