"""One sample's text, as its tokens are drawn: what can be shown, and whether it has ended."""

from collections.abc import Sequence

from ptb.reader.joining import Joiner
from ptb.reader.vocabulary import EOD


class Writer:
    def __init__(
        self, joiner: Joiner, typed: int, stops: Sequence[str], end: str | None, words: int
    ) -> None:
        """The first `typed` characters of the joiner's text are the prompt's."""
        self._joiner, self._typed, self._stops, self._end = joiner, typed, stops, end
        self._words_left = words
        self._held = ""  # it may be the start of a stop text
        self.ended = False
        self.cut_off = False  # by the limit on its tokens

    def add(self, token: str, drop_space: bool = False) -> str:
        """The text that is now certain. A token that adds none yet does not count as a word."""
        if token == self._end:
            return self._finish(self._held.removesuffix("\n") + self._joiner.finish())
        text = self._joiner.add(token)
        if self._typed:
            text, self._typed = text[self._typed :], max(self._typed - len(text), 0)
        if drop_space:
            text = text.removeprefix(" ")
        self._words_left -= bool(text)
        text = self._held + text
        if found := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            return self._finish(text[: min(found)])
        if self._words_left <= 0:
            self.cut_off = True
            return self._finish(text)
        certain = len(text) - self._undecided(text)
        self._held = text[certain:]
        return text[:certain]

    def _undecided(self, text: str) -> int:
        """How many of the last characters the next token may take away."""
        most = int(self._end == EOD and text.endswith("\n"))  # a document's last line end
        for stop in self._stops:
            sizes = range(min(len(stop) - 1, len(text)), most, -1)
            most = next((size for size in sizes if text.endswith(stop[:size])), most)
        return most

    def _finish(self, text: str) -> str:
        self.ended = True
        return text
