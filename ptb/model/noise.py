"""Random draws that depend on a key alone, so that a resumed run makes the same ones."""

import tensorflow as tf


class Noise:
    """Each call is a new draw.

    It hashes each element's place, which XLA vectorises. XLA's own generators run one element
    at a time on a CPU, and took half of a step that drops recurrent weights.
    """

    def __init__(self, key: tf.Tensor) -> None:
        self._stream = tf.constant(1, tf.uint32)
        for part in tf.unstack(tf.cast(key, tf.uint32)):
            self._stream = _scramble(self._stream + part)

    def uniform(self, shape: tf.Tensor) -> tf.Tensor:
        """Floats strictly between 0 and 1."""
        self._stream = _scramble(self._stream + 1)
        places = tf.reshape(tf.cast(tf.range(tf.reduce_prod(shape)), tf.uint32), shape)
        bits = tf.bitwise.right_shift(_scramble(_scramble(places) + self._stream), 9)
        return (tf.cast(tf.bitcast(bits, tf.int32), tf.float32) + 0.5) * 2.0**-23

    def dropout(self, values: tf.Tensor, keep_prob: float) -> tf.Tensor:
        return values * tf.where(self.uniform(tf.shape(values)) < keep_prob, 1 / keep_prob, 0.0)


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser: each bit of the input flips about half of the output's."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return bits
