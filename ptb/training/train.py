"""`ptb.train`: from a request to a finished run."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptb.bars import is_watched
from ptb.config import Config, config_name, load_config, make_config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.memory import check_fits
from ptb.model.weights import count_parameters
from ptb.reader.corpus import Data, find_corpus
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch
from ptb.training.display import ProgressDisplay
from ptb.training.loop import Trainer
from ptb.training.observer import Observer, Plan
from ptb.training.plan import LEAST_ROWS, with_base
from ptb.training.recorder import FolderRecorder, Recorder, check_tensorboard
from ptb.training.replicas import Replicas
from ptb.training.start import Request, agree_on_start

MOST_MINUTES = 100_000


@dataclass(frozen=True)
class Result:
    """The figures are None if the run stopped early, and on workers other than the chief."""

    run: Path
    step: int
    complete: bool
    epochs: list[Epoch]
    valid_perplexity: float | None = None
    test_perplexity: float | None = None
    valid_bits_per_byte: float | None = None
    test_bits_per_byte: float | None = None
    test_oov_share: float | None = None  # of the test text's tokens, those outside the vocabulary


def train(
    config: PathLike | Config | None = None,
    *,
    data: Data = None,
    out: PathLike | None = None,
    minutes: float | None = None,
    max_steps: int | None = None,
    init_from: PathLike | None = None,
    num_gpus: int | None = None,
    tensorboard: bool = False,
    observer: Observer | None = None,
    **settings: Any,
) -> Result:
    """Train a model, or resume the run in `out`.

    Args:
        config: A preset's name, a YAML file or a `Config`. Without one, PTB trains `small`,
            and any other text gets settings that suit it.
        data: Text files, or folders of them. By default PTB, fetched if need be.
        out: The run folder. By default `runs/<the config's name, or the text's>`.
        minutes: Without a config, size the run to take this long on this machine.
        max_steps: Stop at this step of the whole run.
        init_from: A run whose weights and vocabulary to start from.
        num_gpus: On one host, use at most this many GPUs.
        tensorboard: Also write TensorBoard events.
        observer: Told of the start, each step and each epoch. By default, progress is shown
            in a terminal or a notebook.
        **settings: Config keys to override.
    """
    if max_steps is not None and max_steps < 0:
        raise PtbError(f"max_steps is {max_steps}, but should be at least 0")
    if tensorboard:
        check_tensorboard()
    request = _make_request(config, data, out, minutes, init_from, settings)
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
        observer.started(_plan(request, trainer, last_step))
        trainer.run(last_step, recorder)
        complete = progress.step == total
        scores = recorder.finish(progress, start.streams if complete else None)
        return Result(folder.path, progress.step, complete, progress.epochs, **scores)


def _make_request(
    config: PathLike | Config | None,
    data: Data,
    out: PathLike | None,
    minutes: float | None,
    init_from: PathLike | None,
    settings: dict[str, Any],
) -> Request:
    if minutes is not None and (config is not None or not 0 < minutes <= MOST_MINUTES):
        raise PtbError(f"--minutes takes up to {MOST_MINUTES:,}, above 0, and no --config")
    corpus = find_corpus(data)
    if config is None and minutes is None and init_from is None and corpus.is_ptb:
        config = "small"
    if config is None:
        if corpus.is_ptb and init_from is None:  # so that its perplexity stays the standard figure
            settings = {"tokenizer": "whitespace"} | settings
        chosen, given = with_base(settings), set(settings)
        name = "ptb" if corpus.is_ptb else corpus.name
    else:
        if isinstance(config, Config):
            chosen = make_config(config.model_dump(exclude_unset=True) | settings)
        else:
            chosen = load_config(config, settings)
        given, name = chosen.model_fields_set, config_name(config)
    check_fits(chosen, vocab_size=0)  # refuse what is hopeless before reading any text
    folder = RunFolder(Path("runs", name) if out is None else out)
    return Request(chosen, frozenset(given), config is None, minutes, corpus, folder, init_from)


def _plan(request: Request, trainer: Trainer, last_step: int) -> Plan:
    run, streams = trainer.start.run, trainer.start.streams
    return Plan(
        config=trainer.config,
        corpus=request.corpus,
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
