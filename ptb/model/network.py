"""The language model: (batch, steps) ids in, (batch * steps, vocab) logits out."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import tensorflow as tf

from ptb.config import Config
from ptb.loss import sequence_loss_by_example
from ptb.model.cells import CELLS
from ptb.model.noise import Noise
from ptb.model.products import dense, rows_of
from ptb.model.recurrence import recur
from ptb.model.sampling import Sample
from ptb.model.weights import Weights, state_shape
from ptb.runtime import claim_runtime


class ForwardPass(NamedTuple):
    losses: tf.Tensor  # [batch, steps], in nats
    logits: tf.Tensor  # [batch * steps, vocab]
    outputs: tf.Tensor  # [batch, steps, embedding_size]
    state: tf.Tensor


class Network(tf.Module):
    """Embedding, recurrent layers and a softmax layer. The caller holds the state."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        claim_runtime()
        self.config = config
        self.vocab_size = int(weights["embedding"].shape[0])
        self.product_dtype = tf.float32
        self.weights = {name: tf.Variable(value, name=name) for name, value in weights.items()}

    def __call__(self, ids: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits and the next state. Row `b * steps + t` is step `t` of sequence `b`."""
        outputs, state = self.outputs(ids, state)
        return self.logits(rows_of(outputs)), state

    def losses(
        self,
        inputs: tf.Tensor,
        targets: tf.Tensor,
        state: tf.Tensor,
        noise: Noise | None = None,
        sample: Sample | None = None,
    ) -> ForwardPass:
        """Take a `[batch, steps]` window to its losses. Dropout is on if there is `noise`."""
        outputs, state = self.outputs(inputs, state, noise)
        return ForwardPass(*self.softmax(outputs, targets, sample), outputs, state)

    def outputs(
        self, ids: tf.Tensor, state: tf.Tensor, noise: Noise | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The first half of `losses`: what the softmax layer reads, and the next state."""
        config, (layers, state) = self.config, self.layers(ids, state, noise)
        values = tf.concat([layers[-1], layers[0]], axis=2) if config.shortcut else layers[-1]
        values = tf.transpose(values, [1, 0, 2])
        if config.tied_size:
            values = self._dense(values, "projection_w", "projection_b")
            values = _drop(values, config.projection_keep_prob, noise)
        return values, state

    def layers(
        self, ids: tf.Tensor, state: tf.Tensor, noise: Noise | None = None
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The embedded ids and each layer's h, as `[steps, batch, width]`; and the next state."""
        values, states = [self._embed(tf.transpose(ids), noise)], []
        for layer in range(self.config.num_layers):
            h, after = self._layer(f"{self.config.cell}{layer}", values[-1], state[layer], noise)
            values.append(h)
            states.append(after)
        return values, tf.stack(states)

    def softmax(
        self, outputs: tf.Tensor, targets: tf.Tensor, sample: Sample | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The second half: losses and logits. With a sample, the targets are places in it."""
        logits, flat_targets = self.logits(rows_of(outputs), sample), tf.reshape(targets, [-1])
        # As in the tutorial, the window goes in as one time step, so each token is an example.
        weights = tf.ones_like(flat_targets, tf.float32)
        losses = sequence_loss_by_example([logits], [flat_targets], [weights])
        return tf.reshape(losses, tf.shape(targets)), logits

    def logits(self, rows: tf.Tensor, sample: Sample | None = None) -> tf.Tensor:
        """`[rows, vocab]` logits of rows of outputs; or only the columns of a sample's words."""

        def chosen(name: str, axis: int = 0) -> tf.Tensor:
            values = self.weights[name]
            return values if sample is None else tf.gather(values, sample.words, axis=axis)

        tied = self.config.tied_size
        kernel = tf.transpose(chosen("embedding")) if tied else chosen("softmax_w", axis=1)
        bias = chosen("softmax_b") if sample is None else chosen("softmax_b") - sample.log_chances
        return dense(rows, kernel, bias, self.product_dtype)

    def zero_state(self, batch_size: int | tf.Tensor) -> tf.Tensor:
        return tf.zeros(state_shape(self.config, batch_size))

    def with_precision(self, precision: str) -> Self:
        """A network on the same variables, whose matrix products take inputs of that type."""
        network = copy.copy(self)
        network.product_dtype = tf.as_dtype(precision)
        return network

    def _embed(self, ids: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        config, values = self.config, tf.gather(self.weights["embedding"], ids)
        if noise and config.word_keep_prob < 1:
            values = noise.dropout(values, config.word_keep_prob, places=ids[..., None])
        return _drop(values, config.input_keep_prob or config.keep_prob, noise)

    def _layer(
        self, name: str, inputs: tf.Tensor, state: tf.Tensor, noise: Noise | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        config = self.config
        from_inputs = self._dense(inputs, f"{name}_input_w", f"{name}_b")
        kernel = _drop(self.weights[f"{name}_recurrent_w"], config.recurrent_keep_prob, noise)
        bias = self.weights.get(f"{name}_recurrent_b")

        scales = None
        if config.state_gate:
            # The half of a Mogrifier LSTM (Melis et al., 2020) that needs no earlier step.
            scales = 2 * tf.sigmoid(self._dense(inputs, f"{name}_gate_w", f"{name}_gate_b"))
        if noise and config.state_keep_prob < 1:
            mask = noise.dropout(tf.ones_like(state[-1]), config.state_keep_prob)
            scales = mask * (tf.ones_like(inputs[..., :1]) if scales is None else scales)

        cell = CELLS[config.cell]
        outputs, state = recur(cell, from_inputs, state, kernel, bias, scales, self.product_dtype)
        return _drop(outputs, config.keep_prob, noise), state

    def _dense(self, inputs: tf.Tensor, kernel: str, bias: str) -> tf.Tensor:
        """A dense layer with the named weights, on the last axis of `[a, b, width]` inputs."""
        rows = dense(rows_of(inputs), self.weights[kernel], self.weights[bias], self.product_dtype)
        return tf.reshape(rows, [tf.shape(inputs)[0], tf.shape(inputs)[1], rows.shape[1]])


def _drop(values: tf.Tensor, keep_prob: float, noise: Noise | None) -> tf.Tensor:
    return noise.dropout(values, keep_prob) if noise and keep_prob < 1 else values


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with XLA, once for each shape. AutoGraph would only slow the first call."""
    return tf.function(function, jit_compile=True, autograph=False)
