"""The training step: losses, gradients, clipping and update, compiled as one."""

from typing import Any

import numpy as np
import tensorflow as tf

from ptb.config import Config
from ptb.model.network import Network, compiled
from ptb.model.noise import Noise
from ptb.model.sampling import Sample, estimate_full_losses
from ptb.model.weights import state_shape, weight_shapes
from ptb.run.archive import Arrays, Shapes
from ptb.run.folder import CARRIED
from ptb.training.optimizers import OPTIMIZERS, Gradients


class Step:
    """Holds what a step changes: the weights, the optimiser's slots and the carried state."""

    def __init__(self, config: Config, precision: str, arrays: Arrays) -> None:
        names = weight_shapes(config, len(arrays["embedding"]))
        self.config = config
        self.network = Network(config, {name: arrays[name] for name in names})
        self.optimizer = OPTIMIZERS[config.optimizer](config, self.network.weights, arrays)
        self.state = tf.constant(arrays[CARRIED])
        self._training_network = self.network.for_training(precision)
        self._sparse = config.updates_sparsely(self.network.vocab_size)
        # These keep a gradient of one row for each use, as the tutorial's embedding did.
        self._by_rows = (
            ["embedding", "softmax_b"] if self._sparse else ["embedding"] * (not config.tied_size)
        )
        self._compiled = compiled(self.learn)

    def __call__(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        sample: Sample | None,
        number: int,
        rate: float,
    ) -> list[float]:
        """Learn from one window. Gives the cost, and the gradient's norm before clipping."""
        scalars = np.array([number, rate], np.float64)  # each argument has a cost to pass
        figures, self.state = self._compiled(inputs, targets, self.state, sample, scalars)
        return list(map(float, figures.numpy()))

    def learn(self, *window: Any) -> tuple[tf.Tensor, tf.Tensor]:
        cost, gradients, state = self.differentiate(*window)
        return tf.stack([cost, self.update(gradients, *window[-2:])]), state

    def differentiate(
        self,
        inputs: tf.Tensor,
        targets: tf.Tensor,
        state: tf.Tensor,
        sample: Sample | None,
        scalars: tf.Tensor,
        replica: tf.Tensor | int = 0,
    ) -> tuple[tf.Tensor, Gradients, tf.Tensor]:
        """The cost (the window's summed loss over `batch_size`), its gradients, the next state."""
        network, config = self._training_network, self.config
        noise = Noise([config.seed, scalars[0], replica])
        with tf.GradientTape() as tape:
            losses, _, _, state = network.losses(inputs, targets, state, noise, sample)
            cost = tf.reduce_sum(losses) / config.batch_size
        gradients = tape.gradient(cost, dict(network.weights))

        for name in [name for name in gradients if name not in self._by_rows]:
            gradients[name] = tf.convert_to_tensor(gradients[name])
        if sample is not None:
            cost = tf.reduce_sum(estimate_full_losses(losses, targets, sample)) / config.batch_size
        return cost, gradients, state

    def update(self, gradients: Gradients, sample: Sample, scalars: tf.Tensor) -> tf.Tensor:
        """Clip by global norm, and change the weights. Gives the norm before clipping."""
        number, rate = tf.unstack(tf.cast(scalars, tf.float32))
        if self._sparse:
            gradients = gradients | {
                name: _merged(gradients[name], sample) for name in self._by_rows
            }
        clipped, norm = tf.clip_by_global_norm(list(gradients.values()), self.config.max_grad_norm)
        for name, gradient in zip(gradients, clipped, strict=True):
            self.optimizer.update(name, gradient, rate, number)
        return norm

    def arrays(self) -> Arrays:
        """The training state. These may be views, so use them before the next step."""
        values = {**self.network.weights, **self.optimizer.slots, CARRIED: self.state}
        return {name: np.asarray(tf.convert_to_tensor(value)) for name, value in values.items()}


def _merged(gradient: tf.IndexedSlices, sample: Sample) -> tf.IndexedSlices:
    """With one row for each of the sample's words."""
    places = tf.searchsorted(sample.words, tf.cast(gradient.indices, tf.int32))
    rows = tf.math.unsorted_segment_sum(gradient.values, places, sample.words.shape[0])
    return tf.IndexedSlices(rows, sample.words)


def running_shapes(config: Config, vocab_size: int) -> Shapes:
    """What a training state holds beside the weights. All of it starts at zero."""
    shapes, moments = weight_shapes(config, vocab_size), OPTIMIZERS[config.optimizer].MOMENTS
    slots = {f"{moment}/{name}": shape for moment in moments for name, shape in shapes.items()}
    return slots | {CARRIED: state_shape(config, config.batch_size)}


def first_arrays(config: Config, weights: Arrays) -> Arrays:
    shapes = running_shapes(config, len(weights["embedding"]))
    return weights | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
