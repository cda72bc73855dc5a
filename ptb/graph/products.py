"""Matrix products, with gradients laid out for XLA's fast kernels.

`dtype` is that of a product's inputs. Results, like everything else in the model, are float32.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

BFLOAT16_BITS = -(2**16)  # a mask of the leading half of a float32


def product(a: tf.Tensor, b: tf.Tensor, dtype: tf.DType, transpose_b: bool = False) -> tf.Tensor:
    a, b = tf.cast(a, dtype), tf.cast(b, dtype)
    return tf.matmul(a, b, transpose_b=transpose_b, output_type=tf.float32)


def weight_gradients(
    inputs: tf.Tensor, upstream: tf.Tensor, dtype: tf.DType
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients of `inputs @ kernel + bias` for the kernel and the bias.

    XLA sends a product whose left side is transposed to a slow kernel. Appending a row of ones
    makes it write the transpose out, and that row's product is the bias's gradient.
    """
    columns = tf.transpose(tf.cast(inputs, dtype))
    both = product(tf.concat([columns, tf.ones_like(columns[:1])], axis=0), upstream, dtype)
    return both[:-1], both[-1]


def dense(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`inputs @ kernel + bias`, for `[rows, width]` inputs."""

    @tf.custom_gradient
    def affine(x: tf.Tensor, w: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        rows, width = x.shape
        if (rows or 0) > width and w.shape[1] > width:
            # Copying both factors to append the bias then beats a pass over the result.
            wider, w = _with_bias(x, w, b, dtype)
            result = product(wider, w, dtype)
        else:
            result = product(x, w, dtype) + b

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            d_inputs = product(upstream, w, dtype, transpose_b=True)[:, :width]
            return d_inputs, *weight_gradients(x, upstream, dtype)

        return result, gradient

    return affine(inputs, tf.convert_to_tensor(kernel), tf.convert_to_tensor(bias))


def _with_bias(
    inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, dtype: tf.DType
) -> tuple[tf.Tensor, tf.Tensor]:
    """Two matrices whose product is `inputs @ kernel + bias`.

    In bfloat16, one row would keep too few of the bias's digits, so a second takes its error off.
    """
    bits = tf.bitwise.bitwise_and(tf.bitcast(bias, tf.int32), BFLOAT16_BITS)
    rounded = tf.bitcast(bits, tf.float32)  # XLA would skip a cast to bfloat16 and back
    rows = tf.cast(tf.stack([rounded, rounded - bias]), dtype)
    # XLA would treat two equal columns as padding, which it does not vectorise.
    signs = tf.broadcast_to([1.0, -1.0], [inputs.shape[0], 2])
    return tf.concat([inputs, signs], axis=1), tf.concat([tf.cast(kernel, dtype), rows], axis=0)


def packed(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """For storing in a loop. As integers, since XLA would widen a bfloat16 array at every write."""
    return values if dtype == tf.float32 else tf.bitcast(tf.cast(values, dtype), tf.int16)


def unpacked(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return values if dtype == tf.float32 else tf.cast(tf.bitcast(values, dtype), tf.float32)


def rows_of(values: tf.Tensor) -> tf.Tensor:
    """`[a, b, width]` as `[a * b, width]`."""
    return tf.reshape(values, [-1, values.shape[-1]])
