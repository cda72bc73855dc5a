"""Figures for each token of short sequences, such as sentences, in float32.

A token's figures are its loss; and with `details`, the entropy before it, and the loss of the
event that it is any of the tokens that `breaks` marks.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.inference.prefixes import PrefixTree
from ptb.inference.scorer import SHORT_WINDOW, window_tokens
from ptb.model.network import Network, compiled
from ptb.runtime import claim_runtime

LONE_WINDOWS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64)  # a sentence is one, barely padded
LONG_WINDOW, LEAST_SOFTMAX_ROWS = 384, 128
FEW_ROWS = 4  # so few sequences are quicker one at a time than side by side
ROUND_STEPS, ROUND_ROWS = 4, (128, 32)


class History(NamedTuple):
    """Where a text has come to: a state, and the ids still to be read from there."""

    state: np.ndarray
    ids: np.ndarray


class SequenceScorer:
    """It keeps to a few window shapes, since each new one costs a compilation."""

    def __init__(self, network: Network, breaks: Callable[[], np.ndarray] | None = None) -> None:
        self._zero = network.zero_state(1).numpy()
        self._softmax_rows = window_tokens(network.vocab_size), LEAST_SOFTMAX_ROWS

        def figures_of(outputs: tf.Tensor, targets: tf.Tensor, details: bool) -> tf.Tensor:
            losses, logits = network.softmax(outputs, targets)
            columns = [tf.reshape(losses, [-1])]
            if details:
                logs = tf.nn.log_softmax(logits)
                chances = tf.exp(logs)
                share = tf.reduce_sum(chances * breaks(), 1) if breaks else tf.ones_like(columns[0])
                columns += [-tf.reduce_sum(chances * logs, 1), -tf.math.log(share + 1e-37)]
            return tf.stack(columns, axis=1)

        def figures(window: tf.Tensor, state: tf.Tensor, details: bool) -> tuple[tf.Tensor, ...]:
            outputs, state = network.outputs(window[:, :-1], state)
            return figures_of(outputs, window[:, 1:], details), state

        self._outputs, self._figures_of = compiled(network.outputs), compiled(figures_of)
        # Concrete functions are quicker to call, and TensorFlow does not warn of their number.
        self._figures = functools.cache(compiled(figures).get_concrete_function)

    def score(self, sequences: list[np.ndarray], details: bool = False) -> list[np.ndarray]:
        """Each one's figures after its first id, from a zero state. Shared starts share work."""
        claim_runtime()
        if len(sequences) <= 1:
            return [self._alone(ids, self._zero, details, LONE_WINDOWS)[0] for ids in sequences]
        tree, states = PrefixTree(sequences), self._zero
        figures = np.zeros((len(tree.ids), 3 if details else 1), np.float32)

        def rounds() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            nonlocal states
            while len(tree.places) > FEW_ROWS:
                growth = tree.grow(ROUND_STEPS)
                outputs, states = self._side_by_side(growth.inputs, states, growth.parents)
                yield outputs[growth.rows, growth.steps], growth.targets

        if scored := self._softmax(rounds(), details):
            figures[tree.nodes >= 0] = np.concatenate(scored)[tree.nodes[tree.nodes >= 0]]
        for place, end, branch in zip(tree.places, tree.ends, tree.branches, strict=True):
            rest, state = tree.ids[place - 1 : end], states[:, :, [branch]]
            figures[place:end], _ = self._alone(rest, state, details)
        return [part[1:] for part in np.split(figures, tree.starts[1:])]

    def fresh_history(self, first_id: int) -> History:
        return History(self._zero, np.array([first_id]))

    def follow(
        self, history: History, ids: np.ndarray, details: bool
    ) -> tuple[np.ndarray, History]:
        """The figures of ids that go on from a history, and the history after them."""
        claim_runtime()
        figures, after = self._alone(np.append(history.ids, ids), history.state, details)
        return figures[len(history.ids) - 1 :], after

    def _side_by_side(
        self, inputs: np.ndarray, states: np.ndarray, parents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and last states of rows of inputs, each from its parent's row of `states`."""
        results = [
            self._outputs(inputs[rows], states.take(parents[rows], axis=2))
            for rows in _padded_ranges(len(inputs), *ROUND_ROWS)
        ]
        outputs, next_states = zip(*results, strict=True)
        return np.concatenate(outputs), np.concatenate(next_states, axis=2)

    def _softmax(
        self, parts: Iterator[tuple[np.ndarray, np.ndarray]], details: bool
    ) -> list[np.ndarray]:
        """The figures of outputs and their targets, in full windows, while more are being made."""
        jobs, (full, small) = [], self._softmax_rows
        waiting: list[tuple[np.ndarray, np.ndarray]] = []

        def submit(last: bool) -> None:
            outputs, targets = map(np.concatenate, zip(*waiting, strict=True))
            count = len(targets) if last else len(targets) // full * full
            for rows in _padded_ranges(count, full, small):
                window = outputs[None, rows], targets[None, rows], details
                jobs.append(helper.submit(functools.partial(self._figures_of, *window)))
            waiting[:] = [(outputs[count:], targets[count:])]

        with ThreadPoolExecutor(1) as helper:
            for part in parts:
                waiting.append(part)
                submit(last=False)
            if waiting:
                submit(last=True)
        return [np.asarray(job.result()) for job in jobs]

    def _alone(
        self, ids: np.ndarray, state: np.ndarray, details: bool, sizes: tuple[int, ...] = ()
    ) -> tuple[np.ndarray, History]:
        """The last window is padded, so the history is that of its start."""
        parts, done, targets = [], 0, len(ids) - 1
        steps = next((size for size in sizes if size >= targets), SHORT_WINDOW)
        padded = np.append(ids, np.zeros(steps + 1, ids.dtype))
        long = min(LONG_WINDOW, self._softmax_rows[0])
        while True:
            size = long if targets - done > long else steps
            figures, after = self._window(padded[None, done : done + size + 1], state, details)
            parts.append(figures)
            if done + size >= targets:
                return np.concatenate(parts)[:targets], History(state, ids[done:])
            done, state = done + size, after

    def _window(self, ids: np.ndarray, state: np.ndarray, details: bool) -> list[np.ndarray]:
        specs = tf.TensorSpec(ids.shape, tf.int32), tf.TensorSpec(state.shape)
        results = self._figures(*specs, details)(
            tf.constant(ids.astype(np.int32)), tf.constant(state), details
        )
        return [np.asarray(result) for result in results]


def _padded_ranges(count: int, large: int, small: int) -> Iterator[np.ndarray]:
    """0 to `count` in ranges of two sizes. The last repeats its end to fill up."""
    done = 0
    while done < count:
        size = large if count - done > 0.6 * large else small
        yield np.minimum(np.arange(done, done + size), count - 1)
        done += size
