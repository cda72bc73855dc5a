"""Where a training command starts from: fresh weights, another run's, or its own saved state."""

import functools
import json
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ptb.config import INHERITED, Config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.model import read_weights
from ptb.model.memory import check_fits
from ptb.model.weights import initial_weights, weight_shapes, weights_sha256
from ptb.reader.batches import Batches, TrainingBatches
from ptb.reader.corpus import Corpus
from ptb.reader.markers import markers_of
from ptb.reader.splits import describe, read_passages
from ptb.reader.stream import Stream
from ptb.reader.texts import Texts, learn_vocabulary, read_texts
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import Vocabulary
from ptb.run.archive import Arrays
from ptb.run.folder import RunFolder
from ptb.run.records import FORMAT_1_SETTINGS, Manifest, Progress
from ptb.run.saved import SavedRun
from ptb.training import plan
from ptb.training.precision import choose_precision
from ptb.training.replicas import Replicas
from ptb.training.step import first_arrays, running_shapes
from ptb.training.trial import seconds_per_token

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What the user asked for. If it is `planned`, the keys that were not given are ours to set."""

    config: Config
    given: frozenset[str]
    planned: bool
    minutes: float | None
    corpus: Corpus
    folder: RunFolder
    init_from: PathLike | None


@dataclass(frozen=True)
class Start:
    run: SavedRun
    streams: dict[str, Stream]
    progress: Progress
    arrays: Arrays


def agree_on_start(request: Request, replicas: Replicas) -> Start:
    """Only the chief touches the run folder, so hosts need not share a disk."""
    if replicas.is_chief:
        start = _resume(request) if request.folder.has_trained() else _begin(request)
        if replicas.workers == 1:
            return start
        vocabulary = start.run.vocabulary
        parts = (json.dumps(start.run.manifest.model_dump()), start.progress.model_dump_json())
        record = "\n".join([*parts, vocabulary.subword_model.hex(), *vocabulary.words]).encode()
        replicas.from_chief(start.arrays | {"record": np.frombuffer(record, np.uint8)})
        return start
    arrays = replicas.from_chief({})
    manifest, progress, model, *words = arrays.pop("record").tobytes().decode().split("\n")
    vocabulary = Vocabulary(words, bytes.fromhex(model))
    run = SavedRun(request.folder, Manifest.model_validate(json.loads(manifest)), vocabulary)
    _check_same(request, run.manifest, "the chief has another run", "Give all the same command.")
    return Start(run, _read_streams(request, run), Progress.model_validate_json(progress), arrays)


def _begin(request: Request) -> Start:
    """Nothing is written until all checks pass."""
    config, corpus, folder, began = request.config, request.corpus, request.folder, time.monotonic()
    if folder.exists():
        log.warning("%s has no saved state; starting from step 0", folder.path)
    source = None if request.init_from is None else SavedRun.open(request.init_from)
    if source:
        config = _inherit(request, source.manifest.config, INHERITED)
        if differences := _differences(source.manifest.config, config, INHERITED):
            raise PtbError(
                f"{request.init_from} is another kind of model: {', '.join(differences)}\n"
                "Give its values with --set, or use the config that it was trained with."
            )
    passages = read_passages(corpus, config)
    if source:
        vocabulary = source.vocabulary
        tokenizer = Tokenizer(config, vocabulary, respell=config.tokenizer_version)
        texts = read_texts(corpus, config, tokenizer, passages=passages)
    else:
        if request.planned and "vocab_size" not in request.given:
            size = plan.vocabulary_size(config, passages["train"])
            config = config.model_copy(update={"vocab_size": size})
        vocabulary, texts = learn_vocabulary(corpus, config, passages)

    precision, notes = choose_precision(config), describe(corpus, passages, config)
    if request.planned:
        machine = None
        if request.minutes:
            text = Stream(texts["train"], vocabulary)
            pace = functools.partial(seconds_per_token, text, precision, 60 * request.minutes)
            machine = plan.Machine(began + 60 * request.minutes, precision, pace)
        config = plan.plan(config, request.given, texts, machine, fine_tuning=bool(source))
        notes.append(plan.describe(config))
    check_fits(config, len(vocabulary))
    streams = _streams(texts, vocabulary, config)
    weights = read_weights(source) if source else initial_weights(config, streams["train"])
    manifest = Manifest.describe(config, precision, vocabulary, corpus)
    manifest.notes, manifest.minutes = notes, request.minutes
    manifest.line_ends = int(streams["train"].word_counts()[vocabulary.eos])
    manifest.markers = markers_of(passages["train"].sample(100_000))
    if source:
        manifest.origin, manifest.origin_sha256 = "run", weights_sha256(weights)
    elif manifest.line_ends < 2:
        notes.append("the text is one line, so <eos> is not learnt, and `score` overcharges it")

    arrays = first_arrays(config, weights)
    folder.write_manifest(manifest)
    folder.write_vocabulary(vocabulary)
    folder.write_state(arrays, Progress())
    return Start(SavedRun(folder, manifest, vocabulary), streams, Progress(), arrays)


def _resume(request: Request) -> Start:
    folder, init_from = request.folder, request.init_from
    run = SavedRun.open(folder)
    manifest = run.manifest
    if manifest.origin == "tf1":
        raise PtbError(f"{folder.path} is an import; give it to --init-from, with another --out")
    if init_from is not None and RunFolder(init_from).exists():
        source_weights = read_weights(SavedRun.open(init_from))
        if weights_sha256(source_weights) != manifest.origin_sha256:
            raise PtbError(
                f"{folder.path} holds a run that did not start from the weights now in "
                f"{init_from}; choose another --out, or resume without --init-from"
            )
    mend = f"Choose another --out, or resume with its text and --config {folder.config_file}."
    epochs = _as_resumed(request, manifest).max_max_epoch
    if epochs != manifest.config.max_max_epoch and manifest.config.cooldown:
        mend = f"With cooldown, the rate depends on the run's length, so that is fixed. {mend}"
    elif epochs != manifest.config.max_max_epoch:
        manifest.config = manifest.config.model_copy(update={"max_max_epoch": epochs})
        manifest.scores = None
    _check_same(request, manifest, f"{folder.path} holds another run", mend)

    model = manifest.config, len(run.vocabulary)
    check_fits(*model)
    arrays, progress = folder.read_state({**weight_shapes(*model), **running_shapes(*model)})
    streams = _read_streams(request, run)
    steps = TrainingBatches(streams["train"], manifest.config).steps_per_epoch
    if progress.step > epochs * steps:
        least = -(-progress.step // steps)
        raise PtbError(f"max_max_epoch is {epochs}, but {folder.path} has reached epoch {least}")
    manifest.data = request.corpus.location  # it may have moved
    if not folder.read_only:
        folder.write_manifest(manifest)
        folder.write_metrics(progress.epochs)
    return Start(run, streams, progress, arrays)


def _read_streams(request: Request, run: SavedRun) -> dict[str, Stream]:
    texts = read_texts(request.corpus, run.manifest.config, run.corpus_tokenizer())
    return _streams(texts, run.vocabulary, run.manifest.config)


def _streams(texts: Texts, vocabulary: Vocabulary, config: Config) -> dict[str, Stream]:
    streams = {split: Stream(text, vocabulary) for split, text in texts.items()}
    windows = len(Batches(streams["train"], config.batch_size, config.num_steps))
    if config.tokenizer != "subwords":  # which have no unknown words
        first_row = windows * config.num_steps
        streams["train"].ensure_unk(first_row if config.tokenizer_version > 1 else None)
    return streams


def _check_same(request: Request, manifest: Manifest, other: str, mend: str) -> None:
    """Refuse a config or corpus that differs from a manifest's."""
    ours = _as_resumed(request, manifest)
    differences = _differences(manifest.config, ours, list(Config.model_fields))
    if request.minutes not in (None, manifest.minutes):
        differences.append(f"--minutes is {manifest.minutes or 'unset'} there")
    differences += [
        f"the {split} text differs"
        for split, sha256 in request.corpus.hashes.items()
        if manifest.corpus_sha256[split] != sha256
    ]
    if differences:
        raise PtbError(f"{other}: {', '.join(differences)}\n{mend}")


def _as_resumed(request: Request, manifest: Manifest) -> Config:
    """The request's config, with what the run has decided in place of the keys not given."""
    decided = [*FORMAT_1_SETTINGS, *INHERITED * (manifest.origin == "run")]
    return _inherit(request, manifest.config, Config.model_fields if request.planned else decided)


def _inherit(request: Request, source: Config, keys: Iterable[str]) -> Config:
    """The request's config, with the source's values for those keys that were not given."""
    unset = set(keys) - request.given
    return request.config.model_copy(update={key: getattr(source, key) for key in unset})


def _differences(theirs: Config, ours: Config, keys: list[str]) -> list[str]:
    pairs = {key: (getattr(theirs, key), getattr(ours, key)) for key in keys}
    return [f"{key} is {a} there and {b} here" for key, (a, b) in pairs.items() if a != b]
