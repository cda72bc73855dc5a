"""A text as a vocabulary's ids."""

import numpy as np

from ptb.reader.encoding import CHUNK_TOKENS, EOS_CODE, Text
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

    @property
    def size(self) -> int:
        """The UTF-8 bytes of the text as read."""
        return self._text.size

    def unknown_words(self) -> dict[str, int]:
        """Counts of the tokens outside the vocabulary, among those scored: all but the first."""
        counts = self._type_counts.copy()
        counts[self._text.codes[0]] -= 1
        pairs = zip(self._text.types, counts.tolist(), strict=True)
        return {word: count for word, count in pairs if count and word not in self._vocabulary}

    def ensure_unk(self, targets: int | None) -> None:
        """If no token is `<unk>`, read one use of a rare word as `<unk>`.

        A word that training never sees would have its probability driven toward zero. The word
        is the rarest of the first `targets`; or, as in format 1, of the whole text.
        """
        if self.word_counts()[self._vocabulary.unk]:
            return
        if targets:
            codes = self._text.codes[1 : 1 + min(targets, CHUNK_TOKENS)]
            counts = np.where(codes == EOS_CODE, len(self), self._type_counts[codes])
            self._extra_unk_at = 1 + int(counts.argmin())
            return
        rarest = np.where(self._type_counts > 0, self._type_counts, len(self)).argmin()
        places = np.flatnonzero(self._text.codes[1:] == rarest)  # place 0 is never a target
        self._extra_unk_at = 1 + int(places[0]) if len(places) else -1
