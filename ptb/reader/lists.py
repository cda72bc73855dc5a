"""Telling a list, whose lines stand alone, from verse, dialogue, code or a sentence a line."""

import itertools
import statistics
from collections.abc import Callable

import regex

from ptb.reader.documents import MANY, Documents
from ptb.reader.lines import DOCUMENT_END

SAMPLES, SAMPLE_BYTES = 20, 10_000

_ENDS_A_CLAUSE = regex.compile(r"(?:[\p{Terminal_Punctuation}{}…—]|--)[\p{Pf}\"')]*$")
_ABBREVIATION = regex.compile(r"\b(?:\p{Lu}\p{Ll}{0,3}|\p{Lu}{1,3})\.$")  # Inc., Jr., S.A.
_SPEAKER = regex.compile(r"[\p{L}\[<][\w .\]>-]{0,20}[:：>] ?\S+ |.{0,30}\d\d:\d\d")
_CODE = regex.compile(r" [-+*:]?= |\w\(.*[,'\"].*\)$|^(?:import|from|def|return|#include) ")
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\S+")


def is_list(documents: Documents) -> bool:
    blocks = _sample(documents)
    lines = [line for block in blocks for line in block if line.strip()]
    if len(lines) < 2 * MANY:
        return False
    if (
        len(documents) >= MANY
        and len(documents.content) / len(documents) > 1.5 * _length(lines) + 3
    ):
        return False  # its many documents have several lines each

    def share(holds: Callable[[str], object]) -> float:
        return sum(bool(holds(line)) for line in lines) / len(lines)

    # Blank lines make stanzas or paragraphs, unless one follows every line.
    gaps = sum(a.strip() != "" == b.strip() for x in blocks for a, b in itertools.pairwise(x))
    words = statistics.fmean(len(_WORD.findall(line)) for line in lines)
    if 0.03 < gaps / len(lines) < 0.9 and words > 2:
        return False
    if (
        _length(lines) > 200
        or 0.1 < share(lambda line: line[0].isspace()) < 0.95
        or share(_ends_a_clause) > 0.3
        or share(_SPEAKER.match) > 0.5
        or share(_CODE.search) > 0.1
    ):
        return False
    # Past a few words, a line with no full stop is a title if it starts as one, or else a sentence.
    return words <= 4 or (words <= 13 and share(_starts_as_a_title) > 0.8)


def has_short_lines(documents: Documents) -> bool:
    """Whether a list's lines are too short, or too unlike words, for subwords to pay."""
    lines = [line.strip() for block in _sample(documents) for line in block if line.strip()]
    return not lines or _length(lines) <= 24 or sum(" " in x for x in lines) < len(lines) / 10


def _sample(documents: Documents) -> list[list[str]]:
    """Runs of whole lines, from all over the text."""
    content = documents.content
    step = max(len(content) // SAMPLES, SAMPLE_BYTES)
    parts = (content[start : start + SAMPLE_BYTES] for start in range(0, len(content), step))
    texts = (part.decode(errors="ignore").replace(DOCUMENT_END, "") for part in parts)
    return [text.split("\n")[bool(number) : -1] for number, text in enumerate(texts)]


def _length(lines: list[str]) -> float:
    return statistics.fmean(len(line.encode()) for line in lines)


def _ends_a_clause(line: str) -> bool:
    end = line.rstrip()[-12:]
    return bool(_ENDS_A_CLAUSE.search(end)) and not (line.istitle() and _ABBREVIATION.search(end))


def _starts_as_a_title(line: str) -> bool:
    return not line.isupper() and (line.lstrip()[0].isupper() or line.lstrip()[0].isdigit())
