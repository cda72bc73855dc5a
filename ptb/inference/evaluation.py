"""Perplexity of one stream: plain, adapted, or under an ensemble."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from ptb.bars import with_bar
from ptb.errors import PtbError
from ptb.files import PathLike, sha256_of
from ptb.inference.cache import tune_cache, with_cache
from ptb.inference.dynamic import DynamicScorer
from ptb.inference.scorer import Scorer, Span
from ptb.perplexity import perplexity
from ptb.reader.corpus import Data, find_corpus
from ptb.reader.encoding import encode
from ptb.reader.markers import count_dropped
from ptb.reader.splits import CleanText
from ptb.reader.stream import Stream
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import Vocabulary
from ptb.run.saved import SavedRun

CACHE_TUNING_TOKENS = 24_000
FITS_AS_IS = 0.05  # a punctuated text that differs from a model's spelling in fewer tokens

log = logging.getLogger(__name__)


class Member(Protocol):
    run: SavedRun
    scorer: Scorer


@dataclass(frozen=True)
class Evaluation:
    perplexity: float
    tokens: int
    oov: int
    loss: float  # the mean, in nats
    bits_per_byte: float  # with the spelling of unknown words, over the text as read
    respelt: int = 0  # tokens of `text` that were changed to fit the vocabulary
    adaptation: list[dict[str, float]] = field(default_factory=list)  # settings, for each model


def evaluate(
    models: Member | Iterable[Member],
    split: str = "test",
    *,
    data: Data = None,
    text: PathLike | None = None,
    as_is: bool = False,
    cache: bool = False,
    dynamic: bool = False,
) -> Evaluation:
    """Score every token after the first, in one stream, with the models' mean probability.

    The stream is the file `text`, or else a split of the corpus at `data` or of the first model's
    own. `cache` and `dynamic` adapt to it as they go, with settings tuned on the validation split.
    """
    models = list(models) if isinstance(models, Iterable) else [models]
    if not models:
        raise PtbError("there is no model to evaluate")
    if split not in ("valid", "test"):
        raise PtbError(f"split is {split!r}, but should be 'valid' or 'test'")
    first = models[0].run
    for other in (model.run for model in models[1:]):
        if _reading(other) != _reading(first):
            raise PtbError(
                f"{first.folder.path} and {other.folder.path} have different vocabularies or "
                "tokenizers, so they cannot be an ensemble"
            )
    if text is None:
        stream, respelt = first.read_split(split, data), 0
        if data is not None and split not in (corpus := find_corpus(data)).files:
            log.warning("Using only the %s part of %s; --text takes a whole file", split, corpus)
    else:
        stream, respelt = _read_text(first, Path(text).expanduser(), as_is)

    if len(models) == 1 and not cache and not dynamic:
        total = models[0].scorer.total_loss(stream)
        return replace(summarise(total, stream, first.vocabulary), respelt=respelt)
    adapted = [_adapt(model, stream, data, cache, dynamic) for model in models]
    total, together = 0.0, zip(*(spans for spans, _ in adapted), strict=True)
    for spans in with_bar(together, len(stream), lambda spans: len(spans[0].losses)):
        log_sum = np.logaddexp.reduce([-span.losses for span in spans])
        total += float((math.log(len(spans)) - log_sum).sum())
    settings = [chosen for _, chosen in adapted if chosen]
    return replace(summarise(total, stream, first.vocabulary), respelt=respelt, adaptation=settings)


def summarise(total_loss: float, stream: Stream, vocabulary: Vocabulary) -> Evaluation:
    tokens, unknown = len(stream) - 1, stream.unknown_words()
    spelling = sum(count * vocabulary.spelling.loss(word) for word, count in unknown.items())
    bits = (total_loss + spelling) / math.log(2)
    figure, oov = perplexity(total_loss, tokens), sum(unknown.values())
    return Evaluation(figure, tokens, oov, total_loss / tokens, bits / max(stream.size, 1))


def _reading(run: SavedRun) -> tuple[str, str]:
    return run.manifest.vocabulary_sha256, run.manifest.config.tokenizer


def _read_text(run: SavedRun, path: Path, as_is: bool) -> tuple[Stream, int]:
    """The text, and how many of its tokens were respelt."""
    passage = CleanText([path], run.manifest.config).whole()
    if not as_is and path.is_file() and sha256_of(path) in run.manifest.corpus_sha256.values():
        as_is = run.manifest.origin != "run"  # one of the run's own files is read as it was then
    fitting, changed = run.tokenizer(as_is), 0
    unmarking = Tokenizer(run.manifest.config, run.vocabulary, 0, fitting.dropped_markers)
    text = encode(passage, unmarking)
    if fitting.respeller:
        pairs = zip(text.types, text.type_counts().tolist(), strict=True)
        changed = sum(count for word, count in pairs if fitting.respeller.changes(word))
        # Text that is tokenized as the model's was, such as WikiText, is not typed text.
        if fitting.name == "whitespace" and not fitting.respeller.drops_punctuation:
            changed *= changed > FITS_AS_IS * len(text)
    if changed:
        text = encode(passage, fitting)
    if len(text) < 2:
        raise PtbError(f"{path} has no text to score")
    markers, size = count_dropped(passage.chunks(), fitting.dropped_markers)
    return Stream(replace(text, size=text.size - size), run.vocabulary), changed + markers


def _adapt(
    model: Member, stream: Stream, data: Data, cache: bool, dynamic: bool
) -> tuple[Iterator[Span], dict[str, float]]:
    """The model's losses on the stream, and the settings chosen for it."""
    if not cache and not dynamic:
        return model.scorer.stream(stream), {}
    log.info("Choosing settings for %s on the validation text", model.run.folder.path)
    valid = model.run.read_split("valid", data)
    chosen: dict[str, float] = {}
    # These are lazy: a stream that is replaced below costs nothing.
    spans = model.scorer.stream(stream)
    windows = CACHE_TUNING_TOKENS // model.scorer.window_tokens
    valid_spans: Iterable[Span] = itertools.islice(model.scorer.stream(valid), windows)
    if dynamic:
        learner = DynamicScorer(model.scorer.network, model.run.read_split("train", data))
        # A cache does part of the same job, so beside one a lower rate is best.
        steps, valid_spans = learner.tune(valid, with_cache if cache else iter)
        spans = learner.stream(stream, steps)
        chosen |= {"dynamic_rate": steps.rate, "dynamic_decay": steps.decay}
    if cache:
        mixture = tune_cache(valid_spans)
        spans = with_cache(spans, mixture)
        chosen |= {"cache_theta": mixture.theta, "cache_strength": mixture.strength}
    return spans, chosen
