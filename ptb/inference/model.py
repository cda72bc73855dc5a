"""A trained model, as `ptb.load` gives it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from ptb.backends.backend import BackendName, make_backend
from ptb.errors import require
from ptb.files import PathLike
from ptb.inference import stepping
from ptb.inference.drawing import Sampling
from ptb.inference.evaluation import Evaluation, evaluate
from ptb.inference.generation import Generator
from ptb.inference.lesson import Explanation
from ptb.inference.prompts import Prompter
from ptb.inference.sentences import LineScorer, SentenceScore, WordScore
from ptb.inference.texts import read_for_scoring
from ptb.reader.corpus import Data
from ptb.reader.sources import Reading
from ptb.reader.tokenizer import Tokenizer
from ptb.run.folder import Checkpoint
from ptb.run.saved import SavedRun

if TYPE_CHECKING:
    from ptb.graph.network import Network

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

    def __init__(
        self, run: SavedRun, checkpoint: Checkpoint = "best", backend: BackendName = "numpy"
    ) -> None:
        self.run = run
        self.config = run.manifest.config
        self.vocabulary = run.vocabulary
        self.backend = make_backend(backend, self.config, run.read_weights(checkpoint))
        self._prompter = Prompter(run)
        self._one_line = run.manifest.line_ends in (0, 1)

    @cached_property
    def network(self) -> Network:
        """The model on TensorFlow. From here on all methods run on it, and so see any change."""
        from ptb.backends.on_tensorflow import TensorFlowBackend
        from ptb.graph.network import Network

        if not isinstance(self.backend, TensorFlowBackend):
            self.backend = TensorFlowBackend(Network(self.config, self.backend.weights()))
        return self.backend.network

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
        """Score a sentence, or each of many, from the start of a text and with its own `<eos>`.

        The options are those of `line_scorer`.
        """
        scores = list(self.score_lazily(sentences, **options))
        return scores[0] if isinstance(sentences, str) else scores

    def score_lazily(
        self, sentences: str | Iterable[str], **options: Any
    ) -> Iterator[SentenceScore]:
        """As `score`, in order, holding only a block of sentences at a time."""
        return self.line_scorer(**options).sentences(_each(sentences))

    def score_words(self, sentences: str | Iterable[str], **options: Any) -> list[WordScore]:
        """A row for each word as it was typed, ready for `pandas.DataFrame`."""
        scored = self.line_scorer(**options).words(_each(sentences))
        return [row for _, rows in scored for row in rows]

    def score_file(
        self,
        path: PathLike,
        *,
        field: str | Sequence[str] | None = None,
        encoding: str | None = None,
        as_is: bool = False,
        closed_vocabulary: bool = False,
        context: bool = False,
    ) -> Iterator[SentenceScore]:
        """A score for each line that is not blank, or for each record, of what `train` reads."""
        reading = Reading.of(field, encoding)
        for part in read_for_scoring(self.run, path, reading, as_is, context):
            scorer = self.line_scorer(
                closed_vocabulary=closed_vocabulary,
                context=context and not part.are_records,
                documents=part.are_records,
                tokenizer=part.tokenizer,
            )
            scores = scorer.sentences(part.texts)
            yield from (score for score in scores if part.are_records or score.text.strip())

    def line_scorer(
        self,
        *,
        as_is: bool = False,
        closed_vocabulary: bool = False,
        context: bool = False,
        documents: bool = False,
        offsets: bool = True,
        tokenizer: Tokenizer | None = None,
    ) -> LineScorer:
        """Something to give lines to as they arrive.

        Args:
            as_is: Do not respell the text.
            closed_vocabulary: An unknown word costs `<unk>` alone, without its spelling.
            context: Carry state from line to line, and start afresh after a blank line.
            documents: Each text is a whole document, and so ends in `<eod>` if the model has that.
            offsets: Find each token in its text. Without that, a long text needs less memory.
            tokenizer: In place of the one that `as_is` chooses.
        """
        if self._one_line:
            self._one_line = False  # once is enough
            log.warning("This model was trained on one line, so <eos> costs it far too much")
        return LineScorer(
            self.run,
            self.backend,
            tokenizer or self.run.tokenizer(as_is),
            closed_vocabulary=closed_vocabulary,
            context=context,
            documents=documents,
            offsets=offsets,
        )

    @property
    def embeddings(self) -> np.ndarray:
        """`[vocab, width]`, in the order of `vocabulary.words`."""
        return self.backend.weights()["embedding"].copy()

    def hidden_states(self, text: str, *, as_is: bool = False) -> HiddenStates:
        """Of each token of a text that is read from its start. A line end is an `<eos>`."""
        ids = self.vocabulary.encode(self._prompter.tokens(text, as_is))
        windows = stepping.read_through(self.backend, ids)
        states = np.concatenate([np.concatenate(found.hidden, axis=1) for found in windows])
        return HiddenStates(self.vocabulary.decode(ids[1:]), states[1:])

    @property
    def start_token(self) -> str:
        """The first token to step on: `<eod>` if the model has documents, and else `<eos>`."""
        return self.run.start_token

    def initial_state(self, rows: int = 1) -> np.ndarray:
        """Zeros of `[rows, layers, parts, hidden]`. A trace is in layers after `num_layers`."""
        return stepping.initial_states(self.backend, rows)

    def step(
        self, states: np.ndarray, words: Sequence[str] | Sequence[int] | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read a token or id in each row. Gives `[rows, vocab]` log probabilities, and states."""
        ids = np.asarray(words)
        if ids.dtype.kind in "UO":
            ids = self.vocabulary.encode(ids.ravel().tolist())
        return stepping.step(self.backend, np.asarray(states, np.float32), ids)

    def predict(self, prefix: str = "", top: int = 10, *, as_is: bool = False) -> list[Prediction]:
        """The likeliest tokens to go on from the start of a text. One may overlap its end."""
        require("top", top, top >= 1, "at least 1")
        opening = self._prompter.open(self.backend, self._prompter.tokens(prefix, as_is), prefix)
        values = np.full(len(self.vocabulary), -np.inf)
        np.logaddexp.at(values, opening.ids, opening.log_probabilities)
        likeliest = np.argsort(-values, kind="stable")[: min(top, np.isfinite(values).sum())]
        return [
            Prediction(self.vocabulary.words[n], float(np.exp(values[n])), float(values[n]))
            for n in likeliest
        ]

    def generate(
        self,
        prompt: str = "",
        words: int | None = None,
        *,
        samples: int | None = None,
        novel: bool = False,
        **options: Any,
    ) -> str | list[str]:
        """What follows a prompt, or a whole document if the run has documents.

        It is a list if `samples` is given. With `novel`, a copy of the run's text is drawn again.
        The other options are those of `stream`.
        """
        generator = self._generator(prompt, words, **options)
        texts = generator.whole(1 if samples is None else samples, novel)
        return "".join(texts) if samples is None else texts

    def stream(self, prompt: str = "", words: int | None = None, **options: Any) -> Iterator[str]:
        """One sample of `generate`, in pieces as it is drawn.

        Args:
            prompt: The text to go on from. It may end anywhere.
            words: The most tokens to draw. By default 50, unless something else ends a sample.
            stop: A text, or several, before which the sample ends.
            temperature: Divides the logits. 0 is greedy.
            top_k: Draw from only so many of the likeliest tokens.
            top_p: Draw from only the likeliest tokens whose chances sum to this.
            seed: The same seed gives the same text.
            allow_unk: Let `<unk>` be drawn.
            as_is: Do not respell the prompt.
        """
        return self._generator(prompt, words, **options).pieces()

    def explain(
        self, batch_size: int = 4, num_steps: int = 5, row: int = 0, data: Data = None
    ) -> Explanation:
        """Work the first training window through TensorFlow, from ids to perplexity."""
        from ptb.inference.explanation import explain

        text, weights = self.run.read_split("train", data), self.backend.weights()
        return explain(self.config, weights, self.vocabulary, text, batch_size, num_steps, row)

    def _generator(
        self,
        prompt: str,
        words: int | None,
        *,
        stop: str | Sequence[str] = (),
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        allow_unk: bool = False,
        as_is: bool = False,
    ) -> Generator:
        return Generator(
            self.run,
            self.backend,
            self._prompter,
            prompt,
            words=words,
            stop=stop,
            sampling=Sampling(temperature, top_k, top_p),
            seed=seed,
            allow_unk=allow_unk,
            as_is=as_is,
        )


def load(run: PathLike, checkpoint: Checkpoint = "best", backend: BackendName = "numpy") -> Model:
    """The model in a run folder, with its best or its last weights.

    NumPy starts at once. TensorFlow takes seconds to start, and can use a GPU.
    """
    return Model(SavedRun.open(run), checkpoint, backend)


def _each(sentences: str | Iterable[str]) -> Iterable[str]:
    return [sentences] if isinstance(sentences, str) else sentences
