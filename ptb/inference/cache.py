"""A continuous cache, after Grave, Joulin and Usunier (2017).

Each of the last POSITIONS tokens votes for the word that followed it, with weight
softmax(theta * cos(output_now, output_then) - age / FADE). The votes are mixed into the
model's prediction.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ptb.backends.threads import one_blas_thread
from ptb.inference.scorer import Span
from ptb.inference.sequences import in_blocks

POSITIONS = 2000
FADE = 500
BLOCK = 128  # tokens that consult the cache together
THETAS = 2 ** np.arange(0, 6, 0.5)
STRENGTHS = np.linspace(0, 0.5, 26)


class CacheSettings(NamedTuple):
    theta: float
    strength: float


USUAL = CacheSettings(theta=8, strength=0.08)


def with_cache(spans: Iterable[Span], settings: CacheSettings = USUAL) -> Iterator[Span]:
    for span, votes in _votes(spans, np.array([settings.theta])):
        yield span._replace(losses=_mix(span.losses, votes[0], settings.strength))


def tune_cache(spans: Iterable[Span]) -> CacheSettings:
    """The settings with the least loss on a (validation) text."""
    totals = np.zeros((len(STRENGTHS), len(THETAS)))
    for span, votes in _votes(spans, THETAS):
        totals += _mix(span.losses, votes, STRENGTHS[:, None, None]).sum(axis=2)
    strength, theta = np.unravel_index(totals.argmin(), totals.shape)
    return CacheSettings(round(float(THETAS[theta]), 4), round(float(STRENGTHS[strength]), 4))


def _mix(losses: np.ndarray, votes: np.ndarray, strength: float | np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(-np.logaddexp(np.log1p(-strength) - losses, np.log(strength * votes)))


def _votes(spans: Iterable[Span], thetas: np.ndarray) -> Iterator[tuple[Span, np.ndarray]]:
    """Blocks of the stream, each with the cache's `[thetas, tokens]` chances of its targets."""
    keys = words = None  # each earlier position's output, and the word that followed it
    for span in in_blocks(spans, BLOCK):
        lengths = np.linalg.norm(span.outputs, axis=1, keepdims=True)
        queries, is_first = span.outputs / np.maximum(lengths, 1e-6), keys is None
        if keys is None or words is None:
            keys, words = queries, span.targets
        else:
            keys = np.concatenate([keys[-POSITIONS:], queries])
            words = np.concatenate([words[-POSITIONS:], span.targets])
        votes = _consult(keys, words, len(queries), thetas)
        if is_first:
            votes[:, 0] = np.exp(-span.losses[0])  # an empty cache defers to the model
        yield span, votes


def _consult(keys: np.ndarray, words: np.ndarray, count: int, thetas: np.ndarray) -> np.ndarray:
    """For each of the last `count` positions, the share of earlier ones' votes for its word."""
    places = np.arange(len(keys), dtype=np.float32)
    ages = places[-count:, None] - places
    fading = np.where((ages >= 1) & (ages <= POSITIONS), ages / FADE, np.inf)
    is_target = (words == words[-count:, None]).astype(np.float32)
    with one_blas_thread():
        likeness = keys[-count:] @ keys.T
    votes = np.zeros((len(thetas), count))
    for number, theta in enumerate(thetas.tolist()):
        weights = np.exp(theta * likeness - fading)  # a cosine is at most 1, so this is finite
        totals = np.maximum(weights.sum(axis=1), 1e-37)
        votes[number] = np.einsum("qk,qk->q", weights, is_target) / totals
    return votes
