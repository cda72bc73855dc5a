"""The update rules."""

from typing import NamedTuple

import tensorflow as tf

from ptb.config import Config
from ptb.run.archive import Arrays
from ptb.training.slots import slot_shapes

type Gradient = tf.Tensor | tf.IndexedSlices
type Gradients = dict[str, Gradient]


class Rows(NamedTuple):
    """The rows of a variable that an update reads and writes: those of some words, or all."""

    words: tf.Tensor | None = None

    def read(self, variable: tf.Variable) -> tf.Tensor:
        return variable if self.words is None else tf.gather(variable, self.words)

    def write(self, variable: tf.Variable, values: tf.Tensor) -> None:
        if self.words is None:
            variable.assign(values)
        else:
            variable.scatter_update(tf.IndexedSlices(values, self.words))


class Optimizer:
    def __init__(self, config: Config, weights: dict[str, tf.Variable], saved: Arrays) -> None:
        self.config, self.weights = config, weights
        slots = slot_shapes(config, {name: weight.shape for name, weight in weights.items()})
        self.slots = {slot: tf.Variable(saved[slot], trainable=False) for slot in slots}

    def update(
        self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor, rows: Rows
    ) -> None:
        raise NotImplementedError


class Sgd(Optimizer):
    def update(
        self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor, rows: Rows
    ) -> None:
        weight = self.weights[name]
        if isinstance(gradient, tf.IndexedSlices):
            weight.scatter_sub(tf.math.scalar_mul(rate, gradient))
        else:
            rows.write(weight, rows.read(weight) - rate * gradient)


class AdamW(Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    EPSILON = 1e-7

    def update(
        self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor, rows: Rows
    ) -> None:
        config, weight, gradient = self.config, self.weights[name], tf.convert_to_tensor(gradient)

        def running_mean(slot: tf.Variable, value: tf.Tensor, decay: float) -> tf.Tensor:
            mean = decay * rows.read(slot) + (1 - decay) * value
            rows.write(slot, mean)
            return mean

        mean = running_mean(self.slots[f"mean/{name}"], gradient, config.momentum)
        square = running_mean(
            self.slots[f"square/{name}"], tf.square(gradient), config.square_momentum
        )
        if name == "embedding" and config.embedding_damping:
            # Plain Adam scales a rare word's small, noisy gradient up to a common word's.
            square += config.embedding_damping * tf.reduce_mean(square)
        # Undo the pull of the zero start. Before the damping, this would cost a pass of its own.
        mean *= 1 / (1 - config.momentum ** (step + 1))
        square *= 1 / (1 - config.square_momentum ** (step + 1))
        is_matrix = len(gradient.shape) > 1
        kept = 1 - rate * config.weight_decay if is_matrix else 1.0
        rows.write(
            weight, rows.read(weight) * kept - rate * mean / (tf.sqrt(square) + self.EPSILON)
        )


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adamw": AdamW}
