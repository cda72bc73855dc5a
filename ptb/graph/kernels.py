"""Layouts of a matrix that a loop multiplies by at every step, for XLA's products on a CPU.

All give the same products, but for rounding. Where each gains was measured in float32 alone.
"""

import tensorflow as tf

from ptb.graph.products import product

ONE_CORE_WEIGHTS = 2**17  # XLA gives a product with fewer to one core
LEAST_WORK = 2**20  # multiplications. For fewer, waking another core costs more than it gains
PAGE, CACHE_LINE = 1024, 16  # in floats


class Kernel:
    """The matrix as it is."""

    def __init__(self, matrix: tf.Tensor) -> None:
        self.matrix, self.dtype = matrix, matrix.dtype

    def forward(self, x: tf.Tensor) -> tf.Tensor:
        """`x @ matrix`."""
        return product(x, self.matrix, self.dtype)

    def backward(self, upstream: tf.Tensor) -> tf.Tensor:
        """`upstream @ matrix.T`."""
        return product(upstream, self.matrix, self.dtype, transpose_b=True)


class HalvedKernel(Kernel):
    """Its left and right halves, as a batch of two products, which XLA gives to two cores."""

    def __init__(self, matrix: tf.Tensor) -> None:
        super().__init__(_halves(matrix))

    def forward(self, x: tf.Tensor) -> tf.Tensor:
        left, right = tf.unstack(super().forward(tf.stack([x, x])))
        return tf.concat([left, right], axis=1)

    def backward(self, upstream: tf.Tensor) -> tf.Tensor:
        left, right = tf.unstack(super().backward(_halves(upstream)))
        return left + right


class PaddedKernel(Kernel):
    """Rows that lie whole pages apart compete for the same few places in the processor's cache."""

    def __init__(self, matrix: tf.Tensor) -> None:
        super().__init__(_padded(matrix))

    def forward(self, x: tf.Tensor) -> tf.Tensor:
        return super().forward(x)[:, :-CACHE_LINE]

    def backward(self, upstream: tf.Tensor) -> tf.Tensor:
        return super().backward(_padded(upstream))


def lay_out(matrix: tf.Tensor, rows: int | None) -> Kernel:
    """The fastest layout, for products with that many rows."""
    height, width = matrix.shape
    if matrix.dtype != tf.float32 or rows is None:
        return Kernel(matrix)
    if height * width <= ONE_CORE_WEIGHTS:
        if width % 2 == 0 and rows * height * width >= LEAST_WORK:
            return HalvedKernel(matrix)
    elif width % PAGE == 0:
        return PaddedKernel(matrix)
    return Kernel(matrix)


def _halves(matrix: tf.Tensor) -> tf.Tensor:
    return tf.stack(tf.split(matrix, 2, axis=1))


def _padded(matrix: tf.Tensor) -> tf.Tensor:
    return tf.pad(matrix, [[0, 0], [0, CACHE_LINE]])
