"""A first embedding in which words with like neighbours lie close together.

A word is described by its pointwise mutual information with the commonest words, just before
and just after it. A truncated SVD narrows that to the embedding's width.
"""

import numpy as np

from ptb.reader.stream import Stream

NEIGHBOURS = 1000
MAX_WORDS = 20_000  # rarer ones have too few neighbours to go by
MAX_TOKENS, RUN_TOKENS = 4_000_000, 1000
SMOOTHING = 0.3


def neighbour_vectors(text: Stream, width: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The commonest words' ids, and their `[words, width]` vectors, of unit variance."""
    counts = text.word_counts()
    words = np.argsort(-counts, kind="stable")[:MAX_WORDS]
    ranks = np.full(len(counts), len(words))
    ranks[words] = np.arange(len(words))
    places = np.arange(min(len(text), MAX_TOKENS))
    # A large text is read in runs, with gaps between them.
    gap = max(len(text) - MAX_TOKENS, 0) // (MAX_TOKENS // RUN_TOKENS)
    ranked = ranks[text[places + places // RUN_TOKENS * gap]]

    pairs = (ranked[:-1], ranked[1:]), (ranked[1:], ranked[:-1])
    rows = np.hstack([_association(*pair, len(words)) for pair in pairs])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    rows -= rows.mean(axis=0)

    # The randomised SVD of Halko et al. (2011).
    random = np.random.default_rng(seed)
    basis = random.standard_normal((rows.shape[1], width + 16), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    left, singular, _ = np.linalg.svd(rows @ basis, full_matrices=False)
    vectors = (left * np.sqrt(singular))[:, :width]
    # A rotation gives every coordinate the same scale.
    vectors = vectors @ np.linalg.qr(random.standard_normal((width, vectors.shape[1])))[0].T
    return words, vectors / (vectors.std() + 1e-9)


def _association(words: np.ndarray, neighbours: np.ndarray, size: int) -> np.ndarray:
    """log(seen / expected) for each word and each common neighbour. Both are given by rank."""
    columns = min(NEIGHBOURS, size)
    kept = (words < size) & (neighbours < columns)
    seen = np.bincount(words[kept] * columns + neighbours[kept], minlength=size * columns)
    table = seen.reshape(size, columns).astype(np.float32)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / max(len(words[kept]), 1))
    return np.asarray(np.log((table + SMOOTHING) / (expected + SMOOTHING)))
