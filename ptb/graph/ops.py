"""The equations' operations, on TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from ptb.graph.noise import Noise
from ptb.graph.products import dense, rows_of
from ptb.graph.recurrence import DenseFunction, Recurrence
from ptb.model.ops import Activation, CellState, Dense, Step, check_activations


@dataclass(frozen=True)
class TensorFlowOps:
    dtype: tf.DType = tf.float32  # of the inputs of matrix products
    noise: Noise | None = None  # without it, there is no dropout
    dense_in_loop: DenseFunction | None = None  # inside `recur`, which records the products

    tanh = staticmethod(tf.tanh)
    relu = staticmethod(tf.nn.relu)
    exp = staticmethod(tf.exp)
    minimum = staticmethod(tf.minimum)
    maximum = staticmethod(tf.maximum)
    stack = staticmethod(tf.stack)
    zeros_like = staticmethod(tf.zeros_like)
    lookup = staticmethod(tf.gather)

    def sigmoid(self, x: tf.Tensor) -> tf.Tensor:
        return tf.tanh(x / 2) / 2 + 0.5  # under XLA, this is faster than `tf.sigmoid`

    def split(self, x: tf.Tensor, count: int) -> list[tf.Tensor]:
        return list(tf.split(x, count, axis=-1))

    def gates(self, x: tf.Tensor, *activations: Activation) -> list[tf.Tensor]:
        check_activations(activations)
        functions = {"sigmoid": self.sigmoid, "tanh": self.tanh}
        parts = self.split(x, len(activations))
        return [functions[name](part) for name, part in zip(activations, parts, strict=True)]

    def concat(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(parts, axis=-1)

    def dense(self, layer: Dense, x: tf.Tensor) -> tf.Tensor:
        if self.dense_in_loop:
            return self.dense_in_loop(layer, x)
        if x.shape.rank == 2:
            return dense(x, layer.kernel, layer.bias, self.dtype)
        rows = dense(rows_of(x), layer.kernel, layer.bias, self.dtype)
        return tf.reshape(rows, [tf.shape(x)[0], tf.shape(x)[1], rows.shape[1]])

    def recur(
        self, step: Step, inputs: dict[str, tf.Tensor], state: CellState, layers: list[Dense]
    ) -> tuple[tf.Tensor, CellState]:
        def advance(dense: DenseFunction, now: dict[str, tf.Tensor], state: CellState) -> CellState:
            return step(replace(self, dense_in_loop=dense), now, state)

        return Recurrence(advance, inputs, state, layers, self.dtype).run()

    def fading_sums(self, x: tf.Tensor, before: tf.Tensor, decay: float) -> tf.Tensor:
        """The sums are linear in x, so one product stands in for a loop."""
        steps = tf.shape(x)[0]
        times = tf.cast(tf.range(steps), tf.float32)

        def weighted_sums(x: tf.Tensor, ages: tf.Tensor) -> tf.Tensor:
            shares = tf.where(ages < 0, 0.0, decay ** tf.abs(ages))
            return tf.reshape(shares @ tf.reshape(x, [steps, -1]), tf.shape(x))

        # TensorFlow's own gradient would transpose the shares, which takes a slow kernel.
        @tf.custom_gradient
        def sums(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            ages = times[:, None] - times
            return weighted_sums(x, ages), lambda upstream: weighted_sums(upstream, -ages)

        return sums(x) + decay ** (times[:, None, None] + 1) * before

    def drop(self, x: tf.Tensor, keep_prob: float, same_for: tf.Tensor | None = None) -> tf.Tensor:
        if self.noise is None or keep_prob == 1:
            return x
        return self.noise.dropout(x, keep_prob, None if same_for is None else same_for[..., None])

    def dropout_mask(self, like: tf.Tensor, keep_prob: float) -> tf.Tensor | None:
        if self.noise is None or keep_prob == 1:
            return None
        return self.noise.dropout(tf.ones_like(like), keep_prob)
