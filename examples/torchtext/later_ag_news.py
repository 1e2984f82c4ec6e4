"""For torchtext 0.12 and later: the topic of a news item, from the mean of its words' embeddings."""

import itertools

import torch
from torch import nn
from torch.utils.data import DataLoader, random_split

from textfeed.torchtext.data.functional import to_map_style_dataset
from textfeed.torchtext.data.utils import get_tokenizer
from textfeed.torchtext.datasets import AG_NEWS
from textfeed.torchtext.vocab import build_vocab_from_iterator

torch.manual_seed(0)
news, words_of = AG_NEWS(split="train"), get_tokenizer("basic_english")
words = build_vocab_from_iterator((words_of(text) for _, text in news), min_freq=3, specials=["<unk>"])
words.set_default_index(words["<unk>"])
topics = sorted({topic for topic, _ in news})
print(f"data: topics {topics}, {len(words)} words, first {words(words_of(next(iter(news))[1]))[:5]}")


def as_bags(items):
    bags = [words(words_of(text)) for _, text in items]
    starts = [0, *itertools.accumulate(map(len, bags))][:-1]
    targets = [topic - 1 for topic, _ in items]
    return torch.tensor([*itertools.chain(*bags)]), torch.tensor(starts), torch.tensor(targets)


train, held_out = random_split(to_map_style_dataset(news), [0.9, 0.1])
scores = nn.EmbeddingBag(len(words), len(topics))
nn.init.zeros_(scores.weight)
optimizer = torch.optim.Adam(scores.parameters(), 0.1)
for ids, starts, targets in DataLoader(train, 128, shuffle=True, collate_fn=as_bags):
    optimizer.zero_grad()
    nn.functional.cross_entropy(scores(ids, starts), targets).backward()
    optimizer.step()

ids, starts, targets = as_bags(held_out)
print(f"error: {(scores(ids, starts).argmax(1) != targets).float().mean():.3f}")
