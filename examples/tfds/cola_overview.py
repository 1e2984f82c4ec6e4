"""A look at CoLA through its builder: a table, NumPy values, parts of splits, and a whole split at once."""

import tensorflow as tf

from textfeed import tensorflow_datasets as tfds

builder = tfds.builder("glue/cola")
builder.download_and_prepare()
info = builder.info
print(sorted(info.features.keys()), info.features["label"].names, info.splits.total_num_examples)

train = builder.as_dataset(split="train", shuffle_files=True)
print(isinstance(train, tf.data.Dataset), train.element_spec)
print(tfds.as_dataframe(train.take(3), info).to_string())
for example in tfds.as_numpy(train.take(2)):
    print(example["idx"], example["sentence"].decode())

mixed = tfds.core.ReadInstruction.from_spec("train[10%:20%]+validation")
print(next(iter(tfds.load("glue/cola", split=mixed, batch_size=40)))["idx"].numpy())
print(
    len(tfds.load("glue/cola", split=tfds.split_for_jax_process("train", process_index=1, process_count=4)))
)

in_memory = tfds.load("glue/cola", batch_size=-1)
print({name: columns["label"].shape for name, columns in sorted(in_memory.items())})
print(next(iter(tf.data.Dataset.from_tensor_slices(in_memory["validation"]))))
