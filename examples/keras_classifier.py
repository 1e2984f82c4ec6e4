"""Train a Keras classifier on two files with the columns 'text' and 'label'.

python examples/keras_classifier.py train.csv dev.csv
"""

import sys

import keras

import textfeed

keras.utils.set_random_seed(0)
train_file, dev_file = sys.argv[1:]
train = textfeed.read(train_file).encode(text=textfeed.Text("basic_english"), label=textfeed.Label())
dev = textfeed.read(dev_file).encode(**train.features)
text, label = train.features["text"], train.features["label"]

ids = keras.Input([None], dtype="int64")
words = keras.layers.Embedding(len(text.vocab), 32)(ids)
mean = keras.layers.GlobalAveragePooling1D()(words, mask=keras.ops.not_equal(ids, text.pad_value))
model = keras.Model(ids, keras.layers.Dense(len(label.names), "softmax")(mean))
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])

history = model.fit(
    textfeed.Loader(train, 32, shuffle=True, bucket=True).to_tf_dataset("text", "label"),
    validation_data=textfeed.Loader(dev, 256).to_tf_dataset("text", "label"),
    epochs=4,
    shuffle=False,  # The loader already reshuffles for each epoch.
    verbose=2,
)
print(f"accuracy {history.history['val_accuracy'][-1]:.3f}")
