"""The update rules, and the learning rate of each step."""

from collections.abc import Callable

import tensorflow as tf

from ptb.config import Config
from ptb.run.archive import Arrays

type Gradient = tf.Tensor | tf.IndexedSlices
type Gradients = dict[str, Gradient]


class Optimizer:
    MOMENTS: tuple[str, ...] = ()  # running means that are kept for each weight

    def __init__(self, config: Config, weights: dict[str, tf.Variable], saved: Arrays) -> None:
        self.config, self.weights = config, weights
        slots = (f"{moment}/{name}" for moment in self.MOMENTS for name in weights)
        self.slots = {slot: tf.Variable(saved[slot], trainable=False) for slot in slots}

    def update(self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor) -> None:
        raise NotImplementedError


class Sgd(Optimizer):
    def update(self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor) -> None:
        if isinstance(gradient, tf.IndexedSlices):
            self.weights[name].scatter_sub(tf.math.scalar_mul(rate, gradient))
        else:
            self.weights[name].assign_sub(rate * gradient)


class AdamW(Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    MOMENTS = ("mean", "square")
    EPSILON = 1e-7

    def update(self, name: str, gradient: Gradient, rate: tf.Tensor, step: tf.Tensor) -> None:
        # Rows that have been merged have no dense shape. Only those rows are read and written.
        merged = isinstance(gradient, tf.IndexedSlices) and gradient.dense_shape is None
        rows = gradient.indices if merged else None
        gradient = gradient.values if merged else tf.convert_to_tensor(gradient)

        def change(variable: tf.Variable, rule: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
            new = rule(tf.gather(variable, rows) if merged else variable)
            variable.scatter_update(tf.IndexedSlices(new, rows)) if merged else variable.assign(new)
            return new

        def running_mean(moment: str, value: tf.Tensor, decay: float) -> tf.Tensor:
            mean = change(self.slots[f"{moment}/{name}"], lambda m: decay * m + (1 - decay) * value)
            return mean * (1 / (1 - decay ** (step + 1)))  # undo the pull of the zero start

        mean = running_mean("mean", gradient, self.config.momentum)
        square = running_mean("square", tf.square(gradient), self.config.square_momentum)
        if name == "embedding" and self.config.embedding_damping:
            # Plain Adam scales a rare word's small, noisy gradient up to a common word's.
            square += self.config.embedding_damping * tf.reduce_mean(square)
        kept = 1 - rate * (self.config.weight_decay if len(gradient.shape) > 1 else 0.0)
        change(
            self.weights[name], lambda w: w * kept - rate * mean / (tf.sqrt(square) + self.EPSILON)
        )


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adamw": AdamW}


def learning_rate(config: Config, step: int, steps_per_epoch: int) -> float:
    """Steps count from 0."""
    epoch = step // steps_per_epoch + 1
    rate = config.learning_rate * config.lr_decay ** max(epoch - config.max_epoch, 0)
    if config.warmup_steps:
        rate *= min(1, (step + 1) / config.warmup_steps)
    if config.cooldown:
        share_left = 1 - step / (config.max_max_epoch * steps_per_epoch)
        rate *= min(1, share_left / config.cooldown)
    return rate
