"""The `<s>` and `</s>` that other toolkits put around a sentence."""

import re
from collections.abc import Collection
from typing import NamedTuple

START, END = "<s>", "</s>"
_PATTERNS = {START: re.compile(r"^\s*<s>(?:\s+|$)"), END: re.compile(r"(?<!\S)</s>\s*$")}


class Unmarked(NamedTuple):
    text: str
    start: int  # of `text`, in the line
    ended: bool  # whether an end marker was dropped


def unmark(line: str, markers: Collection[str]) -> Unmarked:
    """A line without those markers, or the spaces beside them."""
    if "s>" not in line:
        return Unmarked(line, 0, False)
    first, last = (_PATTERNS[m].search(line) if m in markers else None for m in (START, END))
    start = first.end() if first else 0
    return Unmarked(
        line[start : last.start()].rstrip() if last else line[start:], start, bool(last)
    )


def markers_of(sample: str) -> list[str]:
    """Those that most lines of a text have."""
    lines = [line for line in sample.split("\n") if line]
    return [
        m for m, p in _PATTERNS.items() if 2 * sum(map(bool, map(p.search, lines))) > len(lines)
    ]
