"""Text as people type it, respelt as a model's training text would have it.

The vocabulary decides each step, so one set of rules serves PTB (lower case, `N` for numbers,
no punctuation, `did n't`) and a cased model that knows its punctuation.
"""

import unicodedata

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


def straighten(text: str) -> str:
    return text if text.isascii() else text.translate(_STRAIGHT)


class Respeller:
    def __init__(self, vocabulary: Vocabulary, tokens_are_words: bool) -> None:
        self._known = vocabulary.ids
        self._tokens_are_words = tokens_are_words
        self._drops_punctuation = not any(mark in vocabulary for mark in ".,。，")
        self._masks_numbers = "N" in vocabulary and not any(n in vocabulary for n in "012")

    def respell(self, tokens: list[str]) -> list[str]:
        """A token in the vocabulary stays as it is. So does one that nothing mends."""
        respelt, in_quotes = [], False
        for token in tokens:
            if token in self._known:
                respelt.append(token)
                continue
            plain = straighten(unicodedata.normalize("NFKC", token))
            if known := self._spelling(plain):
                respelt.append(known)
            elif not self._tokens_are_words:
                respelt.append(token)
            else:
                for piece in (piece for part in plain.split() for piece in _PIECE.findall(part)):
                    if piece == "'":
                        in_quotes = not in_quotes
                    elif in_quotes and piece.endswith("'") and self._drops_punctuation:
                        in_quotes, piece = False, piece[:-1]  # it closes them: no possessive
                    respelt += self._respell_piece(piece)
        return respelt

    def _spelling(self, text: str) -> str | None:
        return next((form for form in (text, text.lower()) if form in self._known), None)

    def _respell_piece(self, piece: str) -> list[str]:
        if piece == "%" and self._masks_numbers and piece not in self._known:
            return ["N"]  # PTB writes 5% as N N
        if _PUNCTUATION.fullmatch(piece) and self._drops_punctuation and piece not in "&#":
            return []
        if known := self._spelling(piece):
            return [known]
        if len(piece) > 1 and piece[-1] in ".'":  # a full stop, or the mark of a possessive
            mark = piece[-1]
            kept = mark in self._known or not self._drops_punctuation
            return self._respell_piece(piece[:-1]) + [mark] * kept
        if self._masks_numbers and _NUMBER.fullmatch(piece):
            return ["N"]
        if (match := _CLITIC.fullmatch(piece)) and (clitic := self._spelling(match[2])):
            stem = match[1]
            number = self._masks_numbers and _NUMBER.fullmatch(stem)
            return [self._spelling(stem) or ("N" if number else stem), clitic]
        return [piece]
