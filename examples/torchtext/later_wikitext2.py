"""For torchtext 0.12 and later: a few steps of an LSTM language model on WikiText-2."""

import torch
from torch import nn

import textfeed.torchtext as torchtext

torch.manual_seed(0)
words_of = torchtext.data.utils.get_tokenizer("basic_english")
train, valid, _ = torchtext.datasets.WikiText2()
words = torchtext.vocab.build_vocab_from_iterator(map(words_of, train), specials=["<unk>"], max_tokens=1000)
words.set_default_index(0)


def windows(lines, length=21):
    ids = torch.tensor([number for line in lines for number in words(words_of(line))])
    return ids.unfold(0, length, length - 1)


train_windows, valid_windows = windows(train), windows(valid)
print(f"data: {len(train_windows)} windows, first {train_windows[0, :6].tolist()}")

embed, lstm, output = nn.Embedding(len(words), 32), nn.LSTM(32, 32), nn.Linear(32, len(words))
optimizer = torch.optim.Adam(nn.ModuleList([embed, lstm, output]).parameters(), 0.02)


def loss_of(batch):
    states, _ = lstm(embed(batch.T[:-1]))
    return nn.functional.cross_entropy(output(states).flatten(0, 1), batch.T[1:].flatten())


for rows in torch.randint(len(train_windows), (50, 16)):
    optimizer.zero_grad()
    loss_of(train_windows[rows]).backward()
    optimizer.step()
print(f"error: {loss_of(valid_windows[:200]):.3f}")
