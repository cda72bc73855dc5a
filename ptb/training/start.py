"""Where a training command starts from: fresh weights, another run's, or its own saved state."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np

from ptb.config import INHERITED, Config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.model import read_weights
from ptb.model.memory import check_fits
from ptb.model.weights import Weights, initial_weights, weight_shapes
from ptb.reader.batches import Batches
from ptb.reader.corpus import Corpus, learn_vocabulary
from ptb.reader.stream import Stream, training_streams
from ptb.reader.vocabulary import Vocabulary
from ptb.run.archive import Arrays
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest, Progress
from ptb.run.saved import SavedRun
from ptb.training.precision import choose_precision
from ptb.training.replicas import Replicas
from ptb.training.step import running_shapes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    config: Config
    corpus: Corpus
    folder: RunFolder
    init_from: PathLike | None
    show_progress: bool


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
        parts = (start.run.manifest.model_dump_json(), start.progress.model_dump_json())
        record = "\n".join([*parts, *start.run.vocabulary.words]).encode()
        replicas.from_chief(start.arrays | {"record": np.frombuffer(record, np.uint8)})
        return start
    arrays = replicas.from_chief({})
    manifest, progress, *words = arrays.pop("record").tobytes().decode().split("\n")
    run = SavedRun(request.folder, Manifest.model_validate_json(manifest), Vocabulary(words))
    _check_same(request, run.manifest, "the chief has another run", "Give all the same command.")
    return Start(run, _streams(request, run), Progress.model_validate_json(progress), arrays)


def _begin(request: Request) -> Start:
    """Nothing is written until all checks pass."""
    config, corpus, folder = request.config, request.corpus, request.folder
    if folder.exists():
        log.warning("%s has no saved state; starting from step 0", folder.path)
    if request.init_from is None:
        vocabulary, texts = learn_vocabulary(corpus, config, request.show_progress)
    else:
        source = SavedRun.open(request.init_from)
        config, vocabulary = _inherit(config, source.manifest.config), source.vocabulary
        if differences := _differences(source.manifest.config, config, INHERITED):
            raise PtbError(
                f"{request.init_from} is another kind of model: {', '.join(differences)}\n"
                "Give its values with --set, or use the config that it was trained with."
            )
    check_fits(config, len(vocabulary))
    manifest = Manifest.describe(config, choose_precision(config), vocabulary, corpus)
    run = SavedRun(folder, manifest, vocabulary)
    if request.init_from is None:
        streams = training_streams(texts, vocabulary)
        weights = initial_weights(config, streams["train"])
    else:
        weights = read_weights(source)
        manifest.origin, manifest.origin_sha256 = "run", _sha256(weights)
        streams = _streams(request, run)
    Batches(streams["train"], config.batch_size, config.num_steps)  # refuses too short a text

    running = running_shapes(config, len(vocabulary))
    arrays = weights | {name: np.zeros(shape, np.float32) for name, shape in running.items()}
    folder.write_manifest(manifest)
    folder.write_vocabulary(vocabulary)
    folder.write_state(arrays, Progress())
    return Start(run, streams, Progress(), arrays)


def _resume(request: Request) -> Start:
    folder, init_from = request.folder, request.init_from
    run = SavedRun.open(folder.path)
    manifest, path = run.manifest, folder.path
    if manifest.origin == "tf1":
        raise PtbError(f"{path} is an import; train with --init-from {path} and another --out")
    if init_from is not None and RunFolder(init_from).exists():  # noqa: SIM102
        if _sha256(read_weights(SavedRun.open(init_from))) != manifest.origin_sha256:
            raise PtbError(
                f"{path} holds a run that did not start from the weights now in {init_from}; "
                "choose another --out, or resume without --init-from"
            )
    epochs = request.config.max_max_epoch
    mend = f"Choose another --out, or resume with its text and --config {folder.config_file}."
    if epochs > manifest.config.max_max_epoch and manifest.config.cooldown:
        mend = f"With cooldown, the rate depends on the run's length, so it cannot grow. {mend}"
    elif epochs > manifest.config.max_max_epoch:
        manifest.config = manifest.config.model_copy(update={"max_max_epoch": epochs})
        manifest.scores = None
    _check_same(request, manifest, f"{path} holds another run", mend)

    model = manifest.config, len(run.vocabulary)
    check_fits(*model)
    arrays, progress = folder.read_state({**weight_shapes(*model), **running_shapes(*model)})
    manifest.data = request.corpus.location  # it may have moved
    folder.write_manifest(manifest)
    folder.write_metrics(progress.epochs)
    return Start(run, _streams(request, run), progress, arrays)


def _streams(request: Request, run: SavedRun) -> dict[str, Stream]:
    encoder = run.corpus_encoder(request.show_progress)
    return training_streams(request.corpus.read(encoder), run.vocabulary)


def _check_same(request: Request, manifest: Manifest, other: str, mend: str) -> None:
    """Refuse a config or corpus that differs from a manifest's."""
    theirs = manifest.config
    ours = _inherit(request.config, theirs) if manifest.origin == "run" else request.config
    differences = _differences(theirs, ours, list(Config.model_fields))
    differences += [
        f"the {split} text differs"
        for split, sha256 in request.corpus.hashes.items()
        if manifest.corpus_sha256[split] != sha256
    ]
    if differences:
        raise PtbError(f"{other}: {', '.join(differences)}\n{mend}")


def _inherit(config: Config, source: Config) -> Config:
    unset = set(INHERITED) - config.model_fields_set
    return config.model_copy(update={key: getattr(source, key) for key in unset})


def _differences(theirs: Config, ours: Config, keys: list[str]) -> list[str]:
    pairs = {key: (getattr(theirs, key), getattr(ours, key)) for key in keys}
    return [f"{key} is {a} there and {b} here" for key, (a, b) in pairs.items() if a != b]


def _sha256(weights: Weights) -> str:
    digest = hashlib.sha256()
    for array in weights.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
