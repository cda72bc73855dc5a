"""Cutting a stream of ids into windows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ptb.errors import PtbError
from ptb.reader.stream import Stream

NO_TARGET = -1  # marks padding


@dataclass(frozen=True)
class Batches:
    """The tutorial's batches: the stream is cut into rows, which are read side by side."""

    stream: Stream
    batch_size: int
    num_steps: int

    def __post_init__(self) -> None:
        least = self.batch_size * (self.num_steps + 1)
        if len(self.stream) < least:
            raise PtbError(
                f"the training text has {len(self.stream):,} tokens, and {self.batch_size} rows of "
                f"{self.num_steps} steps need a minimum of {least:,}; add text, or lower "
                "batch_size or num_steps"
            )

    def __len__(self) -> int:
        return (len(self.stream) // self.batch_size - 1) // self.num_steps

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """`[batch, steps]` inputs, and targets: the same ids, one place on."""
        if not 0 <= number < len(self):
            raise IndexError(number)
        row_starts = np.arange(self.batch_size)[:, None] * (len(self.stream) // self.batch_size)
        ids = self.stream[row_starts + number * self.num_steps + np.arange(self.num_steps + 1)]
        return ids[:, :-1], ids[:, 1:]


def covering_windows(
    stream: Stream, rows: int, steps: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Windows in which every token after the first is a target once. The rest is NO_TARGET."""
    last = len(stream) - 1
    row_length = -(-last // rows)
    for start in range(0, row_length, steps):
        columns = start + np.arange(steps + 1)
        places = np.arange(rows)[:, None] * row_length + columns
        ids = stream[np.minimum(places, last)]
        real = (places <= last) & (columns <= row_length)
        yield ids[:, :-1], np.where(real, ids, np.int32(NO_TARGET))[:, 1:]
