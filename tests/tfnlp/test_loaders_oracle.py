"""TF-NLP as the oracle. It runs once, in `loaders_oracle_job.py`, cut off from the network."""

import json
import os
from collections import Counter

import pytest

from textfeed.training.experiments import EXPERIMENTS, get_exp_config
from textfeed.training.optimization_config import OptimizationConfig
from textfeed.training.overrides import parse_configuration

pytestmark = pytest.mark.slow

DECAY = {"initial_learning_rate": 0.5, "decay_steps": 20}
SCHEDULES = [
    {
        "learning_rate": {"type": decay, decay: settings},
        "warmup": {"type": warmup, warmup: {"warmup_steps": 5} | more},
    }
    for decay, settings in [
        ("polynomial", DECAY | {"end_learning_rate": 0.1, "power": 2.0}),
        ("polynomial", DECAY | {"end_learning_rate": 0.0, "cycle": True, "offset": 2}),
        ("cosine", DECAY | {"alpha": 0.1}),
        ("exponential", DECAY | {"decay_rate": 0.5, "staircase": True}),
        ("stepwise", {"boundaries": [7, 15], "values": [0.3, 0.2, 0.1]}),
        ("constant", {"learning_rate": 0.2}),
    ]
    for warmup, more in [("linear", {"warmup_learning_rate": 0.01}), ("polynomial", {"power": 2})]
]


@pytest.fixture(scope="module")
def work(run_with_tf_nlp, shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    environment = os.environ | {"TEXTFEED_HOME": str(folder / "home")}
    run_with_tf_nlp("loaders_oracle_job.py", shared_data, json.dumps(SCHEDULES), cwd=folder, env=environment)
    return folder


@pytest.fixture(scope="module")
def results(work):
    return json.loads((work / "results.json").read_text())


@pytest.mark.parametrize(
    "case",
    [
        "v1",
        "repeated",
        "v2",
        "classes",
        "scores",
        "tags",
        "questions",
        "xlnet",
        "unanswered",
        "texts",
        "own program",
    ],
)
def test_the_same_tensors(results, case):
    ours, theirs = results["ours"][case], results["theirs"][case]
    assert len(theirs["batches"]) > 3 and ours["batches"] == theirs["batches"]
    if case != "own program":
        assert ours["specs"] == theirs["specs"]


def test_dynamic_lengths_give_the_same_tensors(results):
    ours, theirs = results["ours"]["dynamic"], results["theirs"]["dynamic"]
    unknown_rows = [
        {key: spec.replace("(4,", "(None,") for key, spec in each["specs"].items()} for each in (ours, theirs)
    ]
    assert unknown_rows[0] == unknown_rows[1]
    assert len({len(batch["input_mask"][0]) for batch in ours["batches"]}) > 1
    assert ours["batches"] == theirs["batches"]


def test_dynamic_lengths_are_evaluated_in_the_originals_order(results):
    ours, theirs = results["ours"]["bucketed"], results["theirs"]["bucketed"]
    assert ours[0][1] == [[[1, 2], 64], [[3, 4], 128], [[5, 6], 64]]
    for (replicas, own), (_, wanted) in zip(ours, theirs, strict=True):
        # The original ends with those batches of a bucket that are too few for all the replicas.
        rest = Counter(width for _, width in wanted[len(own) :])
        assert own == wanted[: len(own)] and all(count < replicas for count in rest.values())


def test_the_same_tokens(results):
    assert results["ours"]["tokens"] == results["theirs"]["tokens"]


@pytest.mark.parametrize("task", ["masked_lm", "sentences", "tagging", "questions"])
def test_the_originals_tasks_learn_the_same_on_our_loaders(results, task):
    ours, theirs = (results["tasks"][side][task] for side in ("ours", "theirs"))
    assert ours["ours"] and not theirs["ours"]
    assert len(ours["metrics"]) > 1 and ours["metrics"] == pytest.approx(theirs["metrics"], rel=1e-5)
    assert ours["weights"] == pytest.approx(theirs["weights"], rel=1e-4, abs=1e-10)


def test_a_restarted_experiment_goes_on_in_the_data(results):
    uninterrupted = results["tasks"]["ours"]["sentences"]["weights"]
    assert results["tasks"]["restarted"]["weights"] == pytest.approx(uninterrupted, rel=1e-4, abs=1e-10)


def test_text_has_the_originals_tensors_but_the_records_label(results):
    ours, theirs = (results[side]["pretrain_text"]["specs"] for side in ("ours", "theirs"))
    assert theirs["next_sentence_labels"] == "bool(4,)"
    assert ours == theirs | {"next_sentence_labels": "int32(4, 1)"}


def test_a_tf_dataset_resumes(results):
    uninterrupted, resumed = results["resumed"]
    assert uninterrupted == resumed and len(resumed[0]) == 2


def test_schedules(results):
    for settings, expected in zip(SCHEDULES, results["rates"], strict=True):
        schedule = OptimizationConfig(settings).schedule(1000)
        assert list(map(schedule, range(30))) == pytest.approx(expected, abs=1e-6), settings


def flattened(tree, prefix=""):
    if not isinstance(tree, dict):
        return {prefix: tree}
    return {
        key: value
        for name, each in tree.items()
        for key, value in flattened(each, name).items()
        for key in [f"{prefix}.{key}"]
    }


@pytest.mark.parametrize(("number", "name"), list(enumerate(EXPERIMENTS)))
def test_the_originals_params_yaml_is_read_and_has_our_defaults(work, number, name):
    theirs = flattened(parse_configuration(name, [str(work / f"params-{number}.yaml")]).as_dict())
    ours = flattened(get_exp_config(name).as_dict())
    differing = {key.rpartition(".")[2] for key in ours if ours[key] != theirs[key]}
    assert differing <= {"name", "enable_xla", "deterministic", "tf_data_service_job_name", "vocab_file_path"}
