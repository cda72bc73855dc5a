"""A cheaper softmax for training, over a window's own targets and a sample of other words.

If word w gets into the sample with chance p(w), then given the sample, the target is w with
probability proportional to exp(logit(w) - log p(w)). Training on those corrected logits
therefore aims at the same model as the full softmax does (Bengio and Senécal, 2008).
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.config import Config


class Sample(NamedTuple):
    words: np.ndarray  # [sample] ids, ascending
    log_chances: np.ndarray  # [sample]


class WordSampler:
    def __init__(self, config: Config, word_counts: np.ndarray) -> None:
        tokens = config.batch_size * config.num_steps
        frequencies = (word_counts + 1) / (word_counts + 1).sum()
        self._seed = config.seed
        # Every target needs a place.
        self._size = max(config.sampled_words, tokens) if config.sampled_words else len(word_counts)
        self._appeal = frequencies**0.5
        self._chance_absent = (1 - frequencies) ** tokens  # of being no target in a window

    def draw(self, targets: np.ndarray, step: int) -> tuple[Sample | None, np.ndarray]:
        """The step's sample, and the targets as places in it. None if it would hold every word."""
        if self._size >= len(self._appeal):
            return None, targets
        tickets = np.random.default_rng([self._seed, step]).random(len(self._appeal))
        tickets /= self._appeal
        tickets[targets] = -1
        order = np.argpartition(tickets, self._size)
        words = np.sort(order[: self._size])
        chance_drawn = np.minimum(1, self._appeal[words] * tickets[order[self._size]])
        chances = 1 - (1 - chance_drawn) * self._chance_absent[words]
        sample = Sample(words.astype(np.int32), np.log(chances).astype(np.float32))
        return sample, np.searchsorted(words, targets).astype(np.int32)


def estimate_full_losses(losses: tf.Tensor, targets: tf.Tensor, sample: Sample) -> tf.Tensor:
    """What the full softmax would give, from sampled losses: log(1 + (exp(loss) - 1) / p)."""
    log_chance = tf.gather(sample.log_chances, targets)
    return losses - log_chance + tf.math.log1p(tf.math.expm1(log_chance) * tf.exp(-losses))
