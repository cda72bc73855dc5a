"""A trained model on NumPy: it starts at once, takes any shape, and survives `fork`."""

import math

import numpy as np

from ptb.backends.numpy_ops import NumPyOps
from ptb.backends.threads import in_parallel, shares
from ptb.backends.tiles import CACHED_FLOATS, TiledMatrix
from ptb.config import Config
from ptb.model.equations import Activations, logits_of, run_model
from ptb.model.ops import Dense
from ptb.model.parameters import arrange
from ptb.model.state import State
from ptb.model.weights import Weights

OPS = NumPyOps()
MOST_ROWS = 256  # of a block of logits
SAFE_TOTALS = 1e-25, 1e37  # between these, float32's exp lost nothing that counts


class NumPyBackend:
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.vocab_size, self._weights = config, len(weights["embedding"]), weights
        self._parameters = arrange(config, weights, TiledMatrix)
        kernel = weights["embedding"].T if config.tied_size else weights["softmax_w"]
        self._softmax = TiledMatrix(kernel, weights["softmax_b"])

    def run(self, ids: np.ndarray, state: State) -> Activations:
        return run_model(OPS, self.config, self._parameters, ids, state)

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        layer = Dense("softmax", self._softmax, None)
        logits: np.ndarray = logits_of(OPS, layer, outputs, self.config.softmax_temperature)
        return logits

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        blocks = shares(len(targets), math.ceil(len(targets) / MOST_ROWS))
        return np.concatenate([self._losses(outputs[rows], targets[rows]) for rows in blocks])

    def weights(self) -> Weights:
        return self._weights

    def _losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """log Σ exp(logits) - logits[target], a few words at a time, to stay in the cache.

        No peak is taken off before exp. A row for which that was not safe is done again.
        """
        matrix, x = self._softmax, self._softmax.operand(outputs) / self.config.softmax_temperature
        group = max(CACHED_FLOATS // (len(x) * matrix.tile), 1)  # tiles
        ones = np.ones(group * matrix.tile, np.float32)
        chosen = np.zeros(len(x))

        def sum_of_exponentials(tiles: slice) -> np.ndarray:
            total = np.zeros(len(x))
            for first in range(tiles.start, tiles.stop, group):
                logits = matrix.multiply_by_tiles(x, slice(first, min(first + group, tiles.stop)))
                columns = targets - first * matrix.tile
                (here,) = ((columns >= 0) & (columns < logits.shape[1])).nonzero()
                chosen[here] = logits[here, columns[here]]
                with np.errstate(all="ignore"):
                    total += np.exp(logits, out=logits) @ ones[: logits.shape[1]]
            return total

        totals = np.sum(in_parallel(sum_of_exponentials, matrix.shares(len(x))), axis=0)
        safe = (totals > SAFE_TOTALS[0]) & (totals < SAFE_TOTALS[1])
        losses: np.ndarray = np.log(np.where(safe, totals, 1)) - chosen
        for row in np.flatnonzero(~safe):
            losses[row] = -log_softmax(self.logits(outputs[[row]]))[0, targets[row]]
        return losses.clip(min=0)  # rounding may take a sure word's just below


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return np.asarray(shifted)
