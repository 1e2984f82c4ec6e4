"""Keeps the examples and the vocabulary of `train.tsv` with dill, and starts from them when it runs again."""

from pathlib import Path

import dill

from textfeed.torchtext import data

TEXT = data.Field(tokenize=lambda text: text.split(), lower=True)
LABEL = data.LabelField(use_vocab=False)
fields = [("text", TEXT), ("label", LABEL)]
examples_file, vocab_file = Path("examples.dill"), Path("vocab.dill")

if not examples_file.exists():
    train = data.TabularDataset("train.tsv", "tsv", fields, skip_header=True)
    TEXT.build_vocab(train, min_freq=2)
    examples_file.write_bytes(dill.dumps(train.examples))
    vocab_file.write_bytes(dill.dumps(TEXT.vocab))

# Unpickling runs code: load only files that you wrote yourself.
train = data.Dataset(dill.loads(examples_file.read_bytes()), fields)
TEXT.vocab = dill.loads(vocab_file.read_bytes())

batches = data.BucketIterator(train, 100, sort_key=lambda x: len(x.text), train=False)
print(f"data: {len(train)} rows, {len(TEXT.vocab)} words, {TEXT.vocab.freqs['film']}, {vars(train[0])}")
print("data:", [int(batch.text[0] @ batch.label) for batch in batches][-20:])
