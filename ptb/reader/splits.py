"""A corpus's clean text, and its division into training, validation and test text.

The text goes to a temporary file, in one pass, and a split is a list of ranges in that file.
So the splits are the same for every tokenizer, and memory stays flat.
"""

import codecs
import hashlib
import itertools
import re
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ptb.config import Config
from ptb.reader.corpus import SPLITS, Corpus
from ptb.reader.lines import CHUNK, canonical, recut, unify_line_ends
from ptb.reader.sources import read_file, without_boilerplate
from ptb.reader.unwrap import unwrap

HELD_OUT_SHARE = 0.05  # for validation, and again for test
MAX_HELD_OUT = 1_000_000  # bytes
MAX_BLOCKS, LEAST_BLOCK = 20, 500  # in each held-out split; and a block's bytes


class CleanText:
    """The text of some files, end to end."""

    def __init__(self, paths: list[Path], config: Config) -> None:
        self.file: IO[bytes] = tempfile.SpooledTemporaryFile(2**24)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.joined_lines, boilerplate = 0, list[int]()
        current = config.tokenizer_version > 1
        for path in paths:
            parts = read_file(path, records=current)
            chunks = map(canonical, recut(map(unify_line_ends, parts) if current else parts))
            if config.skip_boilerplate:
                chunks = without_boilerplate(chunks, boilerplate.append)  # type: ignore[assignment]
            for chunk in chunks:
                text, joins = unwrap(chunk) if config.join_lines else (chunk, 0)
                self.joined_lines += joins
                self.file.write(text.encode())
        self.size, self.boilerplate = self.file.tell(), sum(boilerplate)

    def whole(self) -> Passage:
        return Passage(self, [(0, self.size)])

    def read(self, start: int, stop: int) -> bytes:
        self.file.seek(start)
        return self.file.read(stop - start)

    def boundary(self, place: int, reach: int) -> int:
        """The next start of a line within reach, or else of a word, or else of a character."""
        ahead = self.read(place, place + reach + 4)
        found = (re.search(end, ahead) for end in (rb"\n+", rb"(?= )", rb"(?![\x80-\xbf])"))
        return place + next(match.end() for match in found if match)


@dataclass(frozen=True)
class Passage:
    text: CleanText
    ranges: list[tuple[int, int]]

    @property
    def size(self) -> int:
        """In UTF-8 bytes."""
        return sum(stop - start for start, stop in self.ranges)

    def chunks(self) -> Iterator[str]:
        return recut(codecs.iterdecode(self._blocks(), "utf-8"))

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for block in self._blocks():
            digest.update(block)
        return digest.hexdigest()

    def sample(self, size: int) -> str:
        """About that many bytes, from all over the passage."""
        every = -(-self.size // size) or 1
        return b"".join(itertools.islice(self._blocks(2**13), 0, None, every)).decode(
            errors="ignore"
        )

    def _blocks(self, size: int = CHUNK) -> Iterator[bytes]:
        for start, stop in self.ranges:
            for place in range(start, stop, size):
                yield self.text.read(place, min(place + size, stop))


def read_passages(
    corpus: Corpus, config: Config, splits: tuple[str, ...] = SPLITS
) -> dict[str, Passage]:
    held = [split for split in SPLITS if split not in corpus.files]
    needed = {"train" if split in held else split for split in splits}
    passages = {split: CleanText(corpus.files[split], config).whole() for split in needed}
    if held and "train" in passages:
        passages |= _hold_out(passages["train"].text, held, config)
    return {split: passages[split] for split in splits}


def _hold_out(text: CleanText, held: list[str], config: Config) -> dict[str, Passage]:
    """Blocks at even distances through the text, to each split in turn; or else its end."""
    size = min(int(text.size * HELD_OUT_SHARE), MAX_HELD_OUT)
    if config.hold_out == "end":
        starts = [text.size - size * (len(held) - n) for n in range(len(held))]
    else:
        count = min(max(size // LEAST_BLOCK, 1), MAX_BLOCKS)
        size //= count
        starts = [text.size * (n + 1) // (count * len(held) + 1) for n in range(count * len(held))]
    ranges: dict[str, list[tuple[int, int]]] = {split: [] for split in ("train", *held)}
    done = 0
    for split, place in zip(itertools.cycle(held), starts):
        start = max(text.boundary(place, size), done)
        stop = text.boundary(min(start + size, text.size), size)
        ranges["train"].append((done, start))
        ranges[split].append((start, stop))
        done = stop
    ranges["train"].append((done, text.size))
    return {split: Passage(text, parts) for split, parts in ranges.items()}


def describe(corpus: Corpus, passages: dict[str, Passage], config: Config) -> list[str]:
    """What was decided for the user in reading the text, each with the key that sets it."""
    texts, notes = {passage.text for passage in passages.values()}, []
    if corpus.skipped:
        more = f" and {len(corpus.skipped) - 3:,} more" * (len(corpus.skipped) > 3)
        names = ", ".join(str(path) for path in corpus.skipped[:3])
        notes.append(f"skipped, as not UTF-8 text or in no split: {names}{more}")
    if any(text.boilerplate for text in texts):
        notes.append("left out Project Gutenberg's header and licence (skip_boilerplate)")
    if joined := sum(text.joined_lines for text in texts):
        notes.append(f"joined {joined:,} hard-wrapped lines into paragraphs (join_lines)")
    if held := " and ".join(split for split in SPLITS if split not in corpus.files):
        place = "from the end" if config.hold_out == "end" else "in blocks from across the text"
        notes.append(f"held out {held} {place} (hold_out)")
    return notes
