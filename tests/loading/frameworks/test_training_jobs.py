"""Real jobs of one and two processes."""

import contextlib
import os
import signal
import sys
import time

import pytest

from textfeed import Loader, UsageError
from textfeed.tasks import CausalLM

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="the jobs need POSIX")]


@pytest.fixture(scope="module", autouse=True)
def libraries():
    for library in ("torch", "transformers", "accelerate"):
        pytest.importorskip(library)


def test_a_killed_job_resumes_in_one_process_on_the_same_loss_curve(job):
    job.run("plain_loop.py", 2, "whole")
    with job.start("plain_loop.py", 2, "killed") as launcher:
        try:
            while min(len(job.read(f"killed-{rank}")) for rank in range(2)) < 11:
                assert launcher.poll() is None
                time.sleep(0.1)
            for rank in range(2):
                with contextlib.suppress(ProcessLookupError):  # The launcher ends the second itself.
                    os.kill(job.read(f"killed-{rank}")[0]["pid"], signal.SIGKILL)
            assert launcher.wait(timeout=600) != 0
        finally:
            launcher.terminate()
    job.run("plain_loop.py", 1, "resumed")

    whole, killed, resumed = (
        [step["loss"] for step in job.read(f"{name}-0")] for name in ("whole", "killed", "resumed")
    )
    assert {step["rank"] for step in job.read("whole-1")} == {1}
    assert len(whole) > 15 and whole[-1] < whole[0]
    assert killed[:9] + resumed == pytest.approx(whole, rel=1e-5)


def test_accelerate_takes_the_loader_as_it_is(job):
    job.run("accelerate_loop.py", 2, "accelerate")
    ranks = [job.read(f"accelerate-{rank}") for rank in range(2)]
    assert sorted(row for whole, _, _ in ranks for step in whole["rows"] for row in step) == list(range(41))
    for whole, resumed, wrapped in ranks:
        assert resumed == {key: values[3:] for key, values in whole.items()}
        assert "without a DataLoader" in wrapped["refused"]


def test_the_stock_trainer_is_refused(documents, tmp_path):
    import torch
    import transformers

    loader = Loader(documents, 4, to="torch")
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True)
    trainer = transformers.Trainer(
        torch.nn.Linear(1, 1), arguments, train_dataset=loader, eval_dataset=loader
    )
    for start in (trainer.train, trainer.evaluate):
        with pytest.raises(UsageError, match=r"textfeed\.interop\.transformers\.Trainer"):
            start()


@pytest.mark.parametrize(
    ("of_loader", "of_trainer", "of_arguments", "message"),
    [
        ({"to": "numpy"}, {}, {}, 'to="torch"'),
        ({"rank": 0, "world_size": 2}, {}, {}, "2 rank"),
        ({}, {"data_collator": list}, {}, "data_collator"),
        ({}, {}, {"batch_eval_metrics": True}, "batch_eval_metrics"),
    ],
)
def test_what_the_trainer_cannot_honour_is_refused(
    documents, tmp_path, of_loader, of_trainer, of_arguments, message
):
    import torch
    import transformers

    from textfeed.interop.transformers import Trainer

    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, **of_arguments)
    with pytest.raises(UsageError, match=message):
        Trainer(torch.nn.Linear(1, 1), arguments, **of_trainer).evaluate(
            Loader(documents, 4, **{"to": "torch"} | of_loader)
        )


@pytest.fixture(scope="module")
def runs(job):
    """The reports of each run: those of two ranks, and that of one process."""
    job.run("trainer_runs.py", 2, "two", "two/checkpoint-2")
    job.run(
        "trainer_runs.py", 1, "one", *(f"two/{path.name}" for path in job.folder.glob("two/checkpoint-*"))
    )
    return [{run["run"]: run for run in job.read(name)} for name in ("two-0", "two-1", "one-0")]


def test_trainer_sees_each_row_once_an_epoch_on_any_ranks(runs):
    first, second, alone = (each["whole"] for each in runs)
    assert sorted(first["rows"] + second["rows"]) == sorted(alone["rows"]) == sorted([*range(41)] * 2)
    assert first["losses"] == pytest.approx(alone["losses"], rel=1e-4)


def test_trainer_runs_epochs_of_different_lengths_to_their_ends(runs):
    first, second, alone = (each["uneven"] for each in runs)
    assert sorted(first["rows"] + second["rows"]) == sorted(alone["rows"]) == sorted([*range(41)] * 4)


def test_trainer_resumes_from_every_checkpoint_on_other_ranks(runs):
    first, _, alone = runs
    whole = alone["whole"]
    assert len(whole["losses"]) >= 6
    for step in range(1, len(whole["losses"]) + 1):
        resumed = alone[f"two/checkpoint-{step}"]
        assert resumed["losses"] == pytest.approx(whole["losses"], rel=1e-4)
        assert resumed["eval_loss"] == pytest.approx(whole["eval_loss"], rel=1e-4)
        assert resumed["steps"] <= whole["steps"] - step
        assert resumed["rows"] == whole["rows"][len(whole["rows"]) - len(resumed["rows"]) :]
    assert first["two/checkpoint-2"]["losses"] == first["whole"]["losses"]


def test_trainer_evaluates_each_token_once(runs, job, documents):
    import transformers

    last = len(runs[0]["whole"]["losses"])
    model = transformers.GPT2LMHeadModel.from_pretrained(job.folder / "two" / f"checkpoint-{last}")
    rows = list(Loader(documents, 1, task=CausalLM("text", 16, packing=None), to="torch"))
    loss = sum(model(**row).loss.item() * row.loss_tokens for row in rows) / sum(
        row.loss_tokens for row in rows
    )
    assert [each["whole"]["eval_loss"] for each in runs] == pytest.approx([loss] * 3, rel=1e-5)


def test_trainer_leaves_out_filler_and_predicts_in_the_datasets_order(runs, documents):
    for run in (each["classifier"] for each in runs):
        assert run["labels"] == [documents[row]["label"] for row in range(41)]
        assert run["test_rows"] == 41
        assert run["test_loss"] == pytest.approx(run["test_error"], rel=1e-5)
        assert len(run["losses"]) == 14
        assert run["losses"] == pytest.approx(runs[2]["classifier"]["losses"], rel=1e-4)
