"""For torchtext 0.12 and later: a few steps of translating German captions into English."""

import itertools

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from textfeed.torchtext.data import get_tokenizer
from textfeed.torchtext.datasets import Multi30k
from textfeed.torchtext.vocab import build_vocab_from_iterator

torch.manual_seed(0)
MARKS, words_of = ["<pad>", "<unk>", "<s>", "</s>"], get_tokenizer(None)
train, valid = Multi30k(split=("train", "valid"), language_pair=("de", "en"))
vocabs = []
for side in (0, 1):
    sentences = (words_of(pair[side]) for pair in train)
    vocabs.append(build_vocab_from_iterator(sentences, specials=MARKS, max_tokens=1000))
    vocabs[side].set_default_index(MARKS.index("<unk>"))


def padded(pairs):
    return [
        pad_sequence([torch.tensor(vocab(["<s>", *words_of(text), "</s>"])) for text in texts])
        for vocab, texts in zip(vocabs, zip(*pairs, strict=True), strict=True)
    ]


german, english = next(iter(DataLoader(valid, 64, collate_fn=padded)))
print(
    f"data: {list(german.shape)} to {list(english.shape)}, {vocabs[1].lookup_tokens(english[:4, 0].tolist())}"
)

read, write, output = nn.EmbeddingBag(1000, 32, padding_idx=0), nn.Embedding(1000, 32), nn.Linear(32, 1000)
decoder = nn.GRU(32, 32)
optimizer = torch.optim.Adam(nn.ModuleList([read, write, decoder, output]).parameters(), 0.02)


def loss_of(source, target):
    states, _ = decoder(write(target[:-1]), read(source.T)[None])
    return nn.functional.cross_entropy(output(states).flatten(0, 1), target[1:].flatten(), ignore_index=0)


for source, target in itertools.islice(DataLoader(train, 32, shuffle=True, collate_fn=padded), 50):
    optimizer.zero_grad()
    loss_of(source, target).backward()
    optimizer.step()
print(f"error: {loss_of(german, english):.3f}")
