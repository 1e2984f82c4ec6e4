"""For torchtext 0.12 and later: sentiment, with transforms in a pipeline of datapipes."""

import torch
from torch import nn
from torch.utils.data import DataLoader

from textfeed.torchtext import functional, transforms
from textfeed.torchtext.datasets import SST2
from textfeed.torchtext.vocab import build_vocab_from_iterator

torch.manual_seed(0)
train, dev = SST2(split=("train", "dev"))
words = build_vocab_from_iterator((text.split() for text, _ in train), 5, ["<pad>", "<unk>", "<s>"])
words.set_default_index(words["<unk>"])
to_ids = transforms.Sequential(
    transforms.VocabTransform(words), transforms.Truncate(31), transforms.AddToken(words["<s>"], begin=True)
)


def tensors(columns):
    ids = to_ids([text.split() for text in columns["text"]])
    return functional.to_tensor(ids, padding_value=0), torch.tensor(columns["label"])


def batches(pipe, size, shuffle):
    return DataLoader(pipe.batch(size).rows2columnar(["text", "label"]).map(tensors), None, shuffle)


scores = nn.EmbeddingBag(len(words), 2, mode="sum", padding_idx=0)
nn.init.zeros_(scores.weight)
optimizer = torch.optim.Adam(scores.parameters(), 0.03)
for ids, labels in batches(train.header(20_000), 256, shuffle=True):
    optimizer.zero_grad()
    nn.functional.cross_entropy(scores(ids), labels).backward()
    optimizer.step()
print(f"data: {len(words)} words, the last shuffled batch begins with {ids[0, :4].tolist()}")

[(ids, labels)] = batches(dev, 1000, shuffle=False)
print(f"error: {(scores(ids).argmax(1) != labels).float().mean():.3f}")
