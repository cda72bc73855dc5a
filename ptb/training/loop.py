"""`ptb.train`, and the loop over steps."""

import math
import signal
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ptb.allocator import pooled_tensors
from ptb.config import Config, config_name, load_config, make_config
from ptb.errors import DivergedError, Interrupted, PtbError
from ptb.files import PathLike
from ptb.model.memory import check_fits
from ptb.model.weights import count_parameters
from ptb.perplexity import perplexity
from ptb.reader.corpus import find_corpus
from ptb.reader.stream import Windows
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch
from ptb.training.interrupts import deferred_signals
from ptb.training.observer import Observer, Plan
from ptb.training.recorder import Recorder, check_tensorboard
from ptb.training.replicas import Replicas
from ptb.training.sampling import WordSampler
from ptb.training.schedule import learning_rate
from ptb.training.start import Request, Start
from ptb.training.step import Trainer

MAX_PERPLEXITY = 1e60  # far above the spikes of a healthy first epoch


@dataclass(frozen=True)
class Result:
    """The perplexities are None if the run stopped early, and on workers other than the chief."""

    run: Path
    step: int
    complete: bool
    epochs: list[Epoch]
    valid_perplexity: float | None = None
    test_perplexity: float | None = None


def train(
    config: PathLike | Config,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    max_steps: int | None = None,
    init_from: PathLike | None = None,
    tensorboard: bool = False,
    observer: Observer | None = None,
    **settings: Any,
) -> Result:
    """Train a model, or resume the run in `out`.

    Args:
        config: A preset's name, a YAML file or a `Config`.
        data: A corpus folder or a text file. By default PTB, fetched if need be.
        out: The run folder. By default `runs/<config name>`.
        max_steps: Stop at this step of the whole run.
        init_from: A run whose weights and vocabulary to start from.
        tensorboard: Also write TensorBoard events.
        observer: Told of the start, each step and each epoch.
        **settings: Config keys to override.
    """
    folder = RunFolder(Path("runs", config_name(config)) if out is None else out)
    if isinstance(config, Config):
        config = make_config(config.model_dump(exclude_unset=True) | settings)
    else:
        config = load_config(config, settings)
    if max_steps is not None and max_steps < 0:
        raise PtbError(f"max_steps is {max_steps}, but should be at least 0")
    if tensorboard:
        check_tensorboard()
    check_fits(config, vocab_size=0)  # refuse what is hopeless before reading any text

    request = Request(config, find_corpus(data), folder, init_from, observer is not None)
    with pooled_tensors():
        replicas = Replicas(config.batch_size)
    with replicas.watching_workers(), folder.locked() if replicas.is_chief else nullcontext():
        loop = _Loop(request, _agree_on_start(request, replicas), replicas, tensorboard)
        return loop.run(max_steps, observer or Observer())


def _agree_on_start(request: Request, replicas: Replicas) -> Start:
    """Only the chief touches the run folder, so hosts need not share a disk."""
    if replicas.workers == 1:
        return request.start()
    start = Start.unpack(replicas.from_chief(request.start().pack() if replicas.is_chief else {}))
    request.check_same(start.manifest, "the chief has another run", "Give all the same command.")
    return start


class _Loop:
    def __init__(
        self, request: Request, start: Start, replicas: Replicas, tensorboard: bool
    ) -> None:
        self.request, self.replicas = request, replicas
        self.manifest, self.progress = start.manifest, start.progress
        self.config = config = start.manifest.config
        self.streams = request.streams(start.manifest, start.vocabulary)
        self.windows = Windows(self.streams["train"], config.batch_size, config.num_steps)
        self.sampler = WordSampler(config, self.streams["train"].word_counts())
        self.trainer = Trainer(config, start.manifest.precision, start.arrays, replicas)
        self.recorder = None
        if replicas.is_chief:
            self.recorder = Recorder(request.folder, self.trainer, tensorboard)
        self.clock = time.monotonic()

    def run(self, max_steps: int | None, observer: Observer) -> Result:
        progress, recorder = self.progress, self.recorder
        total = self.config.max_max_epoch * len(self.windows)
        last_step = total if max_steps is None else min(max_steps, total)
        observer.started(self._plan(last_step))
        stop = False
        with deferred_signals() as signals:
            while progress.step < last_step and not stop:
                stop = self._step(observer, bool(signals))
                if progress.step % len(self.windows) == 0:
                    self._finish_epoch(observer)
                elif recorder and (stop or progress.step == last_step or recorder.save_is_due()):
                    recorder.save(progress)
        if stop or signals:
            self.replicas.leave_together()
            message = f"Stopped and saved at step {progress.step:,}. The same command resumes."
            raise Interrupted(message, signals[0] if signals else signal.SIGTERM)

        complete, scores = progress.step == total, {}
        if recorder:
            recorder.draw(progress)
            if complete:
                scores = recorder.final_scores(self.manifest, self.streams).model_dump()
        self.replicas.leave_together()
        return Result(self.request.folder.path, progress.step, complete, progress.epochs, **scores)

    def _step(self, observer: Observer, wants_to_stop: bool) -> bool:
        """Take one step. Gives whether any worker wants to stop."""
        progress, config, began = self.progress, self.config, time.monotonic()
        number, window = progress.step, progress.step % len(self.windows)
        inputs, targets = self.windows[window]
        sample, targets = self.sampler.draw(targets, number)
        rate = learning_rate(config, number, len(self.windows))
        cost, norm, stop = self.trainer.step(inputs, targets, number, rate, sample, wants_to_stop)
        seen = perplexity(cost, config.num_steps) if math.isfinite(norm) else math.nan
        self._stop_if_diverged(seen)

        progress.step += 1
        progress.loss_sum += cost
        progress.step_seconds += time.monotonic() - began
        self._count_time()
        so_far = perplexity(progress.loss_sum, (window + 1) * config.num_steps)
        observer.stepped(progress.step, cost, norm, so_far)
        return stop

    def _finish_epoch(self, observer: Observer) -> None:
        progress, config = self.progress, self.config
        self.trainer.reset_state()
        valid = self._validate()
        self._stop_if_diverged(valid)
        if self.recorder:
            self._count_time()
            row_tokens = len(self.windows) * config.num_steps
            epoch = Epoch(
                epoch=progress.step // len(self.windows),
                step=progress.step,
                learning_rate=learning_rate(config, progress.step - 1, len(self.windows)),
                train_perplexity=perplexity(progress.loss_sum, row_tokens),
                valid_perplexity=valid,
                words_per_second=row_tokens * config.batch_size / max(progress.step_seconds, 1e-9),
                seconds=progress.seconds,
            )
            progress.epochs.append(epoch)
        progress.loss_sum = progress.step_seconds = progress.seconds = 0.0
        if self.recorder:
            self.recorder.save_epoch(progress)
            observer.finished_epoch(epoch)

    def _validate(self) -> float:
        """Only the chief validates, but every worker must know whether to go on."""
        valid = self.recorder.validate(self.streams["valid"]) if self.recorder else math.nan
        return float(self.replicas.from_chief({"valid": np.array(valid)})["valid"])

    def _count_time(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.progress.seconds += self.clock - before

    def _stop_if_diverged(self, value: float) -> None:
        if value < MAX_PERPLEXITY:
            return
        self.replicas.leave_together()
        raise DivergedError(
            f"training diverged at step {self.progress.step:,} (perplexity {value:.3g}); "
            f"{self.request.folder.path} keeps its last good state\n"
            "Lower learning_rate, and train into another --out."
        )

    def _plan(self, last_step: int) -> Plan:
        vocab_size = self.trainer.network.vocab_size
        return Plan(
            config=self.config,
            corpus=self.request.corpus,
            tokens={split: len(stream) for split, stream in self.streams.items()},
            vocab_size=vocab_size,
            valid_oov=self.streams["valid"].count_oov(),
            parameters=count_parameters(self.config, vocab_size),
            device=self.replicas.description,
            precision=self.manifest.precision,
            folder=self.request.folder.path,
            first_step=self.progress.step,
            last_step=last_step,
            steps_per_epoch=len(self.windows),
        )
