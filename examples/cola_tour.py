"""A tour of `tfds.load` on CoLA: its info, splits and batches.

python examples/cola_tour.py [a folder with CoLA.zip or CoLA/; without it, the archive is downloaded]
"""

import sys

from textfeed import tfds

manual_dir = sys.argv[1] if len(sys.argv) > 1 else None

splits, info = tfds.load("glue/cola", with_info=True, manual_dir=manual_dir)
print(info)
for name, dataset in splits.items():
    print(f"{name}: {len(dataset):,} rows")

for example in splits["train"].take(2):
    print(example["idx"], info.features["label"].int2str(example["label"]), example["sentence"])

specs = ["train[:50%]", "train[50%:]", "train[:100]+validation", *tfds.even_splits("test", 2)]
for spec, dataset in zip(specs, tfds.load("glue/cola", split=specs, manual_dir=manual_dir), strict=True):
    print(f"{spec}: {len(dataset):,} rows")

batches = tfds.load("glue/cola", split="train", batch_size=32, shuffle_files=True, manual_dir=manual_dir)
batch = next(iter(batches))
print(f"{len(batches)} batches of", {name: values.shape for name, values in batch.items()})

pairs = splits["validation"].map(lambda example: (example["sentence"], example["label"]))
acceptable = sum(labels.sum() for _, labels in pairs.batch(256))
print(f"{acceptable} of the validation sentences are acceptable")
