"""Text from bytes, however it was saved: by the line, or in large chunks."""

import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from ptb.errors import PtbError

CHUNK = 2**18  # characters handled at a time

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # a byte that is not UTF-8 decodes to a surrogate
_OTHER_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


def read_lines(file: IO[bytes], name: object) -> Iterator[str]:
    """The lines of a UTF-8 file, as they arrive, without their ends."""
    with decoding(file) as text:
        for number, line in enumerate(text, 1):
            yield from _OTHER_LINE_ENDS.split(checked(line, name, number).removesuffix("\n"))


def read_chunks(file: IO[bytes], name: object) -> Iterator[str]:
    """The text of a UTF-8 file, cut anywhere."""
    number = 1
    with decoding(file) as text:
        while chunk := text.read(CHUNK):
            yield checked(chunk, name, number)
            number += chunk.count("\n")


@contextmanager
def decoding(file: IO[bytes]) -> Iterator[IO[str]]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        yield text
    finally:
        if not file.closed:
            text.detach()  # the file is the caller's to close


def checked(text: str, name: object, first_line: int = 1) -> str:
    if ("\0" in text or not text.isascii()) and (fault := _NOT_TEXT.search(text)):
        number = first_line + text.count("\n", 0, fault.start())
        cause = "is not UTF-8 text"
        if fault[0] == "\0":
            cause = "has a NUL byte, as UTF-16 and binary files do"
        raise PtbError(f"{name}, line {number:,}, {cause}; save it as UTF-8")
    return text


def recut(parts: Iterable[str]) -> Iterator[str]:
    """The same text in chunks that end after a paragraph, or else a line, or else a word."""
    waiting, size = [], 0
    for part in parts:
        waiting.append(part)
        size += len(part)
        if size >= 2 * CHUNK:  # so that the last chunk is not a scrap
            text, start = "".join(waiting), 0
            while size - start >= 2 * CHUNK:
                stop = _cut(text, start + CHUNK // 2, start + CHUNK * 3 // 2)
                yield text[start:stop]
                start = stop
            waiting, size = [text[start:]], size - start
    if size:
        yield "".join(waiting)


def _cut(text: str, first: int, last: int) -> int:
    for end in ("\n\n", "\n"):
        if (place := text.rfind(end, first, last)) >= 0:
            return place + len(end)
    word_end = first + len(text[first : max(text.rfind(" ", first, last), 0)].rstrip())
    return word_end if word_end > first else last


def unify_line_ends(text: str) -> str:
    return text if text.isascii() else _OTHER_LINE_ENDS.sub("\n", text)


def canonical(text: str) -> str:
    """One spelling for text that looks the same: composed accents, no invisible marks."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\u200b", ""))


def is_blank(line: str) -> bool:
    return not canonical(line).strip()
