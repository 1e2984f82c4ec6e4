"""A few steps of an LSTM language model on WikiText-2."""

import itertools

import torch
from torch import nn

from textfeed.torchtext import data, datasets

torch.manual_seed(0)
TEXT = data.Field(lower=True)
train, valid, test = datasets.WikiText2.splits(TEXT)
TEXT.build_vocab(train, max_size=1000)
train_iter, valid_iter, _ = data.BPTTIterator.splits((train, valid, test), batch_size=16, bptt_len=20)
first_lane = next(iter(train_iter)).target[:, 0].tolist()
print(f"data: {len(train[0].text)} tokens, {len(train_iter)} steps, {first_lane}")

embed, lstm, output = nn.Embedding(len(TEXT.vocab), 32), nn.LSTM(32, 32), nn.Linear(32, len(TEXT.vocab))
optimizer = torch.optim.Adam(nn.ModuleList([embed, lstm, output]).parameters(), 0.02)


def losses(batches):
    state = None
    for batch in batches:
        hidden, state = lstm(embed(batch.text), state)
        state = tuple(part.detach() for part in state)
        yield nn.functional.cross_entropy(output(hidden).flatten(0, 1), batch.target.view(-1))


for loss in losses(itertools.islice(train_iter, 100)):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"error: {sum(loss.item() for loss in losses(itertools.islice(valid_iter, 20))) / 20:.3f}")
