"""Portuguese and English sentences as padded batches of subwords, encoded within `tf.py_function`."""

import tensorflow as tf

from textfeed import tensorflow_datasets as tfds

LONGEST = 40

splits = tfds.load("ted_hrlr_translate/pt_to_en", as_supervised=True)
portuguese, english = (
    tfds.deprecated.text.SubwordTextEncoder.build_from_corpus(
        (pair[side].numpy() for pair in splits["train"]), target_vocab_size=2**13
    )
    for side in (0, 1)
)
print(portuguese.vocab_size, english.vocab_size)


def with_marks(encoder, sentence):
    """The two ids after the vocabulary mark the start and the end."""

    def ids(text):
        return tf.constant(
            [encoder.vocab_size, *encoder.encode(text.numpy()), encoder.vocab_size + 1], tf.int64
        )

    return tf.ensure_shape(tf.py_function(ids, [sentence], tf.int64), [None])


batches = (
    splits["validation"]
    .map(lambda source, target: (with_marks(portuguese, source), with_marks(english, target)))
    .filter(lambda source, target: tf.maximum(tf.size(source), tf.size(target)) <= LONGEST)
    .cache()
    .padded_batch(8)
)
for sources, targets in batches.take(2):
    print(sources.shape, targets.shape, targets[0].numpy())
    print(english.decode([each for each in targets[0] if each < english.vocab_size]))
