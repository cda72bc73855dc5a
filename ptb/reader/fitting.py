"""Typed text, fitted to a model of subwords or characters. Each character keeps its place."""

import re
from collections.abc import Callable, Collection

import regex

_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f]")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'’]*")
_SENTENCE_START = regex.compile(r"(?:^|[.!?] )[^\p{L}]*$")


def odd_spaces_in(text: str) -> str:
    return "".join(sorted(set(_ODD_SPACE.findall(text))))


def plain_spaces(line: str, known: Collection[str]) -> str:
    """A no-break space, or the like, as a plain one; unless the model's text had it."""
    if line.isascii():
        return line
    return _ODD_SPACE.sub(lambda space: space[0] if space[0] in known else " ", line)


def recased(line: str, cost: Callable[[str], float]) -> str:
    """A line in capitals, as a recogniser writes it, in the case that a model's text has.

    `cost` is how unlikely a text's tokens are, each by itself. A heading or a speaker's name that
    the model knows in capitals stays so, since it would not come out much cheaper.
    """
    if not line.isupper() or len(line.lower()) != len(line) or line.rstrip().endswith(":"):
        return line

    def cheapest(word: regex.Match[str]) -> str:
        lower = word[0].lower()
        title = word[0][0] + lower[1:]
        if _SENTENCE_START.search(line[max(word.start() - 8, 0) : word.start()]):
            return min(title, lower, key=lambda form: cost(form) / (1.5 if form == title else 1))
        return title if lower == "i" and cost("I") < 2 * cost("i") else min(lower, title, key=cost)

    fitted = _WORD.sub(cheapest, line)
    return fitted if cost(line) > 1.3 * cost(fitted) else line
