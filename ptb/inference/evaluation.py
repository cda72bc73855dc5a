"""Perplexity of one stream: plain, adapted, or under an ensemble."""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ptb.backends.backend import Backend
from ptb.bars import with_bar
from ptb.errors import PtbError, require
from ptb.files import PathLike
from ptb.inference.cache import tune_cache, with_cache
from ptb.inference.scorer import WINDOW_TOKENS, Span, spans_of, total_loss
from ptb.inference.texts import Fitting, read_text
from ptb.perplexity import perplexity
from ptb.reader.corpus import Data
from ptb.reader.sources import Reading
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary
from ptb.run.saved import SavedRun

CACHE_TUNING_TOKENS = 23 * 1024

log = logging.getLogger(__name__)


class Member(Protocol):
    run: SavedRun
    backend: Backend


@dataclass(frozen=True)
class Evaluation:
    perplexity: float
    tokens: int
    oov: int
    loss: float  # the mean, in nats
    bits_per_byte: float  # with the spelling of unknown words and numbers, over `bytes`
    bytes: int  # of the text as read, those that were charged
    uncharged_bytes: int  # those that respelling dropped, such as punctuation
    respelt: int  # tokens of `text` that were changed to fit the vocabulary
    adaptation: list[dict[str, float]] = field(default_factory=list)  # settings, for each model


def evaluate(
    models: Member | Iterable[Member],
    split: str = "test",
    *,
    data: Data = None,
    text: PathLike | None = None,
    field: str | Sequence[str] | None = None,
    encoding: str | None = None,
    as_is: bool = False,
    cache: bool = False,
    dynamic: bool = False,
) -> Evaluation:
    """Score one stream of tokens, with the models' mean probability.

    The stream is the file or folder `text`, or else a split of the corpus at `data` or of the
    first model's own. `field` and `encoding` say how to read the one that is given. `cache` and
    `dynamic` adapt to the stream as they go, with settings tuned on the validation split.
    """
    models = list(models) if isinstance(models, Iterable) else [models]
    if not models:
        raise PtbError("there is no model to evaluate")
    require("split", repr(split), split in ("valid", "test"), "'valid' or 'test'")
    first, reading = models[0].run, Reading.of(field, encoding)
    for other in (model.run for model in models[1:]):
        if _tokens_of(other) != _tokens_of(first):
            raise PtbError(
                f"{first.folder.path} and {other.folder.path} have different vocabularies or "
                "tokenizers, so they cannot be an ensemble"
            )
    if text is not None:
        stream, fitting = read_text(first, text, reading, as_is)
        reading = Reading()
    elif data is None and reading != Reading():
        raise PtbError("--field and --encoding go with --text or --data")
    else:
        stream, fitting = first.read_split(split, data, reading), Fitting()

    if len(models) == 1 and not cache and not dynamic:
        return summarise(total_loss(models[0].backend, stream), stream, first.vocabulary, fitting)

    def read_split(run: SavedRun, name: str) -> Stream:
        is_scored = run is first and name == split and text is None
        return stream if is_scored else run.read_split(name, data, reading)

    adapted = [_adapt(model, stream, read_split, cache, dynamic) for model in models]
    total, together = 0.0, zip(*(spans for spans, _ in adapted), strict=True)
    for spans in with_bar(together, len(stream), lambda spans: len(spans[0].losses)):
        log_sum = np.logaddexp.reduce([-span.losses for span in spans])
        total += float((math.log(len(spans)) - log_sum).sum())
    settings = [chosen for _, chosen in adapted if chosen]
    return summarise(total, stream, first.vocabulary, fitting, settings)


def summarise(
    loss: float,
    stream: Stream,
    vocabulary: Vocabulary,
    fitting: Fitting,
    adaptation: Iterable[dict[str, float]] = (),
) -> Evaluation:
    tokens, unknown = len(stream) - 1, stream.unknown_words()
    spelling = sum(count * vocabulary.spelling.loss(word) for word, count in unknown.items())
    return Evaluation(
        perplexity=perplexity(loss, tokens),
        tokens=tokens,
        oov=sum(unknown.values()),
        loss=loss / tokens,
        bits_per_byte=(loss + spelling + fitting.number_loss) / math.log(2) / max(stream.size, 1),
        bytes=stream.size,
        uncharged_bytes=fitting.dropped,
        respelt=fitting.respelt,
        adaptation=list(adaptation),
    )


def _tokens_of(run: SavedRun) -> tuple[str, str]:
    return run.manifest.vocabulary_sha256, run.manifest.config.tokenizer


def _adapt(
    model: Member,
    stream: Stream,
    read_split: Callable[[SavedRun, str], Stream],
    cache: bool,
    dynamic: bool,
) -> tuple[Iterator[Span], dict[str, float]]:
    """The model's losses on the stream, and the settings chosen for it."""
    backend, chosen = model.backend, dict[str, float]()
    if not cache and not dynamic:
        return spans_of(backend, stream), chosen
    log.info("Choosing settings for %s on the validation text", model.run.folder.path)
    valid = read_split(model.run, "valid")
    valid_spans: Iterable[Span]
    if dynamic:
        from ptb.inference.dynamic import DynamicScorer  # it learns, so it needs TensorFlow

        learner = DynamicScorer(backend.config, backend.weights(), read_split(model.run, "train"))
        # A cache does part of the same job, so beside one a lower rate is best.
        steps, valid_spans = learner.tune(valid, with_cache if cache else iter)
        spans = learner.stream(stream, steps)
        chosen |= {"dynamic_rate": steps.rate, "dynamic_decay": steps.decay}
    else:
        spans = spans_of(backend, stream)
        valid_spans = itertools.islice(
            spans_of(backend, valid), CACHE_TUNING_TOKENS // WINDOW_TOKENS
        )
    if cache:
        mixture = tune_cache(valid_spans)
        spans = with_cache(spans, mixture)
        chosen |= {"cache_theta": mixture.theta, "cache_strength": mixture.strength}
    return spans, chosen
