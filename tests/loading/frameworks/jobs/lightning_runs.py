"""Training with Lightning. As a script: six epochs on two processes, and again from a checkpoint."""

import json
import sys
from pathlib import Path

import lightning
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import textfeed


class Model(lightning.LightningModule):
    """It notes what it is given, looks at a batch now and then, and saves wherever Lightning can."""

    def __init__(self, train, dev, save_to):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.loaders, self.save_to = (train, dev), save_to
        self.steps, self.validated, self.checkpoints = [], [], []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def training_step(self, batch, _):
        if isinstance(batch, list):  # From several loaders, of which the last is the shortest.
            batch = batch[-1]
        self.steps.append([self.current_epoch, batch["name"]])
        return (self.weight - batch["label"][batch.real].sum()).square().sum()

    def validation_step(self, batch, _):
        if not self.trainer.sanity_checking:
            self.validated.append(batch["name"])

    def save(self, moment):
        if self.save_to and not self.trainer.sanity_checking:
            if isinstance(self.loaders[0], textfeed.Loader) and self.global_rank == 0:
                next(iter(self.loaders[0]))
            path = Path(self.save_to, f"{moment}-{self.current_epoch}-{len(self.steps)}.ckpt")
            self.trainer.save_checkpoint(path)
            self.checkpoints.append((path, len(self.steps)))

    def on_train_batch_end(self, *_):
        self.save("step")

    def on_validation_end(self):
        self.save("validation")

    def on_train_epoch_end(self):
        self.save("epoch")


def wrapped(loader, workers):
    if workers == "stateful":
        return StatefulDataLoader(loader, batch_size=None, num_workers=2)
    return torch.utils.data.DataLoader(loader, batch_size=None, num_workers=workers)


def fit(train, dev, epochs, *, save_to=None, resume=None, **options):
    model = Model(train, dev, save_to)
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=epochs, logger=False, enable_checkpointing=False,
        enable_progress_bar=False, enable_model_summary=False, **options,
    )  # fmt: skip
    trainer.fit(model, train, dev, ckpt_path=resume)
    return model


if __name__ == "__main__":
    data, folder = textfeed.open(sys.argv[1]), Path(sys.argv[2])

    def run(**options):
        loader = textfeed.Loader(data, max_tokens=60, shuffle=True, to="torch")
        return fit(loader, None, 6, devices=2, strategy="ddp", **options)

    whole = run(save_to=folder)
    resumed = run(resume=next(path for path, _ in whole.checkpoints if path.name.startswith("epoch-1")))
    lines = (json.dumps(each.steps) + "\n" for each in (whole, resumed))
    (folder / f"lightning-{whole.global_rank}.jsonl").write_text("".join(lines))
