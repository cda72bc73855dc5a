"""The loss of each token of a stream.

The recurrence keeps about one core busy, so the softmax of earlier windows runs beside it.
"""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
ROWS = (16, 8, 4)
LEAST_ROW_TOKENS = 2048
HELD_STEPS = 256  # of each row, whose softmax waits for the row's true first state


class Span(NamedTuple):
    """Tokens of a stream."""

    targets: np.ndarray  # [tokens]
    losses: np.ndarray  # [tokens], in nats
    outputs: np.ndarray  # [tokens, width], which predicted them


class _Read(NamedTuple):
    """A window that has been through the recurrent layers, and waits for the softmax."""

    number: int
    outputs: np.ndarray  # [steps, rows, width]
    targets: np.ndarray  # [steps, rows]
    state: State  # after it


class _RemembersTooFarError(Exception):
    pass


def spans_of(backend: Backend, stream: Stream, rows: int = 1) -> Iterator[Span]:
    """Every token after the first, once. In one row they come in order; more rows start afresh."""
    windows = covering_windows(stream, rows, WINDOW_TOKENS // rows)
    read = _read(backend, windows, zero_state(backend.config, rows))
    return overlapped(functools.partial(_score, backend), read)


def rough_perplexity(backend: Backend, stream: Stream, rows: int) -> float:
    total = sum(float(span.losses.sum()) for span in spans_of(backend, stream, rows))
    return perplexity(total, len(stream) - 1)


def total_loss(backend: Backend, stream: Stream) -> float:
    """Of one stream. A long one runs as many rows, which is faster, and still exact."""

    def loss_of(window: _Read) -> tuple[int, float]:
        return window.number, float(_score(backend, window).losses.sum())

    def total(windows: Iterable[_Read]) -> float:
        shown = with_bar(windows, len(stream), lambda window: window.targets.size)
        return sum(dict(overlapped(loss_of, shown)).values())  # a window's last reading counts

    if rows := next((n for n in ROWS if len(stream) >= n * LEAST_ROW_TOKENS), 0):
        with suppress(_RemembersTooFarError):
            return total(_read_as_rows(backend, stream, rows))
    windows = covering_windows(stream, 1, WINDOW_TOKENS)
    return total(_read(backend, windows, zero_state(backend.config, 1)))


def _read(
    backend: Backend, windows: Iterable[tuple[np.ndarray, np.ndarray]], state: State
) -> Iterator[_Read]:
    for number, (inputs, targets) in enumerate(windows):
        steps = int((targets != NO_TARGET).any(axis=0).sum())
        outputs, _, state = backend.run(inputs.T[:steps], state)
        yield _Read(number, outputs, targets.T[:steps], state)


def _read_as_rows(backend: Backend, stream: Stream, rows: int) -> Iterator[_Read]:
    """The windows of one stream, in another order, and some of them twice.

    Each row starts from zeros. Its start is then run again from where the row before it ended,
    until the two states meet: from there on, the first run was right.
    """
    config, steps = backend.config, WINDOW_TOKENS // rows
    windows = functools.partial(covering_windows, stream, rows, steps, whole_rows=True)
    held: list[_Read] = []
    first_states: list[State] = []
    for window in _read(backend, windows(), zero_state(config, rows)):
        if window.number * steps < LEAST_ROW_TOKENS:
            first_states.append(window.state)
        if window.number * steps < HELD_STEPS:
            held.append(window)
        else:
            yield window

    ends = window.state.take(slice(-1))
    starts = map_states(lambda *parts: np.concatenate(parts), zero_state(config, 1), ends)
    for first_state, again in zip(first_states, _read(backend, windows(), starts), strict=False):
        yield again
        pairs = zip(again.state.arrays(), first_state.arrays(), strict=True)
        if all(np.allclose(new, old, rtol=1e-4, atol=1e-4) for new, old in pairs):
            yield from held[again.number + 1 :]
            return
    raise _RemembersTooFarError


def _score(backend: Backend, window: _Read) -> Span:
    real = window.targets != NO_TARGET
    targets, outputs = window.targets[real], window.outputs[real]
    return Span(targets, backend.losses(outputs, targets).astype(np.float64), outputs)
