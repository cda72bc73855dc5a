"""The third stage, splits: which bytes of the documents are for training, validation and test."""

import codecs
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ptb.reader.documents import MANY, Documents
from ptb.reader.fingerprints import (
    WINDOW,
    Fingerprints,
    among,
    copied_ranges,
    distinct,
    fingerprint,
)
from ptb.reader.lines import CHUNK, DOCUMENT_END, line_blocks, recut
from ptb.reader.ranges import Ranges, common, contains, ranges_of, shares_in, total, without

type Kind = Literal["text", "documents", "list"]


@dataclass(frozen=True)
class Split:
    documents: Documents
    ranges: Ranges
    kind: Kind = "text"  # only "documents" keeps the mark after each

    @classmethod
    def whole(cls, documents: Documents, kind: Kind = "text") -> Split:
        if kind == "list":  # in the order of their hashes, so that the file's order does not count
            return cls(documents, documents.ranges[np.argsort(documents.prints)], kind)
        return cls(documents, ranges_of((0, len(documents.content))), kind)

    @property
    def size(self) -> int:
        """Of the text, in UTF-8 bytes."""
        marks = np.searchsorted(self.documents.ranges[:, 1] - 1, self.ranges)
        return total(self.ranges) - total(marks)

    def chunks(self) -> Iterator[str]:
        return recut(codecs.iterdecode(self._blocks(CHUNK), "utf-8"))

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for block in self._blocks(CHUNK):
            digest.update(block)
        return digest.hexdigest()

    def sample(self, size: int) -> str:
        """About that many bytes, from all over the split."""
        blocks = self._blocks(2**13, every=-(-self.size // size) or 1)
        return b"".join(blocks).decode(errors="ignore").replace(DOCUMENT_END, "")

    def fingerprints(self) -> Fingerprints:
        documents, ordered = self.documents, without(self.ranges)
        whole = shares_in(ordered, documents.ranges) == 1
        prints = [documents.prints[whole]]
        if self.kind == "list":
            return Fingerprints(distinct(*prints))
        if len(documents) < MANY:  # so that its lines are known again, if read as a list
            for start, stop in ordered.tolist():
                for block in line_blocks(documents.content, start, stop):
                    prints.append(np.fromiter(map(fingerprint, block.split(b"\n")), np.uint64))
        return Fingerprints(distinct(*prints), documents.anchors.inside(ordered))

    def share_known(self, known: Fingerprints) -> float:
        found = known_ranges(self.documents, self.ranges, known, self.kind)
        return total(found) / max(total(self.ranges), 1)

    def _blocks(self, size: int, every: int = 1) -> Iterator[bytes]:
        ranges = zip(map(int, self.ranges[:, 0]), map(int, self.ranges[:, 1]), strict=True)
        places = ((at, min(at + size, stop)) for a, stop in ranges for at in range(a, stop, size))
        mark = b"" if self.kind == "documents" else DOCUMENT_END.encode()
        for start, stop in itertools.islice(places, 0, None, every):
            yield self.documents.content[start:stop].translate(None, mark)


def known_ranges(
    documents: Documents, within: Ranges, known: Fingerprints, kind: Kind, whole: bool = False
) -> Ranges:
    """The copies of known text. With `whole`, a document goes with the greater part of it."""
    found = [documents.ranges[among(documents.prints, known.documents)]]
    if kind != "list" and len(known.passages):
        anchors = documents.anchors
        matches = contains(within, anchors.places)
        matches[matches] = among(anchors.hashes[matches], known.passages)
        if whole:
            found += _near_copies(documents, matches)
        else:
            found.append(copied_ranges(documents.content, anchors, matches))
    return common(within, np.concatenate(found))


def _near_copies(documents: Documents, matches: np.ndarray) -> list[Ranges]:
    """The documents in which most anchors match, and the copies inside long ones, such as a digest.

    A passage that very many documents have, such as a template, makes none of them a copy.
    """
    anchors, sizes = documents.anchors, np.diff(documents.ranges).ravel()
    _, which, counts = np.unique(anchors.hashes[matches], return_inverse=True, return_counts=True)
    in_template = matches.copy()
    in_template[matches] = counts[which] > MANY
    matches = matches & ~in_template
    owners = np.searchsorted(documents.ranges[:, 1], anchors.places, "right")
    is_inside = anchors.places + WINDOW < documents.ranges[owners, 1]  # and not in the next too
    matched = np.bincount(owners, matches, len(sizes))
    others = np.bincount(owners, is_inside & ~matches & ~in_template, len(sizes))
    in_long = matches & (sizes > 10 * np.median(sizes))[owners]
    return [
        documents.ranges[matched > others],
        copied_ranges(documents.content, anchors, in_long),
    ]
