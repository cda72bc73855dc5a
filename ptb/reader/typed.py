"""Text as people type it, respelt as a model's training text would have it.

The vocabulary decides each step, so one set of rules serves PTB (lower case, `N` for numbers,
no punctuation, `did n't`) and a cased model that knows its punctuation.
"""

import functools
import unicodedata
from typing import NamedTuple

import regex

from ptb.reader.vocabulary import Vocabulary

_STRAIGHT = str.maketrans("‘’‚ʼ“”„‐‑", "''''\"\"\"--")
_PIECE = regex.compile(
    r"""
      <\w+>                                        # <unk>
    | \p{L}{0,3}\$                                 # $, US$
    | (?:\B\.(?=\d))?\w+ (?:(?:\.'|[-'&/.]|(?<=\d)[,:](?=\d))\w+)*+ (?:\.|(?<=[sS])')?
    | \X
    """,
    regex.VERBOSE,
)
_NUMBER = regex.compile(r"\.?\d[\d.,:/-]*")
_CLITIC = regex.compile(r"(.+?)(n't|'(?:s|re|ve|ll|d|m)|(?<=^can)not)", regex.IGNORECASE)
_PUNCTUATION = regex.compile(r"[\p{P}`]")
_TAG = regex.compile(r"\[\p{L}[\w-]*\]")  # a transcriber's [noise]


class Respelt(NamedTuple):
    place: int  # of the token that was typed
    token: str
    source: str  # the part of the typed token that it stands for

    @property
    def hidden_number(self) -> str:
        """The digits, if the token is PTB's `N` for them."""
        return self.source if self.token == "N" and not self.source.isalpha() else ""


def bytes_dropped(typed: list[str], respelt: list[Respelt]) -> int:
    """Of typed tokens, such as their punctuation, that no respelt token stands for."""
    return max(len("".join(typed).encode()) - sum(len(each.source.encode()) for each in respelt), 0)


def straighten(text: str) -> str:
    return text if text.isascii() else text.translate(_STRAIGHT)


class Respeller:
    def __init__(self, vocabulary: Vocabulary, tokens_are_words: bool) -> None:
        self._known = vocabulary.ids
        self._tokens_are_words = tokens_are_words
        self.drops_punctuation = not any(mark in vocabulary for mark in ".,。，")
        self._masks_numbers = "N" in vocabulary and not any(n in vocabulary for n in "012")
        self._pieces = functools.lru_cache(2**16)(self._cut)

    def knows(self, tokens: list[str]) -> bool:
        return all(map(self._known.__contains__, tokens))

    def respell(self, tokens: list[str], ended: bool) -> list[Respelt]:
        """A line of known tokens stays as it is. So does a token that nothing mends."""
        respelt: list[Respelt] = []
        in_quotes = False
        for index, token in enumerate(tokens):
            if token in self._known:
                respelt.append(Respelt(index, token, token))
                continue
            whole, pieces = self._pieces(token)
            if whole:
                respelt.append(Respelt(index, whole, token))
            for piece in pieces:
                if piece == "'":
                    in_quotes = not in_quotes
                elif in_quotes and piece.endswith("'") and self.drops_punctuation:
                    in_quotes, piece = False, piece[:-1]  # it closes them: no possessive
                respelt += [Respelt(index, *pair) for pair in self._respell_piece(piece)]
        if self.drops_punctuation and not self.knows(tokens):
            self._drop_full_stops(respelt, ended)
        return respelt

    def _cut(self, token: str) -> tuple[str | None, list[str]]:
        """An unknown token as one token; or else its pieces, to be respelt one by one."""
        plain = straighten(unicodedata.normalize("NFKC", token))
        if known := self._spelling(plain):
            return known, []
        if not self._tokens_are_words or self._is_tag(plain):
            return token, []
        return None, [piece for part in plain.split() for piece in _PIECE.findall(part)]

    def _is_tag(self, token: str) -> bool:
        return bool(_TAG.fullmatch(token))

    def _drop_full_stops(self, respelt: list[Respelt], ended: bool) -> None:
        """At a sentence's end, `no.` is `no` and a full stop, though it is an abbreviation too."""
        for place, (index, token, source) in enumerate(respelt):
            if not token.endswith(".") or "." in token[:-1] or token[:-1] not in self._known:
                continue
            following = respelt[place + 1].source if place + 1 < len(respelt) else ""
            next_sentence = following.istitle() and following != "N"
            if (next_sentence and (source.islower() or source == "I.")) or (
                ended and not following
            ):
                respelt[place] = Respelt(index, token[:-1], source[:-1])

    @functools.cached_property
    def _by_letters(self) -> dict[str, str]:
        """The commonest of the words that differ only in case or in how accents are stored."""
        words = (word for word in reversed(self._known) if word != "N" or not self._masks_numbers)
        return {_fold(word): word for word in words}

    def _spelling(self, text: str) -> str | None:
        known = next((form for form in (text, text.lower()) if form in self._known), None)
        return known or self._by_letters.get(_fold(text))

    def _respell_piece(self, piece: str) -> list[tuple[str, str]]:
        """Tokens, each with the part of the piece that it stands for."""
        if piece == "%" and self._masks_numbers and piece not in self._known:
            return [("N", piece)]  # PTB writes 5% as N N
        if _PUNCTUATION.fullmatch(piece) and self.drops_punctuation and piece not in "&#":
            return []
        if known := self._spelling(piece):
            return [(known, piece)]
        if len(piece) > 1 and piece[-1] in ".'":  # a full stop, or the mark of a possessive
            mark = piece[-1]
            pairs = self._respell_piece(piece[:-1])
            if mark in self._known or not self.drops_punctuation:
                pairs.append((mark, mark))
            return pairs
        if self._masks_numbers and _NUMBER.fullmatch(piece):
            return [("N", piece)]
        if (match := _CLITIC.fullmatch(piece)) and (clitic := self._spelling(match[2])):
            stem = match[1]
            number = self._masks_numbers and _NUMBER.fullmatch(stem)
            return [(self._spelling(stem) or ("N" if number else stem), stem), (clitic, match[2])]
        return [(piece, piece)]


def _fold(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold()
