"""Figures for each token of short sequences, such as sentences.

A token's figures are a row: its loss; and if details are wanted, the entropy before it, and the
loss of the event that it is any token that ends a word.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ptb.backends.backend import Backend
from ptb.backends.on_numpy import log_softmax
from ptb.backends.threads import overlapped, shares
from ptb.inference.prefixes import PrefixTree
from ptb.model.state import State, map_states, zero_state

BLOCK = 256  # tokens that go through the layers, or the softmax, together
FEW_ROWS = 3  # so few sequences are quicker one at a time than side by side
HELD_LOGITS = 2**20


class _Predictions(NamedTuple):
    outputs: np.ndarray  # [tokens, width]
    targets: np.ndarray  # [tokens]


@dataclass(frozen=True)
class SequenceScorer:
    backend: Backend
    details: bool = False
    breaks: np.ndarray | None = None  # 1 for each token that ends a word; None if all do

    def score(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """Each one's figures after its first id, from a zero state. Shared starts share work."""
        state = zero_state(self.backend.config, 1)
        if len(sequences) <= 1:
            return [self.follow(state, ids)[0] for ids in sequences]
        tree = PrefixTree(sequences)

        def levels() -> Iterator[_Predictions]:
            nonlocal state
            while len(tree.places) > FEW_ROWS:
                level, parts = tree.grow(), []
                for rows in shares(len(level.inputs), math.ceil(len(level.inputs) / BLOCK)):
                    parts.append(
                        self.backend.run(level.inputs[None, rows], state.take(level.parents[rows]))
                    )
                state = map_states(lambda *x: np.concatenate(x), *(part.state for part in parts))
                outputs = np.concatenate([part.outputs[0] for part in parts])
                yield _Predictions(outputs[level.branches], level.targets)

        of_nodes, grown = self._figures(levels()), tree.nodes >= 0
        figures = np.zeros((len(tree.ids), of_nodes.shape[1]))
        figures[grown] = of_nodes[tree.nodes[grown]]
        for place, end, parent in zip(tree.places, tree.ends, tree.parents, strict=True):
            rest = tree.ids[place - 1 : end]
            figures[place:end], _ = self.follow(state.take(np.array([parent])), rest)
        return [part[1:] for part in np.split(figures, tree.starts[1:])]

    def follow(self, state: State, ids: np.ndarray) -> tuple[np.ndarray, State]:
        """The figures of one sequence after its first id, and the state before its last."""

        def windows() -> Iterator[_Predictions]:
            nonlocal state
            for start in range(0, len(ids) - 1, BLOCK):
                window = ids[start : start + BLOCK + 1]
                outputs, _, state = self.backend.run(window[:-1, None], state)
                yield _Predictions(outputs[:, 0], window[1:])

        if 1 < len(ids) <= BLOCK:  # there is nothing to overlap
            figures = self._figures_of(next(windows()))
        else:
            figures = self._figures(windows())
        return figures, state

    def _figures(self, parts: Iterable[_Predictions]) -> np.ndarray:
        """The softmax runs beside the making of later parts."""
        none = np.zeros((0, 3 if self.details else 1))
        return np.concatenate([none, *overlapped(self._figures_of, in_blocks(parts, BLOCK))])

    def _figures_of(self, part: _Predictions) -> np.ndarray:
        if not self.details:
            return self.backend.losses(part.outputs, part.targets)[:, None]
        figures = np.zeros((len(part.targets), 3))
        for rows in shares(len(figures), len(figures) * self.backend.vocab_size // HELD_LOGITS):
            logs = log_softmax(self.backend.logits(part.outputs[rows]))
            chances = np.exp(logs)
            figures[rows, 0] = -logs[np.arange(len(logs)), part.targets[rows]]
            figures[rows, 1] = -np.einsum("rw,rw->r", chances, logs)
            if self.breaks is not None:
                figures[rows, 2] = -np.log(np.einsum("rw,w->r", chances, self.breaks) + 1e-37)
        return figures


def in_blocks[Part: tuple[np.ndarray, ...]](parts: Iterable[Part], size: int) -> Iterator[Part]:
    """Named tuples of arrays, regrouped so that all but the last have that many rows."""
    rest = None
    for part in parts:
        make = type(part)
        if rest is not None:
            part = make(*map(np.concatenate, zip(rest, part, strict=True)))
        whole = len(part[0]) // size * size
        for start in range(0, whole, size):
            yield make(*(array[start : start + size] for array in part))
        rest = make(*(array[whole:] for array in part))
    if rest is not None and len(rest[0]):
        yield rest
