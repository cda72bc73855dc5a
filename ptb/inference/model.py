"""A trained model, as `ptb.load` gives it."""

import functools
import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
import tensorflow as tf

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.evaluation import Evaluation, evaluate
from ptb.inference.explanation import Explanation, explain
from ptb.inference.generation import Sampler
from ptb.inference.scorer import Scorer
from ptb.inference.sentences import LineScorer, SentenceScore, WordScore
from ptb.inference.sequences import SequenceScorer
from ptb.inference.stepping import Stepper
from ptb.model.memory import check_fits
from ptb.model.network import Network, compiled
from ptb.model.weights import Weights, weight_shapes
from ptb.reader.corpus import Data
from ptb.reader.lines import canonical, checked
from ptb.reader.markers import unmark
from ptb.reader.tokenizer import bytes_of, word_breaks
from ptb.reader.vocabulary import EOS, UNK
from ptb.run.folder import Checkpoint
from ptb.run.saved import SavedRun

MAX_SAMPLES = 1000
MAX_GENERATED = 10_000_000

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    word: str
    probability: float
    log_probability: float


class HiddenStates(NamedTuple):
    tokens: list[str]
    states: np.ndarray  # [tokens, layers, hidden]: each layer's h after reading the token


class Model:
    """Text given to a model is respelt to fit its vocabulary, unless `as_is` is set."""

    def __init__(self, run: SavedRun, checkpoint: Checkpoint = "best") -> None:
        self.run = run
        self.config = run.manifest.config
        self.vocabulary = run.vocabulary
        self.network = network = Network(self.config, read_weights(run, checkpoint))
        breaks = functools.partial(word_breaks, run.vocabulary)
        self.scorer = Scorer(network)
        self._sequences = SequenceScorer(
            network, None if run.tokenizer(True).whole_words else breaks
        )
        self._one_line = run.manifest.line_ends in (0, 1)
        self._sampler, self._stepper = Sampler(network), Stepper(network)
        self._next_word = compiled(lambda output: tf.nn.log_softmax(network.logits(output)))

    def evaluate(self, split: str = "test", **options: Any) -> Evaluation:
        """The perplexity of a split, or of a file. The options are those of `ptb.evaluate`."""
        return evaluate(self, split, **options)

    @overload
    def score(self, sentences: str, **options: bool) -> SentenceScore: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, sentences: Iterable[str], **options: bool) -> list[SentenceScore]: ...
    def score(
        self, sentences: str | Iterable[str], **options: bool
    ) -> SentenceScore | list[SentenceScore]:
        """Score a sentence, or each of many, after an `<eos>` and with its own.

        The options are those of `line_scorer`.
        """
        scores = list(self.score_lazily(sentences, **options))
        return scores[0] if isinstance(sentences, str) else scores

    def score_lazily(
        self, sentences: str | Iterable[str], **options: bool
    ) -> Iterator[SentenceScore]:
        """As `score`, in order, holding only a block of sentences at a time."""
        return self.line_scorer(**options).sentences(_each(sentences))

    def score_words(self, sentences: str | Iterable[str], **options: bool) -> list[WordScore]:
        """A row for each word as it was typed, ready for `pandas.DataFrame`."""
        scored = self.line_scorer(**options).words(_each(sentences))
        return [row for _, rows in scored for row in rows]

    def line_scorer(
        self, *, as_is: bool = False, closed_vocabulary: bool = False, context: bool = False
    ) -> LineScorer:
        """Something to give lines to as they arrive.

        Args:
            as_is: Do not respell the text.
            closed_vocabulary: An unknown word costs `<unk>` alone, without its spelling.
            context: Carry state from line to line, and start afresh after a blank line.
        """
        if self._one_line:
            self._one_line = False  # once is enough
            log.warning("This model was trained on one line, so <eos> costs it far too much")
        return LineScorer(self.run, self._sequences, as_is, closed_vocabulary, context)

    @property
    def embeddings(self) -> np.ndarray:
        """`[vocab, width]`, in the order of `vocabulary.words`."""
        return np.asarray(self.network.weights["embedding"].numpy())

    def hidden_states(self, text: str, *, as_is: bool = False) -> HiddenStates:
        """Of each token of a text that is read from its start. A line end is an `<eos>`."""
        ids = self.vocabulary.encode(self._tokens(text, as_is))
        return HiddenStates(self.vocabulary.decode(ids[1:]), self._stepper.hidden_states(ids)[1:])

    def initial_state(self, rows: int = 1) -> np.ndarray:
        """Zeros of `[rows, layers, parts, hidden]`. The first word to step on is `<eos>`.

        A trace, if the model has one, is held in layers after the first `num_layers`.
        """
        return self._stepper.initial_state(rows)

    def step(
        self, states: np.ndarray, words: Sequence[str] | Sequence[int] | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read a token or id in each row. Gives `[rows, vocab]` log probabilities, and states."""
        ids = np.asarray(words)
        if ids.dtype.kind in "UO":
            ids = self.vocabulary.encode(ids.ravel().tolist())
        return self._stepper.step(np.asarray(states, np.float32), ids)

    def predict(self, prefix: str = "", top: int = 10, *, as_is: bool = False) -> list[Prediction]:
        """The likeliest tokens to follow the start of a sentence."""
        _require("top", top, top >= 1, "at least 1")
        tokens = self._tokens(prefix, as_is)
        allowed = self._reopen(tokens) if prefix.endswith(" ") else None
        output, _ = self.scorer.read(self.vocabulary.encode(tokens))
        values = self._next_word(output).numpy()[0].astype(np.float64)
        if allowed is not None:
            values = np.where(allowed, values - np.logaddexp.reduce(values[allowed]), -np.inf)
            top = min(top, int(allowed.sum()))
        likeliest = np.argpartition(-values, min(top, len(values)) - 1)[:top]
        return [
            Prediction(self.vocabulary.words[i], float(np.exp(values[i])), float(values[i]))
            for i in sorted(likeliest, key=lambda i: (-values[i], i))
        ]

    def generate(
        self,
        prompt: str = "",
        words: int = 50,
        *,
        samples: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        allow_unk: bool = False,
        as_is: bool = False,
    ) -> str | list[str]:
        """What follows a prompt; a list if `samples` is given. `words` counts tokens."""
        count = 1 if samples is None else samples
        _require("samples", count, 1 <= count <= MAX_SAMPLES, f"from 1 to {MAX_SAMPLES:,}")
        most = MAX_GENERATED // count
        _require("words", words, 0 <= words <= most, f"from 0 to {most:,}")
        _require("temperature", temperature, 0 <= temperature <= 1e6, "from 0 to 1e6")
        _require("top_k", top_k, top_k is None or top_k >= 1, "at least 1")
        _require("top_p", top_p, top_p is None or 0 < top_p <= 1, "above 0 and at most 1")
        tokens, join = self._tokens(prompt, as_is), self.run.tokenizer(as_is).join
        done, allowed = len(join(tokens)), self._reopen(tokens)
        drawn = self._sampler.sample(
            *self.scorer.read(self.vocabulary.encode(tokens)),
            first_ids=np.ones(len(self.vocabulary), bool) if allowed is None else allowed,
            samples=count,
            words=words,
            seed=secrets.randbits(64) if seed is None else int(seed),
            banned=-1 if allow_unk else self.vocabulary.unk,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
        )
        texts = [join([*tokens, *self.vocabulary.decode(ids)])[done:] for ids in drawn]
        if self.run.tokenizer(as_is).whole_words:
            texts = [text.removeprefix(" ") for text in texts]
        return texts[0] if samples is None else texts

    def explain(
        self, batch_size: int = 4, num_steps: int = 5, row: int = 0, data: Data = None
    ) -> Explanation:
        """Work the first training window through, from ids to perplexity."""
        text = self.run.read_split("train", data)
        return explain(self.network, self.vocabulary, text, batch_size, num_steps, row)

    def _tokens(self, text: str, as_is: bool) -> list[str]:
        """Of a text that may stop in mid-line, with the `<eos>` before it."""
        *lines, rest = canonical(checked(text, "the text")).replace("\r\n", "\n").split("\n")
        tokenizer = self.run.tokenizer(as_is)
        if unmark(rest, tokenizer.dropped_markers).ended:
            lines, rest = [*lines, rest], ""
        tokens = [token for line in lines for token in (*tokenizer.split(line), EOS)]
        return [EOS, *tokens, *tokenizer.split(rest, ended=False)]

    def _reopen(self, tokens: list[str]) -> np.ndarray | None:
        """Take off a last subword, which may be unfinished. Marks those that start like it."""
        if self.config.tokenizer != "subwords" or tokens[-1] == EOS or tokens[-1].startswith("<0x"):
            return None
        start = bytes_of(tokens.pop())
        words = self.vocabulary.words
        return np.array([w not in (EOS, UNK) and bytes_of(w).startswith(start) for w in words])


def load(run: PathLike, checkpoint: Checkpoint = "best") -> Model:
    """The model in a run folder, with its best or its last weights."""
    return Model(SavedRun.open(run), checkpoint)


def read_weights(run: SavedRun, checkpoint: Checkpoint = "best") -> Weights:
    model = run.manifest.config, len(run.vocabulary)
    check_fits(*model, work="use")
    return run.folder.read_weights(weight_shapes(*model), checkpoint)


def _each(sentences: str | Iterable[str]) -> Iterable[str]:
    return [sentences] if isinstance(sentences, str) else sentences


def _require(name: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise PtbError(f"{name} is {value}, but should be {expected}")
