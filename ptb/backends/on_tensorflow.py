"""A trained model on TensorFlow, for a GPU. Each new shape costs a compilation, so it has few."""

import functools
from typing import Any

import numpy as np

from ptb.graph.network import Network, compiled, token_losses
from ptb.model.equations import Activations
from ptb.model.state import State, map_states
from ptb.model.weights import Weights
from ptb.runtime import claim_runtime

WINDOWS = (128, 32, 8, 1)  # steps


class TensorFlowBackend:
    def __init__(self, network: Network) -> None:
        self.network, self.config, self.vocab_size = network, network.config, network.vocab_size
        self._run = _Compiled(network.activations)
        self._logits = _Compiled(network.logits)
        self._losses = _Compiled(lambda rows, targets: token_losses(network.logits(rows), targets))

    def run(self, ids: np.ndarray, state: State) -> Activations:
        batch = ids.shape[1]
        rows = _padded_rows(batch)
        ids, state, parts = ids[:, rows].astype(np.int32), state.take(rows), []
        while len(ids):
            steps = next(steps for steps in WINDOWS if steps <= len(ids))
            parts.append(self._run(ids[:steps], state))
            ids, state = ids[steps:], parts[-1].state
        outputs, *hidden = (
            np.concatenate(windows)[:, :batch]
            for windows in zip(*([part.outputs, *part.hidden] for part in parts), strict=True)
        )
        return Activations(outputs, hidden, map_states(lambda x: x.numpy()[:batch], state))

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        logits: np.ndarray = self._logits(outputs[_padded_rows(len(outputs))]).numpy()
        return logits[: len(outputs)]

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        most = 1024 if self.vocab_size <= 2**14 else 128  # rows, whose logits must be held
        parts = []
        for start in range(0, len(targets), most):
            count = min(len(targets) - start, most)
            rows = start + _padded_rows(count)
            parts.append(self._losses(outputs[rows], targets[rows].astype(np.int32))[:count])
        return np.concatenate(parts)

    def weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.network.weights.items()}


class _Compiled:
    """A function for each shape. With only one, TensorFlow would warn of each new shape."""

    def __init__(self, function: Any) -> None:
        self._for_shape = functools.cache(lambda _shape: compiled(lambda *x: function(*x)))

    def __call__(self, first: np.ndarray, *others: Any) -> Any:
        claim_runtime()
        return self._for_shape(first.shape)(first, *others)


def _padded_rows(count: int) -> np.ndarray:
    """0 to `count`, with the last repeated up to a power of two."""
    return np.minimum(np.arange(2 ** (count - 1).bit_length()), count - 1)
