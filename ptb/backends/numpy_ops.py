"""The equations' operations, on NumPy. There is no dropout, since NumPy never trains."""

import functools
from collections.abc import Sequence

import numpy as np

from ptb.model.ops import Activation, Array, CellState, Dense, Step, check_activations


class NumPyOps:
    tanh = staticmethod(np.tanh)
    exp = staticmethod(np.exp)
    minimum = staticmethod(np.minimum)
    maximum = staticmethod(np.maximum)
    zeros_like = staticmethod(np.zeros_like)

    def sigmoid(self, x: Array) -> Array:
        y = np.tanh(x * 0.5)  # unlike exp, it cannot overflow
        y *= 0.5
        y += 0.5
        return y

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def split(self, x: Array, count: int) -> list[Array]:
        size = x.shape[-1] // count
        return [x[..., n * size : (n + 1) * size] for n in range(count)]

    def gates(self, x: Array, *activations: Activation) -> list[Array]:
        """A sigmoid is a scaled tanh, so one pass of tanh serves all the parts."""
        scale, shift = _scales_and_shifts(activations, x.shape[-1])
        y = x * scale
        np.tanh(y, out=y)
        y *= scale
        y += shift
        return self.split(y, len(activations))

    def concat(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts, axis=-1)

    def stack(self, parts: Sequence[Array]) -> Array:
        return np.array(parts)

    def lookup(self, table: Array, ids: Array) -> Array:
        return table.take(ids, axis=0)

    def dense(self, layer: Dense, x: Array) -> Array:
        """The kernel is a `TiledMatrix`."""
        if x.ndim > 2:
            return self.dense(layer, x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)
        y = layer.kernel.multiply(x)
        if layer.bias is not None:
            y += layer.bias
        return y

    def recur(
        self, step: Step, inputs: dict[str, Array], state: CellState, layers: list[Dense]
    ) -> tuple[Array, CellState]:
        outputs = []
        for now in zip(*inputs.values(), strict=True):
            state = step(self, dict(zip(inputs, now, strict=True)), state)
            outputs.append(state.h)
        return np.array(outputs, np.float32), state

    def fading_sums(self, x: Array, before: Array, decay: float) -> Array:
        totals = x.copy()
        for total in totals:
            total += decay * before
            before = total
        return totals

    def drop(self, x: Array, keep_prob: float, same_for: Array | None = None) -> Array:
        return x

    def dropout_mask(self, like: Array, keep_prob: float) -> None:
        return None


@functools.cache
def _scales_and_shifts(activations: tuple[Activation, ...], width: int) -> tuple[Array, Array]:
    check_activations(activations)
    scales = np.array([0.5 if name == "sigmoid" else 1 for name in activations], np.float32)
    scale = np.repeat(scales, width // len(activations))
    return scale, 1 - scale
