"""Clipping and the update rules."""

from typing import TypeAlias

import tensorflow as tf

from ptb.config import Config
from ptb.run.archive import Arrays

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Variables = dict[str, tf.Variable]


class Sgd:
    MOMENTS: tuple[str, ...] = ()  # running means that are kept for each weight

    def __init__(self, config: Config, weights: Variables, saved: Arrays) -> None:
        self.config = config
        self.weights = weights
        slots = (f"{moment}/{name}" for moment in self.MOMENTS for name in weights)
        self.slots = {slot: tf.Variable(saved[slot], trainable=False) for slot in slots}

    def apply(self, gradients: dict[str, Gradient], rate: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Clip by global norm and update the weights. Gives the norm before clipping."""
        # As in TF1, the embedding's gradient counts one row per token, repeats not merged.
        parts = [g.values if isinstance(g, tf.IndexedSlices) else g for g in gradients.values()]
        norm = tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(part)) for part in parts]))
        scale = self.config.max_grad_norm / tf.maximum(norm, self.config.max_grad_norm)
        for name, gradient in gradients.items():
            self._update(name, gradient, scale, rate, step)
        return norm

    def _update(
        self, name: str, gradient: Gradient, scale: tf.Tensor, rate: tf.Tensor, step: tf.Tensor
    ) -> None:
        if isinstance(gradient, tf.IndexedSlices):
            change = tf.IndexedSlices(gradient.values * (scale * rate), gradient.indices)
            self.weights[name].scatter_sub(change)
        else:
            self.weights[name].assign_sub(gradient * (scale * rate))


class AdamW(Sgd):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    MOMENTS = ("mean", "square")
    EPSILON = 1e-7

    def _update(
        self, name: str, gradient: Gradient, scale: tf.Tensor, rate: tf.Tensor, step: tf.Tensor
    ) -> None:
        weight, count = self.weights[name], tf.cast(step + 1, tf.float32)
        gradient = tf.convert_to_tensor(gradient) * scale

        def running_mean(moment: str, value: tf.Tensor, decay: float) -> tf.Tensor:
            slot = self.slots[f"{moment}/{name}"]
            mean = decay * slot + (1 - decay) * value
            slot.assign(mean)
            return mean * (1 / (1 - decay**count))  # undo the pull of the zero start

        mean = running_mean("mean", gradient, self.config.momentum)
        square = running_mean("square", tf.square(gradient), self.config.square_momentum)
        if name == "embedding" and self.config.embedding_damping:
            # Plain Adam scales a rare word's small, noisy gradient up to a common word's.
            square += self.config.embedding_damping * tf.reduce_mean(square)
        decay = self.config.weight_decay if len(weight.shape) > 1 else 0.0
        weight.assign(weight * (1 - rate * decay) - rate * mean / (tf.sqrt(square) + self.EPSILON))


OPTIMIZERS = {"sgd": Sgd, "adamw": AdamW}
