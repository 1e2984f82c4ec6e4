"""Files, overrides and the run's folder. Nothing here needs PyTorch."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from textfeed._base.files import place_of
from textfeed.cli import main
from textfeed.errors import UsageError
from textfeed.tfnlp import DataConfig
from textfeed.training import metrics
from textfeed.training.model_dir import ModelDir
from textfeed.training.overrides import as_yaml, parse_configuration

pytest.importorskip("yaml")
EXPERIMENT = "bert/pretraining"


def test_later_settings_win(tmp_path):
    first, second, third = (tmp_path / name for name in "abc")
    first.write_text(
        "trainer: {train_steps: 1, max_to_keep: 1, steps_per_loop: 1}\n"
        "task: {model: {cls_heads: [{dropout_rate: 0.5}]}}"
    )
    second.write_text("trainer:\n  train_steps: 2\n  max_to_keep: 2\n")
    config = parse_configuration(EXPERIMENT, [str(first), str(second)], ["trainer.train_steps=3e3"])
    assert (config.trainer.steps_per_loop, config.trainer.max_to_keep, config.trainer.train_steps) == (
        1,
        2,
        3000,
    )
    assert [(head.name, head.dropout_rate) for head in config.task.model.cls_heads] == [
        ("next_sentence", 0.5)
    ]
    third.write_text(as_yaml(config))
    assert parse_configuration(EXPERIMENT, [], [str(third)]) == config


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a", "a"),
        ("gs://bucket/a*", "gs://bucket/a*"),
        ("*.tfrecord", "*.tfrecord"),
        ("a*,b*", "a*,b*"),
        ("'a,b=c'", "a,b=c"),
        ('"a, b"', "a, b"),
        ("[a,b]", ["a", "b"]),
        ("{x: a, y: b}", {"x": "a", "y": "b"}),
        ("[0-9]*", "[0-9]*"),
        ("data/lang=en/*", "data/lang=en/*"),
        ("None", "None"),
        ("", ""),
    ],
)
def test_values_in_an_override(text, expected):
    for form in (
        ",task.train_data.input_path={},trainer.loss_upper_bound=1e-4",
        "trainer.loss_upper_bound=1e-4, task.train_data.input_path={},",
    ):
        config = parse_configuration(EXPERIMENT, [], [form.format(text)])
        assert (config.task.train_data.input_path, config.trainer.loss_upper_bound) == (expected, 1e-4)


def test_a_users_dataclass_extends_a_config():
    @dataclasses.dataclass
    class Mine(DataConfig):
        buckets: tuple[int, ...] = (8,)
        fields: list[str] = None
        folder: Path | None = None
        parser: Callable = len

    config = Mine(input_path=(Path("a"), "b"), buckets=[8, 16], folder=Path("c"), parser=str)
    config.check()
    for changes, message in [
        ({"buckets": [8, "16"]}, "data.buckets: .* integer, not '16'"),
        ({"seed": True}, "data.seed: .* integer, not True"),
        ({"mix_weights": {"a": "1"}}, "data.mix_weights: .* number, not '1'"),
    ]:
        with pytest.raises(UsageError, match=message):
            config.replace(**changes).check("data.")


def test_an_override_in_json():
    assert (
        parse_configuration(EXPERIMENT, [], ['{"trainer": {"train_steps": 7}}', ""]).trainer.train_steps == 7
    )


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (
            "--params_override=trainer.train_step=1",
            "trainer.train_step is not a known key; did you mean train_steps?",
        ),
        ("--params_override=trainer.train_steps=many", "train_steps: Input should be a valid integer"),
        ("--params_override=task.name=a,task.model.cls_heads[0].name=b", "cls_heads[0] is not a known key"),
        ("--params_override=task.model.encoder.bert.dropout_rate=2", "less than 1, not 2"),
        ("--params_override=task.model.encoder.bert.hidden_size=0", "greater than 0, not 0"),
        ("--params_override=trainer.optimizer_config.optimizer.adamw.beta_1=1", "less than 1, not 1"),
        ("--params_override=trainer.max_to_keep=0", "trainer.max_to_keep: Input should be greater than 0"),
        ("--params_override=trainer=1", "trainer: Input should be an instance of TrainerConfig"),
        ("--params_override=task.model.encoder.type=albert", "'albert' is not among those supported"),
        ("--params_override=task.model.encoder.bert.norm_first=true", "norm_first: True is not supported"),
        (
            "--params_override=trainer.optimizer_config.ema.average_decay=0.9",
            "ema: {'average_decay': 0.9} is not",
        ),
        ("--params_override=runtime.distribution_strategy=parameter_server", "not 'parameter_server'"),
        ("--config_file=missing.yaml", "missing.yaml does not exist"),
        ("--config_file=code.yaml", "code.yaml, line 2: could not determine a constructor"),
        ("--experiment=bert/squad", "'bert/sentence_prediction'"),
        ("--mode=continuous_train_and_eval", "train_and_eval"),
        ("--gin_params=a=1", "--gin_params"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(flag, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code.yaml").write_text("task:\n  name: !!python/object/apply:os.getcwd []\n")
    assert main(["train", f"--experiment={EXPERIMENT}", "--mode=train", "--model_dir=run", flag])
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize("scheme", ["", "memory://", pytest.param("s3", marks=pytest.mark.slow)])
def test_only_whole_checkpoints_count_and_stay(scheme, tmp_path, request):
    folder = ModelDir(
        place_of(request.getfixturevalue("s3") if scheme == "s3" else f"{scheme}{tmp_path}/run")
    )
    assert folder.latest() == 0
    folder.checkpoint(99).write("model.safetensors", "cut short")
    for step in (5, 10, 15):
        with folder.saving(step, {"step": step}, keep=2) as local:
            (local / "weights").write_text(str(step))
        assert folder.latest() == step == folder.checkpoint(step).state()["step"]
    assert [step for step in (5, 10, 15, 99) if folder.checkpoint(step).names()] == [10, 15]
    with folder.checkpoint(10).fetched("weights") as local:
        assert (local / "weights").read_text() == "10"


@pytest.mark.slow
def test_metrics():
    stats = pytest.importorskip("scipy.stats")
    outputs, labels = np.array([[0, 3.0], [0, 2], [0, 1], [0, -1], [0, -2]]), np.array([1, 0, 1, 1, 0])
    assert metrics.f1(outputs, labels) == pytest.approx(2 / 3)
    assert metrics.matthews_corrcoef(outputs, labels) == pytest.approx(1 / 6)
    assert metrics.average_precision(outputs, labels) == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)
    both = (each(outputs[:, 1], labels)[0] for each in (stats.pearsonr, stats.spearmanr))
    assert metrics.pearson_spearman_corr(outputs[:, 1:], labels) == pytest.approx(sum(both) / 2)
