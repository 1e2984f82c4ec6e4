"""The main job on the bundled reviews: read, encode, batch. A second run finds the ids in the cache."""

from pathlib import Path

import textfeed

DATA = Path(__file__).parent / "data"

words = textfeed.Text("basic_english", min_freq=2)
train = textfeed.read(DATA / "train.jsonl").encode(text=words, label=textfeed.Label())
dev = textfeed.read(DATA / "dev.jsonl").encode(**train.features)
print("train:", train, "from the cache" if train.report.hit else "tokenized now")
print("dev:  ", dev)

loader = textfeed.Loader(train, batch_size=16, shuffle=True, bucket=True, seed=0)
for batch in loader:
    ids = batch["text"][0, : batch["text_lengths"][0]]
    label = train.features["label"].names[batch["label"][0]]
    print(f"batch of {batch['text'].shape}, first row: {words.decode(ids)} ({label})")
