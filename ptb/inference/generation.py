"""Sampling text. The loop over words is compiled, so Python is entered once in many words."""

from typing import Any

import numpy as np
import tensorflow as tf

from ptb.model.network import Network, compiled
from ptb.model.noise import Noise, places_in
from ptb.model.products import rows_of

WORDS_PER_CALL = 128


class Sampler:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._continue = compiled(self._draw_words)

    def sample(
        self,
        output: np.ndarray,
        state: tf.Tensor,
        *,
        samples: int,
        words: int,
        seed: int,
        banned: int,
        first_ids: np.ndarray,
        temperature: float,
        top_k: int | None,
        top_p: float | None,
    ) -> np.ndarray:
        """`[samples, words]` ids that follow one output and state.

        Id `banned` is never drawn, and the first is one of those that `first_ids` marks.
        """
        output, state = np.repeat(output, samples, 0), np.repeat(state, samples, 2)
        top_k = top_k and min(top_k, self._network.vocab_size)
        limits = temperature, top_k, top_p and max(top_p, 1e-30)
        knobs = [None if limit is None else np.array(limit, np.float32) for limit in limits]
        parts = [np.zeros((0, samples), np.int32)]
        for done in range(0, words, WORDS_PER_CALL):
            count = min(words - done, WORDS_PER_CALL)
            numbers = np.array([count, seed % 2**32, seed // 2**32 % 2**32, done, banned], np.int64)
            ids, output, state = self._continue(output, state, first_ids, numbers, *knobs)
            parts.append(ids.numpy()[:count])
        return np.concatenate(parts).T

    def _draw_words(
        self,
        output: tf.Tensor,
        state: tf.Tensor,
        first_ids: tf.Tensor,
        numbers: tf.Tensor,
        *knobs: tf.Tensor | None,
    ) -> tuple[tf.Tensor, ...]:
        network = self._network
        count, seed_low, seed_high, done, banned = tf.unstack(numbers)
        allowed = tf.range(network.vocab_size, dtype=tf.int64)[None] != banned

        def body(t: tf.Tensor, drawn: tf.TensorArray, output: tf.Tensor, state: tf.Tensor) -> Any:
            noise = Noise([seed_low, seed_high, done + t])
            open_ids = allowed & (first_ids | (done + t > 0))
            ids = _choose(network.logits(output), open_ids, noise, *knobs)
            outputs, next_state = network.outputs(ids[:, None], state)
            output = tf.ensure_shape(rows_of(outputs), output.shape)
            drawn = drawn.write(tf.cast(t, tf.int32), ids)
            return t + 1, drawn, output, tf.ensure_shape(next_state, state.shape)

        drawn = tf.TensorArray(tf.int32, WORDS_PER_CALL, element_shape=output.shape[:1])
        start = (tf.constant(0, tf.int64), drawn, output, state)
        _, drawn, output, state = tf.while_loop(lambda t, *_: t < count, body, start)
        return drawn.stack(), output, state


def _choose(
    logits: tf.Tensor,
    allowed: tf.Tensor,
    noise: Noise,
    temperature: tf.Tensor,
    top_k: tf.Tensor | None,
    top_p: tf.Tensor | None,
) -> tf.Tensor:
    if top_k is not None:
        allowed &= _likeliest(logits, tf.where(allowed, 1.0, 0.0), top_k)
    if top_p is not None:
        open_logits = tf.where(allowed, logits, -np.inf)
        below_peak = open_logits - tf.reduce_max(open_logits, axis=1, keepdims=True)
        masses = tf.exp(below_peak / tf.maximum(temperature, 1e-30))
        allowed &= _likeliest(logits, masses, top_p * tf.reduce_sum(masses, 1, keepdims=True))
    # The largest of logit + T * Gumbel noise is a draw from softmax(logits / T), even at T = 0.
    gumbel = -tf.math.log(-tf.math.log(noise.uniform(places_in(logits))))
    return tf.argmax(tf.where(allowed, logits + temperature * gumbel, -np.inf), 1, tf.int32)


def _likeliest(logits: tf.Tensor, masses: tf.Tensor, needed: tf.Tensor) -> tf.Tensor:
    """Mark the fewest top words whose masses reach `needed`. Bisection is faster than a sort."""

    def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        middle = (low + high) / 2
        enough = tf.reduce_sum(tf.where(logits >= middle, masses, 0.0), 1, keepdims=True) >= needed
        return tf.where(enough, middle, low), tf.where(enough, high, middle)

    bounds = tf.reduce_min(logits, 1, keepdims=True), tf.reduce_max(logits, 1, keepdims=True) + 1
    cutoff, _ = tf.while_loop(lambda *_: True, halve, bounds, maximum_iterations=28)
    return logits >= cutoff
