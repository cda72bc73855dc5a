"""Scores of typed lines: by the sentence and its tokens, or by the written word."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ptb.inference.sequences import SequenceScorer
from ptb.perplexity import perplexity
from ptb.reader.alignment import Offsets, align
from ptb.reader.lines import checked, is_blank
from ptb.reader.vocabulary import EOS, UNK
from ptb.run.saved import SavedRun

BLOCK_TOKENS = 2**15  # scored together; this bounds the memory of scoring a long input
_WORD = re.compile(r"\S+")


class WordScore(NamedTuple):
    """A word as it was typed, between spaces. Figures are in bits, and ids count from 1."""

    sentence_id: int
    word_id: int
    word: str
    surprisal: float
    entropy: float  # of the next token, before the word
    oov: bool


@dataclass(frozen=True)
class SentenceScore:
    """The lists have an entry for each token, the final `<eos>` included. Logs are natural."""

    text: str
    tokens: list[str]  # as the model read them, so `<unk>` for a word that it lacks
    log_probabilities: list[float]
    is_oov: list[bool]
    offsets: Offsets  # in `text`
    spelling_losses: list[float]  # what an unknown word costs beyond `<unk>`, charged or not
    closed_vocabulary: bool  # whether `log_probabilities` leaves that out

    @property
    def log_probability(self) -> float:
        return sum(self.log_probabilities)

    @property
    def oov(self) -> int:
        return sum(self.is_oov)

    @property
    def perplexity(self) -> float:
        return perplexity(-self.log_probability, len(self.tokens))

    @property
    def surprisals(self) -> list[float]:
        """In bits."""
        return [abs(value) / math.log(2) for value in self.log_probabilities]


class _Line(NamedTuple):
    text: str
    tokens: list[str]
    offsets: Offsets


class LineScorer:
    """Scores lines in order. With `context`, it carries state on, from one call to the next too."""

    def __init__(
        self,
        run: SavedRun,
        scorer: SequenceScorer,
        as_is: bool,
        closed_vocabulary: bool,
        context: bool,
    ) -> None:
        self._scorer, self._vocabulary = scorer, run.vocabulary
        self._tokenizer = run.tokenizer(as_is)
        self._closed, self._context = closed_vocabulary, context
        self._history = scorer.fresh_history(run.vocabulary.eos)
        self._numbers = itertools.count(1)

    def sentences(self, lines: Iterable[str]) -> Iterator[SentenceScore]:
        return (score for score, _ in self._score(lines, details=False))

    def words(self, lines: Iterable[str]) -> Iterator[tuple[SentenceScore, list[WordScore]]]:
        for score, figures in self._score(lines, details=True):
            number = 0 if is_blank(score.text) else next(self._numbers)
            yield score, self._by_word(number, score, figures)

    def _score(
        self, lines: Iterable[str], details: bool
    ) -> Iterator[tuple[SentenceScore, np.ndarray]]:
        for block in self._blocks(lines):
            ids = [self._vocabulary.encode([EOS, *line.tokens, EOS]) for line in block]
            if self._context:
                figures = self._in_context(block, ids, details)
            else:
                figures = self._scorer.score(ids, details)
            for line, rows in zip(block, figures, strict=True):
                yield self._sentence(line, rows[:, 0].tolist()), rows

    def _blocks(self, lines: Iterable[str]) -> Iterator[list[_Line]]:
        block, tokens = [], 0
        for text in lines:
            text = checked(text, "the text").rstrip("\r\n")
            # A lossless model reads indents and spaces as part of the text.
            text = text if self._tokenizer.lossless else text.strip()
            block.append(_Line(text, *align(self._tokenizer, text)))
            tokens += len(block[-1].tokens) + 1
            if tokens >= BLOCK_TOKENS:
                yield block
                block, tokens = [], 0
        if block:
            yield block

    def _in_context(
        self, block: list[_Line], ids: list[np.ndarray], details: bool
    ) -> list[np.ndarray]:
        """A document is one long sequence. The first goes on from the last block's history."""
        cuts = [0, *(n + 1 for n, line in enumerate(block) if is_blank(line.text)), len(block)]
        documents = [
            np.concatenate([ids[0][:0], *(line[1:] for line in ids[start:stop])])
            for start, stop in itertools.pairwise(cuts)
        ]
        first, self._history = self._scorer.follow(self._history, documents[0], details)
        inner = [np.append(self._vocabulary.eos, document) for document in documents[1:-1]]
        parts = [first, *self._scorer.score(inner, details)]
        if len(documents) > 1:
            fresh = self._scorer.fresh_history(self._vocabulary.eos)
            last, self._history = self._scorer.follow(fresh, documents[-1], details)
            parts.append(last)
        return np.split(np.concatenate(parts), np.cumsum([len(line) - 1 for line in ids])[:-1])

    def _sentence(self, line: _Line, losses: list[float]) -> SentenceScore:
        vocabulary, tokens = self._vocabulary, [*line.tokens, EOS]
        spelling = [0.0] * len(tokens)
        for place, token in enumerate(line.tokens):
            if token not in vocabulary.ids:
                tokens[place], spelling[place] = UNK, vocabulary.spelling.loss(token)
                losses[place] += 0 if self._closed else spelling[place]
        offsets = [*line.offsets, (len(line.text), len(line.text))]
        is_oov = [token == UNK for token in tokens]
        values = [-loss for loss in losses]
        return SentenceScore(line.text, tokens, values, is_oov, offsets, spelling, self._closed)

    def _by_word(self, number: int, score: SentenceScore, figures: np.ndarray) -> list[WordScore]:
        """A token belongs to the word that it starts in, or else to the next one."""
        starts, surprisals = [start for start, _ in score.offsets], score.surprisals
        entropies, breaks = (figures[:, 1:].T / math.log(2)).tolist()
        rows, first = [], 0
        for word_id, word in enumerate(_WORD.finditer(score.text), 1):
            stop = bisect.bisect_left(starts, word.end(), first)
            bits = sum(surprisals[first:stop])
            if stop > first and not self._tokenizer.whole_words:
                # Charge the word for ending here, and not for the break before it.
                follows_break = word.start() > 0 or self._tokenizer.name == "subwords"
                bits += breaks[stop] - breaks[first] * follows_break
            oov = any(score.is_oov[first:stop])
            rows.append(WordScore(number, word_id, word[0], max(bits, 0.0), entropies[first], oov))
            first = stop
        return rows
