"""A few steps of a recurrent encoder and decoder on Multi30k."""

import itertools

import torch
from torch import nn

from textfeed.torchtext.data import BucketIterator, Field
from textfeed.torchtext.datasets import Multi30k

torch.manual_seed(0)
SRC = Field(init_token="<sos>", eos_token="<eos>", lower=True, include_lengths=True)
TRG = Field(tokenize="basic_english", init_token="<sos>", eos_token="<eos>")
train, valid, test = Multi30k.splits(exts=(".de", ".en"), fields=(SRC, TRG))
SRC.build_vocab(train.src, min_freq=2, max_size=2000)
TRG.build_vocab(train.trg, min_freq=2, max_size=1000)
train_iter, valid_iter, _ = BucketIterator.splits(
    (train, valid, test), batch_size=64, sort_within_batch=True, sort_key=lambda x: len(x.src)
)
print(f"data: {len(train)} pairs, {SRC.vocab.itos[:8]}, {next(iter(valid_iter)).trg[:, 0].tolist()}")

source, target = nn.Embedding(len(SRC.vocab), 32), nn.Embedding(len(TRG.vocab), 32)
encoder, decoder, output = nn.GRU(32, 32), nn.GRU(32, 32), nn.Linear(32, len(TRG.vocab))
optimizer = torch.optim.Adam(nn.ModuleList([source, target, encoder, decoder, output]).parameters(), 0.02)
criterion = nn.CrossEntropyLoss(ignore_index=TRG.vocab.stoi[TRG.pad_token])


def loss_of(batch):
    words, lengths = batch.src
    _, state = encoder(nn.utils.rnn.pack_padded_sequence(source(words), lengths))
    decoded, _ = decoder(target(batch.trg[:-1]), state)
    return criterion(output(decoded).flatten(0, 1), batch.trg[1:].flatten())


for batch in itertools.islice(train_iter, 50):
    optimizer.zero_grad()
    loss_of(batch).backward()
    optimizer.step()
print(f"error: {sum(loss_of(batch).item() for batch in valid_iter) / len(valid_iter):.3f}")
