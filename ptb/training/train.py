"""`ptb.train`."""

import functools
from collections.abc import Sequence
from typing import Any

from ptb.config import Config
from ptb.errors import require
from ptb.files import PathLike
from ptb.reader.corpus import Data, Source
from ptb.reader.sources import Reading
from ptb.run.folder import RunFolder
from ptb.training import dry_run as dry
from ptb.training.observer import Observer
from ptb.training.request import make_request


def train(
    config: PathLike | Config | None = None,
    *,
    data: Data = None,
    valid: Data = None,
    test: Data = None,
    field: str | Sequence[str] | None = None,
    encoding: str | None = None,
    out: PathLike | None = None,
    minutes: float | None = None,
    max_steps: int | None = None,
    init_from: PathLike | None = None,
    num_gpus: int | None = None,
    tensorboard: bool = False,
    dry_run: bool = False,
    observer: Observer | None = None,
    **settings: Any,
) -> Any:
    """Train a model, or resume the run in `out`. Gives a `Result`, or else a `DryRun`.

    Args:
        config: A preset's name, a YAML file or a `Config`. Without one, PTB trains `small`,
            and any other text gets settings that suit it.
        data: Text files, tables, or folders of them. By default PTB, fetched if need be.
        valid: The validation text. By default, the names of files give it, or it is held out.
        test: The test text, likewise.
        field: The field of a table that holds the text, or several to join by line ends.
        encoding: Of the files. By default UTF-8.
        out: The run folder. By default `runs/<the config's name, or the text's>`.
        minutes: Without a config, size the run to take this long on this machine.
        max_steps: Stop at this step of the whole run.
        init_from: A run whose weights and vocabulary to start from.
        num_gpus: On one host, use at most this many GPUs.
        tensorboard: Also write TensorBoard events.
        dry_run: Only read the text, and give a report of that and of the plan.
        observer: Told of the start, each step and each epoch. By default, progress is shown
            in a terminal or a notebook.
        **settings: Config keys to override.
    """
    require("max_steps", max_steps, max_steps is None or max_steps >= 0, "at least 0")
    reading = Reading.of(field, encoding)
    if data is None and config is None and out is not None and RunFolder(out).has_trained():
        data = RunFolder(out).read_manifest().data  # the run knows its own text
    find_source = functools.partial(Source.of, data, valid, test, reading)
    request = make_request(
        config, settings, find_source, out=out, minutes=minutes, init_from=init_from
    )
    if dry_run:
        return dry.dry_run(request)

    from ptb.training.running import run_training  # this imports TensorFlow

    return run_training(request, max_steps, num_gpus, tensorboard, observer)
