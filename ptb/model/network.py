"""The language model: (batch, steps) ids in, (batch * steps, vocab) logits out."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import tensorflow as tf

from ptb.config import Config
from ptb.loss import sequence_loss_by_example
from ptb.model.layer import run_layer
from ptb.model.noise import Noise, drop
from ptb.model.products import dense, dense_at_each_step, rows_of
from ptb.model.sampling import Sample
from ptb.model.trace import run_trace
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
        self.product_dtype, self.temperature = tf.float32, config.softmax_temperature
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
        config, dtype = self.config, self.product_dtype
        layers, after = self.layers(ids, state, noise)
        values = tf.concat([layers[-1], layers[0]], axis=2) if config.shortcut else layers[-1]
        if config.tied_size:
            kernel, bias = self.weights["projection_w"], self.weights["projection_b"]
            values = dense_at_each_step(values, kernel, bias, dtype)
            values = drop(values, config.projection_keep_prob, noise)
        if config.trace_decay:
            words = tf.gather(self.weights["embedding"], tf.transpose(ids))
            given = self._weights_of("trace"), words, layers[-1], state[config.num_layers :]
            recalled, trace = run_trace(config, *given, noise, dtype)
            values, after = values + recalled, tf.concat([after, trace], axis=0)
        return tf.transpose(values, [1, 0, 2]), after

    def layers(
        self, ids: tf.Tensor, state: tf.Tensor, noise: Noise | None = None
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The embedded ids and each layer's h, as `[steps, batch, width]`; and their state."""
        values, states = [self._embed(tf.transpose(ids), noise)], []
        for layer in range(self.config.num_layers):
            given = self._weights_of(f"{self.config.cell}{layer}"), values[-1], state[layer]
            h, after = run_layer(self.config, *given, noise, self.product_dtype)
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
        if self.temperature != 1:
            rows, bias = rows / self.temperature, bias / self.temperature
        return dense(rows, kernel, bias, self.product_dtype)

    def zero_state(self, batch_size: int | tf.Tensor) -> tf.Tensor:
        return tf.zeros(state_shape(self.config, batch_size))

    def for_training(self, precision: str) -> Self:
        """A network on the same variables, with no temperature, and products in that precision."""
        network = copy.copy(self)
        network.product_dtype, network.temperature = tf.as_dtype(precision), 1.0
        return network

    def _embed(self, ids: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        config, values = self.config, tf.gather(self.weights["embedding"], ids)
        if noise and config.word_keep_prob < 1:
            values = noise.dropout(values, config.word_keep_prob, places=ids[..., None])
        return drop(values, config.input_keep_prob or config.keep_prob, noise)

    def _weights_of(self, part: str) -> dict[str, tf.Variable]:
        names = (name for name in self.weights if name.startswith(f"{part}_"))
        return {name.removeprefix(f"{part}_"): self.weights[name] for name in names}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with XLA, once for each shape. AutoGraph would only slow the first call."""
    return tf.function(function, jit_compile=True, autograph=False)
