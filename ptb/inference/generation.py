"""Sampling text."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from ptb.backends.backend import Backend
from ptb.errors import PtbError, require
from ptb.inference.drawing import Sampling, draw
from ptb.inference.prompts import Prompter
from ptb.inference.writing import Writer
from ptb.reader.joining import Joiner
from ptb.reader.vocabulary import EOD, EOS
from ptb.run.saved import SavedRun

MAX_SAMPLES = 1000
MAX_GENERATED = 10_000_000  # tokens, of one call
USUAL_WORDS = 50  # of a sample that nothing else ends
LONGEST_SAMPLE = 10_000  # tokens, of one that should end by itself
MOST_DRAWS = 50  # for each novel sample
HELD_LOGITS = 2**21

log = logging.getLogger(__name__)


class Generator:
    """The samples that follow one prompt."""

    def __init__(
        self,
        run: SavedRun,
        backend: Backend,
        prompter: Prompter,
        prompt: str,
        *,
        words: int | None,
        stop: str | Sequence[str],
        sampling: Sampling,
        seed: int | None,
        allow_unk: bool,
        as_is: bool,
    ) -> None:
        self._run, self._backend, self._sampling = run, backend, sampling
        self._stops = [stop] if isinstance(stop, str) else list(stop)
        if "" in self._stops:
            raise PtbError("a stop text is empty; give the text before which a sample should end")
        self._should_end = words is None and bool(run.end_token or self._stops)
        self._words = self._usual_limit() if words is None else words
        self._random = np.random.default_rng(None if seed is None else int(seed) % 2**64)

        vocabulary, tokenizer = run.vocabulary, run.tokenizer(as_is)
        self._banned = [] if allow_unk else [vocabulary.unk]
        if EOD in vocabulary and run.end_token != EOD and not tokenizer.whole_words:
            self._banned.append(vocabulary.ids[EOD])  # the run that it started from had documents
        tokens = prompter.tokens(prompt, as_is)
        self._opening = prompter.open(backend, tokens, prompt)
        self._prompt, self._as_read = prompt, tokenizer.join(tokens[1:])
        # A document is given whole. Other text goes on from the prompt, and does not repeat it.
        self._lead = prompt if run.end_token else ""
        line_start = 1 + max(n for n, token in enumerate(tokens) if n == 0 or token == EOS)
        self._line = self._opening.kept[line_start:]
        self._typed = len(tokenizer.join(tokens[line_start:])) - len(tokenizer.join(self._line))
        is_closed = tokenizer.whole_words and self._opening.kept == tokens
        self._drops_space = is_closed and (not self._lead or self._lead[-1].isspace())

    def whole(self, count: int, novel: bool) -> list[str]:
        require("samples", count, 1 <= count <= MAX_SAMPLES, f"from 1 to {MAX_SAMPLES:,}")
        self._check_words(count)
        if novel:
            return self._novel(count)
        writers = [self._writer() for _ in range(count)]
        texts = self._texts(writers)
        self._note_cut_off(writers)
        return texts

    def pieces(self) -> Iterator[str]:
        """Of one sample, as they are drawn."""
        self._check_words(1)

        def drawn() -> Iterator[str]:
            writers = [self._writer()]
            yield from (piece for _, piece in self._pieces(writers))
            self._note_cut_off(writers)

        return drawn()

    def _novel(self, count: int) -> list[str]:
        if not self._run.manifest.fingerprints_sha256:
            raise PtbError(
                f"{self._run.folder.path} kept no fingerprints of its text, so copies cannot be "
                "told; train it anew, or leave out --novel"
            )
        known, before = self._run.seen.everything, self._as_read
        most_draws = min(
            MOST_DRAWS * max(count, 10), max(MAX_GENERATED // (self._words or 1), count)
        )
        if self._sampling.temperature == 0:
            most_draws = count  # more would be the same again
        found: list[tuple[str, Writer]] = []
        drawn = 0
        while len(found) < count and drawn < most_draws:
            writers = [self._writer() for _ in range(min(count - len(found), most_draws - drawn))]
            samples = zip(self._texts(writers), writers, strict=True)
            found += [
                (text, writer)
                for text, writer in samples
                if not known.knows(before + text[len(self._lead) :])
            ]
            drawn += len(writers)
        log.info("Copies of the run's text that were drawn again: %s", f"{drawn - len(found):,}")
        if len(found) < count:
            log.warning(
                "Found only %s new in %s draws; a higher --temperature may find more",
                *(f"{len(found):,}", f"{drawn:,}"),
            )
        self._note_cut_off([writer for _, writer in found])
        return [text for text, _ in found]

    def _texts(self, writers: list[Writer]) -> list[str]:
        pieces: list[list[str]] = [[] for _ in writers]
        for number, piece in self._pieces(writers):
            pieces[number].append(piece)
        return ["".join(parts) for parts in pieces]

    def _pieces(self, writers: list[Writer]) -> Iterator[tuple[int, str]]:
        """Each piece of text, with the number of its sample. All are drawn side by side."""
        opening, words = self._opening, self._run.vocabulary.words
        if self._lead:
            yield from ((number, self._lead) for number in range(len(writers)))
        if not self._words:
            return
        ways = self._draw_ways(len(writers))
        numbers, ids = np.arange(len(writers)), opening.ids[ways]
        state = opening.states.take(opening.path_numbers[ways])
        for writer, path in zip(writers, opening.path_numbers[ways].tolist(), strict=True):
            for token in opening.paths[path]:
                writer.add(words[token])  # the prompt's own text, which adds nothing
        first = self._drops_space
        while True:
            going = []
            for row, (number, token) in enumerate(zip(numbers.tolist(), ids.tolist(), strict=True)):
                if piece := writers[number].add(words[token], drop_space=first):
                    yield number, piece
                if not writers[number].ended:
                    going.append(row)
            if not going:
                return
            if len(going) < len(ids):
                numbers, ids, state = numbers[going], ids[going], state.take(np.array(going))
            outputs, _, state = self._backend.run(ids[None], state)
            ids, first = self._draw_tokens(outputs[0]), False

    def _draw_ways(self, count: int) -> np.ndarray:
        banned = list(self._banned)
        if self._run.end_token and not self._prompt:  # no document is empty
            banned += self._run.vocabulary.encode([self._run.end_token, EOS]).tolist()
        logs = np.where(np.isin(self._opening.ids, banned), -1e30, self._opening.log_probabilities)
        masses = self._sampling.masses(logs[None])[0].astype(np.float64)
        return self._random.choice(len(masses), count, p=masses / masses.sum())

    def _draw_tokens(self, outputs: np.ndarray) -> np.ndarray:
        size, ids = max(HELD_LOGITS // self._backend.vocab_size, 1), []
        for start in range(0, len(outputs), size):
            logits = self._backend.logits(outputs[start : start + size])
            for token in self._banned:
                logits[:, token] = -np.inf
            ids.append(draw(self._sampling.masses(logits), self._random))
        return np.concatenate(ids)

    def _writer(self) -> Writer:
        joiner = Joiner(self._run.manifest.config.tokenizer)
        for token in self._line:
            joiner.add(token)
        return Writer(joiner, self._typed, self._stops, self._run.end_token, self._words)

    def _usual_limit(self) -> int:
        if self._run.end_token:
            return min(2 * self._run.manifest.longest_document + USUAL_WORDS, LONGEST_SAMPLE)
        return LONGEST_SAMPLE if self._stops else USUAL_WORDS

    def _check_words(self, count: int) -> None:
        most = MAX_GENERATED // count
        require("words", self._words, 0 <= self._words <= most, f"from 0 to {most:,}")

    def _note_cut_off(self, writers: list[Writer]) -> None:
        if self._should_end and (count := sum(writer.cut_off for writer in writers)):
            log.warning(
                "%s of %s samples had not ended after %s tokens, and are cut off (--words)",
                *(f"{number:,}" for number in (count, len(writers), self._words)),
            )
