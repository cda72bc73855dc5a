"""Scores of typed lines: by the sentence and its tokens, or by the written word."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ptb.backends.backend import Backend
from ptb.inference.sequences import SequenceScorer
from ptb.model.state import zero_state
from ptb.perplexity import perplexity
from ptb.reader.alignment import Aligned, Offsets, align
from ptb.reader.lines import is_blank, typed_lines
from ptb.reader.spelling import number_loss
from ptb.reader.tokenizer import Tokenizer, word_breaks
from ptb.reader.vocabulary import EOD, UNK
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
    spelling_losses: list[float]  # of the word behind `<unk>`, or the digits behind `N`
    closed_vocabulary: bool  # whether `log_probabilities` leaves those out
    bytes_charged: int  # of `text` and its line end, less what respelling dropped
    fitted: bool  # whether the text was changed to fit the model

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
    read: Aligned


class LineScorer:
    """Scores lines in order. With `context`, it carries state on, from one call to the next too."""

    def __init__(
        self,
        run: SavedRun,
        backend: Backend,
        tokenizer: Tokenizer,
        *,
        closed_vocabulary: bool,
        context: bool,
        documents: bool,
        offsets: bool,
    ) -> None:
        self._backend, self._vocabulary, self._tokenizer = backend, run.vocabulary, tokenizer
        self._closed, self._context, self._offsets = closed_vocabulary, context, offsets
        # A lossless model reads indents and spaces as text, but not around a list's line.
        self._keeps_spaces = tokenizer.lossless and run.manifest.kind != "list"
        self._ends_document = documents and run.end_token == EOD
        self._start = run.vocabulary.encode([run.start_token])
        self._numbers = itertools.count(1)
        if context:  # where the text has come to: a state, and the one id still to be read from it
            self._state, self._last = zero_state(backend.config, 1), self._start

    def sentences(self, lines: Iterable[str]) -> Iterator[SentenceScore]:
        return (score for score, _ in self._score(lines, SequenceScorer(self._backend)))

    def words(self, lines: Iterable[str]) -> Iterator[tuple[SentenceScore, list[WordScore]]]:
        breaks = None if self._tokenizer.whole_words else word_breaks(self._vocabulary)
        for score, figures in self._score(lines, SequenceScorer(self._backend, True, breaks)):
            number = 0 if is_blank(score.text) else next(self._numbers)
            yield score, self._by_word(number, score, figures)

    def _score(
        self, lines: Iterable[str], scorer: SequenceScorer
    ) -> Iterator[tuple[SentenceScore, np.ndarray]]:
        for block in self._blocks(lines):
            ids = [self._vocabulary.encode(line.read.tokens) for line in block]
            if self._context:
                figures = self._in_context(block, ids, scorer)
            else:
                figures = scorer.score([np.concatenate([self._start, line]) for line in ids])
            for line, rows in zip(block, figures, strict=True):
                yield self._sentence(line, (-rows[:, 0]).tolist()), rows

    def _blocks(self, lines: Iterable[str]) -> Iterator[list[_Line]]:
        block, tokens = [], 0
        for text in lines:
            text = typed_lines(text).rstrip("\n")
            if not self._keeps_spaces:
                text = text.strip()
            read = align(self._tokenizer, text, self._offsets)
            if self._ends_document:
                read.tokens.append(EOD)
                read.offsets.extend(read.offsets[-1:])
            block.append(_Line(text, read))
            tokens += len(read.tokens)
            if tokens >= BLOCK_TOKENS:
                yield block
                block, tokens = [], 0
        if block:
            yield block

    def _in_context(
        self, block: list[_Line], ids: list[np.ndarray], scorer: SequenceScorer
    ) -> list[np.ndarray]:
        """A passage is one long sequence. The first goes on from the last block's last."""
        cuts = [0, *(n + 1 for n, line in enumerate(block) if is_blank(line.text)), len(block)]
        first, *others = (ids[start:stop] for start, stop in itertools.pairwise(cuts))

        def go_on(lines: list[np.ndarray]) -> np.ndarray:
            passage = np.concatenate([self._last, *lines])
            figures, self._state = scorer.follow(self._state, passage)
            self._last = passage[-1:]
            return figures

        parts = [go_on(first)]
        if others:
            parts += scorer.score([np.concatenate([self._start, *lines]) for lines in others[:-1]])
            self._state, self._last = zero_state(self._backend.config, 1), self._start
            parts.append(go_on(others[-1]))
        return np.split(np.concatenate(parts), np.cumsum([len(line) for line in ids])[:-1])

    def _sentence(self, line: _Line, log_probabilities: list[float]) -> SentenceScore:
        vocabulary, tokens = self._vocabulary, line.read.tokens
        spelling = {place: number_loss(digits) for place, digits in line.read.numbers.items()}
        for place, token in enumerate(tokens):
            if token not in vocabulary.ids:
                tokens[place], spelling[place] = UNK, vocabulary.spelling.loss(token)
        spelling_losses = [0.0] * len(tokens)
        for place, loss in spelling.items():
            spelling_losses[place] = loss
            if not self._closed:
                log_probabilities[place] -= loss
        return SentenceScore(
            text=line.text,
            tokens=tokens,
            log_probabilities=log_probabilities,
            is_oov=[token == UNK for token in tokens],
            offsets=line.read.offsets,
            spelling_losses=spelling_losses,
            closed_vocabulary=self._closed,
            bytes_charged=line.read.size,
            fitted=line.read.fitted,
        )

    def _by_word(self, number: int, score: SentenceScore, figures: np.ndarray) -> list[WordScore]:
        """A token belongs to the word that it starts in, or else to the next one in its line."""
        starts, surprisals = [start for start, _ in score.offsets], score.surprisals
        entropies, breaks = (figures[:, 1:].T / math.log(2)).tolist()
        rows, first, done = [], 0, 0
        for word_id, word in enumerate(_WORD.finditer(score.text), 1):
            if line_start := score.text.rfind("\n", done, word.start()) + 1:
                first = bisect.bisect_left(starts, line_start, first)
            stop = bisect.bisect_left(starts, word.end(), first)
            bits = sum(surprisals[first:stop])
            if stop > first and not self._tokenizer.whole_words:
                # Charge the word for ending here, and not for the break before it.
                bits += breaks[stop]
                if word.start() > line_start or self._tokenizer.name == "subwords":
                    bits -= breaks[first]
            oov = any(score.is_oov[first:stop])
            rows.append(WordScore(number, word_id, word[0], max(bits, 0.0), entropies[first], oov))
            first, done = stop, word.end()
        return rows
