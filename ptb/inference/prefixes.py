"""Sequences as a tree, in which those that begin alike share their nodes."""

from typing import NamedTuple

import numpy as np

ID_BITS = 21  # enough for the largest vocabulary


class Growth(NamedTuple):
    """A few more steps of every branch."""

    inputs: np.ndarray  # [branches, steps], padded where a sequence ends
    parents: np.ndarray  # [branches], the branch that each grew from
    # For each new node: its token, and the place in `inputs` that predicts it.
    targets: np.ndarray
    rows: np.ndarray
    steps: np.ndarray


class PrefixTree:
    """`places`, `ends` and `branches` have an entry for each sequence that has tokens left."""

    def __init__(self, sequences: list[np.ndarray]) -> None:
        lengths = np.array([len(sequence) for sequence in sequences])
        self.ids = np.concatenate(sequences).astype(np.int64)
        self.starts = np.cumsum(lengths) - lengths
        self.nodes = np.full(len(self.ids), -1)  # of each token, numbered as they are grown
        self._size = 0
        self._go_on(self.starts + 1, self.starts + lengths, np.zeros_like(lengths))

    def grow(self, steps: int) -> Growth:
        """Take every branch so many tokens further, and split it wherever its sequences part."""
        places = self.places[:, None] + np.arange(-1, steps)
        real = places < self.ends[:, None]
        # Padding may share a branch with a real id 0, which is harmless: it gets no node.
        window = np.where(real, self.ids.take(places, mode="clip"), 0)
        labels = self.branches << ID_BITS | window[:, 0]  # equal where the sequences are, so far
        found = []  # for each new node, a sequence that has it, and its column of the window
        for step in range(1, steps + 1):
            keys = labels << ID_BITS | window[:, step]
            _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
            live = np.flatnonzero(real[:, step])
            _, new, nodes = np.unique(labels[live], return_index=True, return_inverse=True)
            self.nodes[places[live, step]] = self._size + nodes
            self._size += len(new)
            found.append((live[new], np.full(len(new), step)))
        owners, columns = map(np.concatenate, zip(*found, strict=True))
        inputs, parents = window[firsts, :-1].astype(np.int32), self.branches[firsts]
        self._go_on(self.places + steps, self.ends, labels)
        return Growth(inputs, parents, window[owners, columns], labels[owners], columns - 1)

    def _go_on(self, places: np.ndarray, ends: np.ndarray, branches: np.ndarray) -> None:
        left = places < ends
        self.places, self.ends, self.branches = places[left], ends[left], branches[left]
