"""Joining tokens into text, one at a time, so that text can be shown as it is drawn."""

import codecs
import functools
import re

import regex

from ptb.reader.vocabulary import EOS, SPACE

_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")
_NO_SPACE_BEFORE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}%٪»]")
_NO_SPACE_AFTER = regex.compile(r"[\p{Ps}$¿¡«]$")


@functools.lru_cache(2**16)
def bytes_of(token: str) -> bytes:
    """The text that a character or a subword stands for."""
    written = token.replace(SPACE, " ").encode()
    if "<0x" not in token:
        return written
    return _BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), written)


class Joiner:
    """It starts at the start of a line. An `<eos>` is a line end."""

    def __init__(self, tokenizer_name: str) -> None:
        self._name = tokenizer_name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line_start, self._glued, self._open_quote = True, True, ""

    def add(self, token: str) -> str:
        """What a token adds to the text, in whole characters."""
        line_start, self._line_start = self._line_start, token == EOS
        if token == EOS:
            self._glued, self._open_quote = True, ""
            return self.finish() + "\n"
        if self._name == "whitespace":
            return token if line_start else f" {token}"
        if self._name == "words":
            return self._spaced(token)
        content = bytes_of(token)
        if line_start and self._name == "subwords":  # each line was read with a space in front
            content = content.removeprefix(b" ")
        return self._decoder.decode(content)

    def finish(self) -> str:
        """U+FFFD, if a character was left unfinished."""
        return self._decoder.decode(b"", final=True)

    def _spaced(self, token: str) -> str:
        spaced = not self._glued and not _NO_SPACE_BEFORE.match(token)
        self._glued = bool(_NO_SPACE_AFTER.search(token))
        if token == self._open_quote:
            spaced, self._open_quote = False, ""
        elif token in ('"', "'") and not self._open_quote:
            self._glued, self._open_quote = True, token
        return f" {token}" if spaced else token
