"""What may follow a prompt, which may end anywhere.

`Elizabet` is cut into other subwords than `Elizabeth` begins with. So the prompt's last word is
taken off, and each way to spell it again is followed, up to a token that goes past the typed text.
Those tokens' chances, each times its path's, are the model's own for a text that begins so.
"""

import bisect
import collections
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptb.backends.backend import Backend
from ptb.backends.on_numpy import log_softmax
from ptb.inference.stepping import read_through
from ptb.model.state import State, map_states
from ptb.reader.joining import bytes_of
from ptb.reader.lines import typed_lines
from ptb.reader.markers import unmark
from ptb.reader.vocabulary import EOD, EOS, UNK
from ptb.run.saved import SavedRun

MOST_BYTES = 24  # taken off a prompt with no space near its end
MOST_PATHS = 16  # followed at once
NEGLIGIBLE = 12  # nats below the likeliest way found


class Opening(NamedTuple):
    """Each way to go on from a prompt: a path that spells its end, and one token more."""

    kept: list[str]  # the prompt's tokens, before the paths
    paths: list[list[int]]
    states: State  # a row for each path, after it
    ids: np.ndarray  # [ways]
    path_numbers: np.ndarray  # [ways]
    log_probabilities: np.ndarray  # [ways]


class _Path(NamedTuple):
    ids: list[int]
    rest: bytes  # of the typed text, still to be spelt
    log_probability: float
    parent: int  # its row in the states before its last id


class Prompter:
    def __init__(self, run: SavedRun) -> None:
        self._run, self._vocabulary = run, run.vocabulary

    def tokens(self, text: str, as_is: bool) -> list[str]:
        """Of a text that may stop in mid-line, with the token that starts a text before it."""
        tokenizer = self._run.tokenizer(as_is)
        *lines, rest = tokenizer.canonical(typed_lines(text)).split("\n")
        if unmark(rest, tokenizer.dropped_markers).ended:
            lines, rest = [*lines, rest], ""
        tokens = [token for line in lines for token in (*tokenizer.split(line), EOS)]
        return [self._run.start_token, *tokens, *tokenizer.split(rest, ended=False)]

    def open(self, backend: Backend, tokens: list[str], text: str) -> Opening:
        kept, rest = self._take_off_end(tokens, text)
        (found,) = collections.deque(read_through(backend, self._vocabulary.encode(kept)), 1)
        outputs, state = found.outputs[-1], found.state
        level, best = [_Path([], rest, 0.0, 0)], -np.inf
        paths: list[list[int]] = []
        states, ways = [], []
        while True:
            logs, longer = log_softmax(backend.logits(outputs)).astype(np.float64), []
            states.append(state)
            for row, path in enumerate(level):
                ids = self._going_past(path.rest)
                ways.append(
                    (ids, np.full(len(ids), len(paths)), path.log_probability + logs[row, ids])
                )
                paths.append(path.ids)
                best = max(best, ways[-1][2].max(initial=-np.inf))
                for token, size in self._within(path.rest):
                    chance = path.log_probability + logs[row, token]
                    longer.append(_Path([*path.ids, token], path.rest[size:], chance, row))
            level = [path for path in longer if path.log_probability > best - NEGLIGIBLE]
            level = sorted(level, key=lambda path: -path.log_probability)[:MOST_PATHS]
            if not level:
                break
            parents = state.take(np.array([path.parent for path in level]))
            found = backend.run(np.array([[path.ids[-1] for path in level]]), parents)
            outputs, state = found.outputs[0], found.state
        ids, numbers, logs = map(np.concatenate, zip(*ways, strict=True))
        joined = map_states(lambda *parts: np.concatenate(parts), *states)
        return Opening(kept, paths, joined, ids, numbers, logs - np.logaddexp.reduce(logs))

    def _take_off_end(self, tokens: list[str], text: str) -> tuple[list[str], bytes]:
        """The last word, of subwords. Of whole words, an unknown one that begins a known one."""
        kept, rest, tokenizer = list(tokens), b"", self._run.tokenizer(True)
        if tokenizer.name == "subwords":
            while kept[-1] not in (EOS, EOD) and rest[:1] != b" " and len(rest) < MOST_BYTES:
                rest = bytes_of(kept.pop()) + rest
        elif tokenizer.whole_words and kept[-1] not in self._vocabulary and text[-1:].isalnum():
            for start in (kept[-1].encode(), kept[-1].lower().encode()):
                if len(self._going_past(start)):
                    return kept[:-1], start
        return kept, rest

    def _going_past(self, rest: bytes) -> np.ndarray:
        """The tokens that begin with those bytes, and are longer."""
        if not rest:
            return np.arange(len(self._vocabulary))
        spellings, ids = self._by_spelling
        first = bisect.bisect_right(spellings, rest)
        return ids[first : bisect.bisect_right(spellings, rest + b"\xff", first)]

    def _within(self, rest: bytes) -> list[tuple[int, int]]:
        """The subwords that those bytes begin with, each with its size."""
        if not rest or self._run.tokenizer(True).whole_words:
            return []
        spellings, ids = self._by_spelling
        found = []
        for size in range(1, len(rest) + 1):
            first = bisect.bisect_left(spellings, rest[:size])
            stop = bisect.bisect_right(spellings, rest[:size], first)
            found += [(token, size) for token in ids[first:stop].tolist()]
        return found

    @cached_property
    def _by_spelling(self) -> tuple[list[bytes], np.ndarray]:
        spell = str.encode if self._run.tokenizer(True).whole_words else bytes_of
        words = enumerate(self._vocabulary.words)
        pairs = sorted((spell(word), n) for n, word in words if word not in (EOS, EOD, UNK))
        return [spelling for spelling, _ in pairs], np.array([n for _, n in pairs], np.int64)
