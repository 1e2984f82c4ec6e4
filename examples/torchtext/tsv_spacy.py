"""A convolutional classifier on SST-2's `train.tsv` and `dev.tsv`, with spaCy and a fixed length."""

import spacy
import torch
from torch import nn

from textfeed.torchtext import data

torch.manual_seed(0)
nlp = spacy.blank("en")


def tokenizer(text):
    return [token.text for token in nlp.tokenizer(text)]


TEXT = data.Field(tokenize=tokenizer, lower=True, fix_length=30)
LABEL = data.Field(sequential=False, use_vocab=False)
train, dev = data.TabularDataset.splits(
    path=".", train="train.tsv", validation="dev.tsv", format="tsv", skip_header=True,
    fields=[("Text", TEXT), ("Label", LABEL)],
)  # fmt: skip
TEXT.build_vocab(train, min_freq=2)
train_iter, dev_iter = data.Iterator.splits((train, dev), batch_size=128, sort_key=lambda x: len(x.Text))
print(f"data: {len(train)} rows, {len(TEXT.vocab)} words, {next(iter(dev_iter)).Text[:, 0].tolist()}")

embed = nn.Embedding(len(TEXT.vocab), 16)
nn.init.normal_(embed.weight, std=0.1)
model = nn.Sequential(
    nn.Conv1d(16, 16, 3), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(16, 2)
)
optimizer = torch.optim.Adam([*embed.parameters(), *model.parameters()], 0.01)


def scores(batch):
    return model(embed(batch.Text).permute(1, 2, 0))


for _ in range(2):
    for batch in train_iter:
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores(batch), batch.Label).backward()
        optimizer.step()
    right = sum((scores(batch).argmax(1) == batch.Label).sum().item() for batch in dev_iter)
    print(f"error: {1 - right / len(dev):.3f}")
