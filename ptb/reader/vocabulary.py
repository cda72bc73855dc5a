"""The words that a model knows, and their ids."""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ptb.reader.spelling import Spelling

EOS = "<eos>"
UNK = "<unk>"
EOD = "<eod>"  # ends each document of a corpus that has many
SPACE = "▁"  # a space, in a character or a subword


class Vocabulary:
    def __init__(self, words: Iterable[str], subword_model: bytes = b"") -> None:
        self.words = list(words)
        self.subword_model = subword_model  # SentencePiece's, if the words are its pieces
        self.ids = {word: number for number, word in enumerate(self.words)}
        self.eos = self.ids[EOS]
        self.unk = self.ids[UNK]

    @classmethod
    def from_counts(
        cls, words: Sequence[str], counts: np.ndarray, cap: int, has_ends: bool = False
    ) -> Self:
        """The commonest words of a training text, with `<unk>` standing for the rest.

        The words seen once are replaced, so that the model learns where unseen words turn up.
        A text with more `<unk>` than such words has had its rare words replaced already.
        """
        seen = {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
        least = 1 if seen.get(UNK, 0) >= max(int((counts == 1).sum()), 1) else 2
        ends = (EOS, EOD) if has_ends else (EOS,)
        ordinary = {w: n for w, n in seen.items() if n >= least and w not in (*ends, UNK)}
        kept = {word: seen[word] for word in by_falling_count(ordinary)[: cap - 1 - len(ends)]}
        kept |= {end: seen.get(end, 0) for end in ends}
        kept[UNK] = int(counts.sum()) - sum(kept.values())
        return cls(by_falling_count(kept))

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def encode(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self.ids.get(word, self.unk) for word in words], np.int32)

    def decode(self, ids: np.ndarray) -> list[str]:
        return [self.words[number] for number in ids.tolist()]

    @functools.cached_property
    def spelling(self) -> Spelling:
        return Spelling(word for word in self.words if word not in (EOS, UNK))

    def files(self) -> dict[str, bytes]:
        """What a run folder and an export hold of it, by name."""
        files = {"vocab.txt": self.to_text().encode(), "tokenizer.model": self.subword_model}
        return {name: content for name, content in files.items() if content}

    def to_text(self) -> str:
        return "".join(f"{word}\n" for word in self.words)

    def sha256(self) -> str:
        return hashlib.sha256(self.to_text().encode() + self.subword_model).hexdigest()


def by_falling_count(counts: dict[str, int]) -> list[str]:
    """The tutorial's order: falling count, then spelling."""
    return sorted(counts, key=lambda word: (-counts[word], word))
