"""Sequences as a tree, in which those that begin alike share their nodes."""

from typing import NamedTuple

import numpy as np

ID_BITS = 21  # enough for the largest vocabulary


class Level(NamedTuple):
    """One more token of every branch."""

    inputs: np.ndarray  # [branches], the last token of each
    parents: np.ndarray  # [branches], the branch of the level before that each grew from
    targets: np.ndarray  # [nodes], the token of each new node
    branches: np.ndarray  # [nodes], the branch that predicts it


class PrefixTree:
    """`places`, `ends` and `parents` have an entry for each sequence that has tokens left."""

    def __init__(self, sequences: list[np.ndarray]) -> None:
        lengths = np.array([len(sequence) for sequence in sequences])
        self.ids = np.concatenate(sequences).astype(np.int64)
        self.starts = np.cumsum(lengths) - lengths
        self.nodes = np.full(len(self.ids), -1)  # of each token, numbered as they are grown
        self._size = 0
        self._go_on(self.starts + 1, self.starts + lengths, np.zeros_like(lengths))

    def grow(self) -> Level:
        parents, inputs, branches = _distinct_pairs(self.parents, self.ids[self.places - 1])
        predictors, targets, nodes = _distinct_pairs(branches, self.ids[self.places])
        self.nodes[self.places] = self._size + nodes
        self._size += len(targets)
        self._go_on(self.places + 1, self.ends, branches)
        return Level(inputs, parents, targets, predictors)

    def _go_on(self, places: np.ndarray, ends: np.ndarray, parents: np.ndarray) -> None:
        left = places < ends
        self.places, self.ends, self.parents = places[left], ends[left], parents[left]


def _distinct_pairs(numbers: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, ...]:
    """The two halves of each distinct pair, and which of those each given pair is."""
    pairs, which = np.unique(numbers << ID_BITS | ids, return_inverse=True)
    return pairs >> ID_BITS, pairs & (2**ID_BITS - 1), which
