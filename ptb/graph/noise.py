"""Random draws that depend on a key alone, so that a resumed run makes the same ones."""

from collections.abc import Sequence

import tensorflow as tf


class Noise:
    """Each call is a new draw.

    It hashes each element's place, which XLA vectorises. XLA's own generators run one element
    at a time on a CPU, and took half of a step that drops recurrent weights.
    """

    def __init__(self, key: Sequence[tf.Tensor | int]) -> None:
        self._stream = tf.constant(1, tf.uint32)
        for part in key:
            self._stream = _scramble(self._stream + tf.cast(tf.cast(part, tf.int64), tf.uint32))

    def uniform(self, places: tf.Tensor) -> tf.Tensor:
        """Floats strictly between 0 and 1, which are equal where the places are."""
        self._stream = _scramble(self._stream + 1)
        bits = _scramble(_scramble(tf.cast(places, tf.uint32)) + self._stream)
        bits = tf.bitcast(tf.bitwise.right_shift(bits, 9), tf.int32)
        return (tf.cast(bits, tf.float32) + 0.5) * 2.0**-23

    def dropout(self, values: tf.Tensor, keep_prob: float, places: tf.Tensor = None) -> tf.Tensor:
        draws = self.uniform(places_in(values) if places is None else places)
        return values * tf.where(draws < keep_prob, 1 / keep_prob, 0.0)


def places_in(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.range(tf.size(values)), tf.shape(values))


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser: each bit of the input flips about half of the output's."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return bits
