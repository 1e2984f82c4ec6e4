"""`textfeed train`."""

from typing import Any

import click

from textfeed._base.extras import require, require_at_least
from textfeed.cli.absl_flags import AbslCommand, flag
from textfeed.cli.terminal import say
from textfeed.errors import UsageError
from textfeed.training import MODES

_FLAGS = [
    flag("experiment", None, "Run this experiment, such as bert/pretraining.", required=True),
    flag("mode", None, "Train, evaluate, or do both.", required=True, type=click.Choice(MODES)),
    flag(
        "model_dir",
        None,
        "Keep checkpoints and metrics in this folder or URL, and resume from it.",
        required=True,
    ),
    flag(
        "config_file", None, "Read settings from this YAML file. If repeated, later files win.", multiple=True
    ),
    flag(
        "params_override", None, "Override settings with a.b=1,c=[1,2], YAML, JSON or a file.", multiple=True
    ),
    flag("tpu", None, "Train on this machine's TPU, through torch_xla."),
    flag("tf_data_service", None, "Set tf_data_service_address. No service is needed or contacted."),
    flag("tfhub_cache_dir", None, "", hidden=True, expose_value=False),  # No Hub module is ever fetched.
    flag("gin_file", None, "", multiple=True, hidden=True),
    flag("gin_params", None, "", multiple=True, hidden=True),
]


@click.command(cls=AbslCommand, params=_FLAGS)
def train(experiment: str, mode: str, model_dir: str, **flags: Any) -> None:
    """Train or evaluate BERT from TF-NLP's configuration files."""
    from textfeed.training.overrides import parse_configuration  # Not for `textfeed --help`.

    if any(flags["gin_file"] + flags["gin_params"]):
        raise UsageError("--gin_file and --gin_params bind TensorFlow's functions, which do not run here")
    if not model_dir:
        raise UsageError("--model_dir is empty")
    service = {"tf_data_service_address": address} if (address := flags["tf_data_service"]) else {}
    of_flags = {
        "runtime": {"tpu": flags["tpu"]} if flags["tpu"] else {},
        "task": {"train_data": service, "validation_data": service},
    }
    files = [path for path in flags["config_file"] if path]
    config = parse_configuration(experiment, files, [of_flags, *flags["params_override"]])
    require("torch", "textfeed train")
    require_at_least("transformers", (4, 57), "textfeed train")
    require_at_least("accelerate", (1, 1), "textfeed train")
    import accelerate

    from textfeed.training.run import run_experiment

    run_experiment(config, mode, model_dir, say)
    accelerate.PartialState().destroy_process_group()
