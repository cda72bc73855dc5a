"""Cutting text into tokens, and joining tokens into text."""

import re
from collections.abc import Sequence

import numpy as np
import regex

from ptb.config import Config
from ptb.reader.markers import unmark
from ptb.reader.subwords import Subwords
from ptb.reader.typed import Respeller, straighten
from ptb.reader.vocabulary import EOS, SPACE, UNK, Vocabulary

# A flag is matched first, since `\X` counts back over all the flags before it.
_GRAPHEME = r"\p{Regional_Indicator}{2}(?![\p{M}\u200d])|\X"
_WORD = r"\w+(?:(?:['-]|(?<=\d)[.,:](?=\d))\w+)*"
_TOKENS = {  # by tokenizer and version
    ("words", 1): regex.compile(rf"<unk>|<eos>|{_WORD}|{_GRAPHEME}"),
    ("words", 2): regex.compile(rf"(?i:<unk>)|<eos>|{_WORD}|--+|{_GRAPHEME}"),
    ("characters", 1): regex.compile(rf"<unk>|<eos>|{_GRAPHEME}"),
    ("characters", 2): regex.compile(rf"<unk>|{_GRAPHEME}"),
}
_OTHER_UNK = re.compile(r"(?<!\S)<unk>(?!\S)", re.IGNORECASE)
_UNWRITABLE = re.compile(rf"[^\S ]|{SPACE}")  # in a token; these go by their bytes
_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")
_LOOSE_SPACE = regex.compile(r" (?=[.,;:!?%)\]])|(?<=[(\[$]) ")
_QUOTED = regex.compile(r"""(?<!\S)(["'])(?!\S) ?(.*?)(?: ?(?<!\S)(\1)(?!\S)|$)""")
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
_GLUED_PUNCTUATION = regex.compile(r"\w[,;:!?]$|^[\"“(]\w|\w{5}\.$")


class Tokenizer:
    """With `respell`, tokens that the vocabulary lacks are respelt in the way of its own text."""

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary | None = None,
        respell: int = 0,
        dropped_markers: tuple[str, ...] = (),
    ) -> None:
        """`respell` is the version of the respelling rules, or 0 for none."""
        self.name, self._version = config.tokenizer, config.tokenizer_version
        self.whole_words = self.name in ("whitespace", "words")
        self.lossless = not self.whole_words and self._version > 1
        self.keeps_blank_lines = self.lossless or config.keep_blank_lines
        self.identity: tuple[object, ...] = self.name, self._version, self.keeps_blank_lines
        self.respeller = None
        if vocabulary and self.name == "subwords":
            self._subwords = Subwords(vocabulary.subword_model)
        elif vocabulary and respell:
            self.respeller = Respeller(vocabulary, self.whole_words, respell)
        if vocabulary and (self.respeller or self.name == "subwords"):
            self.identity += (vocabulary.sha256(), respell)
        self.dropped_markers = dropped_markers
        self.identity += dropped_markers

    def cut(self, line: str, continued: bool = False) -> list[str]:
        """A line's tokens, before any respelling. `continued` is for the rest of a long line."""
        if self.name == "subwords":
            # With a space in front, a line's first word has the same pieces as any other.
            return self._subwords.cut(line if continued or not line else f" {line}")
        if self.whole_words and self._version > 1 and "<U" in line:
            line = _OTHER_UNK.sub(UNK, line)
        if self.name == "whitespace":
            return line.split()
        find = _TOKENS[self.name, self._version].findall
        if self.name == "words":
            return [token for part in straighten(line).split() for token in find(part)]
        if not self.lossless:
            lead = SPACE * (continued and line[:1].isspace() and not line.isspace())
            return list(find(lead + SPACE.join(line.split())))
        if _UNWRITABLE.search(line):
            return [_UNWRITABLE.sub(_by_bytes, token).replace(" ", SPACE) for token in find(line)]
        return list(find(line.replace(" ", SPACE)))

    def split(self, line: str, continued: bool = False, ended: bool = True) -> list[str]:
        line = unmark(line, self.dropped_markers).text
        tokens = self.cut(line, continued)
        if not (ended or self.whole_words or self.lossless) and tokens and line[-1].isspace():
            tokens.append(SPACE)  # version 1 drops a space at the end of a line, and this goes on
        if self.respeller is None:
            return tokens
        return [token for _, token, _ in self.respeller.respell(tokens, ended)]

    def split_text(self, text: str, continued: bool = False) -> list[str]:
        """With an `<eos>` for each line end. What follows the last one is a line left open."""
        *lines, rest = text.split("\n")
        tokens: list[str] = []
        for line in lines:
            if continued or self.keeps_blank_lines or (line and not line.isspace()):
                tokens += self.split(line, continued)
                tokens.append(EOS)
            continued = False
        return tokens + self.split(rest, continued, ended=False)

    def join(self, tokens: Sequence[str]) -> str:
        """The text of tokens that start a line. An `<eos>` is a line end."""
        lines: list[list[str]] = [[]]
        for token in tokens:
            lines.append([]) if token == EOS else lines[-1].append(token)
        return "\n".join(map(self._join_line, lines))

    def _join_line(self, tokens: list[str]) -> str:
        if self.name == "whitespace":
            return " ".join(tokens)
        if self.name == "words":
            return _LOOSE_SPACE.sub("", _QUOTED.sub(r"\1\2\3", " ".join(tokens)))
        text = b"".join(map(bytes_of, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self.name == "subwords" else text


def bytes_of(token: str) -> bytes:
    """The text that a character or a subword stands for."""
    written = token.replace(SPACE, " ").encode()
    return _BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), written)


def word_breaks(vocabulary: Vocabulary) -> np.ndarray:
    """1 for each character or subword that shows the word before it to have ended, else 0."""
    marks = [word == EOS or bytes_of(word)[:1].isspace() for word in vocabulary.words]
    return np.array(marks, np.float32)


def _by_bytes(match: re.Match[str]) -> str:
    return "".join(f"<0x{byte:02X}>" for byte in match[0].encode())


def better_tokenizer(name: str, tokens: Sequence[str]) -> str | None:
    """Advice, if a sample of a text's tokens plainly calls for another tokenizer."""
    tokens = [token for token in tokens if token != EOS]
    text = "".join(tokens)
    unspaced = [token for token in tokens if _UNSPACED_SCRIPT.match(token)]
    size = sum(map(len, unspaced))
    if name in ("whitespace", "words") and size > max(len(text) / 2, 3 * len(unspaced)):
        return "this text has no spaces between its words; use `--set tokenizer=subwords`"
    glued = sum(bool(_GLUED_PUNCTUATION.search(token[-40:])) for token in tokens)
    if name == "whitespace" and glued > len(tokens) / 40:
        return "this text has punctuation attached to its words; use `--set tokenizer=subwords`"
    return None
