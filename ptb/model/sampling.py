"""A cheaper softmax for training, over a window's own targets and a sample of other words.

If word w gets into the sample with chance p(w), then given the sample, the target is w with
probability proportional to exp(logit(w) - log p(w)). Training on those corrected logits
therefore aims at the same model as the full softmax does (Bengio and Senécal, 2008).
"""

from typing import NamedTuple

import numpy as np

from ptb.config import Config

LEFT_OUT = 1e4  # a log chance that takes a word out of the softmax


class Sample(NamedTuple):
    words: np.ndarray  # [sample] ids, ascending
    log_chances: np.ndarray  # [sample]


class _Draw(NamedTuple):
    words: np.ndarray
    chances: np.ndarray  # of being drawn, for a word that is no target
    counted: np.ndarray  # whether each is in the softmax


class WordSampler:
    def __init__(self, config: Config, word_counts: np.ndarray) -> None:
        tokens = config.batch_size * config.num_steps
        frequencies = (word_counts + 1) / (word_counts + 1).sum()
        self._seed = config.seed
        # Every target needs a place.
        self._size = max(config.sampled_words, tokens) if config.sampled_words else len(word_counts)
        self._appeal = frequencies**0.5
        self._chance_absent = (1 - frequencies) ** tokens  # of being no target in a window
        self._sparse = config.updates_sparsely(len(word_counts))
        self._cumulative = np.cumsum(self._appeal)

    def draw(
        self, inputs: np.ndarray, targets: np.ndarray, step: int
    ) -> tuple[Sample | None, np.ndarray]:
        """The step's sample, and the targets as places in it. None if it would hold every word."""
        if self._size >= len(self._appeal):
            return None, targets
        random = np.random.default_rng([self._seed, step])
        if self._sparse:
            draw = self._at_even_steps(inputs, targets, random)
        else:
            draw = self._by_tickets(targets, random)
        chances = 1 - (1 - np.minimum(draw.chances, 1)) * self._chance_absent[draw.words]
        log_chances = np.where(draw.counted, np.log(chances), LEFT_OUT).astype(np.float32)
        sample = Sample(draw.words.astype(np.int32), log_chances)
        return sample, np.searchsorted(draw.words, targets).astype(np.int32)

    def _by_tickets(self, targets: np.ndarray, random: np.random.Generator) -> _Draw:
        """Priority sampling: each word draws a ticket, and the lowest get in."""
        tickets = random.random(len(self._appeal)) / self._appeal
        tickets[targets] = -1
        order = np.argpartition(tickets, self._size)
        words, threshold = np.sort(order[: self._size]), tickets[order[self._size]]
        return _Draw(words, self._appeal[words] * threshold, np.ones(len(words), bool))

    def _at_even_steps(
        self, inputs: np.ndarray, targets: np.ndarray, random: np.random.Generator
    ) -> _Draw:
        """Systematic sampling, whose cost does not grow with the vocabulary.

        The inputs get rows too, so that they can be updated, and other words fill what is left.
        Those do not count in the softmax.
        """
        draws, size = self._size + 1 - len(np.unique(targets)), self._size + 1 + len(inputs)
        stride = self._cumulative[-1] / draws
        drawn = np.searchsorted(
            self._cumulative[:-1], (random.random() + np.arange(draws)) * stride
        )
        counted = np.union1d(targets, drawn)
        needed = np.union1d(counted, inputs)
        words = np.union1d(needed, np.setdiff1d(np.arange(size), needed)[: size - len(needed)])
        return _Draw(words, self._appeal[words] / stride, np.isin(words, counted))
