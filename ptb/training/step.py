"""The training step: losses, gradients, clipping and update, compiled as one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ptb.config import Config
from ptb.graph.network import Network, compiled
from ptb.graph.noise import Noise
from ptb.model.sampling import Sample
from ptb.model.weights import weight_shapes
from ptb.run.archive import Arrays
from ptb.run.folder import CARRIED
from ptb.training.optimizers import OPTIMIZERS, Gradients, Rows

PROJECTING = ("gated_w", "projection_w")


class Window(NamedTuple):
    """What one step is given."""

    inputs: tf.Tensor  # [batch, steps] ids
    targets: tf.Tensor  # the ids one place on, or their places in the sample
    sample: Sample | None  # of words, if the softmax does not cover all
    number: tf.Tensor  # of the step, from 0
    rate: tf.Tensor

    @classmethod
    def of(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        sample: Sample | None,
        number: int,
        rate: float,
    ) -> Window:
        """`number` and `rate` become tensors too, or XLA would compile the step again for each."""
        return cls(
            tf.constant(inputs),
            tf.constant(targets),
            None if sample is None else Sample(*map(tf.constant, sample)),
            tf.constant(number, tf.int64),
            tf.constant(rate, tf.float32),
        )


class Figures(NamedTuple):
    cost: tf.Tensor  # the window's summed loss, over `batch_size`
    gradient_norm: tf.Tensor  # before clipping


class Step:
    """Holds what a step changes: the weights, the optimiser's slots and the carried state."""

    def __init__(self, config: Config, precision: str, arrays: Arrays) -> None:
        names = weight_shapes(config, len(arrays["embedding"]))
        self.config = config
        self.network = Network(config, {name: arrays[name] for name in names})
        self.optimizer = OPTIMIZERS[config.optimizer](config, self.network.weights, arrays)
        self.state = tf.constant(arrays[CARRIED])
        self._training_network = self.network.for_training(precision)
        self._compiled: Callable[..., Any] = _DirectCall(self.learn)
        # A lookup's gradient has a row for each token, not one for each word. These weights' stay
        # so, since that is cheaper, and since the tutorial clipped its embedding's so.
        self._sparse = config.updates_sparsely(self.network.vocab_size)
        if self._sparse:
            self._by_rows = ["embedding", "softmax_b"]
        elif config.tied_size:
            self._by_rows = []
        else:
            self._by_rows = ["embedding"]

    def __call__(self, window: Window) -> Figures:
        """Learn from one window. A GPU may still be at it, until the figures are read."""
        figures, self.state = self._compiled(window, self.state)
        return Figures(*figures)

    def learn(self, window: Window, state: tf.Tensor) -> tuple[Figures, tf.Tensor]:
        cost, gradients, state = self.differentiate(window, state)
        return Figures(cost, self.update(window, gradients)), state

    def differentiate(
        self, window: Window, state: tf.Tensor, replica: tf.Tensor | int = 0
    ) -> tuple[tf.Tensor, Gradients, tf.Tensor]:
        """The cost, its gradients, and the next state."""
        network, config = self._training_network, self.config
        noise = Noise([config.seed, window.number, replica])
        with tf.GradientTape() as tape:
            forward = network.losses(window.inputs, window.targets, state, noise, window.sample)
            cost = tf.reduce_sum(forward.losses) / config.batch_size
        gradients = tape.gradient(cost, dict(network.weights))

        for name in gradients.keys() - self._by_rows:
            gradients[name] = tf.convert_to_tensor(gradients[name])
        if window.sample is not None:
            full_losses = estimate_full_losses(forward.losses, window.targets, window.sample)
            cost = tf.reduce_sum(full_losses) / config.batch_size
        return cost, gradients, forward.state

    def update(self, window: Window, gradients: Gradients) -> tf.Tensor:
        """Clip by global norm, and change the weights. Gives the norm before clipping."""
        gradients, rows = dict(gradients), {}
        if self._sparse and window.sample is not None:
            for name in self._by_rows:
                gradients[name] = _sum_by_word(gradients[name], window.sample)
                rows[name] = Rows(window.sample.words)
        clipped, norm = tf.clip_by_global_norm(list(gradients.values()), self.config.max_grad_norm)
        number = tf.cast(window.number, tf.float32)
        for name, gradient in zip(gradients, clipped, strict=True):
            rate = window.rate * self.config.projection_rate if name in PROJECTING else window.rate
            self.optimizer.update(name, gradient, rate, number, rows.get(name, Rows()))
        return norm

    def arrays(self) -> Arrays:
        """The training state. These may be views, so use them before the next step."""
        values = {**self.network.weights, **self.optimizer.slots, CARRIED: self.state}
        return {name: np.asarray(tf.convert_to_tensor(value)) for name, value in values.items()}


class _DirectCall:
    """A compiled function whose arguments are tensors, always of the same shapes.

    `tf.function` would match them to its traces at each call, which a short step notices.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = compiled(function)
        self._traced: Any = None

    def __call__(self, *arguments: Any) -> Any:
        traced = self._traced = self._traced or self._function.get_concrete_function(*arguments)
        tensors = [x for x in tf.nest.flatten(arguments) if x is not None]
        results = traced.inference_fn.call_flat(*tensors, *traced.captured_inputs)
        return tf.nest.pack_sequence_as(traced.structured_outputs, results)


def estimate_full_losses(losses: tf.Tensor, targets: tf.Tensor, sample: Sample) -> tf.Tensor:
    """What the full softmax would give, from sampled losses: log(1 + (exp(loss) - 1) / p)."""
    log_chance = tf.gather(sample.log_chances, targets)
    return losses - log_chance + tf.math.log1p(tf.math.expm1(log_chance) * tf.exp(-losses))


def _sum_by_word(gradient: tf.IndexedSlices, sample: Sample) -> tf.Tensor:
    """A row for each of the sample's words."""
    places = tf.searchsorted(sample.words, tf.cast(gradient.indices, tf.int32))
    return tf.math.unsorted_segment_sum(gradient.values, places, sample.words.shape[0])
