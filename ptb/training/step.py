"""The training step: forward, loss, gradients, clipping and update, compiled as one."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.config import Config
from ptb.model.cost import token_losses
from ptb.model.lstm import rows_of
from ptb.model.network import Network
from ptb.model.noise import Noise
from ptb.model.weights import weight_shapes
from ptb.run.archive import Arrays, Shapes
from ptb.training.optimizers import OPTIMIZERS, Gradient
from ptb.training.replicas import Replicas
from ptb.training.sampling import Sample, estimate_full_losses

CARRIED = "carried_state"


class StepResult(NamedTuple):
    cost: float  # the loss summed over the window, divided by batch_size
    gradient_norm: float  # before clipping
    stop: bool  # whether any worker asked to stop


def state_shapes(config: Config, vocab_size: int) -> Shapes:
    """The arrays of a training state."""
    shapes = weight_shapes(config, vocab_size)
    moments = OPTIMIZERS[config.optimizer].MOMENTS
    slots = {f"{moment}/{name}": shape for moment in moments for name, shape in shapes.items()}
    return shapes | slots | {CARRIED: (config.num_layers, 2, config.batch_size, config.hidden_size)}


class Trainer:
    """Holds what a step changes: the weights, the optimiser's slots and the carried state."""

    def __init__(self, config: Config, precision: str, arrays: Arrays, replicas: Replicas) -> None:
        self._config = config
        self._replicas = replicas
        names = weight_shapes(config, len(arrays["embedding"]))
        with replicas.strategy.scope():
            self.network = Network(config, {name: arrays[name] for name in names})
            self._optimizer = OPTIMIZERS[config.optimizer](config, self.network.weights, arrays)
        self._training_network = self.network.with_precision(precision)
        self._carried = tf.constant(arrays[CARRIED])
        self._gradients = replicas.compile_part(self._compute_gradients)
        self._apply = replicas.compile_part(self._optimizer.apply)
        self._step = replicas.compile_step(self._replica_step)

    def step(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        number: int,
        rate: float,
        sample: Sample | None = None,
        stop: bool = False,
    ) -> StepResult:
        """Learn from one `[batch, steps]` window."""
        scalars = np.array([number, rate, stop], np.float64)  # each argument has a cost to pass
        figures, self._carried = self._step(inputs, targets, self._carried, scalars, sample)
        cost, norm, stops = figures.numpy().tolist()
        return StepResult(cost, norm, stops > 0)

    def reset_state(self) -> None:
        self._carried = tf.zeros_like(self._carried)

    def arrays(self) -> Arrays:
        """The training state. These may be views, so use them before the next step."""
        values = {**self.network.weights, **self._optimizer.slots, CARRIED: self._carried}
        return {name: np.asarray(tf.convert_to_tensor(value)) for name, value in values.items()}

    def _replica_step(
        self,
        inputs: tf.Tensor,
        targets: tf.Tensor,
        state: tf.Tensor,
        scalars: tf.Tensor,
        sample: Sample | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        replicas = self._replicas
        number = tf.cast(scalars[0], tf.int64)
        rate, stop = tf.unstack(tf.cast(scalars[1:], tf.float32))
        key = tf.stack([self._config.seed, number, tf.cast(replicas.index(), tf.int64)])
        rows = replicas.own_rows(inputs), replicas.own_rows(targets), replicas.own_rows(state, 2)
        cost, gradients, state = self._gradients(*rows, key, sample)
        totals = replicas.total(gradients | {"cost": cost, "stop": stop})
        norm = self._apply({name: totals[name] for name in gradients}, rate, number)
        return tf.stack([totals["cost"], norm, totals["stop"]]), replicas.all_rows(state, 2)

    def _compute_gradients(
        self,
        inputs: tf.Tensor,
        targets: tf.Tensor,
        state: tf.Tensor,
        key: tf.Tensor,
        sample: Sample | None,
    ) -> tuple[tf.Tensor, dict[str, Gradient], tf.Tensor]:
        network, config, noise = self._training_network, self._config, Noise(key)
        with tf.GradientTape() as tape:
            outputs, state = network.outputs(inputs, state, noise)
            if sample is None:
                logits = network.logits(rows_of(outputs))
            else:
                logits = network.logits(rows_of(outputs), sample.words) - sample.log_chances
            losses = token_losses(logits, targets)
            cost = tf.reduce_sum(losses) / config.batch_size
        gradients = tape.gradient(cost, dict(network.weights))

        # Only the tutorial's embedding keeps a gradient of one row per token.
        for name in gradients:
            if name != "embedding" or config.tied_size:
                gradients[name] = tf.convert_to_tensor(gradients[name])
        if sample is not None:
            cost = tf.reduce_sum(estimate_full_losses(losses, targets, sample)) / config.batch_size
        return cost, gradients, state
