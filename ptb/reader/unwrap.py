"""Joining hard-wrapped prose into paragraphs, so that a model does not learn the line width."""

import itertools
import unicodedata

import regex

WIDTHS = range(36, 133)  # in columns
LEAST_BREAKS = 4  # fewer are no evidence
SAMPLE_LINES = 2000

_CODE = regex.compile(
    r'[{}]\s*$|\);$| = |^\s*(?://|/\*|r?"""|(?:from \S+ )?import [\w*(]|def \w+\()'
)
_MARKER = regex.compile(r"\s*(?:[#>|%]|[-*+•]\s|\d+[.)]\s|[-=*_]{3})")  # a list, quote or heading
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff00-\uffef]")
_SENTENCE_END = regex.compile(r"[.!?。！？।؟][\"'”’»」)]*$")
_INNER_STOP = regex.compile(r"[.!?।؟][\"'”’»)]* +\S|[。！？].")
_HYPHENATED = regex.compile(r"\w-$")
_FENCE = regex.compile(r"^ {0,3}(?:```|~~~).*\n?", regex.MULTILINE)
_LOG_LINE = regex.compile(r".{0,30}\d\d[:-]\d\d[:-]\d\d|\W*(?:INFO|WARN|ERROR|DEBUG|TRACE)")


class Unwrapper:
    """Joins the chunks of one document, but not a log, nor the code between Markdown's fences."""

    def __init__(self) -> None:
        self._in_fence = False

    def unwrap(self, text: str) -> tuple[str, int]:
        parts: list[tuple[str, bool]] = []  # each with whether it is code
        done = 0
        for fence in _FENCE.finditer(text) if "```" in text or "~~~" in text else ():
            cut = fence.end() if self._in_fence else fence.start()
            parts.append((text[done:cut], self._in_fence))
            done, self._in_fence = cut, not self._in_fence
        parts.append((text[done:], self._in_fence))

        lines = _first_lines("\n".join(part for part, is_code in parts if not is_code))
        width = _wrap_width(lines)
        if not width or sum(map(bool, map(_LOG_LINE.match, lines))) > len(lines) / 5:
            return text, 0
        joined = [(part, 0) if is_code else _join(part, width) for part, is_code in parts]
        return "".join(part for part, _ in joined), sum(joins for _, joins in joined)


def unwrap(text: str) -> tuple[str, int]:
    """The text with its wrapped lines joined, and how many breaks that removed."""
    width = _wrap_width(_first_lines(text))
    return _join(text, width) if width else (text, 0)


def _first_lines(text: str) -> list[str]:
    return text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]


def _join(text: str, width: int) -> tuple[str, int]:
    lines = text.split("\n")
    parts, joins = [lines[0]], 0
    for line, following in itertools.pairwise(lines):
        if _runs_on(line, following, width):
            parts[-1], following = parts[-1].rstrip(), following.lstrip()
            unspaced = _UNSPACED.match(parts[-1][-1]) and _UNSPACED.match(following)
            parts += ["" if unspaced or _HYPHENATED.search(parts[-1][-2:]) else " ", following]
            joins += 1
        else:
            parts += ["\n", following]
    return "".join(parts), joins


def _wrap_width(lines: list[str]) -> int:
    """The width that the lines were wrapped to. 0 for verse, code, or a sentence a line."""
    breaks = [
        (a.rstrip(), b.strip()) for a, b in itertools.pairwise(lines) if a.strip() and b.strip()
    ]
    if len(breaks) < LEAST_BREAKS:
        return 0
    width = sorted(_columns(line) for line, _ in breaks)[len(breaks) * 19 // 20]
    if width not in WIDTHS or sum(bool(_CODE.search(line)) for line in lines) > len(lines) / 200:
        return 0
    # Wrapping breaks full lines in mid-sentence, and leaves sentences to end in mid-line.
    long = [(line, following) for line, following in breaks if _columns(line) > width / 2]
    full = sum(_reach(line, following) > 0.95 * width for line, following in long)
    mid_sentence = sum(
        following[0].isalpha() and not following[0].isupper() and not _SENTENCE_END.search(line)
        for line, following in long
    )
    stops = sum(bool(_INNER_STOP.search(line)) for line, _ in long)
    wrapped = full > max(0.7 * len(long), 0.3 * len(breaks), LEAST_BREAKS - 1)
    return width if wrapped and mid_sentence > 0.35 * len(long) and stops > len(long) / 12 else 0


def _runs_on(line: str, following: str, width: int) -> bool:
    line, start = line.rstrip(), following.lstrip()
    if not line or not start or _MARKER.match(start) or line.startswith("#"):
        return False
    if len(following) - len(start) > len(line) - len(line.lstrip()) and not _MARKER.match(line):
        return False  # an indent starts a paragraph
    return _reach(line, start) > (0.75 if start[0].islower() else 0.9) * width


def _reach(line: str, following: str) -> int:
    """How wide the line would be with the next word on it."""
    word = following[0] if _UNSPACED.match(following) else following.split(maxsplit=1)[0]
    return _columns(line) + 1 + _columns(word)


def _columns(text: str) -> int:
    if text.isascii() or len(text) > WIDTHS.stop or not _UNSPACED.search(text):
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
