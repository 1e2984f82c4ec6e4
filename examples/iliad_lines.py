"""Who translated this line of the Iliad? From text files to labelled, padded batches of ids.

python examples/iliad_lines.py derby.txt [butler.txt ...]
"""

import sys

from textfeed import tfds

if len(sys.argv) < 2:
    sys.exit(__doc__)

labelled = None
for label, path in enumerate(sys.argv[1:]):
    lines = tfds.TextLineDataset(path).map(lambda line: (line, label))  # noqa: B023 - map keeps this label
    labelled = lines if labelled is None else labelled.concatenate(lines)

tokenizer = tfds.features.text.Tokenizer()
vocabulary = sorted({token for line, _ in labelled for token in tokenizer.tokenize(line)})
encoder = tfds.features.text.TokenTextEncoder(vocabulary)
encoded = encoder.encode_dataset(labelled)
print(f"{len(encoded):,} lines, {encoder.vocab_size:,} ids")

line, _ = next(iter(labelled))
ids, _ = encoded[0]
print(ascii(line), ids.tolist(), encoder.decode(ids), sep="\n")

shuffled = encoded.shuffle(50_000, seed=0)
parts = {"test": shuffled.take(5_000), "train": shuffled.skip(5_000)}
for name, part in parts.items():
    batches = part.padded_batch(64, padded_shapes=([None], []))
    ids, labels = next(iter(batches))
    print(f"{name}: {len(batches)} batches, first {ids.shape} with labels {sorted(set(labels.tolist()))}")
