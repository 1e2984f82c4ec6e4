"""A bag of GloVe vectors on SNLI. The folders `.data` and `.vector_cache` are torchtext's usual ones."""

import torch
from torch import nn

from textfeed.torchtext import data, datasets

torch.manual_seed(0)
TEXT = data.Field(lower=True, batch_first=True)
LABEL = data.LabelField()
train, dev, test = datasets.SNLI.splits(TEXT, LABEL)
TEXT.build_vocab(train, dev, test, vectors="glove.6B.50d", unk_init=torch.Tensor.normal_)
LABEL.build_vocab(train)
print(f"data: {len(train)} pairs, {tuple(TEXT.vocab.vectors.shape)} vectors, {LABEL.vocab.itos}")
print("data:", vars(train.examples[0]), round(TEXT.vocab.vectors[TEXT.vocab.stoi["the"]].sum().item(), 3))

train_iter, dev_iter = data.BucketIterator.splits(
    (train, dev), batch_sizes=(64, 256), device=torch.device("cpu")
)
embed = nn.EmbeddingBag.from_pretrained(
    TEXT.vocab.vectors, freeze=False, padding_idx=TEXT.vocab.stoi["<pad>"]
)
model = nn.Sequential(nn.Linear(100, 64), nn.ReLU(), nn.Linear(64, len(LABEL.vocab)))
optimizer = torch.optim.Adam([*embed.parameters(), *model.parameters()], 0.01)


def scores(batch):
    return model(torch.cat([embed(batch.premise), embed(batch.hypothesis)], 1))


for _ in range(3):
    for batch in train_iter:
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores(batch), batch.label).backward()
        optimizer.step()
    right = sum((scores(batch).argmax(1) == batch.label).sum().item() for batch in dev_iter)
    print(f"error: {1 - right / len(dev):.3f}")
