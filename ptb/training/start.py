"""Where a training command starts from: fresh weights, another run's, or its own saved state."""

import dataclasses
import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.memory import check_fits
from ptb.model.weights import Weights, initial_weights
from ptb.reader.corpus import Corpus
from ptb.reader.encoding import Encoder, Text
from ptb.reader.stream import Stream, Windows
from ptb.reader.tokenizer import Tokenizer, better_tokenizer
from ptb.reader.vocabulary import Vocabulary
from ptb.run.archive import Arrays
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest, Progress
from ptb.run.saved import SavedRun
from ptb.training.precision import choose_precision
from ptb.training.schedule import can_extend
from ptb.training.step import state_shapes

# What `--init-from` takes from the other run
INHERITED = ("num_layers", "hidden_size", "tied_size", "shortcut", "state_gate", "tokenizer")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    manifest: Manifest
    vocabulary: Vocabulary
    progress: Progress
    arrays: Arrays

    def pack(self) -> Arrays:
        """As arrays alone, for the chief to send."""
        parts = (self.manifest.model_dump_json(), self.progress.model_dump_json())
        record = "\n".join([*parts, *self.vocabulary.words])
        return self.arrays | {"record": np.frombuffer(record.encode(), np.uint8)}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        manifest, progress, *words = arrays.pop("record").tobytes().decode().split("\n")
        return cls(
            Manifest.model_validate_json(manifest),
            Vocabulary(words),
            Progress.model_validate_json(progress),
            arrays,
        )


@dataclass
class Request:
    """What the user asked for."""

    config: Config
    corpus: Corpus
    folder: RunFolder
    init_from: PathLike | None
    show_progress: bool
    _streams: dict[str, Stream] = dataclasses.field(default_factory=dict)

    def start(self) -> Start:
        """Resume the folder's run or begin one. Nothing is written until all checks pass."""
        if self.folder.has_trained():
            return self._resume()
        if self.folder.exists():
            log.warning("%s has no saved state; starting from step 0", self.folder.path)
        return self._begin()

    def streams(self, manifest: Manifest, vocabulary: Vocabulary) -> dict[str, Stream]:
        if not self._streams:
            # New text for another run's model is respelt, as all text given to that model is.
            fitted = manifest.origin == "run"
            texts = self._read(manifest.config, vocabulary) if fitted else self._plain_texts
            self._streams = {split: Stream(text, vocabulary) for split, text in texts.items()}
            self._streams["train"].ensure_unk()
        return self._streams

    def check_same(self, manifest: Manifest, other: str, mend: str) -> None:
        """Refuse a config or corpus that differs from a manifest's."""
        theirs = manifest.config
        ours = _inherit(self.config, theirs) if manifest.origin == "run" else self.config
        differences = _differences(theirs, ours, tuple(Config.model_fields))
        differences += [
            f"the {split} text differs"
            for split, sha256 in self.corpus.hashes.items()
            if manifest.corpus_sha256[split] != sha256
        ]
        if differences:
            raise PtbError(f"{other}: {', '.join(differences)}\n{mend}")

    def _read(self, config: Config, fit_to: Vocabulary | None) -> dict[str, Text]:
        tokenizer = Tokenizer(config.tokenizer, fit_to)
        return self.corpus.read(Encoder(tokenizer, config.keep_blank_lines, self.show_progress))

    @cached_property
    def _plain_texts(self) -> dict[str, Text]:
        return self._read(self.config, None)

    def _begin(self) -> Start:
        config, weights = self.config, None
        if self.init_from is None:
            vocabulary = self._new_vocabulary()
        else:
            source = SavedRun.open(self.init_from)
            config = _inherit(config, source.manifest.config)
            if differences := _differences(source.manifest.config, config, INHERITED):
                raise PtbError(
                    f"{self.init_from} is another kind of model: {', '.join(differences)}\n"
                    "Give its values with --set, or use the config that it was trained with."
                )
            vocabulary, weights = source.vocabulary, source.read_weights()
        check_fits(config, len(vocabulary))
        manifest = Manifest.describe(config, choose_precision(config), vocabulary, self.corpus)
        if weights:
            manifest.origin, manifest.origin_sha256 = "run", _sha256(weights)

        train = self.streams(manifest, vocabulary)["train"]
        Windows(train, config.batch_size, config.num_steps)  # refuses a text that is too short
        shapes = state_shapes(config, len(vocabulary))
        arrays = weights or initial_weights(config, train.word_counts())
        arrays |= {
            name: np.zeros(shapes[name], np.float32) for name in shapes if name not in arrays
        }
        self.folder.write_manifest(manifest)
        self.folder.write_vocabulary(vocabulary)
        self.folder.write_state(arrays, Progress())
        return Start(manifest, vocabulary, Progress(), arrays)

    def _new_vocabulary(self) -> Vocabulary:
        text = self._plain_texts["train"]
        sample = [text.types[code] for code in text.codes[:20_000].tolist()]
        if advice := better_tokenizer(self.config.tokenizer, sample):
            log.warning("It looks as if %s", advice)
        return Vocabulary.from_counts(text.types, text.type_counts(), self.config.vocab_size)

    def _resume(self) -> Start:
        run = SavedRun.open(self.folder.path)
        manifest, path = run.manifest, self.folder.path
        if manifest.origin == "tf1":
            raise PtbError(f"{path} is an import; train with --init-from {path} and another --out")
        if self.init_from is not None and RunFolder(self.init_from).exists():
            source = SavedRun.open(self.init_from)
            if _sha256(source.read_weights()) != manifest.origin_sha256:
                raise PtbError(
                    f"{path} holds a run that did not start from the weights now in "
                    f"{self.init_from}; choose another --out, or resume without --init-from"
                )
        epochs, own_config = self.config.max_max_epoch, self.folder.config_file
        mend = f"Choose another --out, or resume with its text and --config {own_config}."
        if epochs > manifest.config.max_max_epoch and not can_extend(manifest.config):
            mend = f"With cooldown, the rate depends on the run's length, so it cannot grow. {mend}"
        elif epochs > manifest.config.max_max_epoch:
            manifest.config = manifest.config.model_copy(update={"max_max_epoch": epochs})
            manifest.scores = None
        self.check_same(manifest, f"{path} holds another run", mend)

        model = manifest.config, len(run.vocabulary)
        check_fits(*model)
        arrays, progress = self.folder.read_state(state_shapes(*model))
        manifest.data = self.corpus.location  # it may have moved
        self.folder.write_manifest(manifest)
        self.folder.write_metrics(progress.epochs)
        return Start(manifest, run.vocabulary, progress, arrays)


def _inherit(config: Config, source: Config) -> Config:
    unset = set(INHERITED) - config.model_fields_set
    return config.model_copy(update={key: getattr(source, key) for key in unset})


def _differences(theirs: Config, ours: Config, keys: tuple[str, ...]) -> list[str]:
    pairs = {key: (getattr(theirs, key), getattr(ours, key)) for key in keys}
    return [f"{key} is {a} there and {b} here" for key, (a, b) in pairs.items() if a != b]


def _sha256(weights: Weights) -> str:
    digest = hashlib.sha256()
    for array in weights.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
