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
        """What the softmax layer reads, `[batch, steps, embedding_size]`, and the next state.

        Dropout is on if there is `noise`. `restarts` is `[batch, steps]`, true where a row
        goes back to a zero state before reading its id.
        """
        config = self.config

        ids = tf.transpose(ids)  # time comes first in here, so that a step's rows lie together
        carry = None if restarts is None else tf.where(tf.transpose(restarts), 0.0, 1.0)[..., None]

        values = embedded = self._embed(ids, noise)
        states = []
        for layer in range(config.num_layers):
            values, layer_state = self._lstm(f"lstm{layer}", values, state[layer], noise, carry)
            states.append(layer_state)
        if config.shortcut:
            values = tf.concat([values, embedded], axis=2)

        values = tf.transpose(values, [1, 0, 2])
        if config.tied_size:
            values = self._dense(values, "projection_w", "projection_b")
            values = _drop(values, config.projection_keep_prob, noise)
        return values, tf.stack(states)

    def logits(self, outputs: tf.Tensor, words: tf.Tensor | None = None) -> tf.Tensor:
        """`[rows, vocab]` logits of rows of outputs; or only the columns of `words`."""

        def chosen(name: str, axis: int = 0) -> tf.Tensor:
            values = self.weights[name]
            return values if words is None else tf.gather(values, words, axis=axis)

        tied = self.config.tied_size
        kernel = tf.transpose(chosen("embedding")) if tied else chosen("softmax_w", axis=1)
        return dense(outputs, kernel, chosen("softmax_b"), self.product_dtype)

    def _embed(self, ids: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        config = self.config
        values = tf.gather(self.weights["embedding"], ids)
        if noise and config.word_keep_prob < 1:
            word_scales = noise.dropout(tf.ones([self.vocab_size, 1]), config.word_keep_prob)
            values *= tf.gather(word_scales, ids)
        return _drop(values, config.input_keep_prob or config.keep_prob, noise)

    def _lstm(
        self,
        name: str,
        inputs: tf.Tensor,
        state: tf.Tensor,
        noise: Noise | None,
        carry: tf.Tensor | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        config = self.config
        drive = self._dense(inputs, f"{name}_input_w", f"{name}_b")
        kernel = _drop(self.weights[f"{name}_recurrent_w"], config.recurrent_keep_prob, noise)

        scales = None
        if config.state_gate:
            # The half of a Mogrifier LSTM (Melis et al., 2020) that needs no earlier step.
            scales = 2 * tf.sigmoid(self._dense(inputs, f"{name}_gate_w", f"{name}_gate_b"))
        if noise and config.state_keep_prob < 1:
            mask = noise.dropout(tf.ones_like(state[1]), config.state_keep_prob)
            scales = mask * (tf.ones_like(inputs[..., :1]) if scales is None else scales)

        outputs, state = recur(drive, kernel, state, self.product_dtype, carry, scales)
        return _drop(outputs, config.keep_prob, noise), state

    def _dense(self, inputs: tf.Tensor, kernel: str, bias: str) -> tf.Tensor:
        """A dense layer with the named weights, on the last axis of `[a, b, width]` inputs."""
        rows = dense(rows_of(inputs), self.weights[kernel], self.weights[bias], self.product_dtype)
        return tf.reshape(rows, [tf.shape(inputs)[0], tf.shape(inputs)[1], rows.shape[1]])


def _drop(values: tf.Tensor, keep_prob: float, noise: Noise | None) -> tf.Tensor:
    return noise.dropout(values, keep_prob) if noise and keep_prob < 1 else values
