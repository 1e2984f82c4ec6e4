"""IMDb into Keras: `TextVectorization` learns the words, and a small model learns the sentiment."""

import tensorflow as tf

from textfeed import tensorflow_datasets as tfds

(train, validation, test), info = tfds.load(
    "imdb_reviews", split=["train[:80%]", "train[80%:]", "test"], as_supervised=True, with_info=True
)
print(train.element_spec, len(train), int(validation.cardinality()))
for review, label in train.take(2):
    print(info.features["label"].int2str(label.numpy()), review.numpy()[:60])

words = tf.keras.layers.TextVectorization(max_tokens=10_000, output_sequence_length=200)
words.adapt(train.batch(256).map(lambda reviews, labels: reviews))
print([str(word) for word in words.get_vocabulary()[:8]])

tf.keras.utils.set_random_seed(0)
model = tf.keras.Sequential(
    [
        words,
        tf.keras.layers.Embedding(words.vocabulary_size(), 16, mask_zero=True),
        tf.keras.layers.GlobalAveragePooling1D(),
        tf.keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(tf.keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
batches = train.shuffle(10_000, seed=0).batch(32).prefetch(tf.data.AUTOTUNE)
history = model.fit(
    batches, validation_data=validation.batch(256), epochs=3, shuffle=False, verbose=0
).history
print("validation loss", [f"{loss:.3f}" for loss in history["val_loss"]])
print(f"test accuracy {model.evaluate(test.batch(256), verbose=0)[1]:.0%}")
