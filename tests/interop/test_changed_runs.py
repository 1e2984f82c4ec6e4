"""Trainers that resume with another accumulation, or with other settings."""

import itertools

import pytest

from textfeed import Loader, UsageError, mix, tasks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(params=["transformers", "lightning"])
def train(request, tmp_path):
    """Trains up to a step, or from the last checkpoint on. Returns the tokens of each update."""
    torch, library = pytest.importorskip("torch"), pytest.importorskip(request.param)
    base = torch.nn.Module if request.param == "transformers" else library.LightningModule

    class Model(base):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def forward(self, input_ids, **_):
            self.seen.append((self.update(), input_ids[input_ids >= 10].tolist()))
            return {"loss": self.weight.square().sum()}

        def training_step(self, batch, _):
            return self(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def run(loader, accumulation, steps, resume=False):
        model = Model()
        if request.param == "transformers":
            from textfeed.interop.transformers import Trainer

            args = library.TrainingArguments(
                tmp_path, use_cpu=True, max_steps=steps, gradient_accumulation_steps=accumulation
            )
            trainer = Trainer(model, args, train_dataset=loader)
            trainer._takes_borders, model.update = True, lambda: trainer.state.global_step
            trainer.train(resume_from_checkpoint=resume)
        else:
            saving = library.pytorch.callbacks.ModelCheckpoint(
                tmp_path, "last", every_n_train_steps=1, enable_version_counter=False
            )
            trainer = library.Trainer(
                accelerator="cpu", max_steps=steps, accumulate_grad_batches=accumulation, logger=False,
                callbacks=[saving], enable_progress_bar=False, enable_model_summary=False,
            )  # fmt: skip
            model.update = lambda: trainer.global_step
            trainer.fit(model, loader, ckpt_path=tmp_path / "last.ckpt" if resume else None)
        updates = itertools.groupby(model.seen, lambda each: each[0])
        return [[token for _, tokens in batches for token in tokens] for _, batches in updates]

    return run


def packed(data, size, length=8, **options):
    return Loader(data, size, shuffle=True, task=tasks.CausalLM("text", length), to="torch", **options)


@pytest.mark.parametrize("sizes", [(4, 2, 4), (2, 4, 1)])
def test_batch_size_is_traded_for_accumulation(make, train, small_windows, sizes):
    data = make([3, 9, 20] * 14, end="</s>")
    updates = []
    for at, size in enumerate(sizes):
        updates += train(packed(data, size), 8 // size, [3, 5, 11][at], resume=at > 0)
    expected = []
    for loader in [packed(data, sizes[0])] * 2:
        batches = [batch["input_ids"][batch["input_ids"] >= 10].tolist() for batch in loader]
        count = 8 // sizes[0]
        expected += [list(itertools.chain(*batches[at : at + count])) for at in range(0, len(batches), count)]
    assert updates == expected[:11]


def test_other_changes_are_taken_when_asked_for(make, train):
    data = make([3, 9, 20] * 14, end="</s>")
    first = train(packed(data, 4), 1, 3)
    mixed = mix({"old": data, "new": make([5] * 20, first=900, end="</s>")}, [1, 1], exhausted="continue")
    with pytest.raises(UsageError, match="continue_from"):
        train(packed(mixed, 3, 12), 1, 17, resume=True)
    rest = train(packed(mixed, 3, 12, allow_changes=True), 1, 20, resume=True)
    assert len(rest) == 17
    assert sorted([*itertools.chain(*first, *rest)][:548]) == [*range(10, 458), *range(900, 1000)]


def test_a_change_between_epochs_begins_the_next_pass(make, train):
    data = make([3, 9, 20] * 14, end="</s>")
    steps = len(packed(data, 4))
    train(packed(data, 4), 1, steps)
    rest = train(packed(data, 3, 12, allow_changes=True), 1, steps + 14, resume=True)
    assert sorted(itertools.chain(*rest)) == list(range(10, 458))


def test_a_new_run_starts_where_its_loader_stands(make, train):
    data = make([3, 9, 20] * 14, end="</s>")
    first, second = packed(data, 4), packed(data, 3, 12)
    first.skip(5)
    second.continue_from(first.state_dict())
    expected = [batch["input_ids"][batch["input_ids"] >= 10].tolist() for batch in second.at_epoch(0)]
    assert train(second, 1, len(expected) + 2)[: len(expected)] == expected
