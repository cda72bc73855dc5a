"""Finding Project Gutenberg's own text: its header, its marks and its licence."""

import re
from collections.abc import Iterable, Iterator

REACH = 50_000  # characters; a header and a licence are each shorter


def _lines(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"^[ *]{{0,40}}(?:{pattern}).*\n?", re.MULTILINE | re.IGNORECASE)


_BOOK = r"(?:th(?:e|is) )?(?:copyrighted )?project gutenberg"
_TITLE = rf"(?:this is an? )?{_BOOK}(?:(?:['’]s)? e-?(?:book|text)\b|['’]s .*, by )"
_START = (
    rf"\* ?start of {_BOOK}(?:[^*\n]*\n[^*\n]+\*\*\*)?"  # a long title goes on to a second line
)
_END = rf"end of {_BOOK}(?:['’]s| e-?(?:book|text)|.*\*\*\*)"
_SMALL_PRINT = r"start[ *]+the small print|start: full licen[cs]e"
_SMALL_PRINT_END = r"end[ *]+the small print|end: full licen[cs]e"

_OPENING = _lines(f"(?P<title>{_TITLE})|(?P<start>{_START})|{_END}|{_SMALL_PRINT}")
_NEXT_BOOK = _lines(f"{_TITLE}|{_START}")
_HEADER_END = _lines(f"{_START}|{_SMALL_PRINT_END}")
_LICENCE_END = _lines(rf"{_SMALL_PRINT_END}|.*\bnew ebooks\.")
_PARAGRAPH = re.compile(r"\s*(?:.*\S.*\n?)+")
_MENTION = re.compile(r"gutenberg(?:\.org|\.net|-tm|™| e-?book| e-?text| lit| lic).*\n?", re.I)


def mentions_gutenberg(text: str) -> bool:
    return "utenberg" in text or "UTENBERG" in text


def keep_whole(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, but not cut where a header or a licence may be."""
    held: list[str] = []
    for chunk in chunks:
        held.append(chunk)
        if len(held) == 32 or not mentions_gutenberg(chunk[-REACH // 10 :]):
            yield "".join(held)
            held = []
    if held:
        yield "".join(held)


def without_boilerplate(text: str) -> str:
    kept, done, place = [], 0, 0
    while opening := _OPENING.search(text, place):
        place = opening.end()
        if opening["title"]:
            if not (mark := _HEADER_END.search(text, place, place + REACH)):
                continue  # with no mark after it, this is no header
            place = mark.end()
        elif not opening["start"]:
            place = _licence_end(text, place)
        before = text[done : opening.start()]
        kept.append(before.rstrip("\n") + "\n" if before.strip() else "")
        done = place
    return "".join([*kept, text[done:]])


def _licence_end(text: str, start: int) -> int:
    next_book = _NEXT_BOOK.search(text, start, start + REACH)
    stop = next_book.start() if next_book else start + REACH
    if ends := [end.end() for end in _LICENCE_END.finditer(text, start, stop)]:
        return max(ends)
    # With no known last line, it goes on as long as each paragraph speaks as a licence does.
    end = start
    while (paragraph := _PARAGRAPH.match(text, start, stop)) and _MENTION.search(paragraph[0]):
        end = max(mention.end() for mention in _MENTION.finditer(text, *paragraph.span()))
        start = paragraph.end()
    return end
