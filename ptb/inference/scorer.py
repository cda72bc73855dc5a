"""Per-token losses of streams and of sequences of ids, in float32."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.model.network import Network, compiled
from ptb.perplexity import perplexity
from ptb.reader.batches import NO_TARGET, covering_windows
from ptb.reader.stream import Stream

SHORT_WINDOW = 32
LONE_WINDOWS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64)  # a sentence is one, barely padded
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


class Scorer:
    """It keeps to a few window shapes, since each new one costs a compilation."""

    def __init__(self, network: Network) -> None:
        self.network = network
        # At 10,000 words this keeps XLA's scratch space under the 32 MiB that glibc will reuse.
        self.window_tokens = 384 if network.vocab_size <= 2**16 else 128
        self._zero = network.zero_state(1).numpy()
        self._outputs = compiled(network.outputs)
        self._softmax = compiled(lambda outputs, targets: network.softmax(outputs, targets)[0])

        def losses(window: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            forward = network.losses(window[:, :-1], window[:, 1:], state)
            return forward.losses, forward.state

        # Concrete functions are quicker to call, and TensorFlow does not warn of their number.
        self._losses = functools.cache(compiled(losses).get_concrete_function)

    def stream(self, stream: Stream, rows: int = 1, steps: int | None = None) -> Iterator[Span]:
        """Every token after the first, once. In one row, they come in order."""
        state, pending = self.network.zero_state(rows), []
        # The recurrence keeps about one core busy, so the previous softmax runs beside it.
        with ThreadPoolExecutor(1) as helper:
            for inputs, targets in covering_windows(
                stream, rows, steps or self.window_tokens // rows
            ):
                outputs, state = self._outputs(inputs, state)
                pending.append(helper.submit(self._span, outputs, targets))
                if len(pending) > 1:
                    yield pending.pop(0).result()
            yield pending.pop().result()

    def _span(self, outputs: tf.Tensor, targets: np.ndarray) -> Span:
        return Span.of_window(targets, self._softmax(outputs, targets), outputs)

    def perplexity(self, stream: Stream, rows: int = 1) -> float:
        total = sum(float(span.losses.sum()) for span in self.stream(stream, rows))
        return perplexity(total, len(stream) - 1)

    def read(self, ids: np.ndarray) -> tuple[np.ndarray, tf.Tensor]:
        """The `[1, width]` output and the state after reading `ids` from a zero state."""
        state, whole = self._zero, len(ids) - len(ids) % SHORT_WINDOW
        for window in (*ids[:whole].reshape(-1, 1, SHORT_WINDOW), *ids[whole:, None, None]):
            outputs, state = self._outputs(window, state)
        return outputs.numpy()[:, -1], state

    def sequences(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """Each one's losses after its first id, from a zero state. Shared starts share work."""
        if len(sequences) <= 1:
            return [self._alone(ids, self._zero, LONE_WINDOWS) for ids in sequences]
        lengths = np.array([len(sequence) for sequence in sequences])
        ids, starts = np.concatenate(sequences).astype(np.int64), np.cumsum(lengths) - lengths
        losses = np.zeros(len(ids), np.float32)
        # The sequences form a tree. Each round takes all of its branches one token further.
        live, branch, states = np.arange(len(lengths)), np.zeros_like(lengths), self._zero
        for depth in range(1, lengths.max()):
            going_on = lengths[live] > depth
            live, branch = live[going_on], branch[going_on]
            places = starts[live] + depth
            if len(live) <= FEW_ROWS:
                for place, end, row in zip(places, (starts + lengths)[live], branch, strict=True):
                    losses[place:end] = self._alone(ids[place - 1 : end], states[:, :, [row]])
                break
            parents, keys = branch, branch << 42 | ids[places - 1] << 21 | ids[places]
            _, first, branch = np.unique(keys, return_index=True, return_inverse=True)
            pairs = ids[places[first, None] + [-1, 0]]
            values, states = self._side_by_side(pairs, states, parents[first])
            losses[places] = values[branch]
        return [part[1:] for part in np.split(losses, starts[1:])]

    def _side_by_side(
        self, pairs: np.ndarray, states: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of many rows: `[rows, 2]` inputs and targets, from those rows of `states`."""
        parts, done = [], 0
        while done < len(rows):
            size = self.window_tokens // (3 if len(rows) - done > self.window_tokens // 4 else 12)
            chosen = np.minimum(np.arange(done, done + size), len(rows) - 1)
            parts.append(self._window(pairs[chosen], states.take(rows[chosen], axis=2)))
            done += size
        losses, next_states = zip(*parts, strict=True)
        return np.concatenate(losses)[:, 0], np.concatenate(next_states, axis=2)

    def _alone(self, ids: np.ndarray, state: np.ndarray, sizes: tuple[int, ...] = ()) -> np.ndarray:
        steps = next((size for size in sizes if size >= len(ids) - 1), SHORT_WINDOW)
        padded, parts = np.pad(ids, (0, steps)), []
        for start in range(0, len(ids) - 1, steps):
            losses, state = self._window(padded[None, start : start + steps + 1], state)
            parts.append(losses[0])
        return np.concatenate(parts)[: len(ids) - 1]

    def _window(self, ids: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        specs = tf.TensorSpec(ids.shape, tf.int32), tf.TensorSpec(state.shape)
        losses, after = self._losses(*specs)(tf.constant(ids, tf.int32), tf.constant(state))
        return np.asarray(losses), np.asarray(after)
