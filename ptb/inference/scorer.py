"""Per-token losses of windows of ids, in float32."""

import functools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.model.cost import token_losses
from ptb.model.lstm import rows_of
from ptb.model.network import Network, compiled
from ptb.perplexity import perplexity
from ptb.reader.stream import NO_TARGET, Stream, covering_windows

SHORT_WINDOW = 32


class Window(NamedTuple):
    """Each part is `[rows, steps]`."""

    inputs: np.ndarray
    targets: np.ndarray
    restarts: np.ndarray | None = None


class Scored(NamedTuple):
    """A run of tokens of a stream."""

    targets: np.ndarray  # [tokens]
    losses: np.ndarray  # [tokens], in nats
    outputs: np.ndarray  # [tokens, width], which predicted them

    @classmethod
    def of_window(cls, targets: np.ndarray, losses: tf.Tensor, outputs: tf.Tensor) -> "Scored":
        real = targets != NO_TARGET
        return cls(targets[real], losses.numpy()[real].astype(np.float64), outputs.numpy()[real])


class Scorer:
    """Callers keep to a few window shapes, since each new one costs a compilation."""

    def __init__(self, network: Network) -> None:
        self.network = network
        # At 10,000 words this keeps XLA's scratch space under the 32 MiB that glibc will reuse.
        self.window_tokens = 384 if network.vocab_size <= 2**16 else 128
        self._outputs = compiled(lambda ids, state, new: network.outputs(ids, state, restarts=new))
        self._losses = compiled(self._losses_of)
        # Concrete functions are quicker to call, and TensorFlow does not warn of their number.
        self._lone_losses = functools.cache(compiled(self._from_zero_state).get_concrete_function)

    def lone_window(
        self, inputs: np.ndarray, targets: np.ndarray, restarts: np.ndarray
    ) -> np.ndarray:
        """The losses of a single window, in one call: a short sentence is mostly overhead."""
        window = tf.constant(np.stack([inputs, targets, restarts]))
        return np.asarray(self._lone_losses(tf.TensorSpec(window.shape, window.dtype))(window))

    def _from_zero_state(self, window: tf.Tensor) -> tf.Tensor:
        inputs, targets, restarts = tf.unstack(window)
        state = self.network.zero_state(inputs.shape[0])
        return self._losses_of(
            self.network.outputs(inputs, state, restarts=restarts > 0)[0], targets
        )

    def _losses_of(self, outputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return token_losses(self.network.logits(rows_of(outputs)), targets)

    def windows(self, windows: Iterable[Window]) -> Iterator[tuple[Window, tf.Tensor, tf.Tensor]]:
        """Each window with its losses and outputs. State starts at zero, and is carried."""
        recurred = self._recur(windows)
        current = next(recurred, None)
        # The recurrence keeps about one core busy, so the previous softmax runs beside it.
        with ThreadPoolExecutor(1) as helper:
            while current:
                window, outputs = current
                losses = helper.submit(self._losses, outputs, window.targets)
                current = next(recurred, None)
                yield window, losses.result(), outputs

    def _recur(self, windows: Iterable[Window]) -> Iterator[tuple[Window, tf.Tensor]]:
        state = None
        for window in windows:
            if state is None:
                state = self.network.zero_state(len(window.inputs))
            outputs, state = self._outputs(window.inputs, state, window.restarts)
            yield window, outputs

    def stream(self, stream: Stream, rows: int = 1, steps: int | None = None) -> Iterator[Scored]:
        """Every token after the first, once. In one row, they come in order."""
        windows = covering_windows(stream, rows, steps or self.window_tokens // rows)
        for window, losses, outputs in self.windows(Window(*pair) for pair in windows):
            yield Scored.of_window(window.targets, losses, outputs)

    def perplexity(self, stream: Stream, rows: int = 1) -> float:
        total = sum(float(run.losses.sum()) for run in self.stream(stream, rows))
        return perplexity(total, len(stream) - 1)

    def read(self, ids: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
        """The `[1, width]` output and the state after reading `ids` from a zero state."""
        padding = -len(ids) % SHORT_WINDOW  # in front, and then forgotten by a restart
        inputs = np.pad(ids, (padding, 0)).reshape(-1, 1, SHORT_WINDOW)
        restarts = (np.arange(inputs.size) == padding).reshape(inputs.shape)
        state = self.network.zero_state(1)
        for window_inputs, window_restarts in zip(inputs, restarts, strict=True):
            outputs, state = self._outputs(window_inputs, state, window_restarts)
        return outputs.numpy()[:, -1], state
