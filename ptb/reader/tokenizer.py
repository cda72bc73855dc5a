"""Cutting text into tokens, and joining tokens into text."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from ptb.config import Config
from ptb.reader.fitting import plain_spaces, recased
from ptb.reader.joining import Joiner, bytes_of
from ptb.reader.lines import DOCUMENT_END, canonical, composed
from ptb.reader.markers import unmark
from ptb.reader.subwords import Subwords
from ptb.reader.typed import Respeller, straighten
from ptb.reader.vocabulary import EOD, EOS, SPACE, UNK, Vocabulary

# A flag is matched first, since `\X` counts back over all the flags before it.
GRAPHEME = r"\p{Regional_Indicator}{2}(?![\p{M}\u200d])|\X"
WORD = r"\w+(?:(?:['-]|(?<=\d)[.,:](?=\d))\w+)*"
_WORDS = regex.compile(rf"(?i:<unk>)|<eos>|{WORD}|--+|{GRAPHEME}")
_CHARACTERS = regex.compile(rf"<unk>|{GRAPHEME}")
_OTHER_UNK = re.compile(r"(?<!\S)<unk>(?!\S)", re.IGNORECASE)
_UNWRITABLE = re.compile(rf"[^\S ]|{SPACE}")  # in a token; these go by their bytes
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_GLUED_PUNCTUATION = regex.compile(r"\w[,;:!?]$|^[\"“(]\w|\w{5}\.$")


class Typed(NamedTuple):
    """How text that is given to a trained model is fitted to it."""

    dropped_markers: tuple[str, ...] = ()
    known_spaces: str = ""  # those of the training text, beside the plain one


class Tokenizer:
    """With `respell`, tokens that the vocabulary lacks are respelt in the way of its own text."""

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary | None = None,
        respell: bool = False,
        typed: Typed | None = None,
    ) -> None:
        self.name = config.tokenizer
        self.whole_words = self.name in ("whitespace", "words")
        self.lossless = not self.whole_words
        self.keeps_blank_lines = self.lossless or config.keep_blank_lines
        self.dropped_markers = typed.dropped_markers if typed else ()
        self._typed, self._vocabulary = typed, vocabulary
        # A lossless model reads a zero-width space too, unless its text never had the chance to.
        self.canonical = composed if self.lossless and config.reader_version > 1 else canonical
        self.respeller = None
        if vocabulary and self.name == "subwords":
            self._subwords = Subwords(vocabulary.subword_model)
        elif vocabulary and respell:
            self.respeller = Respeller(vocabulary, self.whole_words)
        self._settings = self.name, config.keep_blank_lines, config.reader_version, respell, typed

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the tokens of a text depend on."""
        uses_vocabulary = self._vocabulary and (self.respeller or self.name == "subwords")
        words = self._vocabulary.sha256() if self._vocabulary and uses_vocabulary else None
        return type(self).__name__, *self._settings, words

    def cut(self, line: str, continued: bool = False) -> list[str]:
        """A line's tokens, before any respelling. `continued` is for the rest of a long line."""
        if self.name == "subwords":
            # With a space in front, a line's first word has the same pieces as any other.
            return self._subwords.cut(line if continued or not line else f" {line}")
        if self.name == "characters":
            if not _UNWRITABLE.search(line):
                return list(_CHARACTERS.findall(line.replace(" ", SPACE)))
            tokens = _CHARACTERS.findall(line)
            return [_UNWRITABLE.sub(_by_bytes, token).replace(" ", SPACE) for token in tokens]
        if "<U" in line:
            line = _OTHER_UNK.sub(UNK, line)
        if self.name == "whitespace":
            return line.split()
        return [token for part in straighten(line).split() for token in _WORDS.findall(part)]

    def fit(self, line: str) -> str:
        """A typed line, with the spaces and the letter case of a lossless model's own text."""
        if not self._typed or not self.lossless:
            return line
        line = plain_spaces(line, self._typed.known_spaces)
        if self.name == "subwords":
            return recased(line, self._subwords.cost)
        return recased(line, self._cost_by_rank) if " " in line.strip() else line

    def split(self, line: str, continued: bool = False, ended: bool = True) -> list[str]:
        tokens = self.cut(self.fit(unmark(line, self.dropped_markers).text), continued)
        if self.respeller is None:
            return tokens
        return [respelt.token for respelt in self.respeller.respell(tokens, ended)]

    def split_text(self, text: str, continued: bool = False) -> list[str]:
        """With an `<eos>` for each line end. What follows the last one is a line left open."""
        if "\u200b" in text:
            text = self.canonical(text)
        tokens: list[str] = []
        for number, document in enumerate(text.split(DOCUMENT_END)):
            if number:
                tokens.append(EOD)
            *lines, rest = document.split("\n")
            for line in lines:
                if continued or self.keeps_blank_lines or (line and not line.isspace()):
                    tokens += self.split(line, continued)
                    tokens.append(EOS)
                continued = False
            if rest:
                tokens += self.split(rest, continued, ended=False)
            continued = False
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        """The text of tokens that start a line. An `<eos>` is a line end."""
        joiner = Joiner(self.name)
        return "".join(map(joiner.add, tokens)) + joiner.finish()

    def _cost_by_rank(self, text: str) -> float:
        """In nats, roughly. The vocabulary is in the order of falling count."""
        assert self._vocabulary
        ids, unknown = self._vocabulary.ids, 10 * len(self._vocabulary)
        return sum(math.log(2 + ids.get(token, unknown)) for token in self.cut(text))


def word_breaks(vocabulary: Vocabulary) -> np.ndarray:
    """1 for each character or subword that shows the word before it to have ended, else 0."""
    marks = [word in (EOS, EOD) or bytes_of(word)[:1].isspace() for word in vocabulary.words]
    return np.array(marks, np.float32)


def _by_bytes(match: re.Match[str]) -> str:
    return "".join(f"<0x{byte:02X}>" for byte in match[0].encode())


def better_tokenizer(name: str, tokens: Sequence[str]) -> str | None:
    """Advice, if a sample of a text's tokens plainly calls for another tokenizer."""
    tokens = [token for token in tokens if token not in (EOS, EOD)]
    text = "".join(tokens)
    unspaced = [token for token in tokens if _UNSPACED_SCRIPT.match(token)]
    size = sum(map(len, unspaced))
    if name in ("whitespace", "words") and size > max(len(text) / 2, 3 * len(unspaced)):
        return "this text has no spaces between its words; use `--set tokenizer=subwords`"
    glued = sum(bool(_GLUED_PUNCTUATION.search(token[-40:])) for token in tokens)
    if name == "whitespace" and glued > len(tokens) / 40:
        return "this text has punctuation attached to its words; use `--set tokenizer=subwords`"
    return None
