"""Cutting a line into tokens, and joining tokens into a line."""

from collections.abc import Sequence

import regex

from ptb.config import TokenizerName
from ptb.reader.lines import canonical
from ptb.reader.typed import Respeller, straighten
from ptb.reader.vocabulary import EOS, Vocabulary

SPACE = "▁"  # a space, as the `characters` tokenizer's token

_WORD = regex.compile(r"<unk>|<eos>|\w+(?:(?:['-]|(?<=\d)[.,:](?=\d))\w+)*|\X")
_CHARACTER = regex.compile(r"<unk>|<eos>|\X")
_LOOSE_SPACE = regex.compile(r" (?=[.,;:!?%)\]])|(?<=[(\[$]) ")
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_GLUED_PUNCTUATION = regex.compile(r"\w[,;:!?]$|^[\"“(]\w|\w{5}\.$")


class Tokenizer:
    """With a vocabulary, tokens that it lacks are respelt in the way of its own text."""

    def __init__(self, name: TokenizerName, fit_to: Vocabulary | None = None) -> None:
        self.name = name
        self._vocabulary = fit_to
        self._respeller = Respeller(fit_to, name != "characters") if fit_to else None

    def split(self, line: str) -> list[str]:
        line = canonical(line)
        if self.name == "whitespace":
            tokens = line.split()
        elif self.name == "words":
            tokens = [token for part in straighten(line).split() for token in _WORD.findall(part)]
        else:
            tokens = _CHARACTER.findall(SPACE.join(line.split()))
        return self._respeller.respell(tokens) if self._respeller else tokens

    def join(self, tokens: Sequence[str]) -> str:
        if self.name == "characters":
            return "".join(tokens).replace(SPACE, " ")
        text = " ".join(tokens)
        return _LOOSE_SPACE.sub("", text) if self.name == "words" else text

    def identity(self) -> str:
        """Equal for tokenizers that cut every line alike."""
        return f"{self.name} {self._vocabulary.sha256()}" if self._vocabulary else self.name


def better_tokenizer(name: TokenizerName, tokens: Sequence[str]) -> str | None:
    """Advice, if a sample of a text's tokens plainly calls for another tokenizer."""
    tokens = [token for token in tokens if token != EOS]
    text = "".join(tokens)
    unspaced = len(_UNSPACED_SCRIPT.findall(text))
    if name != "characters" and unspaced > max(len(text) / 2, 3 * len(tokens)):
        return "this text has no spaces between its words; use `--set tokenizer=characters`"
    glued = sum(bool(_GLUED_PUNCTUATION.search(token[-40:])) for token in tokens)
    if name == "whitespace" and glued > len(tokens) / 40:
        return "this text has punctuation attached to its words; use `--set tokenizer=words`"
    return None
