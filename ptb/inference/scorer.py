"""The loss of each token of a stream."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ptb.backends.backend import Backend
from ptb.backends.threads import overlapped
from ptb.bars import with_bar
from ptb.model.state import State, map_states, zero_state
from ptb.perplexity import perplexity
from ptb.reader.batches import NO_TARGET, covering_windows
from ptb.reader.stream import Stream

WINDOW_TOKENS = 512
LEAST_ROW_TOKENS = 2048
HELD_FLOATS = 2**24  # of outputs that wait for their rows' true first states


class Span(NamedTuple):
    """Tokens of a stream."""

    targets: np.ndarray  # [tokens]
    losses: np.ndarray  # [tokens], in nats
    outputs: np.ndarray  # [tokens, width], which predicted them


class _Read(NamedTuple):
    """A window that has been through the recurrent layers, and waits for the softmax."""

    outputs: np.ndarray  # [steps, rows, width]
    targets: np.ndarray  # [steps, rows]
    state: State  # after it


class _RemembersTooFarError(Exception):
    pass


def spans_of(backend: Backend, stream: Stream, rows: int = 1) -> Iterator[Span]:
    """Every token after the first, once. In one row they come in order; more rows start afresh."""
    windows = covering_windows(stream, rows, WINDOW_TOKENS // rows)
    return _score(backend, _read(backend, windows, zero_state(backend.config, rows)))


def rough_perplexity(backend: Backend, stream: Stream, rows: int) -> float:
    total = sum(float(span.losses.sum()) for span in spans_of(backend, stream, rows))
    return perplexity(total, len(stream) - 1)


def total_loss(backend: Backend, stream: Stream) -> float:
    """Of one stream. A long one runs as many rows, which is faster, and still exact."""

    def total(spans: Iterable[Span]) -> float:
        shown = with_bar(spans, len(stream), lambda span: len(span.losses))
        return sum(float(span.losses.sum()) for span in shown)

    if rows := next((n for n in (16, 8, 4) if len(stream) >= n * LEAST_ROW_TOKENS), 0):
        try:
            return total(_score(backend, _read_as_rows(backend, stream, rows)))
        except _RemembersTooFarError:
            pass
    return total(spans_of(backend, stream))


def _read(
    backend: Backend, windows: Iterable[tuple[np.ndarray, np.ndarray]], state: State
) -> Iterator[_Read]:
    for inputs, targets in windows:
        steps = int((targets != NO_TARGET).any(axis=0).sum())
        outputs, _, state = backend.run(inputs.T[:steps], state)
        yield _Read(outputs, targets.T[:steps], state)


def _read_as_rows(backend: Backend, stream: Stream, rows: int) -> Iterator[_Read]:
    """The windows of one stream, in another order.

    Each row starts from zeros. Its start is then run again from where the row before it ended,
    until the two states meet: from there on, the first run was right.
    """
    config, steps = backend.config, WINDOW_TOKENS // rows
    windows = functools.partial(covering_windows, stream, rows, steps, whole_rows=True)
    most_held = min(LEAST_ROW_TOKENS, HELD_FLOATS // (rows * config.embedding_size)) // steps
    held: list[_Read] = []
    for window in _read(backend, windows(), zero_state(config, rows)):
        if len(held) < most_held:
            held.append(window)
        else:
            yield window

    ends = window.state.take(slice(-1))
    starts = map_states(lambda *parts: np.concatenate(parts), zero_state(config, 1), ends)
    for number, again in zip(range(len(held)), _read(backend, windows(), starts), strict=False):
        yield again
        pairs = zip(again.state.arrays(), held[number].state.arrays(), strict=True)
        if all(np.allclose(new, old, rtol=1e-4, atol=1e-4) for new, old in pairs):
            yield from held[number + 1 :]
            return
    raise _RemembersTooFarError


def _score(backend: Backend, windows: Iterable[_Read]) -> Iterator[Span]:
    """The recurrence keeps about one core busy, so earlier windows' softmax runs beside it."""

    def span(window: _Read) -> Span:
        real = window.targets != NO_TARGET
        targets, outputs = window.targets[real], window.outputs[real]
        return Span(targets, backend.losses(outputs, targets).astype(np.float64), outputs)

    return overlapped(span, windows)
