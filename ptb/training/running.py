"""From a request to a finished run."""

from contextlib import ExitStack

from ptb.bars import is_watched
from ptb.errors import PtbError
from ptb.model.weights import count_parameters
from ptb.training.display import ProgressDisplay
from ptb.training.loop import Trainer
from ptb.training.observer import Observer, Overview, Result
from ptb.training.plan import LEAST_ROWS
from ptb.training.recorder import FolderRecorder, Recorder, check_tensorboard
from ptb.training.replicas import Replicas
from ptb.training.request import Request
from ptb.training.start import agree_on_start


def run_training(
    request: Request,
    max_steps: int | None,
    num_gpus: int | None,
    tensorboard: bool,
    observer: Observer | None,
) -> Result:
    if tensorboard:
        check_tensorboard()
    folder, batch_size = request.folder, request.config.batch_size
    if request.planned and "batch_size" not in request.given:
        batch_size = LEAST_ROWS
    replicas = Replicas(batch_size, num_gpus)
    with ExitStack() as stack:
        stack.enter_context(replicas.together())
        if replicas.is_chief:
            stack.enter_context(folder.locked())
        if observer is None:
            observer = stack.enter_context(ProgressDisplay()) if is_watched() else Observer()
        start = agree_on_start(request, replicas)
        trainer, recorder = Trainer(start, replicas, observer), Recorder()
        progress = start.progress
        total = trainer.config.max_max_epoch * trainer.batches.steps_per_epoch
        last_step = total if max_steps is None else min(max_steps, total)
        if folder.read_only and progress.step < last_step:
            raise PtbError(f"cannot write {folder.path}, and its run is not finished")
        if replicas.is_chief:
            recorder = FolderRecorder(start.run, trainer.step, tensorboard)
        observer.started(_overview(trainer, last_step))
        trainer.run(last_step, recorder)
        complete = progress.step == total
        scores = recorder.finish(progress, start.streams if complete else None)
        return Result(folder.path, progress.step, complete, progress.epochs, **scores)


def _overview(trainer: Trainer, last_step: int) -> Overview:
    run, streams = trainer.start.run, trainer.start.streams
    return Overview(
        config=trainer.config,
        corpus=trainer.start.corpus,
        tokens={split: len(stream) for split, stream in streams.items()},
        vocab_size=len(run.vocabulary),
        valid_oov=sum(streams["valid"].unknown_words().values()),
        notes=run.manifest.notes,
        parameters=count_parameters(trainer.config, len(run.vocabulary)),
        device=trainer.replicas.description,
        precision=run.manifest.precision,
        folder=run.folder.path,
        first_step=trainer.progress.step,
        last_step=last_step,
        steps_per_epoch=trainer.batches.steps_per_epoch,
    )
