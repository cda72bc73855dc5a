"""A text as a vocabulary's ids, and the windows cut from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ptb.errors import PtbError
from ptb.reader.encoding import Text
from ptb.reader.vocabulary import Vocabulary

NO_TARGET = -1  # marks padding


class Stream:
    """Ids are looked up as they are read, so a memory-mapped text is never copied."""

    def __init__(self, text: Text, vocabulary: Vocabulary) -> None:
        self._text = text
        self._vocabulary = vocabulary
        self._id_of_type = vocabulary.encode(text.types)
        self._type_counts = text.type_counts()
        self._extra_unk_at = -1

    def __len__(self) -> int:
        return len(self._text)

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        ids = self._id_of_type[self._text.codes[places]]
        return np.where(places == self._extra_unk_at, np.int32(self._vocabulary.unk), ids)

    def word_counts(self) -> np.ndarray:
        return np.bincount(self._id_of_type, self._type_counts, len(self._vocabulary))

    def count_oov(self) -> int:
        """Tokens outside the vocabulary, among those that get scored: all but the first."""
        unknown = np.array([word not in self._vocabulary for word in self._text.types])
        return int(self._type_counts[unknown].sum() - unknown[self._text.codes[0]])

    def ensure_unk(self) -> None:
        """If no token is `<unk>`, read one use of the rarest word as `<unk>`.

        A word that training never sees would have its probability driven toward zero.
        """
        if self.word_counts()[self._vocabulary.unk]:
            return
        rarest = np.where(self._type_counts > 0, self._type_counts, len(self)).argmin()
        start = 0
        for chunk in self._text.chunks():
            places = start + np.flatnonzero(chunk == rarest)
            if places.any():  # place 0 is never a target
                self._extra_unk_at = int(places[places > 0][0])
                return
            start += len(chunk)


@dataclass(frozen=True)
class Windows:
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
