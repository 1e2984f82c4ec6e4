"""Our Trainer with `keep=`, `transform=` and a user's task."""

import numpy as np
import pytest

import textfeed
from textfeed import Label, Loader, Number, Text, tasks

pytestmark = pytest.mark.slow

SMALL = {"vocab_size": 32, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def make(transformers, tmp_path):
    """Makes a Trainer whose `seen` has the batches that reach `compute_loss`."""
    from textfeed.interop.transformers import Trainer

    class Recording(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            self.seen.append(dict(inputs))
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)

    def make(model, loader, **options):
        args = transformers.TrainingArguments(tmp_path, use_cpu=True, num_train_epochs=1, **options)
        trainer = Recording(model, args, train_dataset=loader, eval_dataset=loader)
        trainer.seen = []
        return trainer

    return make


@pytest.fixture
def data():
    rows = [
        {"text": "a b c d"[: 2 * (n % 4) + 1], "other": "e f"[: 2 * (n % 2) + 1]}
        | {"label": n % 2, "weight": n, "id": f"row {n}"}
        for n in range(7)
    ]
    text = Text(end="</s>")
    return textfeed.read(rows).encode(text=text, other=text, label=Label(), weight=Number())


class Choices(tasks.Task):
    def __init__(self, flat=False):
        self.flat = flat

    def collate(self, samples, rng):
        sequences = [ids for pair in zip(samples["text"], samples["other"], strict=True) for ids in pair]
        shape = (2 * len(samples), -1) if self.flat else (len(samples), 2, -1)
        return {
            "input_ids": samples.pad(sequences).reshape(shape),
            "attention_mask": samples.mask(sequences).reshape(shape),
            "labels": samples["label"],
        }


def test_an_untested_version_is_refused(transformers, make, data, monkeypatch):
    monkeypatch.setattr("transformers.__version__", "5.99.0")
    with pytest.raises(ImportError, match=r"Trainer was tested with transformers .* 5\.99\.0"):
        make(None, None)


def test_kept_columns_reach_the_loss_and_the_model_gets_those_that_it_names(torch, make, data):
    class Strict(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.EmbeddingBag(32, 2)

        def forward(self, input_ids, attention_mask, weight, labels=None):
            outputs = {"logits": self.embedding(input_ids) * 0 + weight[:, None]}
            return outputs if labels is None else {"loss": outputs["logits"].mean(), **outputs}

    def loader(label):
        keep = ["id", "weight", "other", "label"]
        return Loader(data, 3, task=tasks.Classify("text", label=label), keep=keep, bucket=True, to="torch")

    trainer = make(Strict(), loader("label"))
    trainer.train()
    assert sorted(name for batch in trainer.seen for name in batch["id"]) == data["id"]
    for label in ("label", None):
        assert trainer.predict(loader(label)).predictions[:, 0].tolist() == list(range(7))


def test_a_transform_resumes_exactly(torch, transformers, make, data, tmp_path):
    def noise(batch, rng):
        return batch | {"input_ids": rng.integers(32, size=batch["input_ids"].shape)}

    def run(checkpoint):
        torch.manual_seed(0)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**SMALL))
        task = tasks.CausalLM("text", 6, packing="best_fit")
        loader = Loader(data, 1, shuffle=True, task=task, transform=noise, keep=["id"], to="torch")
        (trainer := make(model, loader, save_steps=2)).train(checkpoint)
        return [batch["input_ids"].tolist() for batch in trainer.seen], model.lm_head.weight

    (batches, weights), (rest, resumed) = run(None), run(str(tmp_path / "checkpoint-2"))
    assert rest and rest == batches[2:] and torch.equal(weights, resumed)


def test_multiple_choice(torch, transformers, make, data):
    model = transformers.BertForMultipleChoice(transformers.BertConfig(**SMALL, initializer_range=1.0))
    trainer = make(model, Loader(data, 3, bucket=True, task=Choices(), to="torch"))
    assert trainer.train().global_step == 3
    found = trainer.predict(trainer.eval_dataset)
    with torch.no_grad():
        expected = model.eval()(**next(iter(Loader(data, 7, task=Choices(), to="torch"))))
    np.testing.assert_allclose(found.predictions, expected.logits, atol=1e-4)
    assert found.label_ids.tolist() == data["label"]
    assert found.metrics["test_loss"] == pytest.approx(expected.loss.item(), abs=1e-4)


def test_filler_is_cut_only_where_lines_are_rows(torch, make, data):
    def prepared(rows, task, **options):
        """The batch of the second of two ranks, whose last line is filler."""
        trainer = make(torch.nn.Linear(1, 1), Loader(data, 2, task=task, to="torch", **options))
        trainer.get_eval_dataloader()
        (batch,) = Loader(data[rows], 2, task=task, to="torch", rank=1, world_size=2, **options)
        assert batch.real.tolist() == [True, False]
        return batch, trainer._prepare_inputs(batch)

    _, cut = prepared([0, 1, 2], Choices())
    assert cut["input_ids"].shape[:2] == (1, 2) and len(cut["labels"]) == 1
    _, whole = prepared([0, 1, 2], Choices(flat=True))
    assert len(whole["input_ids"]) == 4 and whole["labels"][1] == -100
    packing = tasks.CausalLM("text", 4, packing="best_fit")
    batch, cut = prepared(
        [0] * 6,
        packing,
        keep=["id"],
        transform=lambda batch, rng: {key: batch[key] for key in ("input_ids", "id")},
    )
    assert len(cut["input_ids"]) == 1 and cut["id"] == batch["id"][:2] == ["row 0"] * 2


@pytest.mark.parametrize("change", [lambda lines: np.concatenate([lines, lines]), lambda lines: lines[:1]])
def test_predictions_need_one_entry_for_each_line(transformers, make, data, change):
    def transform(batch, rng):
        return {key: change(lines) for key, lines in batch.items()}

    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SMALL))
    trainer = make(model, Loader(data, 3, task=tasks.Classify("text"), transform=transform, to="torch"))
    assert trainer.evaluate()["eval_loss"] > 0
    with pytest.raises(textfeed.UsageError, match="entries for a batch of 3 lines"):
        trainer.predict(trainer.eval_dataset)
