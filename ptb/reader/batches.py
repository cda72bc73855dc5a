"""Cutting a stream of ids into windows."""

import functools
from collections.abc import Iterator

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.stream import Stream

NO_TARGET = -1  # marks padding


class Batches:
    """The tutorial's batches: the stream is cut into rows, which are read side by side."""

    def __init__(self, stream: Stream | np.ndarray, batch_size: int, num_steps: int) -> None:
        least = batch_size * (num_steps + 1)
        if len(stream) < least:
            raise PtbError(
                f"the training text has {len(stream):,} tokens, and {batch_size} rows of "
                f"{num_steps} steps need a minimum of {least:,}; add text, or lower "
                "batch_size or num_steps"
            )
        self.stream, self.batch_size, self.num_steps = stream, batch_size, num_steps

    def __len__(self) -> int:
        return (len(self.stream) // self.batch_size - 1) // self.num_steps

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """`[batch, steps]` inputs, and targets: the same ids, one place on."""
        if not 0 <= number < len(self):
            raise IndexError(number)
        ids = self.stream[self.places(number)]
        return ids[:, :-1], ids[:, 1:]

    def places(self, number: int) -> np.ndarray:
        row_starts = np.arange(self.batch_size)[:, None] * (len(self.stream) // self.batch_size)
        return row_starts + number * self.num_steps + np.arange(self.num_steps + 1)


class TrainingBatches:
    """The window of each step of a run, which passes over the text again and again."""

    def __init__(self, stream: Stream, config: Config) -> None:
        self._batches, self._config = Batches(stream, config.batch_size, config.num_steps), config
        self.steps_per_epoch = max(round(len(self._batches) * config.epoch_share), 1)
        self._order = functools.lru_cache(1)(self._draw_order)
        self._line_order = functools.lru_cache(1)(self._draw_line_order)
        self._line_ends = stream.line_ends() if config.lines_are_documents else None

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        passes, number = divmod(step, len(self._batches))
        stream, places = self._batches.stream, self._batches.places(number)
        if self._line_ends is not None:
            ends, shifts = self._line_order(passes)
            places = places + shifts[np.searchsorted(ends, places)]
        elif size := self._config.shuffle_blocks:
            shift, order = self._order(passes)
            places = (order[places // size] * size + places % size + shift) % len(stream)
        ids = stream[places]
        return ids[:, :-1], ids[:, 1:]

    def _draw_order(self, passes: int) -> tuple[int, np.ndarray]:
        """Where this pass's first block starts, and the blocks' order. A short one stays last."""
        random = np.random.default_rng([self._config.seed, passes, 1])
        tokens = len(self._batches.stream)
        blocks = tokens // self._config.shuffle_blocks
        return int(random.integers(tokens)), np.append(random.permutation(blocks), blocks)

    def _draw_line_order(self, passes: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each line of a list ends in this pass, and how far that is from its own place.

        The `<eos>` before the first line stays first.
        """
        assert self._line_ends is not None
        random = np.random.default_rng([self._config.seed, passes, 2])
        order = np.append(0, 1 + random.permutation(len(self._line_ends) - 1))
        ends = np.cumsum(np.diff(self._line_ends, prepend=-1)[order]) - 1
        return ends, self._line_ends[order] - ends


def covering_windows(
    stream: Stream, rows: int, steps: int, whole_rows: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Windows in which every token after the first is a target once. The rest is NO_TARGET.

    With `whole_rows`, only the last row is padded, so each other one ends where the next starts.
    """
    last = len(stream) - 1
    row_length = -(-last // rows)
    if whole_rows:
        row_length += -row_length % steps
    for start in range(0, row_length, steps):
        columns = start + np.arange(steps + 1)
        places = np.arange(rows)[:, None] * row_length + columns
        ids = stream[np.minimum(places, last)]
        real = (places <= last) & (columns <= row_length)
        yield ids[:, :-1], np.where(real, ids, np.int32(NO_TARGET))[:, 1:]
