"""A fading sum of the words read so far, which makes them likelier to come again.

    trace = decay * trace + sqrt(1 - decay^2) * write(h) * embedding(word)
    output += read(h) * trace

The softmax's matrix is the embedding, so adding a word's embedding to the output raises the logit
of that word, and of words like it. An LSTM has too few units to hold a hundred words so.
"""

import math

import tensorflow as tf

from ptb.config import Config
from ptb.model.noise import Noise, drop
from ptb.model.products import dense_at_each_step


def run_trace(
    config: Config,
    weights: dict[str, tf.Tensor],
    words: tf.Tensor,  # [steps, batch, width]
    h: tf.Tensor,  # [steps, batch, hidden]
    state: tf.Tensor,  # [layers, parts, batch, hidden], those past the recurrent layers'
    noise: Noise | None,
    dtype: tf.DType,
) -> tuple[tf.Tensor, tf.Tensor]:
    """What is added to each step's output, and the last state."""
    write = 2 * tf.sigmoid(dense_at_each_step(h, weights["write_w"], weights["write_b"], dtype))
    read = tf.sigmoid(dense_at_each_step(h, weights["read_w"], weights["read_b"], dtype))
    traces = _fading_sums(write * words, _trace_in(state, config.tied_size), config.trace_decay)
    dropped = drop(traces, config.input_keep_prob or config.keep_prob, noise)
    return read * dropped, _as_state(traces[-1], like=state)


def _fading_sums(written: tf.Tensor, before: tf.Tensor, decay: float) -> tf.Tensor:
    """The trace after each step. It is linear, so it needs no loop."""
    steps = tf.shape(written)[0]
    times = tf.cast(tf.range(steps), tf.float32)
    ages = times[:, None] - times
    shares = tf.where(ages < 0, 0.0, math.sqrt(1 - decay**2) * decay ** tf.abs(ages))
    new = tf.reshape(shares @ tf.reshape(written, [steps, -1]), tf.shape(written))
    return new + decay ** (times[:, None, None] + 1) * before


def _trace_in(state: tf.Tensor, width: int) -> tf.Tensor:
    """`[batch, width]`, from the layers of state that hold it."""
    layers, parts, _, hidden = state.shape
    return tf.reshape(tf.transpose(state, [2, 0, 1, 3]), [-1, layers * parts * hidden])[:, :width]


def _as_state(trace: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """The reverse of `_trace_in`. Zeros fill the rest."""
    layers, parts, _, hidden = like.shape
    padded = tf.pad(trace, [[0, 0], [0, layers * parts * hidden - trace.shape[1]]])
    return tf.transpose(tf.reshape(padded, [-1, layers, parts, hidden]), [1, 2, 0, 3])
