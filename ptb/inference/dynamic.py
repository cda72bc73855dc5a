"""Dynamic evaluation (Krause et al., 2018): score a segment, then learn from it.

    w += -rate * g / (r + mean(r)) + min(decay * r / mean(r), 1) * (w0 - w)

Here r is the root mean square of each weight's gradient on training text.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ptb.bars import with_bar
from ptb.config import Config
from ptb.graph.network import Network, compiled
from ptb.inference.scorer import Span
from ptb.model.weights import Weights
from ptb.reader.batches import NO_TARGET, Batches, covering_windows
from ptb.reader.stream import Stream

SEGMENT = 32
STATISTICS_ROWS, STATISTICS_WINDOWS = 32, 32
TUNING_SEGMENTS = 320
MOST_MOVES = 10


class DynamicSettings(NamedTuple):
    rate: float
    decay: float


FIRST_TRIAL = DynamicSettings(rate=2.4e-4, decay=0.003)


class DynamicScorer:
    """It learns on a copy of the weights, so the given ones never change."""

    def __init__(self, config: Config, weights: Weights, training_text: Stream) -> None:
        self._network = Network(config, weights)
        self._original = Network(config, weights).weights
        self._rms = self._measure_gradients(training_text)
        total = sum(float(tf.reduce_sum(rms)) for rms in self._rms.values())
        self._mean_rms = total / sum(rms.shape.num_elements() for rms in self._rms.values()) + 1e-30
        self._learn = compiled(self._score_then_learn)

    def stream(self, stream: Stream, settings: DynamicSettings) -> Iterator[Span]:
        for name, weight in self._network.weights.items():
            weight.assign(self._original[name])
        state, knobs = self._network.zero_state(1), tf.constant(settings, tf.float32)
        for inputs, targets in covering_windows(stream, 1, SEGMENT):
            losses, outputs, state = self._learn(inputs, targets, state, knobs)
            real = targets != NO_TARGET
            yield Span(
                targets[real], losses.numpy()[real].astype(np.float64), outputs.numpy()[real]
            )

    def tune(
        self, validation_text: Stream, finish: Callable[[list[Span]], Iterable[Span]]
    ) -> tuple[DynamicSettings, list[Span]]:
        """Move the rate, then the decay, while the text's start scores better. Gives its spans.

        `finish` is whatever will be done to the spans afterwards, which they are judged with.
        """

        def attempt(settings: DynamicSettings) -> tuple[float, list[Span]]:
            start = itertools.islice(self.stream(validation_text, settings), TUNING_SEGMENTS)
            spans = list(with_bar(start, TUNING_SEGMENTS, lambda _: 1, "Trying a setting"))
            loss = sum(span.losses.sum() for span in finish(spans))
            return float(np.nan_to_num(loss, nan=np.inf)), spans

        best, (least_loss, best_spans) = FIRST_TRIAL, attempt(FIRST_TRIAL)
        for field, factor in (("rate", 1.5), ("decay", 3.0)):
            first = best
            for change in (1 / factor, factor):
                for _ in range(MOST_MOVES):
                    trial = best._replace(**{field: float(f"{getattr(best, field) * change:.3g}")})
                    loss, spans = attempt(trial)
                    if loss >= least_loss and least_loss < np.inf:  # go on past a divergence
                        break
                    best, least_loss, best_spans = trial, loss, spans
                if best != first:
                    break
        return best, best_spans

    def _gradients(
        self, inputs: tf.Tensor, targets: tf.Tensor, state: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor, tf.Tensor]:
        network = self._network
        with tf.GradientTape() as tape:
            losses, _, outputs, state = network.losses(inputs, tf.maximum(targets, 0), state)
            cost = tf.reduce_mean(tf.where(targets == NO_TARGET, 0.0, losses))
        gradients = tape.gradient(cost, dict(network.weights))
        return {n: tf.convert_to_tensor(g) for n, g in gradients.items()}, losses, outputs, state

    def _measure_gradients(self, text: Stream) -> dict[str, tf.Tensor]:
        steps = min(SEGMENT, len(text) - 1)
        windows = Batches(text, min(STATISTICS_ROWS, len(text) // (steps + 1)), steps)
        count = min(len(windows), STATISTICS_WINDOWS)
        squares = {name: tf.zeros(weight.shape) for name, weight in self._original.items()}
        state = self._network.zero_state(windows.batch_size)
        gradients_of = compiled(self._gradients)
        for number in range(count):
            gradients, _, _, state = gradients_of(*windows[number], state)
            squares = {name: squares[name] + tf.square(gradients[name]) for name in squares}
        return {name: tf.sqrt(total / count) for name, total in squares.items()}

    def _score_then_learn(
        self, inputs: tf.Tensor, targets: tf.Tensor, state: tf.Tensor, knobs: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        gradients, losses, outputs, state = self._gradients(inputs, targets, state)
        rate, decay = tf.unstack(knobs)
        for name, weight in self._network.weights.items():
            rms = self._rms[name]
            pull = tf.minimum(decay / self._mean_rms * rms, 1) * (self._original[name] - weight)
            weight.assign_add(pull - rate * gradients[name] / (rms + self._mean_rms))
        return losses, outputs, state
