"""The words that a model knows, and their ids."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

EOS = "<eos>"
UNK = "<unk>"


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self.ids = {word: number for number, word in enumerate(self.words)}
        self.eos = self.ids[EOS]
        self.unk = self.ids[UNK]

    @classmethod
    def from_counts(cls, words: Sequence[str], counts: np.ndarray, cap: int) -> Self:
        """The commonest words of a training text, with `<unk>` standing for the rest.

        A text that has `<unk>` has had its rare words replaced already. In any other, the words
        seen once are replaced, so that the model learns where unseen words turn up.
        """
        seen = {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
        least = 1 if UNK in seen else 2
        ordinary = {w: count for w, count in seen.items() if count >= least and w not in (EOS, UNK)}
        kept = {word: seen[word] for word in by_falling_count(ordinary)[: cap - 2]}
        kept[EOS] = seen.get(EOS, 0)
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

    def to_text(self) -> str:
        return "".join(f"{word}\n" for word in self.words)

    def sha256(self) -> str:
        return hashlib.sha256(self.to_text().encode()).hexdigest()


def by_falling_count(counts: dict[str, int]) -> list[str]:
    """The tutorial's order: falling count, then spelling."""
    return sorted(counts, key=lambda word: (-counts[word], word))
