"""Finding each token of a line in the line as it was typed."""

import itertools
import sys
from typing import NamedTuple

import regex

from ptb.reader.joining import bytes_of
from ptb.reader.lines import recut
from ptb.reader.markers import unmark
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.typed import Respelt, bytes_dropped, straighten
from ptb.reader.vocabulary import EOS, SPACE

type Offsets = list[tuple[int, int]]


class Aligned(NamedTuple):
    tokens: list[str]
    offsets: Offsets  # each token's start and stop, in characters; none if they were not asked for
    numbers: dict[int, str]  # by the place of each `N`, the digits that it stands for
    size: int  # the UTF-8 bytes that the tokens account for
    fitted: bool  # whether the text was changed to fit the model


def align(tokenizer: Tokenizer, text: str, with_offsets: bool = True) -> Aligned:
    """A text's tokens, with an `<eos>` after each line."""
    tokens: list[str] = []
    offsets: Offsets = []
    numbers: dict[int, str] = {}
    start, size, fitted = 0, 0, False
    for typed in text.split("\n"):
        if not tokenizer.keeps_blank_lines and not typed.strip() and "\n" in text:
            start += len(typed) + 1
            continue
        line = _align_line(tokenizer, typed, with_offsets)
        numbers |= {len(tokens) + place: digits for place, digits in line.numbers.items()}
        tokens += line.tokens
        tokens.append(EOS)
        if with_offsets:
            offsets += [(start + a, start + b) for a, b in line.offsets] if start else line.offsets
            offsets.append((start + len(typed), min(start + len(typed) + 1, len(text))))
        start, size, fitted = start + len(typed) + 1, size + line.size + 1, fitted or line.fitted
    return (
        Aligned(tokens, offsets, numbers, size, fitted)
        if tokens
        else align(tokenizer, "", with_offsets)
    )


def _align_line(tokenizer: Tokenizer, typed: str, with_offsets: bool) -> Aligned:
    clean = tokenizer.canonical(typed)
    unmarked = unmark(clean, tokenizer.dropped_markers)
    line = tokenizer.fit(unmarked.text)
    tokens: list[str] = []
    for number, part in enumerate(recut([line])):  # a long line would need much memory at once
        tokens += map(sys.intern, tokenizer.cut(part, continued=number > 0))
    offsets: Offsets = []
    if with_offsets:
        offsets = _tile(tokens, line) if tokenizer.lossless else _search(tokens, line)

    numbers, size, fitted = {}, len(line.encode()), line != unmarked.text
    if tokenizer.respeller and not tokenizer.respeller.knows(tokens):
        respelt = tokenizer.respeller.respell(tokens, ended=True)
        if changed := [each.token for each in respelt] != tokens:
            size -= bytes_dropped(tokens, respelt)
            tokens = [each.token for each in respelt]
            numbers = {
                n: each.hidden_number for n, each in enumerate(respelt) if each.hidden_number
            }
        fitted = fitted or changed
        offsets = offsets and _narrow(respelt, offsets, straighten(line))

    shift = unmarked.start
    if offsets and clean != typed:
        places = _typed_places(tokenizer, typed)
        last = len(places) - 1
        offsets = [(places[min(a + shift, last)], places[min(b + shift, last)]) for a, b in offsets]
    elif shift:
        offsets = [(a + shift, b + shift) for a, b in offsets]
    return Aligned(tokens, offsets, numbers, size, fitted)


def _search(tokens: list[str], line: str) -> Offsets:
    """For tokens that stand in the line in order, with only white space between them."""
    offsets, stop = [], 0
    for token in tokens:
        if (
            line.startswith(token, stop + 1) and line[stop] == " " and SPACE not in token
        ):  # as most are
            start, stop = stop + 1, stop + 1 + len(token)
            offsets.append((start, stop))
            continue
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


def _narrow(respelt: list[Respelt], offsets: Offsets, line: str) -> Offsets:
    """The respelt tokens' places, from those of the typed ones."""
    found, done = [], 0
    for index, _, source in respelt:
        start, stop = offsets[index]
        # A source that was changed, and so is not found, has the whole typed token's place.
        if len(source) < stop - start and (place := line.find(source, max(start, done), stop)) >= 0:
            start, stop = place, place + len(source)
            done = stop
        found.append((start, stop))
    return found


def _typed_places(tokenizer: Tokenizer, typed: str) -> list[int]:
    """For each character of the canonical line, and its end, the place in the typed line."""
    graphemes = regex.finditer(r"\p{Regional_Indicator}|\X", typed)
    places = [match.start() for match in graphemes for _ in tokenizer.canonical(match[0])]
    return [*places, len(typed)]
