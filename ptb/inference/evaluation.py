"""Perplexity of one stream: plain, adapted, or under an ensemble."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.cache import tune_cache, with_cache
from ptb.inference.dynamic import DynamicScorer
from ptb.inference.scorer import Scorer, Span
from ptb.perplexity import perplexity
from ptb.reader.corpus import find_corpus
from ptb.reader.stream import Stream
from ptb.run.saved import SavedRun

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
    adaptation: list[dict[str, float]] = field(default_factory=list)  # settings, for each model


def evaluate(
    models: Member | Iterable[Member],
    split: str = "test",
    *,
    data: PathLike | None = None,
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
    stream = first.read_split(split, data) if text is None else _read_text(first, text, as_is)
    if text is None and data is not None and find_corpus(data).is_one_file:
        log.warning("Using only the %s part of %s; --text takes a whole file", split, data)

    adapted = [_adapt(model, stream, data, cache, dynamic) for model in models]
    total = 0.0
    for spans in zip(*(spans for spans, _ in adapted), strict=True):
        log_sum = np.logaddexp.reduce([-span.losses for span in spans])
        total += float((math.log(len(spans)) - log_sum).sum())
    tokens = len(stream) - 1
    settings = [chosen for _, chosen in adapted if chosen]
    return Evaluation(
        perplexity(total, tokens), tokens, stream.count_oov(), total / tokens, settings
    )


def _reading(run: SavedRun) -> tuple[str, str]:
    return run.manifest.vocabulary_sha256, run.manifest.config.tokenizer


def _read_text(run: SavedRun, path: PathLike, as_is: bool) -> Stream:
    text = run.encoder(as_is).encode_file(Path(path).expanduser())
    if len(text) < 2:
        raise PtbError(f"{path} has no text to score")
    return Stream(text, run.vocabulary)


def _adapt(
    model: Member, stream: Stream, data: PathLike | None, cache: bool, dynamic: bool
) -> tuple[Iterator[Span], dict[str, float]]:
    """The model's losses on the stream, and the settings chosen for it."""
    if not cache and not dynamic:
        return model.scorer.stream(stream), {}
    log.info("Choosing settings for %s on the validation text", model.run.folder.path)
    valid = model.run.read_split("valid", data)
    chosen: dict[str, float] = {}
    # These are lazy: a stream that is replaced below costs nothing.
    spans, valid_spans = model.scorer.stream(stream), model.scorer.stream(valid)
    if dynamic:
        learner = DynamicScorer(model.scorer.network, model.run.read_split("train", data))
        steps = learner.tune(valid)
        spans, valid_spans = learner.stream(stream, steps), learner.stream(valid, steps)
        chosen |= {"dynamic_rate": steps.rate, "dynamic_decay": steps.decay}
    if cache:
        mixture = tune_cache(valid_spans)
        spans = with_cache(spans, mixture)
        chosen |= {"cache_theta": mixture.theta, "cache_strength": mixture.strength}
    return spans, chosen
