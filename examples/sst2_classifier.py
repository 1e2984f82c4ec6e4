"""A bag-of-embeddings sentiment classifier in PyTorch, on GLUE's SST-2.

python examples/sst2_classifier.py path/to/glue/SST-2
"""

import argparse
from pathlib import Path

import torch
from torch import nn

import textfeed


class Classifier(nn.Module):
    def __init__(self, words: textfeed.Text, classes: int, width: int = 32) -> None:
        super().__init__()
        self.embed = nn.EmbeddingBag(words.vocab_size, width, padding_idx=words.pad_value)
        self.decide = nn.Linear(width, classes)
        nn.init.normal_(self.embed.weight, std=0.01)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.decide(self.embed(ids))


def main(folder: Path) -> None:
    words = textfeed.Text("basic_english", min_freq=2)
    train = textfeed.read(folder / "train.tsv").encode(sentence=words, label=textfeed.Label())
    dev = textfeed.read(folder / "dev.tsv").encode(**train.features)
    for name, data in {"train": train, "dev": dev}.items():
        print(f"{name}: {len(data):,} rows, {'from the cache' if data.report.hit else 'tokenized now'}")

    torch.manual_seed(0)
    model = Classifier(words, len(train.features["label"].names))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    train_batches = textfeed.Loader(train, batch_size=128, shuffle=True, bucket=True, to="torch")
    dev_batches = textfeed.Loader(dev, batch_size=256, to="torch")

    for epoch in range(3):
        for batch in train_batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["sentence"]), batch["label"]).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum((model(batch["sentence"]).argmax(1) == batch["label"]).sum() for batch in dev_batches)
        print(f"epoch {epoch}: dev accuracy {right / len(dev):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a sentiment classifier on SST-2.")
    parser.add_argument("folder", type=Path, help="holds train.tsv and dev.tsv")
    main(parser.parse_args().folder)
