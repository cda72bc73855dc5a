"""Sets of bytes, as `[count, 2]` arrays of starts and stops."""

import numpy as np

type Ranges = np.ndarray


def ranges_of(*pairs: tuple[int, int]) -> Ranges:
    return np.array(pairs, np.int64).reshape(-1, 2)


def total(ranges: Ranges) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


def contains(ranges: Ranges, places: np.ndarray) -> np.ndarray:
    begun, ended = (np.searchsorted(np.sort(edges), places, "right") for edges in ranges.T)
    return np.asarray(begun > ended)


def without(ranges: Ranges, *others: Ranges) -> Ranges:
    """In order, and with neighbours joined."""
    removed = np.concatenate([ranges_of(), *others])
    edges = np.sort(np.concatenate([ranges.ravel(), removed.ravel()]))
    kept = contains(ranges, edges) & ~contains(removed, edges)
    return edges[np.flatnonzero(np.diff(kept, prepend=False))].reshape(-1, 2)


def common(ranges: Ranges, other: Ranges) -> Ranges:
    return without(ranges, without(ranges, other))


def bytes_before(ranges: Ranges, places: np.ndarray) -> np.ndarray:
    """How many bytes of ordered ranges lie before each place."""
    if not len(ranges):
        return np.zeros(places.shape)
    sizes = ranges[:, 1] - ranges[:, 0]
    sums = np.cumsum(sizes)
    return np.asarray(
        np.interp(places, ranges.ravel(), np.column_stack([sums - sizes, sums]).ravel())
    )


def place_of(ranges: Ranges, number: int) -> int:
    """Where the byte of that number lies, counting through ordered ranges."""
    sums = np.cumsum(ranges[:, 1] - ranges[:, 0])
    which = min(int(np.searchsorted(sums, number, "right")), len(ranges) - 1)
    return int(ranges[which, 1] - max(sums[which] - number, 0))


def shares_in(ranges: Ranges, parts: Ranges) -> np.ndarray:
    """The share of each part that lies in ordered ranges."""
    return np.asarray(np.diff(bytes_before(ranges, parts)) / np.diff(parts)).ravel()
