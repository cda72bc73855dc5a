"""Text from bytes, however it was saved: by the line, or in large chunks."""

import io
import mmap
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from ptb.errors import PtbError

CHUNK = 2**18  # characters handled at a time
MAX_RECORD = 2**24  # characters of a record, or of a line that is scored, which are held whole
DOCUMENT_END = "\0"  # follows each document of a clean text, which has no NUL of its own

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # a byte that does not decode becomes a surrogate
_OTHER_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


def read_lines(file: IO[bytes], name: object, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file, as they arrive, without their ends."""
    for line in raw_lines(file, name, encoding):
        yield from _OTHER_LINE_ENDS.split(line.removesuffix("\n"))


def raw_lines(
    file: IO[bytes],
    name: object,
    encoding: str | None = None,
    allow_nul: bool = False,
    longest: int = MAX_RECORD,
) -> Iterator[str]:
    """With their ends. A NUL in the first line is never allowed, since UTF-16 has one there."""
    with _decoding(file, name, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
            if len(line) == longest and not line.endswith("\n"):
                raise PtbError(
                    f"{name}, line {number:,}, has {longest:,} characters or more; cut it up"
                )
            checked(
                line.replace("\0", "") if allow_nul and number > 1 else line, name, number, encoding
            )
            yield line.removeprefix("\ufeff") if number == 1 else line


def read_chunks(file: IO[bytes], name: object, encoding: str | None = None) -> Iterator[str]:
    """The text of a file, cut anywhere."""
    number = 1
    with _decoding(file, name, encoding) as text:
        while chunk := text.read(CHUNK):
            yield checked(chunk.removeprefix("\ufeff"), name, number, encoding)
            number += chunk.count("\n")


@contextmanager
def _decoding(file: IO[bytes], name: object, encoding: str | None) -> Iterator[IO[str]]:
    text = io.TextIOWrapper(file, encoding or "utf-8-sig", errors="surrogateescape")
    try:
        yield text
    except UnicodeError as error:
        raise PtbError(
            f"{name} is not {encoding} text ({error}); give another --encoding"
        ) from None
    finally:
        if not file.closed:
            text.detach()  # the file is the caller's to close


def checked(text: str, name: object, first_line: int = 1, encoding: str | None = None) -> str:
    if ("\0" in text or not text.isascii()) and (fault := _NOT_TEXT.search(text)):
        number = first_line + text.count("\n", 0, fault.start())
        cause = f"is not {encoding or 'UTF-8'} text"
        if fault[0] == "\0":
            cause = "has a NUL byte, as UTF-16 and binary files do"
        raise PtbError(
            f"{name}, line {number:,}, {cause}; save it as UTF-8, or give its --encoding"
        )
    return text


def line_blocks(content: bytes | mmap.mmap, start: int, stop: int) -> Iterator[bytes]:
    """A stretch of clean text, in blocks of whole lines."""
    while start < stop:
        end = content.find(b"\n", min(start + CHUNK, stop), stop) + 1 or stop
        yield content[start:end]
        start = end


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


def typed_lines(text: str) -> str:
    """Text that was given as a string, with its line ends as a file's would be read."""
    return unify_line_ends(checked(text, "the text")).replace("\r\n", "\n").replace("\r", "\n")


def composed(text: str) -> str:
    """One spelling for accents, and no byte order marks."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def canonical(text: str) -> str:
    """`composed`, and without zero-width spaces, which are no part of a word."""
    return text if text.isascii() else composed(text.replace("\u200b", ""))


def is_blank(line: str) -> bool:
    return not canonical(line).strip()
