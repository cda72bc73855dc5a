"""A continuous cache, after Grave, Joulin and Usunier (2017).

Each of the last WINDOW positions votes for the word that followed it, with weight
softmax(theta * cos(output_now, output_then) - age / FADE). The votes are mixed into the
model's prediction.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ptb.inference.scorer import Scored

WINDOW = 2000
FADE = 500
THETAS = 2 ** np.arange(0, 6, 0.5)
STRENGTHS = np.linspace(0, 0.5, 26)


class CacheSettings(NamedTuple):
    theta: float
    strength: float


def with_cache(runs: Iterable[Scored], settings: CacheSettings) -> Iterator[Scored]:
    for run, votes in _votes(runs, np.array([settings.theta])):
        yield run._replace(losses=_mix(run.losses, votes[0], settings.strength))


def tune_cache(runs: Iterable[Scored]) -> CacheSettings:
    """The settings with the least loss on a (validation) text."""
    totals = np.zeros((len(STRENGTHS), len(THETAS)))
    for run, votes in _votes(runs, THETAS):
        totals += [_mix(run.losses, votes, strength).sum(axis=1) for strength in STRENGTHS]
    strength, theta = np.unravel_index(totals.argmin(), totals.shape)
    return CacheSettings(round(float(THETAS[theta]), 4), round(float(STRENGTHS[strength]), 4))


def _mix(losses: np.ndarray, votes: np.ndarray, strength: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.logaddexp(np.log1p(-strength) - losses, np.log(strength * votes))  # type: ignore[no-any-return]


def _votes(runs: Iterable[Scored], thetas: np.ndarray) -> Iterator[tuple[Scored, np.ndarray]]:
    """Each run with the cache's `[thetas, tokens]` probabilities of its targets."""
    keys = words = None
    for run in runs:
        queries = run.outputs / (np.linalg.norm(run.outputs, axis=1, keepdims=True) + 1e-12)
        keys = queries if keys is None else np.vstack([keys[-WINDOW:], queries])
        words = run.targets if words is None else np.hstack([words[-WINDOW:], run.targets])
        now = np.arange(len(words) - len(run.targets), len(words))
        age = now[:, None] - np.arange(len(words))
        likeness = np.where((age >= 1) & (age <= WINDOW), queries @ keys.T, np.float32(-1e30))
        likeness -= likeness.max(axis=1, keepdims=True)
        fading = (age / FADE).astype(np.float32)
        is_target = words == run.targets[:, None]
        votes = np.empty((len(thetas), len(now)))
        for row, theta in enumerate(thetas.astype(np.float32)):
            weights = np.exp(theta * likeness - fading)
            votes[row] = (weights * is_target).sum(axis=1) / weights.sum(axis=1)
        votes[:, now == 0] = np.exp(-run.losses[now == 0])  # an empty cache defers to the model
        yield run, votes
