"""A continuous cache, after Grave, Joulin and Usunier (2017).

Each of the last POSITIONS tokens votes for the word that followed it, with weight
softmax(theta * cos(output_now, output_then) - age / FADE). The votes are mixed into the
model's prediction.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ptb.inference.scorer import Span

POSITIONS = 2000
FADE = 500
THETAS = 2 ** np.arange(0, 6, 0.5)
STRENGTHS = np.linspace(0, 0.5, 26)


class CacheSettings(NamedTuple):
    theta: float
    strength: float


def with_cache(spans: Iterable[Span], settings: CacheSettings) -> Iterator[Span]:
    for span, votes in _votes(spans, np.array([settings.theta])):
        yield span._replace(losses=_mix(span.losses, votes[0], settings.strength))


def tune_cache(spans: Iterable[Span]) -> CacheSettings:
    """The settings with the least loss on a (validation) text."""
    totals = np.zeros((len(STRENGTHS), len(THETAS)))
    for span, votes in _votes(spans, THETAS):
        totals += [_mix(span.losses, votes, strength).sum(axis=1) for strength in STRENGTHS]
    strength, theta = np.unravel_index(totals.argmin(), totals.shape)
    return CacheSettings(round(float(THETAS[theta]), 4), round(float(STRENGTHS[strength]), 4))


def _mix(losses: np.ndarray, votes: np.ndarray, strength: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.logaddexp(np.log1p(-strength) - losses, np.log(strength * votes))  # type: ignore[no-any-return]


def _votes(spans: Iterable[Span], thetas: np.ndarray) -> Iterator[tuple[Span, np.ndarray]]:
    """Each span with the cache's `[thetas, tokens]` probabilities of its targets."""
    keys = words = None
    for span in spans:
        queries = span.outputs / (np.linalg.norm(span.outputs, axis=1, keepdims=True) + 1e-12)
        keys = queries if keys is None else np.vstack([keys[-POSITIONS:], queries])
        words = span.targets if words is None else np.hstack([words[-POSITIONS:], span.targets])
        now = np.arange(len(words) - len(span.targets), len(words))
        age = now[:, None] - np.arange(len(words))
        likeness = np.where((age >= 1) & (age <= POSITIONS), queries @ keys.T, np.float32(-1e30))
        likeness -= likeness.max(axis=1, keepdims=True)
        fading = (age / FADE).astype(np.float32)
        is_target = words == span.targets[:, None]
        votes = np.empty((len(thetas), len(now)))
        for row, theta in enumerate(thetas.astype(np.float32)):
            weights = np.exp(theta * likeness - fading)
            votes[row] = (weights * is_target).sum(axis=1) / weights.sum(axis=1)
        votes[:, now == 0] = np.exp(-span.losses[now == 0])  # an empty cache defers to the model
        yield span, votes
