"""The language model: (batch, steps) ids in, (batch * steps, vocab) logits out."""

import copy
from collections.abc import Callable
from typing import Any, Self

import tensorflow as tf

from ptb.config import Config
from ptb.model.lstm import recur, rows_of
from ptb.model.noise import Noise
from ptb.model.products import dense
from ptb.model.weights import Weights


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with XLA, once for each shape. AutoGraph would only slow the first call."""
    return tf.function(function, jit_compile=True, autograph=False)


class Network(tf.Module):
    """Embedding, LSTM layers and a softmax layer. The caller holds the state."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.config = config
        self.vocab_size = int(weights["embedding"].shape[0])
        self.product_dtype = tf.float32
        self.weights = {name: tf.Variable(value, name=name) for name, value in weights.items()}

    def __call__(self, ids: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits and the next state. Row `b * steps + t` is step `t` of sequence `b`."""
        outputs, state = self.outputs(ids, state)
        return self.logits(rows_of(outputs)), state

    def with_precision(self, precision: str) -> Self:
        """A network on the same variables, whose matrix products take inputs of that type."""
        network = copy.copy(self)
        network.product_dtype = tf.as_dtype(precision)
        return network

    def zero_state(self, batch_size: int | tf.Tensor) -> tf.Tensor:
        """`[layers, 2, batch, hidden]`: each layer's c and h."""
        return tf.zeros([self.config.num_layers, 2, batch_size, self.config.hidden_size])

    def outputs(
        self,
        ids: tf.Tensor,
        state: tf.Tensor,
        noise: Noise | None = None,
        restarts: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The last layer's `[batch, steps, hidden]` outputs, and the next state.

        Dropout is on if there is `noise`. `restarts` is `[batch, steps]`, true where a row
        goes back to a zero state before reading its id.
        """
        config, weights, dtype = self.config, self.weights, self.product_dtype

        ids = tf.transpose(ids)  # time comes first in here, so that a step's rows lie together
        steps, batch_size = tf.shape(ids)[0], tf.shape(ids)[1]
        carry = None if restarts is None else tf.where(tf.transpose(restarts), 0.0, 1.0)[..., None]

        values = tf.gather(weights["embedding"], ids)
        if noise and config.word_keep_prob < 1:
            word_scales = noise.dropout(tf.ones([self.vocab_size, 1]), config.word_keep_prob)
            values *= tf.gather(word_scales, ids)
        values = _drop(values, config.input_keep_prob or config.keep_prob, noise)

        states = []
        for layer in range(config.num_layers):
            name = f"lstm{layer}"
            drive = dense(rows_of(values), weights[f"{name}_input_w"], weights[f"{name}_b"], dtype)
            drive = tf.reshape(drive, [steps, batch_size, 4 * config.hidden_size])
            kernel = _drop(weights[f"{name}_recurrent_w"], config.recurrent_keep_prob, noise)
            values, layer_state = recur(drive, kernel, state[layer], dtype, carry)
            values = _drop(values, config.keep_prob, noise)
            states.append(layer_state)
        return tf.transpose(values, [1, 0, 2]), tf.stack(states)

    def logits(
        self, outputs: tf.Tensor, words: tf.Tensor | None = None, noise: Noise | None = None
    ) -> tf.Tensor:
        """`[rows, vocab]` logits of `[rows, hidden]` outputs; or only the columns of `words`."""
        weights, dtype = self.weights, self.product_dtype

        def chosen(values: tf.Variable, axis: int = 0) -> tf.Tensor:
            return values if words is None else tf.gather(values, words, axis=axis)

        if self.config.tied_size:
            outputs = dense(outputs, weights["projection_w"], weights["projection_b"], dtype)
            outputs = _drop(outputs, self.config.projection_keep_prob, noise)
            kernel = tf.transpose(chosen(weights["embedding"]))
        else:
            kernel = chosen(weights["softmax_w"], axis=1)
        return dense(outputs, kernel, chosen(weights["softmax_b"]), dtype)


def _drop(values: tf.Tensor, keep_prob: float, noise: Noise | None) -> tf.Tensor:
    return noise.dropout(values, keep_prob) if noise and keep_prob < 1 else values
