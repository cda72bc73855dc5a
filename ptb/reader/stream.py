"""A text as a vocabulary's ids."""

import numpy as np

from ptb.reader.encoding import CHUNK_TOKENS, EOS_CODE, Tokens
from ptb.reader.vocabulary import Vocabulary


class Stream:
    """Ids are looked up as they are read, so a memory-mapped text is never copied."""

    def __init__(self, tokens: Tokens, vocabulary: Vocabulary) -> None:
        self._tokens = tokens
        self._vocabulary = vocabulary
        self._id_of_type = vocabulary.encode(tokens.types)
        self._type_counts = tokens.type_counts()
        self._extra_unk_at = -1

    def __len__(self) -> int:
        return len(self._tokens)

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        ids = self._id_of_type[self._tokens.codes[places]]
        return np.where(places == self._extra_unk_at, np.int32(self._vocabulary.unk), ids)

    def word_counts(self) -> np.ndarray:
        return np.bincount(self._id_of_type, self._type_counts, len(self._vocabulary))

    @property
    def size(self) -> int:
        """The UTF-8 bytes of the text as read."""
        return self._tokens.size

    def unknown_words(self) -> dict[str, int]:
        """Counts of the tokens outside the vocabulary, among those scored: all but the first."""
        counts = self._type_counts.copy()
        counts[self._tokens.codes[0]] -= 1
        pairs = zip(self._tokens.types, counts.tolist(), strict=True)
        return {word: count for word, count in pairs if count and word not in self._vocabulary}

    def rare_place(self, targets: int) -> int:
        """Of the rarest word among the first targets."""
        codes = self._tokens.codes[1 : 1 + min(targets, CHUNK_TOKENS)]
        return 1 + int(np.where(codes == EOS_CODE, len(self), self._type_counts[codes]).argmin())

    def read_as_unk(self, place: int) -> None:
        """A word that training never sees would have its probability driven toward zero."""
        self._extra_unk_at = place

    def line_ends(self) -> np.ndarray:
        """The place of each `<eos>`."""
        return np.flatnonzero(self._tokens.codes == EOS_CODE)
