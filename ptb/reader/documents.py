"""The second stage, documents: the clean text of some files, end to end, and where each ends.

The text goes to a temporary file in one pass, and a split is a list of ranges in it. So the splits
are the same for every tokenizer, and the text is never held in memory.
"""

import array
import mmap
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.corpus import Skipped, Source, check_skips
from ptb.reader.fingerprints import Anchors, find_anchors, fingerprint, hasher, without_spaces
from ptb.reader.lines import DOCUMENT_END, line_blocks
from ptb.reader.sources import SourceFile, Tally

MANY = 20  # documents. Fewer are read as one text
IN_MEMORY = 2**24  # bytes
_END = DOCUMENT_END.encode()


class FileRead(NamedTuple):
    path: Path
    form: str  # how it was read
    documents: int
    span: tuple[int, int]  # where those start and stop


class Documents:
    """Add to it, then call `close`. Each document is followed by `DOCUMENT_END`."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._ends, self._prints = array.array("q", [0]), array.array("Q")
        self.files: list[FileRead] = []
        self.skipped: Skipped = {}
        self.tally = Tally()

    def __len__(self) -> int:
        return len(self._prints)

    def add(self, chunks: Iterable[str]) -> None:
        digest, size = hasher(), 0
        for chunk in chunks:
            content = chunk.encode()
            digest.update(without_spaces(content))
            size += self._file.write(content)
        if size:
            self._ends.append(self._ends[-1] + size + self._file.write(_END))
            self._prints.append(int.from_bytes(digest.digest()))

    def add_lines(self, lines: list[bytes]) -> None:
        self._file.write(b"".join(line + b"\n" + _END for line in lines))
        self._ends.extend(self._ends[-1] + np.cumsum([len(line) + 2 for line in lines], dtype=int))
        self._prints.extend(map(fingerprint, lines))

    def note_file(self, path: Path, form: str, first: int) -> None:
        """The documents from number `first` on came from this file."""
        span = self._ends[first], self._ends[-1]
        self.files.append(FileRead(path, form, len(self) - first, span))

    def keep_first(self, count: int) -> None:
        del self._ends[count + 1 :], self._prints[count:]
        self._file.truncate(self._file.seek(self._ends[-1]))

    def close(self) -> None:
        self.content: bytes | mmap.mmap
        with self._file as file:
            file.seek(0)
            if self._ends[-1] <= IN_MEMORY:
                self.content = file.read()
            else:
                self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        ends = np.frombuffer(self._ends, np.int64)
        self.ranges = np.column_stack([ends[:-1], ends[1:]])  # of each document
        self.prints = np.frombuffer(self._prints, np.uint64)

    @cached_property
    def anchors(self) -> Anchors:
        return find_anchors(self.content)


def read_documents(files: list[Path], source: Source, config: Config) -> Documents:
    """A file that the user named must be readable. One in a folder may be skipped."""
    documents, named = Documents(), set(source.roots)
    try:
        for path in files:
            file, before = SourceFile(path, source.reading, config), len(documents)
            try:
                for chunks in file.documents():
                    documents.add(chunks)
            except PtbError as error:
                if path in named:
                    raise
                documents.keep_first(before)
                documents.skipped[path] = str(error)
            else:
                documents.note_file(path, file.describe(), before)
                documents.tally += file.tally
    finally:
        documents.close()
    check_skips([file.path for file in documents.files], documents.skipped)
    return documents


def as_lines(documents: Documents) -> Documents:
    """Each line that is not blank, as a document without the spaces around it."""
    lines = Documents()
    lines.skipped, lines.tally = documents.skipped, documents.tally + Tally()
    for file in documents.files:
        before = len(lines)
        for block in line_blocks(documents.content, *file.span):
            text = block.replace(_END, b"")
            kept = [line.encode() for line in map(str.strip, text.decode().split("\n")) if line]
            lines.add_lines(kept)
            lines.tally.blank += len(text) - sum(map(len, kept)) - len(kept)
        lines.note_file(file.path, file.form, before)
    lines.close()
    return lines
