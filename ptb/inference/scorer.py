"""Per-token losses of streams and of sequences of ids, in float32."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ptb.bars import with_bar
from ptb.model.network import Network, compiled
from ptb.perplexity import perplexity
from ptb.reader.batches import NO_TARGET, covering_windows
from ptb.reader.stream import Stream
from ptb.runtime import claim_runtime

SHORT_WINDOW = 32
LONE_WINDOWS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64)  # a sentence is one, barely padded
LEAST_ROW_TOKENS = 4096
FEW_ROWS = 4  # so few sequences are quicker one at a time than side by side


class Span(NamedTuple):
    """Consecutive tokens of a stream."""

    targets: np.ndarray  # [tokens]
    losses: np.ndarray  # [tokens], in nats
    outputs: np.ndarray  # [tokens, width], which predicted them

    @classmethod
    def of_window(cls, targets: np.ndarray, losses: tf.Tensor, outputs: tf.Tensor) -> "Span":
        real = targets != NO_TARGET
        return cls(targets[real], losses.numpy()[real].astype(np.float64), outputs.numpy()[real])


def in_blocks(spans: Iterable[Span], size: int) -> Iterator[Span]:
    """The same tokens, in spans of one size but for the last."""
    rest = None
    for span in spans:
        rest = span if rest is None else Span(*map(np.concatenate, zip(rest, span, strict=True)))
        while len(rest.targets) >= size:
            yield Span(*(part[:size] for part in rest))
            rest = Span(*(part[size:] for part in rest))
    if rest and len(rest.targets):
        yield rest


class History(NamedTuple):
    """Where a text has come to: a state, and the ids still to be read from there."""

    state: np.ndarray
    ids: np.ndarray


class Scorer:
    """It keeps to a few window shapes, since each new one costs a compilation.

    A token's figures are its loss; and with `details`, the entropy before it, and the loss of
    the event that it is any of the tokens that `breaks` marks.
    """

    def __init__(self, network: Network, breaks: Callable[[], np.ndarray] | None = None) -> None:
        self.network = network
        # At 10,000 words this keeps XLA's scratch space under the 32 MiB that glibc will reuse.
        self.window_tokens = 384 if network.vocab_size <= 2**16 else 128
        self._zero = network.zero_state(1).numpy()
        self._outputs = compiled(network.outputs)
        self._softmax = compiled(lambda outputs, targets: network.softmax(outputs, targets)[0])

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

        self._figures_of = compiled(figures_of)
        # Concrete functions are quicker to call, and TensorFlow does not warn of their number.
        self._figures = functools.cache(compiled(figures).get_concrete_function)

    def stream(self, stream: Stream, rows: int = 1, steps: int | None = None) -> Iterator[Span]:
        """Every token after the first, once. In one row, they come in order."""
        windows = covering_windows(stream, rows, steps or self.window_tokens // rows)
        return (span for span, _ in self._spans(windows, self.network.zero_state(rows)))

    def _spans(self, windows: Iterable[Any], state: tf.Tensor) -> Iterator[tuple[Span, tf.Tensor]]:
        """Each window's span, and the state after it."""
        claim_runtime()
        pending = []
        # The recurrence keeps about one core busy, so the previous softmax runs beside it.
        with ThreadPoolExecutor(1) as helper:
            for inputs, targets in windows:
                outputs, state = self._outputs(inputs, state)
                pending.append((helper.submit(self._span, outputs, targets), state))
                if len(pending) > 1:
                    yield pending[0][0].result(), pending.pop(0)[1]
            yield pending[0][0].result(), state

    def _span(self, outputs: tf.Tensor, targets: np.ndarray) -> Span:
        return Span.of_window(targets, self._softmax(outputs, targets), outputs)

    def total_loss(self, stream: Stream) -> float:
        """Of one stream. A long one runs as many rows, which is faster, and still exact."""
        rows = next((rows for rows in (16, 8) if len(stream) >= rows * LEAST_ROW_TOKENS), 0)
        if rows and (total := self._total_by_rows(stream, rows)) is not None:
            return total
        spans = with_bar(self.stream(stream), len(stream), lambda span: len(span.losses))
        return sum(float(span.losses.sum()) for span in spans)

    def _total_by_rows(self, stream: Stream, rows: int) -> float | None:
        """None if the model remembers too far back for this.

        Each row starts from zeros. Its start is then run again from where the row before it
        ended, until the two states meet: from there on, the first run was right.
        """
        steps, total = self.window_tokens // rows, 0.0
        windows = functools.partial(covering_windows, stream, rows, steps, whole_rows=True)
        starts: list[tuple[float, np.ndarray]] = []  # the first windows' losses, and states after
        spans = self._spans(windows(), self.network.zero_state(rows))
        for span, state in with_bar(spans, len(stream), lambda pair: len(pair[0].losses)):
            total += span.losses.sum()
            if len(starts) * steps < LEAST_ROW_TOKENS // 2:
                starts.append((span.losses.sum(), state.numpy()))
        again = self._spans(windows(), tf.concat([self._zero, state[:, :, :-1]], axis=2))
        for (first_loss, first_state), (span, state) in zip(starts, again, strict=False):
            total += span.losses.sum() - first_loss
            if np.allclose(state, first_state, rtol=1e-4, atol=1e-4):
                return float(total)
        return None

    def rough_perplexity(self, stream: Stream, rows: int) -> float:
        """With each row starting afresh."""
        total = sum(float(span.losses.sum()) for span in self.stream(stream, rows))
        return perplexity(total, len(stream) - 1)

    def read(self, ids: np.ndarray) -> tuple[np.ndarray, tf.Tensor]:
        """The `[1, width]` output and the state after reading `ids` from a zero state."""
        claim_runtime()
        state, whole = self._zero, len(ids) - len(ids) % SHORT_WINDOW
        for window in (*ids[:whole].reshape(-1, 1, SHORT_WINDOW), *ids[whole:, None, None]):
            outputs, state = self._outputs(window, state)
        return outputs.numpy()[:, -1], state

    def sequences(self, sequences: list[np.ndarray], details: bool = False) -> list[np.ndarray]:
        """Each one's figures after its first id, from a zero state. Shared starts share work."""
        if len(sequences) <= 1:
            return [self._alone(ids, self._zero, details, LONE_WINDOWS)[0] for ids in sequences]
        lengths = np.array([len(sequence) for sequence in sequences])
        ids, starts = np.concatenate(sequences).astype(np.int64), np.cumsum(lengths) - lengths
        figures = np.zeros((len(ids), 3 if details else 1), np.float32)
        nodes = np.full(len(ids), -1)  # each token's place among those that the tree scores

        def rounds() -> Iterator[Span]:
            """The sequences form a tree. Each round takes all of its branches one token further."""
            live, branch = np.arange(len(lengths)), np.zeros_like(lengths)
            states, done = self._zero, 0
            for depth in range(1, lengths.max()):
                going_on = lengths[live] > depth
                live, branch = live[going_on], branch[going_on]
                places, ends = starts[live] + depth, starts[live] + lengths[live]
                if len(live) <= FEW_ROWS:
                    for place, end, row in zip(places, ends, branch, strict=True):
                        rest, state = ids[place - 1 : end], states[:, :, [row]]
                        figures[place:end], _ = self._alone(rest, state, details)
                    return
                parents, keys = branch, branch << 42 | ids[places - 1] << 21 | ids[places]
                _, first, branch = np.unique(keys, return_index=True, return_inverse=True)
                outputs, states = self._side_by_side(ids[places[first] - 1], states, parents[first])
                nodes[places], done = done + branch, done + len(first)
                yield Span(ids[places[first]], np.zeros(len(first)), outputs)

        def score(span: Span) -> np.ndarray:
            rows = np.minimum(np.arange(self.window_tokens), len(span.targets) - 1)[None]
            return np.asarray(self._figures_of(span.outputs[rows], span.targets[rows], details))

        # The softmax takes full windows, beside the rounds.
        with ThreadPoolExecutor(2) as helpers:
            if scored := list(helpers.map(score, in_blocks(rounds(), self.window_tokens))):
                figures[nodes >= 0] = np.concatenate(scored)[nodes[nodes >= 0]]
        return [part[1:] for part in np.split(figures, starts[1:])]

    def fresh_history(self, first_id: int) -> History:
        return History(self._zero, np.array([first_id]))

    def follow(
        self, history: History, ids: np.ndarray, details: bool
    ) -> tuple[np.ndarray, History]:
        """The figures of ids that go on from a history, and the history after them."""
        figures, after = self._alone(np.append(history.ids, ids), history.state, details)
        return figures[len(history.ids) - 1 :], after

    def _side_by_side(
        self, inputs: np.ndarray, states: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and states of one step of many inputs, from those rows of `states`."""
        claim_runtime()
        outputs, next_states, done = [], [], 0
        while done < len(rows):
            size = 128 if len(rows) - done > 64 else 32
            chosen = np.minimum(np.arange(done, done + size), len(rows) - 1)
            ids = inputs[chosen, None].astype(np.int32)
            output, state = self._outputs(ids, states.take(rows[chosen], axis=2))
            outputs.append(np.asarray(output)[:, 0])
            next_states.append(np.asarray(state))
            done += size
        return np.concatenate(outputs)[: len(rows)], np.concatenate(next_states, axis=2)

    def _alone(
        self, ids: np.ndarray, state: np.ndarray, details: bool, sizes: tuple[int, ...] = ()
    ) -> tuple[np.ndarray, History]:
        """The last window is padded, so the history is that of its start."""
        parts, done, targets = [], 0, len(ids) - 1
        steps = next((size for size in sizes if size >= targets), SHORT_WINDOW)
        padded = np.append(ids, np.zeros(steps + 1, ids.dtype))
        while True:
            size = self.window_tokens if targets - done > self.window_tokens else steps
            figures, after = self._window(padded[None, done : done + size + 1], state, details)
            parts.append(figures)
            if done + size >= targets:
                return np.concatenate(parts)[:targets], History(state, ids[done:])
            done, state = done + size, after

    def _window(self, ids: np.ndarray, state: np.ndarray, details: bool) -> list[np.ndarray]:
        claim_runtime()
        specs = tf.TensorSpec(ids.shape, tf.int32), tf.TensorSpec(state.shape)
        results = self._figures(*specs, details)(
            tf.constant(ids.astype(np.int32)), tf.constant(state), details
        )
        return [np.asarray(result) for result in results]
