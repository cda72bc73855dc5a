"""Finding each token of a line in the line as it was typed."""

import itertools

import regex

from ptb.reader.lines import canonical
from ptb.reader.markers import unmark
from ptb.reader.tokenizer import Tokenizer, bytes_of
from ptb.reader.typed import straighten
from ptb.reader.vocabulary import SPACE

Offsets = list[tuple[int, int]]


def align(tokenizer: Tokenizer, typed: str) -> tuple[list[str], Offsets]:
    """A line's tokens, and each one's start and stop in characters."""
    line = canonical(typed)
    places = None if line == typed else _typed_places(typed)
    line, shift, _ = unmark(line, tokenizer.dropped_markers)
    tokens = tokenizer.cut(line)
    offsets = _tile(tokens, line) if tokenizer.lossless else _search(tokens, line)
    if tokenizer.respeller and not tokenizer.respeller.knows(tokens):
        tokens, offsets = _respell(tokenizer, tokens, offsets, straighten(line))
    if places:
        last = len(places) - 1
        return tokens, [
            (places[min(a + shift, last)], places[min(b + shift, last)]) for a, b in offsets
        ]
    return tokens, [(a + shift, b + shift) for a, b in offsets] if shift else offsets


def _search(tokens: list[str], line: str) -> Offsets:
    """For tokens that stand in the line in order, with only white space between them."""
    offsets, stop = [], 0
    for token in tokens:
        start = stop
        while line[start : start + 1].isspace() and not token.startswith(SPACE):
            start += 1
        stop = start + len(token)
        while token == SPACE and line[start : stop + 1].isspace() and stop < len(line):
            stop += 1
        offsets.append((start, stop))
    return offsets


def _tile(tokens: list[str], line: str) -> Offsets:
    """For tokens that cover the line. Each byte of a character has that character's place."""
    sizes = [len(bytes_of(token)) for token in tokens]
    owners = [place for place, character in enumerate(line) for _ in character.encode()]
    added = sum(sizes) - len(owners)  # the space that subwords start with
    stops = [stop - added for stop in itertools.accumulate(sizes)]
    return [
        (owners[max(stop - size, 0)], owners[stop - 1] + 1 if stop else 0)
        for size, stop in zip(sizes, stops, strict=True)
    ]


def _respell(
    tokenizer: Tokenizer, tokens: list[str], offsets: Offsets, line: str
) -> tuple[list[str], Offsets]:
    assert tokenizer.respeller
    respelt, found, done = [], [], 0
    for index, token, source in tokenizer.respeller.respell(tokens, ended=True):
        start, stop = offsets[index]
        # A source that was changed, and so is not found, has the whole typed token's place.
        if len(source) < stop - start and (place := line.find(source, max(start, done), stop)) >= 0:
            start, done = place, (stop := place + len(source))
        respelt.append(token)
        found.append((start, stop))
    return respelt, found


def _typed_places(typed: str) -> list[int]:
    """For each character of the canonical line, and its end, the place in the typed line."""
    graphemes = regex.finditer(r"\p{Regional_Indicator}|\X", typed)
    return [*(match.start() for match in graphemes for _ in canonical(match[0])), len(typed)]
