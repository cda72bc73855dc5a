"""Lines of text, however they were saved."""

import io
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from ptb.errors import PtbError


def read_lines(file: BinaryIO, name: object) -> Iterator[str]:
    """The lines of a UTF-8 file, with or without a byte order mark, with any line ending."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    try:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise PtbError(
                    f"{name}, line {number}, has a NUL byte, as UTF-16 and binary files do; "
                    "save it as UTF-8 text"
                )
            yield line
    except UnicodeDecodeError as error:
        context = error.object[max(error.start - 20, 0) : error.end]
        raise PtbError(f"{name} is not UTF-8 text, at {context!r}; save it as UTF-8") from None
    finally:
        if not file.closed:
            text.detach()  # the file is the caller's to close


def canonical(line: str) -> str:
    """One spelling for text that looks the same: composed accents, no invisible marks."""
    if line.isascii():
        return line
    return unicodedata.normalize("NFC", line.replace("\ufeff", "").replace("\u200b", ""))


def is_blank(line: str) -> bool:
    return not canonical(line).strip()
