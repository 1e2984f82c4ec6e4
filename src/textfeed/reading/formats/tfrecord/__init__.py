"""TFRecord files of `tf.Example` messages, read without TensorFlow or protobuf. `exporting` writes them.

May import `formats.table_reader`, `reading.files`, `reading.tables` and `_base`.
"""
