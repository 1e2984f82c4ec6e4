"""IMDb as the ids of subwords: the encoder comes with the dataset, and `padded_batch` evens the lengths."""

import tensorflow as tf

from textfeed import tensorflow_datasets as tfds

(train, test), info = tfds.load(
    "imdb_reviews/subwords8k", split=(tfds.Split.TRAIN, tfds.Split.TEST), as_supervised=True, with_info=True
)
encoder = info.features["text"].encoder
print(encoder.vocab_size, encoder.subwords[:8], train.element_spec)
for ids, _ in train.take(2):
    print(ids[:10].numpy(), encoder.decode(ids[:10]))
print([encoder.decode([each]) for each in encoder.encode("An unforgettable film")])

tf.keras.utils.set_random_seed(0)
model = tf.keras.Sequential(
    [
        tf.keras.layers.Embedding(encoder.vocab_size, 16, mask_zero=True),
        tf.keras.layers.GlobalAveragePooling1D(),
        tf.keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(tf.keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
batches = train.shuffle(1000, seed=0).padded_batch(32, tf.compat.v1.data.get_output_shapes(train))
model.fit(batches, epochs=3, shuffle=False, verbose=0)
loss, accuracy = model.evaluate(test.padded_batch(256), verbose=0)
print(f"test loss {loss:.3f}, test accuracy {accuracy:.0%}")
