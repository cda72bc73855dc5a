"""A text as a vocabulary's ids."""

import numpy as np

from ptb.reader.encoding import Text
from ptb.reader.vocabulary import Vocabulary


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


def training_streams(texts: dict[str, Text], vocabulary: Vocabulary) -> dict[str, Stream]:
    streams = {split: Stream(text, vocabulary) for split, text in texts.items()}
    streams["train"].ensure_unk()
    return streams
