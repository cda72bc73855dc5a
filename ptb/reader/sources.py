"""The text in a file: plain or compressed, JSON Lines, or a Project Gutenberg book."""

import bz2
import codecs
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ptb.errors import PtbError
from ptb.reader.lines import checked, decoding, read_chunks

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
JSON_LINES = (".jsonl", ".ndjson")
BOILERPLATE = 50_000  # characters; Gutenberg's header and its licence are each shorter

_BOOK_START = re.compile(r"^\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,300}\*+\s*\n", re.M)
_BOOK_END = re.compile(
    r"^(?:\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG|End of (?:th(?:e|is) )?Project Gutenberg)",
    re.M,
)
_LICENCE_LINE = re.compile(r"(?:Gutenberg|GUTENBERG|eBooks).*\n?")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    opener = OPENERS.get(path.suffix.lower())
    with path.open("rb") as file:
        try:
            yield opener(file) if opener else file
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if opener is None:
                raise
            raise PtbError(f"{path} is a damaged archive ({error})") from None


def looks_like_text(path: Path) -> bool:
    with opened(path) as file:
        start = file.read(2**16)
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False


def read_file(path: Path, records: bool = True) -> Iterator[str]:
    """A file's text, cut anywhere, and ending in a line end."""
    last = "\n"
    with opened(path) as file:
        is_json = records and _holds_records(path)
        for last in (_read_records if is_json else read_chunks)(file, path):
            yield last
    if not last.endswith("\n"):
        yield "\n"


def _holds_records(path: Path) -> bool:
    suffix = (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
    if suffix != ".json":
        return suffix in JSON_LINES
    with opened(path) as file:  # many corpora give JSON Lines this name too
        return bool(re.search(rb'"text" *:', file.read(2**16)))


def _read_records(file: IO[bytes], path: Path) -> Iterator[str]:
    with decoding(file) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                text = json.loads(checked(line, path, number))["text"] + ""
            except ValueError, KeyError, TypeError, RecursionError:
                raise PtbError(
                    f'{path}, line {number:,}, is not a JSON object with a string as its "text"; '
                    "JSON Lines has one on each line"
                ) from None
            text = re.sub("\r\n?", "\n", checked(text, f"{path}, record {number:,}"))
            yield text.removesuffix("\n") + "\n"


def without_boilerplate(chunks: Iterable[str], skipped: Callable[[int], None]) -> Iterator[str]:
    """Leave out Gutenberg's header and licence, of each book if several were put end to end."""
    chunks, in_book = iter(chunks), False
    for number, text in enumerate(chunks):
        if number == 0 and (start := _BOOK_START.search(text, 0, BOILERPLATE)):
            text, in_book = text[start.end() :], True
            skipped(start.end())
        while in_book and (end := _BOOK_END.search(text)):
            yield text[: end.start()].rstrip("\n") + "\n"
            text = text[end.start() :]
            text += next(chunks, "") if len(text) < BOILERPLATE else ""
            start = _BOOK_START.search(text, 0, BOILERPLATE)
            last = start or max(_LICENCE_LINE.finditer(text, 0, BOILERPLATE), key=re.Match.end)
            text = text[last.end() :].lstrip("\n")
            skipped(last.end())
        yield text
