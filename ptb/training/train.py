"""`ptb.train`: from a request to a finished run."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptb.allocator import pooled_tensors
from ptb.config import Config, config_name, load_config, make_config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.memory import check_fits
from ptb.model.weights import count_parameters
from ptb.reader.corpus import find_corpus
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch
from ptb.training.loop import Trainer
from ptb.training.observer import Observer, Plan
from ptb.training.recorder import FolderRecorder, Recorder, check_tensorboard
from ptb.training.replicas import Replicas
from ptb.training.start import Request, agree_on_start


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
    with replicas.together(), folder.locked() if replicas.is_chief else nullcontext():
        start = agree_on_start(request, replicas)
        trainer = Trainer(start, replicas, observer or Observer())
        progress, total = (
            start.progress,
            trainer.config.max_max_epoch * trainer.batches.steps_per_epoch,
        )
        last_step = total if max_steps is None else min(max_steps, total)
        recorder = Recorder()
        if replicas.is_chief:
            recorder = FolderRecorder(start.run, trainer.step, tensorboard)
        trainer.observer.started(_plan(request, trainer, last_step))
        trainer.run(last_step, recorder)
        complete = progress.step == total
        scores = recorder.finish(progress, start.streams if complete else None)
        return Result(folder.path, progress.step, complete, progress.epochs, **scores)


def _plan(request: Request, trainer: Trainer, last_step: int) -> Plan:
    run, streams = trainer.start.run, trainer.start.streams
    return Plan(
        config=trainer.config,
        corpus=request.corpus,
        tokens={split: len(stream) for split, stream in streams.items()},
        vocab_size=len(run.vocabulary),
        valid_oov=streams["valid"].count_oov(),
        parameters=count_parameters(trainer.config, len(run.vocabulary)),
        device=trainer.replicas.description,
        precision=run.manifest.precision,
        folder=run.folder.path,
        first_step=trainer.progress.step,
        last_step=last_step,
        steps_per_epoch=trainer.batches.steps_per_epoch,
    )
