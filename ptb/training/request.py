"""What the user asked of `ptb.train`."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptb.config import Config, config_name, load_config, make_config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.memory import check_fits
from ptb.reader.corpus import Source, holds_ptb
from ptb.run.folder import RunFolder
from ptb.training.plan import with_base

MOST_MINUTES = 100_000


@dataclass(frozen=True)
class Request:
    """If it is `planned`, the keys that were not given are ours to set."""

    config: Config
    given: frozenset[str]
    planned: bool
    minutes: float | None
    source: Source
    folder: RunFolder
    init_from: PathLike | None

    def inheriting(self, other: Config, keys: Iterable[str]) -> Config:
        """The config, with another's values for those keys that were not given."""
        unset = set(keys) - self.given
        return self.config.model_copy(update={key: getattr(other, key) for key in unset})


def make_request(
    config: PathLike | Config | None,
    settings: dict[str, Any],
    find_source: Callable[[], Source],
    *,
    out: PathLike | None,
    minutes: float | None,
    init_from: PathLike | None,
) -> Request:
    """Finding the source may fetch PTB, so a given config's mistakes are told before that."""
    if minutes is not None and (config is not None or not 0 < minutes <= MOST_MINUTES):
        raise PtbError(f"--minutes takes up to {MOST_MINUTES:,}, above 0, and no --config")
    find_source = functools.cache(find_source)
    is_ptb = config is None and holds_ptb(find_source())
    if is_ptb and minutes is None and init_from is None:
        config = "small"
    if config is None:
        if is_ptb and init_from is None:  # so that its perplexity stays the standard figure
            settings = {"tokenizer": "whitespace"} | settings
        chosen, given = with_base(settings), set(settings)
        name = "ptb" if is_ptb else find_source().name
    else:
        if isinstance(config, Config):
            chosen = make_config(config.model_dump(exclude_unset=True) | settings)
        else:
            chosen = load_config(config, settings)
        given, name = chosen.model_fields_set, config_name(config)
    check_fits(chosen, vocab_size=0)  # refuse what is hopeless before reading any text
    folder = RunFolder(Path("runs", name) if out is None else out)
    planned = config is None
    return Request(chosen, frozenset(given), planned, minutes, find_source(), folder, init_from)


def differences(theirs: Config, ours: Config, keys: Iterable[str]) -> list[str]:
    pairs = {key: (getattr(theirs, key), getattr(ours, key)) for key in keys}
    return [f"{key} is {a} there and {b} here" for key, (a, b) in pairs.items() if a != b]
