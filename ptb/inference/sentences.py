"""Scoring many sentences at once, each as if it were alone."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from ptb.inference.scorer import SHORT_WINDOW, Scorer, Window
from ptb.perplexity import perplexity
from ptb.reader.vocabulary import EOS, UNK, Vocabulary

# Steps, chosen so that one sentence is one window, barely padded.
SENTENCE_WINDOWS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64)


@dataclass(frozen=True)
class SentenceScore:
    """The lists have an entry for each token, the final `<eos>` included. Logs are natural."""

    text: str
    tokens: list[str]  # as the model read them, so `<unk>` for a word that it lacks
    log_probabilities: list[float]
    is_oov: list[bool]

    @property
    def log_probability(self) -> float:
        return sum(self.log_probabilities)

    @property
    def oov(self) -> int:
        return sum(self.is_oov)

    @property
    def perplexity(self) -> float:
        return perplexity(-self.log_probability, len(self.tokens))

    @property
    def surprisals(self) -> list[float]:
        """In bits."""
        return [abs(value) / math.log(2) for value in self.log_probabilities]


def score_sentences(
    scorer: Scorer, vocabulary: Vocabulary, texts: list[str], sentences: list[list[str]]
) -> list[SentenceScore]:
    """Sentences lie end to end in the rows of one array, and the state restarts between them.

    So no work goes to padding each sentence, and any lengths fit the same few window shapes.
    """
    if not sentences:
        return []
    lengths = [len(words) + 1 for words in sentences]
    rows, steps = _window_shape(lengths, scorer.window_tokens)
    places, width = _pack(lengths, rows)
    targets = np.full((rows, width + -width % steps), vocabulary.eos, np.int32)
    restarts = np.zeros(targets.shape, bool)
    for (row, start), words in zip(places, sentences, strict=True):
        targets[row, start : start + len(words)] = vocabulary.encode(words)
        restarts[row, start] = True
    inputs = np.roll(targets, 1, axis=1)  # each sentence follows the <eos> of the one before

    if width <= steps:
        log_probabilities = -scorer.lone_window(inputs, targets, restarts)
    else:
        parts = (np.hsplit(part, part.shape[1] // steps) for part in (inputs, targets, restarts))
        scored = scorer.windows(map(Window, *parts))
        log_probabilities = -np.hstack([losses.numpy() for _, losses, _ in scored])

    scores = []
    for text, words, (row, start) in zip(texts, sentences, places, strict=True):
        is_oov = [word not in vocabulary.ids for word in words]
        tokens = [UNK if oov else word for word, oov in zip(words, is_oov, strict=True)]
        values = log_probabilities[row, start : start + len(words) + 1].tolist()
        scores.append(SentenceScore(text, [*tokens, EOS], values, [*is_oov, False]))
    return scores


def _window_shape(lengths: list[int], window_tokens: int) -> tuple[int, int]:
    """As many rows as the sentences can fill, which makes the recurrent products efficient."""
    total = sum(lengths)
    if total <= window_tokens:
        return 1, next((steps for steps in SENTENCE_WINDOWS if steps >= total), SHORT_WINDOW)
    rows = next(rows for rows in (64, 8, 1) if rows * max(lengths) <= 1.25 * total)
    return rows, window_tokens // rows


def _pack(lengths: list[int], rows: int) -> tuple[list[tuple[int, int]], int]:
    """Each sentence's row and start, and the longest row: longest first, into the shortest row."""
    ends = [(0, row) for row in range(rows)]
    places = [(0, 0)] * len(lengths)
    for number in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        start, row = ends[0]
        places[number] = row, start
        heapq.heapreplace(ends, (start + lengths[number], row))
    return places, max(ends)[0]
