"""A trained model, as `ptb.load` gives it."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple, overload

import numpy as np
import tensorflow as tf

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.evaluation import Evaluation, evaluate
from ptb.inference.explanation import Explanation, explain
from ptb.inference.generation import Sampler
from ptb.inference.scorer import Scorer
from ptb.inference.sentences import SentenceScore, score_sentences
from ptb.model.memory import check_fits
from ptb.model.network import Network, compiled
from ptb.model.weights import Weights, weight_shapes
from ptb.reader.vocabulary import EOS
from ptb.run.folder import Checkpoint
from ptb.run.saved import SavedRun

BLOCK_TOKENS = 2**15  # scored together; this bounds the memory of scoring a long input
MAX_SAMPLES = 1000
MAX_GENERATED = 10_000_000


class Prediction(NamedTuple):
    word: str
    probability: float
    log_probability: float


class Model:
    """Text given to a model is respelt to fit its vocabulary, unless `as_is` is set."""

    def __init__(self, run: SavedRun, checkpoint: Checkpoint = "best") -> None:
        self.run = run
        self.config = run.manifest.config
        self.vocabulary = run.vocabulary
        self.network = network = Network(self.config, read_weights(run, checkpoint))
        self.scorer = Scorer(network)
        self._sampler = Sampler(network)
        self._next_word = compiled(lambda output: tf.nn.log_softmax(network.logits(output)))
        self._tokenizers = {as_is: run.encoder(as_is).tokenizer for as_is in (False, True)}

    def evaluate(
        self,
        split: str = "test",
        *,
        data: PathLike | None = None,
        text: PathLike | None = None,
        as_is: bool = False,
        cache: bool = False,
        dynamic: bool = False,
    ) -> Evaluation:
        """The perplexity of a split, or of the file `text`. See `ptb.evaluate`."""
        return evaluate(
            self, split, data=data, text=text, as_is=as_is, cache=cache, dynamic=dynamic
        )

    @overload
    def score(self, sentences: str, *, as_is: bool = False) -> SentenceScore: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, sentences: Iterable[str], *, as_is: bool = False) -> list[SentenceScore]: ...
    def score(
        self, sentences: str | Iterable[str], *, as_is: bool = False
    ) -> SentenceScore | list[SentenceScore]:
        """Score a sentence, or each of many: afresh, after an `<eos>`, and with its own."""
        if isinstance(sentences, str):
            return self.score([sentences], as_is=as_is)[0]
        return list(self.score_lazily(sentences, as_is=as_is))

    def score_lazily(
        self, sentences: Iterable[str], *, as_is: bool = False
    ) -> Iterator[SentenceScore]:
        """As `score`, in order, holding only a block of sentences at a time."""
        texts: list[str] = []
        block: list[list[str]] = []
        tokens = 0
        for text in sentences:
            texts.append(text.strip())
            block.append(self._tokenizers[as_is].split(text))
            tokens += len(block[-1]) + 1
            if tokens >= BLOCK_TOKENS:
                yield from score_sentences(self.scorer, self.vocabulary, texts, block)
                texts, block, tokens = [], [], 0
        yield from score_sentences(self.scorer, self.vocabulary, texts, block)

    def predict(self, prefix: str = "", top: int = 10, *, as_is: bool = False) -> list[Prediction]:
        """The likeliest words to follow the start of a sentence."""
        _require("top", top, top >= 1, "at least 1")
        output, _ = self.scorer.read(self._prefix_ids(prefix, as_is))
        values = self._next_word(output).numpy()[0].astype(np.float64)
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
        """What follows a prompt; a list if `samples` is given. A line break counts as a word."""
        count = 1 if samples is None else samples
        _require("samples", count, 1 <= count <= MAX_SAMPLES, f"from 1 to {MAX_SAMPLES:,}")
        most = MAX_GENERATED // count
        _require("words", words, 0 <= words <= most, f"from 0 to {most:,}")
        _require("temperature", temperature, 0 <= temperature <= 1e6, "from 0 to 1e6")
        _require("top_k", top_k, top_k is None or top_k >= 1, "at least 1")
        _require("top_p", top_p, top_p is None or 0 < top_p <= 1, "above 0 and at most 1")
        drawn = self._sampler.sample(
            *self.scorer.read(self._prefix_ids(prompt, as_is)),
            samples=count,
            words=words,
            seed=secrets.randbits(64) if seed is None else int(seed),
            banned=-1 if allow_unk else self.vocabulary.unk,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
        )
        texts = [self._to_text(ids) for ids in drawn]
        return texts[0] if samples is None else texts

    def explain(
        self, batch_size: int = 4, num_steps: int = 5, row: int = 0, data: PathLike | None = None
    ) -> Explanation:
        """Work the first training window through, from ids to perplexity."""
        text = self.run.read_split("train", data)
        return explain(self.network, self.vocabulary, text, batch_size, num_steps, row)

    def _prefix_ids(self, text: str, as_is: bool) -> np.ndarray:
        lines = (self._tokenizers[as_is].split(line) for line in text.split("\n"))
        return self.vocabulary.encode(word for line in lines for word in (EOS, *line))

    def _to_text(self, ids: np.ndarray) -> str:
        lines = np.split(ids, np.flatnonzero(ids == self.vocabulary.eos))
        words = (self.vocabulary.decode(line[line != self.vocabulary.eos]) for line in lines)
        return "\n".join(map(self._tokenizers[True].join, words))


def load(run: PathLike, checkpoint: Checkpoint = "best") -> Model:
    """The model in a run folder, with its best or its last weights."""
    return Model(SavedRun.open(run), checkpoint)


def read_weights(run: SavedRun, checkpoint: Checkpoint = "best") -> Weights:
    model = run.manifest.config, len(run.vocabulary)
    check_fits(*model, training=False)
    return run.folder.read_weights(weight_shapes(*model), checkpoint)


def _require(name: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise PtbError(f"{name} is {value}, but should be {expected}")
