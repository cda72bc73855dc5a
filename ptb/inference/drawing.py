"""Drawing a token from each row of logits."""

import math
from dataclasses import dataclass

import numpy as np

from ptb.errors import require


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        temperature, top_k, top_p = self.temperature, self.top_k, self.top_p
        require("temperature", temperature, 0 <= temperature <= 1e6, "from 0 to 1e6")
        require("top_k", top_k, top_k is None or top_k >= 1, "at least 1")
        require("top_p", top_p, top_p is None or 0 < top_p <= 1, "above 0 and at most 1")

    def masses(self, logits: np.ndarray) -> np.ndarray:
        """Each token's chance, up to a factor for each row. The logits are overwritten."""
        if self.temperature < 1e-20:
            likeliest = logits.argmax(axis=1, keepdims=True)
            return np.asarray(np.arange(logits.shape[1]) == likeliest, np.float32)
        if self.top_k and self.top_k < logits.shape[1]:
            least = np.partition(logits, -self.top_k, axis=1)[:, -self.top_k, None]
            logits[logits < least] = -np.inf
        logits -= logits.max(axis=1, keepdims=True)
        if self.temperature != 1:
            with np.errstate(over="ignore"):
                logits /= self.temperature
        masses: np.ndarray = np.exp(logits, out=logits)
        if self.top_p and self.top_p < 1:
            ordered = np.sort(masses, axis=1)[:, ::-1]
            sums = ordered.cumsum(axis=1)
            last = (sums < self.top_p * sums[:, -1:]).sum(axis=1, keepdims=True)
            masses[masses < np.take_along_axis(ordered, last, axis=1)] = 0
        return masses


def draw(masses: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A block of columns, and then a column in it. One running sum over all would be slower."""
    rows, width = masses.shape
    size = math.isqrt(width)
    blocks = _pick(np.add.reduceat(masses, np.arange(0, width, size), axis=1), random)
    columns = blocks[:, None] * size + np.arange(size)
    inside = masses[np.arange(rows)[:, None], np.minimum(columns, width - 1)] * (columns < width)
    return np.asarray(blocks * size + _pick(inside, random))


def _pick(masses: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sums = masses.cumsum(axis=1, dtype=np.float64)
    return np.asarray((sums <= random.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1))
