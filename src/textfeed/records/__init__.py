"""TFRecord files of `tf.Example` messages, to and from Arrow, without TensorFlow or protobuf."""
