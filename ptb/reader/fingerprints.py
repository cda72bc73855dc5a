"""Knowing a text again without keeping it.

A document is known by a hash of it, spacing aside. A passage inside one is known by hashes of the
64 bytes at its anchors: places that the text itself picks, so that a copy has the same ones
wherever it stands.
"""

import hashlib
import mmap
from typing import NamedTuple

import numpy as np

from ptb.reader.ranges import Ranges, contains, ranges_of, without

WINDOW = 64  # bytes hashed at an anchor
SPACING = 32  # the mean bytes between anchors
LEAST_COPY = 160  # bytes; a shorter match is a common phrase
_ODD = np.uint64(0x9E3779B97F4A7C15)
_NONE = np.zeros(0, np.uint64)

type Content = bytes | mmap.mmap


class Fingerprints(NamedTuple):
    """Both are sorted."""

    documents: np.ndarray = _NONE
    passages: np.ndarray = _NONE

    def union(self, other: Fingerprints) -> Fingerprints:
        return Fingerprints(*(distinct(*pair) for pair in zip(self, other, strict=True)))

    def knows(self, text: str) -> bool:
        """Whether a text is one of the documents, or is mostly passages of them."""
        content = text.encode()
        if among(np.array([fingerprint(content)], np.uint64), self.documents)[0]:
            return True
        if len(content) < LEAST_COPY:
            return False
        known = among(find_anchors(content).hashes, self.passages)
        return bool(len(known) and known.mean() > 0.8)


class Anchors(NamedTuple):
    places: np.ndarray  # ascending
    hashes: np.ndarray

    def inside(self, ranges: Ranges) -> np.ndarray:
        """The distinct hashes of those whose windows lie in the ranges."""
        joined = without(ranges)
        starts = joined - [0, WINDOW - 1]
        return distinct(self.hashes[contains(starts[starts[:, 0] < starts[:, 1]], self.places)])

    def repeats(self) -> np.ndarray:
        """Whether each one's hash has come before."""
        again = np.ones(len(self.hashes), bool)
        again[np.unique(self.hashes, return_index=True)[1]] = False
        return again


def hasher() -> hashlib.blake2b:
    return hashlib.blake2b(digest_size=8)


def without_spaces(content: bytes) -> bytes:
    return content.translate(None, b" \t\n\0")


def fingerprint(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(without_spaces(content), digest_size=8).digest())


def distinct(*hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.concatenate(hashes))
    return np.asarray(ordered[np.diff(ordered, prepend=~ordered[:1]) != 0])


def among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    if not len(known):
        return np.zeros(len(hashes), bool)
    return np.asarray(known.take(np.searchsorted(known, hashes), mode="clip") == hashes)


def find_anchors(content: Content) -> Anchors:
    count = len(content) - WINDOW + 1
    if count < 1:
        return Anchors(np.zeros(0, np.int64), _NONE)
    words = np.ndarray([len(content) - 7], "<u8", content, strides=[1])  # the 8 bytes at each place
    places, hashes = [], []
    for start in range(0, count, 2**16):
        picked = words[start : min(start + 2**16, count)] * _ODD < 2**64 // SPACING
        found = start + np.flatnonzero(picked)
        found = found[words[found] != words[found + 1]]  # or a run of one byte might be all anchors
        digest = np.zeros(len(found), np.uint64)
        for offset in range(0, WINDOW, 8):
            digest = (digest ^ digest >> 29 ^ words[found + offset]) * _ODD
        places.append(found)
        hashes.append(digest)
    return Anchors(np.concatenate(places), np.concatenate(hashes))


def copied_ranges(content: Content, anchors: Anchors, matches: np.ndarray) -> Ranges:
    """The long stretches in which every anchor matches, each taken out to whole lines."""
    first, stop = np.flatnonzero(np.diff(matches, prepend=False, append=False)).reshape(-1, 2).T
    places = anchors.places
    long = places[stop - 1] + WINDOW - places[first] >= LEAST_COPY
    # A copy may reach as far as the anchors beside it, which do not match.
    around = np.concatenate([[0], places, [len(content)]])
    found = []
    for a, b in zip(first[long].tolist(), stop[long].tolist(), strict=True):
        start = max(around[a], places[a] - 8 * SPACING)
        end = min(around[b + 1], places[b - 1] + 8 * SPACING) + WINDOW - 1
        found.append((_edge_before(content, int(start)), _edge_after(content, int(end))))
    return without(ranges_of(*found))


def _edge_before(content: Content, place: int) -> int:
    for mark in (b"\n", b" "):
        if (found := content.rfind(mark, max(place - WINDOW, 0), place + 1)) >= 0:
            return found + (mark == b"\n")
    while place and 0x80 <= content[place] < 0xC0:  # inside a character
        place -= 1
    return place


def _edge_after(content: Content, place: int) -> int:
    for mark in (b"\n", b" "):
        if (found := content.find(mark, place - 1, place + WINDOW)) >= 0:
            return found + (mark == b"\n")
    while place < len(content) and 0x80 <= content[place] < 0xC0:
        place += 1
    return min(place, len(content))
