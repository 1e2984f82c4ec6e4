"""TFRecord files of `tf.Example` messages, read without TensorFlow or protobuf. `exporting` writes them.

May import `reading.files`, `reading.tables` and `_base`.
"""
