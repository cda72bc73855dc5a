"""Where training starts from: fresh weights, another run's, or its own saved state."""

import functools
import json
import logging
import time
from dataclasses import dataclass, replace

import numpy as np

from ptb.config import INHERITED, Config
from ptb.errors import PtbError
from ptb.model.memory import check_fits
from ptb.model.weights import initial_weights, weight_shapes, weights_sha256
from ptb.reader import legacy
from ptb.reader.batches import Batches, TrainingBatches
from ptb.reader.corpus import Corpus, walk
from ptb.reader.encoding import Tokens
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.fitting import odd_spaces_in
from ptb.reader.markers import markers_of
from ptb.reader.reading import divide, learn_vocabulary, read_corpus, tokenize
from ptb.reader.sources import Reading
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary
from ptb.run.archive import Arrays
from ptb.run.folder import RunFolder
from ptb.run.records import OLD_FORMATS_KEYS, Manifest, Progress
from ptb.run.saved import SavedRun
from ptb.training import plan
from ptb.training.precision import choose_precision
from ptb.training.replicas import Replicas
from ptb.training.request import Request, differences
from ptb.training.slots import first_arrays, running_shapes
from ptb.training.survey import survey
from ptb.training.trial import seconds_per_token

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StartingPoint:
    """A run as it stands on disk, with its text: all that the next step needs."""

    run: SavedRun
    corpus: Corpus
    streams: dict[str, Stream]
    progress: Progress
    arrays: Arrays


def agree_on_start(request: Request, replicas: Replicas) -> StartingPoint:
    """Only the chief touches the run folder, so hosts need not share a disk."""
    if not replicas.is_chief:
        return _follow(request, replicas.from_chief({}))
    start = _resume(request) if request.folder.has_trained() else _begin(request)
    if replicas.workers > 1:
        vocabulary = start.run.vocabulary
        record = {
            "manifest": start.run.manifest.model_dump(),
            "progress": start.progress.model_dump(),
            "words": vocabulary.words,
            "subword_model": vocabulary.subword_model.hex(),
        }
        encoded = np.frombuffer(json.dumps(record).encode(), np.uint8)
        replicas.from_chief(start.arrays | start.run.seen.inherited._asdict() | {"record": encoded})
    return start


def _follow(request: Request, arrays: Arrays) -> StartingPoint:
    record = json.loads(arrays.pop("record").tobytes())
    inherited = Fingerprints(*map(arrays.pop, Fingerprints._fields))
    vocabulary = Vocabulary(record["words"], bytes.fromhex(record["subword_model"]))
    run = SavedRun(request.folder, Manifest.model_validate(record["manifest"]), vocabulary)
    corpus = _same_corpus(request, run, "the chief has another run", "Give all the same command.")
    streams = _read_streams(corpus, run, inherited)
    return StartingPoint(run, corpus, streams, Progress.model_validate(record["progress"]), arrays)


def _begin(request: Request) -> StartingPoint:
    """Nothing is written until all checks pass."""
    folder, began = request.folder, time.monotonic()
    if folder.exists():
        log.warning("%s has no saved state; starting from step 0", folder.path)
    found = survey(request)
    config, splits, origin, notes = found.config, found.splits, found.origin, list(found.notes)
    if origin:
        vocabulary = origin.vocabulary
        tokenizer = legacy.tokenizer_class(config)(config, vocabulary, respell=True)
        tokens = tokenize(splits, config, tokenizer)
    else:
        vocabulary, tokens = learn_vocabulary(splits, config)

    precision = choose_precision(config)
    if request.planned:
        machine = None
        if request.minutes:
            stream = Stream(tokens["train"], vocabulary)
            pace = functools.partial(seconds_per_token, stream, precision, 60 * request.minutes)
            machine = plan.Machine(began + 60 * request.minutes, precision, pace)
        text = plan.TextSize.of(splits, len(tokens["train"]), len(tokens["valid"]))
        config = plan.plan(config, request.given, text, bool(origin), machine)
        notes.append(plan.describe(config))
    check_fits(config, len(vocabulary))
    streams = _streams(tokens, vocabulary, config)
    weights = origin.read_weights() if origin else initial_weights(config, streams["train"])

    manifest, sample = (
        Manifest.describe(config, precision, vocabulary, splits.corpus),
        splits["train"].sample(100_000),
    )
    manifest.notes, manifest.minutes, manifest.kind = notes, request.minutes, splits.kind
    manifest.longest_document = int(np.diff(splits.documents["train"].ranges).max())
    manifest.line_ends = int(streams["train"].word_counts()[vocabulary.eos])
    manifest.markers, manifest.spaces = markers_of(sample), odd_spaces_in(sample)
    manifest.fingerprints_sha256 = found.seen.sha256()
    if origin:
        manifest.origin, manifest.origin_sha256 = "run", weights_sha256(weights)
    elif manifest.line_ends < 2:
        manifest.notes.append(
            "the text is one line, so <eos> is not learnt, and `score` overcharges it"
        )

    arrays = first_arrays(config, weights)
    folder.write_manifest(manifest)
    folder.write_vocabulary(vocabulary)
    folder.write_seen(found.seen)
    folder.write_state(arrays, Progress())
    run = SavedRun(folder, manifest, vocabulary)
    return StartingPoint(run, splits.corpus, streams, Progress(), arrays)


def _resume(request: Request) -> StartingPoint:
    folder, init_from = request.folder, request.init_from
    run = SavedRun.open(folder)
    manifest = run.manifest
    if manifest.origin == "tf1":
        raise PtbError(f"{folder.path} is an import; give it to --init-from, with another --out")
    if init_from is not None and RunFolder(init_from).exists():
        source_weights = SavedRun.open(init_from).read_weights()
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
    corpus = _same_corpus(request, run, f"{folder.path} holds another run", mend)
    _note_new_files(corpus, run)

    config, words = manifest.config, len(run.vocabulary)
    check_fits(config, words)
    shapes = {**weight_shapes(config, words), **running_shapes(config, words)}
    arrays, progress = folder.read_state(shapes)
    streams = _read_streams(corpus, run, run.seen.inherited)
    steps = TrainingBatches(streams["train"], config).steps_per_epoch
    if progress.step > epochs * steps:
        least = -(-progress.step // steps)
        raise PtbError(f"max_max_epoch is {epochs}, but {folder.path} has reached epoch {least}")
    manifest.record_places(corpus)  # it may have moved
    if not folder.read_only:
        folder.write_manifest(manifest)
        folder.write_metrics(progress.epochs)
    return StartingPoint(run, corpus, streams, progress, arrays)


def _read_streams(corpus: Corpus, run: SavedRun, inherited: Fingerprints) -> dict[str, Stream]:
    config = run.manifest.config
    splits = divide(corpus, read_corpus(corpus, config), run.manifest.kind, config, inherited)
    return _streams(tokenize(splits, config, run.corpus_tokenizer()), run.vocabulary, config)


def _streams(
    tokens: dict[str, Tokens], vocabulary: Vocabulary, config: Config
) -> dict[str, Stream]:
    streams = {split: Stream(part, vocabulary) for split, part in tokens.items()}
    train = streams["train"]
    first_row = len(Batches(train, config.batch_size, config.num_steps)) * config.num_steps
    # Subwords have no unknown words. Any other model must see `<unk>` at least once.
    if config.tokenizer != "subwords" and not train.word_counts()[vocabulary.unk]:
        train.read_as_unk(legacy.unk_place(tokens["train"], config) or train.rare_place(first_row))
    return streams


def _same_corpus(request: Request, run: SavedRun, other: str, mend: str) -> Corpus:
    """The run's corpus, where the request puts it. Another config or text is refused."""
    manifest, source = run.manifest, request.source
    found = differences(manifest.config, _as_resumed(request, manifest), Config.model_fields)
    if request.minutes not in (None, manifest.minutes):
        found.append(f"--minutes is {manifest.minutes or 'unset'} there")
    given, recorded = source.reading, manifest.reading
    if Reading(given.fields or recorded.fields, given.encoding or recorded.encoding) != recorded:
        found.append("--field or --encoding differs")
    valid, test = source.valid or manifest.paths("valid"), source.test or manifest.paths("test")
    corpus = run.corpus_at(replace(source, valid=valid, test=test, reading=recorded))
    for split, sha256 in corpus.hashes.items():
        if manifest.corpus_sha256[split] != sha256:
            found.append(f"the {split} text differs")
    if found:
        raise PtbError(f"{other}: {', '.join(found)}\n{mend}")
    return corpus


def _note_new_files(corpus: Corpus, run: SavedRun) -> None:
    began = (run.folder.path / "vocab.txt").stat().st_mtime
    ours = {file for files in corpus.files.values() for file in files}
    present = (file for root in corpus.source.roots if root.is_dir() for file in walk(root))
    if new := [file for file in present if file not in ours and file.stat().st_mtime > began]:
        log.warning(
            "The run keeps to the files that it began with, and leaves out %d newer, such as %s",
            *(len(new), new[0]),
        )


def _as_resumed(request: Request, manifest: Manifest) -> Config:
    """The request's config, with what the run has decided in place of the keys not given."""
    if request.planned:
        return request.inheriting(manifest.config, Config.model_fields)
    decided = list(OLD_FORMATS_KEYS)
    if manifest.origin == "run":
        decided += INHERITED
    return request.inheriting(manifest.config, decided)
