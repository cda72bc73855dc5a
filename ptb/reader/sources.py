"""The documents in one file, as clean text."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.archives import opened
from ptb.reader.gutenberg import keep_whole, mentions_gutenberg, without_boilerplate
from ptb.reader.lines import CHUNK, composed, read_chunks, recut, unify_line_ends
from ptb.reader.records import choose_fields, name_of, read_texts
from ptb.reader.tables import Table, format_of
from ptb.reader.unwrap import LEAST_BREAKS, Unwrapper

MARK = "<|endoftext|>"
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_BLANK_LINES = re.compile(r"\s*\n")


@dataclass(frozen=True)
class Reading:
    """`--field` and `--encoding`."""

    fields: tuple[str, ...] = ()
    encoding: str | None = None

    @classmethod
    def of(cls, fields: str | Sequence[str] | None, encoding: str | None) -> Self:
        try:
            b"a".decode(encoding or "utf-8", "ignore")
        except LookupError, ValueError:
            raise PtbError(f"{encoding!r} is not an encoding; try cp1252 or utf-16") from None
        named = [fields] if isinstance(fields, str) else fields or []
        return cls(tuple(name.strip().lower() for name in named), encoding)


@dataclass
class Tally:
    """What reading changed or left out."""

    boilerplate: int = 0  # bytes
    blank: int = 0  # bytes of blank lines and marks, around documents
    joined_lines: int = 0
    replaced: int = 0  # characters
    empty_records: int = 0
    title_rows: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass
class SourceFile:
    path: Path
    reading: Reading
    config: Config
    tally: Tally = field(default_factory=Tally)
    fields: list[str] = field(default_factory=list)  # of a table, once reading has begun

    def describe(self) -> str:
        form = format_of(self.path)
        if form is None:
            return "text"
        return f"{form.name}, field {' and '.join(self.fields)}" if any(self.fields) else form.name

    def documents(self) -> Iterator[Iterable[str]]:
        """Each in chunks that end in a line end. A document that was blank has none."""
        if format_of(self.path) is None:
            with opened(self.path) as file:
                yield from self._between_marks(read_chunks(file, self.path, self.reading.encoding))
            return
        for text in self.records():
            if MARK in text:
                yield from self._between_marks([text])
            else:
                yield self.clean_whole(text)

    def records(self) -> Iterator[str]:
        """The text of each record, with what no text may hold replaced."""
        form, tally = format_of(self.path), self.tally
        assert form
        table = Table(self.path, self.reading.encoding, self.reading.fields)
        fields = choose_fields(table, form)
        self.fields = [name_of(field) for field in fields]

        def count_titles(rows: int) -> None:
            tally.title_rows += rows

        for text in read_texts(table._replace(on_title=count_titles), form, fields):
            if "\0" in text or not text.isascii():
                text, replaced = _UNUSABLE.subn("\ufffd", text)
                tally.replaced += replaced
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            tally.empty_records += not text.strip()
            yield text

    def clean_whole(self, text: str) -> Iterable[str]:
        """`clean`, with a short cut for the many records that need nothing."""
        text = composed(unify_line_ends(text))
        is_short = len(text) < CHUNK and text.count("\n") < LEAST_BREAKS
        if is_short and text[:1].strip() and text[-1:].strip() and not mentions_gutenberg(text):
            return (text + "\n",)
        return self.clean([text])

    def clean(self, parts: Iterable[str]) -> Iterator[str]:
        """One document, from parts that are cut anywhere."""
        chunks: Iterable[str] = map(composed, recut(map(unify_line_ends, parts)))
        if self.config.skip_boilerplate:
            chunks = map(self._without_boilerplate, keep_whole(chunks))
        if self.config.join_lines and not self.config.lines_are_documents:
            chunks = self._unwrapped(chunks)
        return self._trimmed(chunks)

    def _between_marks(self, chunks: Iterable[str]) -> Iterator[Iterable[str]]:
        def numbered() -> Iterator[tuple[int, str]]:
            number, held = 0, ""
            for chunk in chunks:
                *ended, rest = (held + chunk).split(MARK)
                for part in ended:
                    yield number, part
                    number += 1
                    self.tally.blank += len(MARK)
                cut = max(len(rest) - len(MARK), 0)  # a mark may lie across two chunks
                yield number, rest[:cut]
                held = rest[cut:]
            yield number, held

        for _, parts in itertools.groupby(numbered(), key=lambda pair: pair[0]):
            yield self.clean(part for _, part in parts)

    def _without_boilerplate(self, chunk: str) -> str:
        if not mentions_gutenberg(chunk):
            return chunk
        text = without_boilerplate(chunk)
        self.tally.boilerplate += len(chunk.encode()) - len(text.encode())
        return text

    def _unwrapped(self, chunks: Iterable[str]) -> Iterator[str]:
        unwrapper = Unwrapper()
        for chunk in chunks:
            text, joins = unwrapper.unwrap(chunk)
            self.tally.joined_lines += joins
            yield text

    def _trimmed(self, chunks: Iterable[str]) -> Iterator[str]:
        """Without blank lines before and after, and with a line end at the end."""
        begun = False
        held: list[str] = []  # white space, which is kept only if text follows it
        for chunk in chunks:
            if body := chunk.rstrip():
                text = "".join([*held, body])
                if not begun and (blank := _BLANK_LINES.match(text)):
                    self.tally.blank += len(blank[0].encode())
                    text = text[blank.end() :]
                begun, held = True, []
                yield text
            held.append(chunk[len(body) :])
        rest = "".join(held)
        if begun:
            spaces, _, rest = rest.partition("\n")
            yield spaces + "\n"
        self.tally.blank += len(rest.encode())


def check_readable(path: Path, reading: Reading) -> None:
    """Raise the error that the file's start would give."""
    if form := format_of(path):
        choose_fields(Table(path, reading.encoding, reading.fields), form)
        return
    with opened(path) as file:
        collections.deque(itertools.islice(read_chunks(file, path, reading.encoding), 1))
