"""Per-token losses of a stream, in float32."""

import functools
from collections.abc import Iterable, Iterator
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
LEAST_ROW_TOKENS = 4096


class Span(NamedTuple):
    """Consecutive tokens of a stream."""

    targets: np.ndarray  # [tokens]
    losses: np.ndarray  # [tokens], in nats
    outputs: np.ndarray  # [tokens, width], which predicted them

    @classmethod
    def of_window(cls, targets: np.ndarray, losses: tf.Tensor, outputs: tf.Tensor) -> Span:
        real = targets != NO_TARGET
        return cls(targets[real], losses.numpy()[real].astype(np.float64), outputs.numpy()[real])


def window_tokens(vocab_size: int) -> int:
    """A large window uses the softmax's matrix well, but its logits must be held."""
    return 1024 if vocab_size <= 2**14 else 384 if vocab_size <= 2**16 else 128


class Scorer:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.window_tokens = window_tokens(network.vocab_size)
        self._zero = network.zero_state(1).numpy()
        self._outputs = compiled(network.outputs)
        self._softmax = compiled(lambda outputs, targets: network.softmax(outputs, targets)[0])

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
