"""The loop over steps and epochs."""

import errno
import math
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from ptb.errors import DivergedError, Interrupted, handling_stop_signals
from ptb.model.sampling import WordSampler
from ptb.perplexity import perplexity
from ptb.reader.batches import TrainingBatches
from ptb.run.records import Epoch
from ptb.training.observer import Observer
from ptb.training.recorder import Recorder
from ptb.training.replicas import Replicas
from ptb.training.schedule import learning_rate
from ptb.training.start import StartingPoint
from ptb.training.step import Figures, Window

SIGPIPE = 13
MAX_PERPLEXITY = 1e60  # far above the spikes of a healthy first epoch


class Trainer:
    def __init__(self, start: StartingPoint, replicas: Replicas, observer: Observer) -> None:
        self.start, self.replicas, self.observer = start, replicas, observer
        self.config = config = start.run.manifest.config
        self.progress = start.progress
        self.batches = TrainingBatches(start.streams["train"], config)
        self.sampler = WordSampler(config, start.streams["train"].word_counts())
        self.step = replicas.make_step(config, start.run.manifest.precision, start.arrays)
        start.arrays.clear()  # the step has its own copy
        self.clock = time.monotonic()
        self.signals: list[int] = []
        self._step_clock = self.clock

    def run(self, last_step: int, recorder: Recorder) -> None:
        progress, stop = self.progress, False
        unread: Figures | None = None  # read after the next step has begun, so a GPU never idles
        numbers = range(progress.step, last_step)
        with handling_stop_signals(self._defer), ThreadPoolExecutor(1) as thread:
            windows = thread.map(self._window, numbers, buffersize=1)  # each is made a step ahead
            for number, window in zip(numbers, windows, strict=True):
                figures = self.step(window)
                if unread:
                    self._count_step(unread)
                unread = figures
                ends_epoch = (number + 1) % self.batches.steps_per_epoch == 0
                saves = bool(self.signals) or number + 1 == last_step or recorder.save_is_due()
                # Workers read at once, so that all meet a divergence or a signal at the same step.
                if ends_epoch or saves or self.replicas.workers > 1:
                    self._count_step(figures)
                    unread, stop = None, self.replicas.any(bool(self.signals))
                if ends_epoch:
                    self._finish_epoch(recorder)
                elif saves or stop:
                    recorder.save(progress)
                if unread is None:
                    self._step_clock = time.monotonic()
                if stop:
                    break
        if stop or self.signals:
            message = f"Stopped and saved at step {progress.step:,}. The same command resumes."
            raise Interrupted(message, [*self.signals, signal.SIGTERM][0])

    def _defer(self, number: int) -> None:
        """Hold a signal back until the state is saved. A second Ctrl-C does not wait."""
        if number == signal.SIGINT and number in self.signals:
            raise KeyboardInterrupt
        self.signals.append(number)

    def _tell(self, method: Callable[..., None], *figures: object) -> None:
        try:
            method(*figures)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            self.signals.append(SIGPIPE)  # the pipe or terminal that showed progress has gone

    def _window(self, number: int) -> Window:
        inputs, targets = self.batches[number]
        sample, targets = self.sampler.draw(inputs, targets, number)
        rate = learning_rate(self.config, number, self.batches.steps_per_epoch)
        return Window.of(inputs, targets, sample, number, rate)

    def _count_step(self, figures: Figures) -> None:
        progress, config = self.progress, self.config
        cost, norm = float(figures.cost.numpy()), float(figures.gradient_norm.numpy())
        self._check(perplexity(cost, config.num_steps) if math.isfinite(norm) else math.nan)

        windows = progress.step % self.batches.steps_per_epoch + 1
        progress.step += 1
        progress.loss_sum += cost
        self._count_time()
        progress.step_seconds += self.clock - self._step_clock
        self._step_clock = self.clock
        so_far = perplexity(progress.loss_sum, windows * config.num_steps)
        self._tell(self.observer.stepped, progress.step, cost, norm, so_far)

    def _finish_epoch(self, recorder: Recorder) -> None:
        progress, config = self.progress, self.config
        self.step.state = tf.zeros_like(self.step.state)
        valid = self.replicas.chiefs_figure(recorder.validate(self.start.streams["valid"]))
        self._check(valid)
        self._count_time()
        row_tokens = self.batches.steps_per_epoch * config.num_steps
        epoch = Epoch(
            epoch=progress.step // self.batches.steps_per_epoch,
            step=progress.step,
            learning_rate=learning_rate(config, progress.step - 1, self.batches.steps_per_epoch),
            train_perplexity=perplexity(progress.loss_sum, row_tokens),
            valid_perplexity=valid,
            words_per_second=row_tokens * config.batch_size / max(progress.step_seconds, 1e-9),
            seconds=progress.seconds,
        )
        progress.epochs.append(epoch)
        progress.loss_sum = progress.step_seconds = progress.seconds = 0.0
        recorder.save_epoch(progress)
        self._tell(self.observer.finished_epoch, epoch)

    def _count_time(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.progress.seconds += self.clock - before

    def _check(self, seen: float) -> None:
        if not seen < MAX_PERPLEXITY:
            raise DivergedError(
                f"training diverged at step {self.progress.step:,} (perplexity {seen:.3g}); "
                f"{self.start.run.folder.path} keeps its last good state\n"
                "Lower learning_rate, and train into another --out."
            )
