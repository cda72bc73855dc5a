"""A first embedding in which words with like neighbours lie close together.

A word is described by its pointwise mutual information with common words. Those just before and
just after it tell its part in a sentence, and those further off tell its topic. A truncated SVD
narrows each description to its share of the embedding's width.
"""

import numpy as np

from ptb.reader.stream import Stream

NEIGHBOURS = 1000
MAX_WORDS = 20_000  # rarer ones have too few neighbours to go by
MAX_TOKENS, RUN_TOKENS = 4_000_000, 1000
SMOOTHING = 0.3
STOP_WORDS = 50  # the commonest, which go with every topic
TOPIC_WORDS, TOPIC_REACH, TOPIC_SMOOTHING = 2000, 25, 1.0


def neighbour_vectors(
    text: Stream, width: int, seed: int, topic_share: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The commonest words' ids, and their `[words, width]` vectors, of unit variance."""
    counts = text.word_counts()
    words = np.argsort(-counts, kind="stable")[:MAX_WORDS]
    ranks = np.full(len(counts), len(words))
    ranks[words] = np.arange(len(words))
    places = np.arange(min(len(text), MAX_TOKENS))
    # A large text is read in runs, with gaps between them.
    gap = max(len(text) - MAX_TOKENS, 0) // (MAX_TOKENS // RUN_TOKENS)
    ranked = ranks[text[places + places // RUN_TOKENS * gap]]

    random = np.random.default_rng(seed)
    words_used = np.count_nonzero(np.bincount(ranked))  # a vocabulary may hold many more
    topic_width = int(topic_share * width) if words_used > STOP_WORDS + width else 0
    vectors = _narrow(_adjacent(ranked, len(words)), width - topic_width, random)
    if topic_width:
        # In coordinates of their own, so that the trace's gate can read topics alone.
        topics = _narrow(_topical(ranked, len(words)), topic_width, random)
        vectors = np.hstack([vectors, topics])
    return words, vectors


def _adjacent(ranked: np.ndarray, size: int) -> np.ndarray:
    """A row for each of `size` words: how it goes with the words just after it, and just before."""
    columns, tables = min(NEIGHBOURS, size), []
    for words, neighbours in (ranked[:-1], ranked[1:]), (ranked[1:], ranked[:-1]):
        kept = (words < size) & (neighbours < columns)
        seen = np.bincount(words[kept] * columns + neighbours[kept], minlength=size * columns)
        tables.append(_association(seen.reshape(size, columns), SMOOTHING))
    return np.hstack(tables)


def _topical(ranked: np.ndarray, size: int) -> np.ndarray:
    """The same, for the words within TOPIC_REACH of it, once the stop words are taken out."""
    columns = min(TOPIC_WORDS, size - STOP_WORDS)
    content = ranked[(ranked >= STOP_WORDS) & (ranked < size)]
    padded = np.pad(content, TOPIC_REACH)
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * TOPIC_REACH + 1)
    by_word = np.argsort(content.astype(np.uint16), kind="stable")
    starts = np.searchsorted(content[by_word], STOP_WORDS + np.arange(columns + 1))

    seen = np.empty((columns, size), np.float32)
    for column in range(columns):
        places = by_word[starts[column] : starts[column + 1]]
        seen[column] = np.bincount(around[places].ravel(), minlength=size)
        seen[column, STOP_WORDS + column] -= len(places)  # a token is not its own neighbour
    seen[:, 0] = 0  # the padding
    return _association(seen.T, TOPIC_SMOOTHING)


def _narrow(rows: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """By the randomised SVD of Halko et al. (2011)."""
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    rows -= rows.mean(axis=0)
    basis = random.standard_normal((rows.shape[1], width + 16), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    left, singular, _ = np.linalg.svd(rows @ basis, full_matrices=False)
    vectors = (left * np.sqrt(singular))[:, :width]
    # A rotation gives every coordinate the same scale.
    vectors = vectors @ np.linalg.qr(random.standard_normal((width, vectors.shape[1])))[0].T
    return np.asarray(vectors / (vectors.std() + 1e-9))


def _association(seen: np.ndarray, smoothing: float) -> np.ndarray:
    """log(seen / expected), from how often each word was seen with each neighbour."""
    table = seen.astype(np.float32)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / max(int(seen.sum()), 1))
    return np.asarray(np.log((table + smoothing) / (expected + smoothing)))
