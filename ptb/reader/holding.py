"""Holding validation and test text out of the training files, with no copy of it left behind."""

import itertools
import re
from dataclasses import dataclass, field

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.documents import MANY, Documents
from ptb.reader.fingerprints import Fingerprints, copied_ranges
from ptb.reader.ranges import (
    Ranges,
    bytes_before,
    common,
    place_of,
    ranges_of,
    shares_in,
    total,
    without,
)
from ptb.reader.splits import Kind, Split, known_ranges

HELD_OUT_SHARE = 0.05  # for validation, and again for test
MAX_HELD_OUT = 1_000_000  # bytes
MAX_BLOCKS, LEAST_BLOCK = 20, 500  # in each held-out split; and a block's bytes
LEAST_HELD_OUT = 24  # bytes, of a text that can spare them
LEAST_DISTINCT = 4000  # bytes. A text that repeats fewer has nothing new to be tested on


@dataclass
class HeldOut:
    """The splits that were taken from the training files, and what taking them found."""

    splits: dict[str, Split] = field(default_factory=dict)
    by_documents: bool = False
    repeats: int = 0  # bytes that say again what came before
    repeated_documents: int = 0
    copies: int = 0  # bytes left out of every split, as copies of held-out text


def hold_out(
    documents: Documents, held: list[str], kind: Kind, config: Config, seen: Fingerprints
) -> HeldOut:
    """Divide the training files' text. Nothing that `seen` knows is held out."""
    everything = ranges_of((0, len(documents.content)))
    first_copies = np.unique(documents.prints, return_index=True)[1]  # in the order of their hashes
    repeats = _repeats(documents, first_copies, kind)
    many = kind == "list" or len(documents) >= MANY

    # What may be held out is fresh: it comes for the first time, and the weights have not seen it.
    distinct = without(everything, repeats)
    if not many and total(distinct) < LEAST_DISTINCT:
        distinct = everything
    fresh = without(distinct, known_ranges(documents, everything, seen, kind))
    if total(fresh) < min(200, total(distinct) / 20):
        raise PtbError(
            "the model has been trained on all of this text, so none is left to test it on; "
            "name other text, with --valid and --test or with --text"
        )
    size = int(min(Split(documents, distinct).size * HELD_OUT_SHARE, MAX_HELD_OUT))
    size = min(size, int(0.45 * total(fresh)))

    taken = _whole_documents(documents, first_copies, fresh, held, size, config) if many else None
    by_documents = taken is not None
    if taken is None:
        if kind == "list":
            raise PtbError(
                "the list has too few new lines to hold any out; give --valid and --test"
            )
        size = max(size, min(LEAST_HELD_OUT, total(fresh) // 5))
        taken = blocks(documents, fresh, held, size, config)
    rest = without(everything, *taken.values())

    held_prints = Split(documents, without(everything, rest), kind).fingerprints()
    copies = known_ranges(documents, rest, held_prints, kind, whole=by_documents)
    if total(copies) > (0.95 if kind == "list" else 0.5) * total(rest):
        copies = ranges_of()  # the text is a few phrases over and over, as a note will say
    training = without(rest, copies)
    if kind == "list":
        lines = Split.whole(documents, kind).ranges
        training = lines[shares_in(training, lines) > 0]
    return HeldOut(
        {
            split: Split(documents, part, kind)
            for split, part in (taken | {"train": training}).items()
        },
        by_documents,
        repeats=Split(documents, repeats).size,
        repeated_documents=len(documents) - len(first_copies),
        copies=Split(documents, copies).size,
    )


def blocks(
    documents: Documents, fresh: Ranges, held: list[str], size: int, config: Config
) -> dict[str, Ranges]:
    """Blocks at even distances through the fresh text, to each split in turn; or else its end."""
    length = Split(documents, fresh).size
    if config.hold_out == "end":
        starts = [length - size * (len(held) - n) for n in range(len(held))]
    else:
        each = min(max(size // LEAST_BLOCK, 1), MAX_BLOCKS)
        size, count = size // each, each * len(held)
        starts = [length * (n + 1) // (count + 1) for n in range(count)]
        if 2 * size * count > length:  # they take most of it, so they start at its start
            starts = [length * n // count for n in range(count)]
    taken: dict[str, list[tuple[int, int]]] = {split: [] for split in held}
    done = 0
    for split, number in zip(itertools.cycle(held), starts if length else []):
        start = max(_boundary(documents, place_of(fresh, number), size), done)
        passed = int(bytes_before(fresh, np.array(start)))
        done = max(_boundary(documents, place_of(fresh, passed + size), size), start)
        taken[split].append((start, done))
    return {split: common(ranges_of(*pairs), fresh) for split, pairs in taken.items()}


def _whole_documents(
    documents: Documents,
    first_copies: np.ndarray,
    fresh: Ranges,
    held: list[str],
    size: int,
    config: Config,
) -> dict[str, Ranges] | None:
    """About `size` bytes of them for each split. None if most of the text is in long ones."""
    sizes = np.diff(documents.ranges).ravel()
    if config.hold_out == "end":
        first_copies = np.sort(first_copies)[::-1]
    candidates = first_copies[shares_in(fresh, documents.ranges[first_copies]) > 0.5]
    if len(candidates) < len(held) or len(first_copies) <= len(held):
        return None
    short = candidates[sizes[candidates] <= 2 * max(size, np.median(sizes[candidates]))]
    if config.lines_are_documents:
        short = candidates
    elif len(short) < len(held) or sizes[short].sum() < total(fresh) / 2:
        return None
    taken = {}
    for later, split in reversed(list(enumerate(held))):
        count = min(int(np.searchsorted(np.cumsum(sizes[short]), size)) + 1, len(short) - later)
        chosen, short = short[:count], short[count:]
        taken[split] = documents.ranges[np.sort(chosen) if config.hold_out == "end" else chosen]
    return taken


def _repeats(documents: Documents, first_copies: np.ndarray, kind: Kind) -> Ranges:
    found = [np.delete(documents.ranges, first_copies, axis=0)]
    if kind != "list":
        anchors = documents.anchors
        found.append(copied_ranges(documents.content, anchors, anchors.repeats()))
    return without(np.concatenate(found))


def _boundary(documents: Documents, place: int, reach: int) -> int:
    """The next start of a line within reach, or else of a word, or else of a character."""
    ahead = documents.content[place : place + reach + 4]
    found = (re.search(end, ahead) for end in (rb"\n+\0?", rb"(?= )", rb"(?![\x80-\xbf])"))
    return place + next(match.end() for match in found if match)
