"""The probability of an unknown word's spelling: a character 4-gram of the vocabulary's words.

Each order falls back on the one below, as Witten and Bell (1991) weigh them, and the lowest on
all of Unicode. So the probabilities of all strings sum to 1.
"""

import functools
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable

import regex

ORDER = 4
MAX_WORDS = 50_000  # more would take longer to count, and teach little more
EDGE = "\n"  # stands before and after each word
ALPHABET = sys.maxunicode + 1

_CORE = regex.compile(r"\P{P}(?:.*\P{P})?")
_IN_NUMBERS = {".": 0.03, ",": 0.02, "%": 0.02, ":": 0.01, "/": 0.01, "-": 0.01}
_DIGIT, _NUMBER_END = 0.065, 0.25  # with those, they sum to 1


def number_loss(digits: str) -> float:
    """In nats, of the number behind PTB's `N`. Its characters are drawn one by one."""
    return -math.log(_NUMBER_END) - sum(math.log(_IN_NUMBERS.get(c, _DIGIT)) for c in digits)


class Spelling:
    def __init__(self, words: Iterable[str]) -> None:
        grams: Counter[str] = Counter()
        for word, _ in zip(words, range(MAX_WORDS), strict=False):
            padded = _padded(word)
            grams.update([padded[end - ORDER : end] for end in range(ORDER, len(padded) + 1)])
        followers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for gram, count in grams.items():
            for start in range(ORDER):
                followers[gram[start:-1]][gram[-1]] += count
        self._followers = {context: (seen, seen.total()) for context, seen in followers.items()}
        self.loss = functools.lru_cache(2**16)(self._loss)

    def probability(self, character: str, before: str) -> float:
        value = 1 / ALPHABET
        for start in range(len(before), -1, -1):
            if found := self._followers.get(before[start:]):
                seen, total = found
                value = (seen[character] + len(seen) * value) / (total + len(seen))
        return value

    def _loss(self, word: str) -> float:
        """In nats. Letter case, and punctuation around the word, are not charged."""
        padded = _padded(core[0] if (core := _CORE.search(word)) else word)
        return -sum(
            math.log(self.probability(padded[place], padded[place - ORDER + 1 : place]))
            for place in range(ORDER - 1, len(padded))
        )


def _padded(word: str) -> str:
    return EDGE * (ORDER - 1) + word.lower() + EDGE
