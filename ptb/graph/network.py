"""The model on TensorFlow: (batch, steps) ids in, (batch * steps, vocab) logits out."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import tensorflow as tf

from ptb.config import Config
from ptb.graph.noise import Noise
from ptb.graph.ops import TensorFlowOps
from ptb.graph.products import rows_of
from ptb.loss import sequence_loss_by_example
from ptb.model.equations import Activations, logits_of, run_model
from ptb.model.ops import Dense
from ptb.model.parameters import arrange
from ptb.model.sampling import Sample
from ptb.model.state import State, pack, state_shape, unpack
from ptb.model.weights import Weights
from ptb.runtime import claim_runtime


class ForwardPass(NamedTuple):
    losses: tf.Tensor  # [batch, steps], in nats
    logits: tf.Tensor  # [batch * steps, vocab]
    outputs: tf.Tensor  # [batch, steps, embedding_size]
    state: tf.Tensor


class Network(tf.Module):
    """The weights, as variables. The caller holds the state: `[layers, parts, batch, hidden]`."""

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
        """Take a `[batch, steps]` window to its losses.

        Dropout is on if there is `noise`. With a sample of words, the targets are places in it.
        """
        outputs, state = self.outputs(inputs, state, noise)
        logits = self.logits(rows_of(outputs), sample)
        losses = token_losses(logits, tf.reshape(targets, [-1]))
        return ForwardPass(tf.reshape(losses, tf.shape(targets)), logits, outputs, state)

    def outputs(
        self, ids: tf.Tensor, state: tf.Tensor, noise: Noise | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """What the softmax layer reads, `[batch, steps, width]`, and the next state."""
        ops = TensorFlowOps()
        found = self.activations(tf.transpose(ids), unpack(ops, self.config, state), noise)
        return tf.transpose(found.outputs, [1, 0, 2]), pack(ops, self.config, found.state)

    def activations(self, ids: tf.Tensor, state: State, noise: Noise | None = None) -> Activations:
        """The equations' own form: time is the first axis, and the state has named parts."""
        parameters = arrange(self.config, self.weights, tf.convert_to_tensor)
        ops = TensorFlowOps(self.product_dtype, noise)
        return run_model(ops, self.config, parameters, ids, tf.nest.map_structure(_tensor, state))

    def logits(self, rows: tf.Tensor, sample: Sample | None = None) -> tf.Tensor:
        """`[rows, vocab]` logits of rows of outputs; or only the columns of a sample's words."""

        def chosen(name: str, axis: int = 0) -> tf.Tensor:
            values = self.weights[name]
            return values if sample is None else tf.gather(values, sample.words, axis=axis)

        if self.config.tied_size:
            kernel = tf.transpose(chosen("embedding"))
        else:
            kernel = chosen("softmax_w", axis=1)
        bias = chosen("softmax_b")
        if sample is not None:
            bias = bias - sample.log_chances
        softmax = Dense("softmax", kernel, bias)
        return logits_of(TensorFlowOps(self.product_dtype), softmax, rows, self.temperature)

    def zero_state(self, batch_size: int | tf.Tensor) -> tf.Tensor:
        return tf.zeros(state_shape(self.config, batch_size))

    def for_training(self, precision: str) -> Self:
        """A network on the same variables, with no temperature, and products in that precision."""
        network = copy.copy(self)
        network.product_dtype, network.temperature = tf.as_dtype(precision), 1.0
        return network


def token_losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """As in the tutorial, all rows go in as one time step, so each token is an example."""
    return sequence_loss_by_example([logits], [targets], [tf.ones_like(targets, tf.float32)])


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with XLA, once for each shape. AutoGraph would only slow the first call."""
    return tf.function(function, jit_compile=True, autograph=False)


def _tensor(part: Any) -> tf.Tensor | None:
    return None if part is None else tf.convert_to_tensor(part)
