"""What the chief does between steps: validate, and keep the run folder up to date."""

import importlib.util
import logging
import math
import time

import tensorflow as tf

from ptb.backends.backend import Backend
from ptb.backends.on_numpy import NumPyBackend
from ptb.backends.on_tensorflow import TensorFlowBackend
from ptb.errors import PtbError
from ptb.figures.curves import draw_curves
from ptb.files import writing_to
from ptb.inference.evaluation import Evaluation, summarise
from ptb.inference.scorer import rough_perplexity, total_loss
from ptb.inference.texts import Fitting
from ptb.model.weights import Weights, weight_shapes, weights_sha256
from ptb.reader.stream import Stream
from ptb.run.records import Epoch, Progress, Scores
from ptb.run.saved import SavedRun
from ptb.training.step import Step

SAVE_EVERY_SECONDS = 240  # leaves a minute for a slow step and the save itself
DRAW_EVERY_SECONDS = 60
MIN_ROW_TOKENS = 2000  # shorter rows would lose enough context to show in the perplexity

log = logging.getLogger(__name__)


class Recorder:
    """Workers other than the chief record nothing."""

    def validate(self, text: Stream) -> float:
        return math.nan

    def save_is_due(self) -> bool:
        return False

    def save(self, progress: Progress) -> None:
        """Save the training state."""

    def save_epoch(self, progress: Progress) -> None:
        """Save the state and the metrics, and the weights if they are the best so far."""

    def finish(self, progress: Progress, streams: dict[str, Stream] | None) -> dict[str, float]:
        """Draw the curves. Given the splits, give the best weights' figures."""
        return {}


class FolderRecorder(Recorder):
    def __init__(self, run: SavedRun, step: Step, tensorboard: bool) -> None:
        self._run, self._folder, self._step = run, run.folder, step
        # On a CPU, NumPy is as fast, and has nothing to compile.
        has_gpu = bool(tf.config.list_logical_devices("GPU"))
        self._on_gpu = TensorFlowBackend(step.network) if has_gpu else None
        self._tensorboard = tensorboard
        self._best = math.inf
        if run.folder.best_file.exists():  # read whole, so that damage shows now and not at the end
            _, best = run.folder.read_best(weight_shapes(step.config, len(run.vocabulary)))
            self._best = best or math.inf
        self._saved_at = self._drawn_at = time.monotonic()

    def validate(self, text: Stream) -> float:
        """The perplexity of a text cut into rows, for speed."""
        rows = next(rows for rows in (32, 8, 1) if rows == 1 or len(text) >= rows * MIN_ROW_TOKENS)
        return rough_perplexity(self._backend(), text, rows)

    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_EVERY_SECONDS

    def save(self, progress: Progress) -> None:
        self._folder.write_state(self._step.arrays(), progress)
        self._saved_at = time.monotonic()

    def save_epoch(self, progress: Progress) -> None:
        """The best weights go first: after a crash the epoch is redone, and finds them there."""
        epoch = progress.epochs[-1]
        if epoch.valid_perplexity < self._best:
            self._folder.write_best(self._weights(), epoch.step, epoch.valid_perplexity)
            self._best = epoch.valid_perplexity
        self.save(progress)
        self._folder.write_metrics(progress.epochs)
        if self._tensorboard:
            self._write_events(epoch)
        if time.monotonic() - self._drawn_at >= DRAW_EVERY_SECONDS:
            self._draw(progress)

    def finish(self, progress: Progress, streams: dict[str, Stream] | None) -> dict[str, float]:
        self._draw(progress)
        if streams is None:
            return {}
        manifest, weights = self._run.manifest, self._run.read_weights()
        if manifest.scores is None or manifest.scores.weights_sha256 != weights_sha256(weights):
            for name, variable in self._step.network.weights.items():  # training is over
                variable.assign(weights[name])
            valid, test = (self._evaluate(streams[split]) for split in ("valid", "test"))
            manifest.scores = Scores(
                valid_perplexity=valid.perplexity,
                test_perplexity=test.perplexity,
                valid_bits_per_byte=valid.bits_per_byte,
                test_bits_per_byte=test.bits_per_byte,
                test_oov_share=test.oov / test.tokens,
                weights_sha256=weights_sha256(weights),
            )
            if not self._folder.read_only:
                self._folder.write_manifest(manifest)
        _note_early_best(progress.epochs)
        return manifest.scores.model_dump(exclude={"weights_sha256"})

    def _evaluate(self, text: Stream) -> Evaluation:
        return summarise(total_loss(self._backend(), text), text, self._run.vocabulary, Fitting())

    def _backend(self) -> Backend:
        return self._on_gpu or NumPyBackend(self._step.config, self._weights())

    def _weights(self) -> Weights:
        arrays = self._step.arrays()
        return {name: arrays[name] for name in self._step.network.weights}

    def _draw(self, progress: Progress) -> None:
        if progress.epochs and not self._folder.read_only:
            name = self._folder.path.resolve().name
            draw_curves({name: progress.epochs}, self._folder.curves_file)
        self._drawn_at = time.monotonic()

    def _write_events(self, epoch: Epoch) -> None:
        folder = self._folder.events_folder
        if folder.is_symlink():
            raise PtbError(f"{folder} is a link, and training writes only inside its run folder")
        with writing_to(folder):
            folder.mkdir(exist_ok=True)
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default(step=epoch.step):
            for name, value in epoch.model_dump(exclude={"epoch", "step"}).items():
                tf.summary.scalar(name, value)
        writer.close()


def _note_early_best(epochs: list[Epoch]) -> None:
    best = min(epochs, key=lambda epoch: epoch.valid_perplexity)
    if epochs[-1].valid_perplexity > 1.005 * best.valid_perplexity:
        log.warning(
            "Validation was best after epoch %d of %d, and the figures are of those weights. "
            "Fewer epochs or more dropout may do better.",
            best.epoch,
            len(epochs),
        )


def check_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise PtbError("--tensorboard needs a further package: `pip install tensorboard`")
