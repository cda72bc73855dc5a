"""Running the network on states that the caller holds, as NumPy arrays with rows first."""

import functools

import numpy as np
import tensorflow as tf

from ptb.errors import PtbError
from ptb.model.network import Network, compiled
from ptb.model.weights import state_shape
from ptb.runtime import claim_runtime

STEPS = 64  # of a window of hidden states


class Stepper:
    def __init__(self, network: Network) -> None:
        self._network = network
        layers, parts, _, hidden = state_shape(network.config, None)
        self._row_shape = layers, parts, hidden
        self._layers = compiled(network.layers)

        def step(states: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            logits, state = network(ids[:, None], tf.transpose(states, [1, 2, 0, 3]))
            return tf.nn.log_softmax(logits), tf.transpose(state, [2, 0, 1, 3])

        for_shapes = compiled(step).get_concrete_function
        self._step_of = functools.cache(
            lambda rows: for_shapes(
                tf.TensorSpec([rows, layers, parts, hidden]), tf.TensorSpec([rows], tf.int32)
            )
        )

    def initial_state(self, rows: int) -> np.ndarray:
        return np.zeros((rows, *self._row_shape), np.float32)

    def step(self, states: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        claim_runtime()
        rows, words = ids.size, self._network.vocab_size
        if not rows or ids.ndim != 1 or states.shape != (rows, *self._row_shape):
            raise PtbError(
                f"there should be a word for each state of {self._row_shape}, "
                f"not words of {ids.shape} for states of {states.shape}"
            )
        if ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < words:
            raise PtbError(f"ids should be whole numbers from 0 to {words - 1}")
        # A beam that shrinks and grows shares a few compilations.
        size = rows + rows % 2 * (rows > 1) if rows <= 16 else 2 ** (rows - 1).bit_length()
        chosen = np.minimum(np.arange(size), rows - 1)
        logs, after = self._step_of(size)(
            tf.constant(states[chosen]), tf.constant(ids[chosen], tf.int32)
        )
        return logs.numpy()[:rows], after.numpy()[:rows]

    def hidden_states(self, ids: np.ndarray) -> np.ndarray:
        claim_runtime()
        state, parts = self._network.zero_state(1)[: self._network.config.num_layers], []
        for window in np.pad(ids, (0, -len(ids) % STEPS)).reshape(-1, 1, STEPS):
            (_, *layers), state = self._layers(window, state)
            parts.append(np.concatenate(layers, axis=1))
        return np.concatenate(parts)[: len(ids)]
