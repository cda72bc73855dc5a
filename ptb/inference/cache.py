"""A continuous cache, after Grave, Joulin and Usunier (2017).

Each of the last POSITIONS tokens votes for the word that followed it, with weight
softmax(theta * cos(output_now, output_then) - age / FADE). The votes are mixed into the
model's prediction.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.inference.scorer import Span
from ptb.model.network import compiled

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
    keys = words = None
    for span in _in_blocks(spans, BLOCK):
        first, padding = keys is None, BLOCK - len(span.targets)
        if first:
            keys, words = tf.zeros([POSITIONS, span.outputs.shape[1]]), tf.fill([POSITIONS], -1)
        block = np.pad(span.outputs, [(0, padding), (0, 0)]), np.pad(span.targets, (0, padding))
        votes, keys, words = _consult(keys, words, *block, np.float32(thetas))
        votes = votes.numpy()[:, : len(span.targets)].astype(np.float64)
        if first:
            votes[:, 0] = np.exp(-span.losses[0])  # an empty cache defers to the model
        yield span, votes


def _in_blocks(spans: Iterable[Span], size: int) -> Iterator[Span]:
    """The same tokens, in spans of one size but for the last."""
    rest = None
    for span in spans:
        rest = span if rest is None else Span(*map(np.concatenate, zip(rest, span, strict=True)))
        while len(rest.targets) >= size:
            yield Span(*(part[:size] for part in rest))
            rest = Span(*(part[size:] for part in rest))
    if rest and len(rest.targets):
        yield rest


@compiled
def _consult(
    keys: tf.Tensor, words: tf.Tensor, outputs: tf.Tensor, targets: tf.Tensor, thetas: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """A block's votes, and the cache's next contents. A word of -1 is an empty place."""
    size, queries = keys.shape[0], tf.math.l2_normalize(outputs, axis=1)
    keys, words = tf.concat([keys, queries], 0), tf.concat([words, tf.cast(targets, tf.int32)], 0)
    age = tf.range(size, size + BLOCK)[:, None] - tf.range(size + BLOCK)
    counts = (age >= 1) & (age <= size) & (words >= 0)
    likeness = tf.where(counts, tf.matmul(queries, keys, transpose_b=True), -1e30)
    likeness -= tf.reduce_max(likeness, axis=1, keepdims=True)
    fading, is_target = tf.cast(age, tf.float32) / FADE, words == words[size:, None]
    votes = []
    for theta in tf.unstack(thetas):
        weights = tf.exp(theta * likeness - fading)
        votes.append(
            tf.reduce_sum(tf.where(is_target, weights, 0.0), 1) / tf.reduce_sum(weights, 1)
        )
    return tf.stack(votes), keys[BLOCK:], words[BLOCK:]
