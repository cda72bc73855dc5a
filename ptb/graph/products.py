"""Matrix products, with gradients laid out for XLA's fast kernels.

`dtype` is that of a product's inputs. Results, like everything else in the model, are float32.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def product(a: tf.Tensor, b: tf.Tensor, dtype: tf.DType, transpose_b: bool = False) -> tf.Tensor:
    result = tf.matmul(tf.cast(a, dtype), tf.cast(b, dtype), transpose_b=transpose_b)
    return tf.cast(result, tf.float32)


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
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            d_inputs = product(upstream, w, dtype, transpose_b=True)
            return d_inputs, *weight_gradients(x, upstream, dtype)

        if dtype == tf.float32 and (x.shape[0] or 0) > x.shape[1]:
            # With many rows, copying the kernel to append the bias beats a pass over the result.
            with_ones = tf.concat([x, tf.ones_like(x[:, :1])], axis=1)
            return product(with_ones, tf.concat([w, b[None]], axis=0), dtype), gradient
        return product(x, w, dtype) + b, gradient

    return affine(inputs, tf.convert_to_tensor(kernel), tf.convert_to_tensor(bias))


def packed(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """For storing in a loop. As integers, since XLA would widen a bfloat16 array at every write."""
    return values if dtype == tf.float32 else tf.bitcast(tf.cast(values, dtype), tf.int16)


def unpacked(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return values if dtype == tf.float32 else tf.cast(tf.bitcast(values, dtype), tf.float32)


def rows_of(values: tf.Tensor) -> tf.Tensor:
    """`[a, b, width]` as `[a * b, width]`."""
    return tf.reshape(values, [-1, values.shape[-1]])
