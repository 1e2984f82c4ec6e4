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
from textfeed.tfnlp.create.finetuning import SPLITS, Processor, RecordOptions, write_finetuning_data
from textfeed.tfnlp.tokenization import bert_text

_CLASSIFICATION = glue.TASKS | multilingual.TASKS
_OTHER_TYPES: dict[str, Callable[..., Processor]] = {
    "regression": tfds_params.from_tfds,
    "squad": squad.squad,
    "retrieval": retrieval.retrieval,
    "tagging": tagging.tagging,
}
_GENERAL_FLAGS = [
    choice("fine_tuning_task_type", ["classification", *_OTHER_TYPES], "Choose the kind of task."),
    flag("train_data_output_path", None, "Write the training set to this path or URL.", metavar="PATH"),
    flag("eval_data_output_path", None, "Write the dev set here; for retrieval, a folder.", metavar="PATH"),
    flag("test_data_output_path", None, "Write the test set here; {} is the language.", metavar="PATH"),
    flag("meta_data_file_path", None, "Write sizes and settings as JSON.", metavar="PATH", required=True),
    *SHARED_FLAGS,
    flag("workers", None, "Use this many threads. The default is one for each core.", type=COUNT),
]
_TASK_FLAGS = [
    flag("input_data_dir", None, "Read the task's files here, or else download GLUE.", metavar="FOLDER"),
    choice("classification_task_name", list(_CLASSIFICATION), "Use this classification task."),
    flag("tfds_params", None, "Use a named dataset as the task.", metavar="dataset=NAME,text_key=..."),
    choice("mnli_type", ["matched", "mismatched"], "Use these evaluation and test sets of MNLI."),
    flag("xnli_language", "en", "Take XNLI's training set in this language, or in all."),
    flag("pawsx_language", "en", "Take PAWS-X's training set in this language, or in all."),
    flag("translated_input_data_dir", None, "Read XTREME's translations from here.", metavar="FOLDER"),
    flag("only_use_en_dev", True, "Evaluate XTREME's tasks in English alone."),
    choice("retrieval_task_name", list(retrieval.LANGUAGES), "Use this retrieval task."),
    choice("tagging_task_name", list(tagging.TAGS), "Use this tagging task."),
    flag("tagging_only_use_en_train", True, "Take the tagging task's training set in English alone."),
    flag("squad_data_file", None, "Read SQuAD from this JSON file.", metavar="PATH"),
    flag("translated_squad_data_folder", None, "Also read the SQuAD files in this folder.", metavar="FOLDER"),
    flag("doc_stride", 128, "Start a paragraph's windows this many tokens apart.", type=COUNT),
    flag("max_query_length", 64, "Cut questions to this many tokens.", type=COUNT),
    flag("version_2_with_negative", False, "Allow questions without an answer, as in SQuAD 2.0."),
    flag("xlnet_format", False, "Use XLNet's order: paragraph, question, [CLS]."),
]


def _processor(flags: Mapping[str, Any]) -> Processor:
    """Call the chosen task's function. Its parameters are named after the flags that apply to it."""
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
    text()  # Load the vocabulary now, so that a bad one fails before any download.
    options = RecordOptions(text, flags["max_seq_length"], Build(workers=flags["workers"]))
    written = write_finetuning_data(_processor(flags), options, paths, meta_data_file_path)
    say_table((count_of(count, "record"), path) for path, count in written.items())
