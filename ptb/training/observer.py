"""What training reports as it goes."""

from dataclasses import dataclass
from pathlib import Path

from ptb.config import Config
from ptb.reader.corpus import Corpus
from ptb.run.records import Epoch


@dataclass(frozen=True)
class Plan:
    config: Config
    corpus: Corpus
    tokens: dict[str, int]  # of each split
    vocab_size: int
    valid_oov: int  # validation tokens outside the vocabulary
    notes: list[str]  # what was decided for the user
    parameters: int
    device: str
    precision: str
    folder: Path
    first_step: int
    last_step: int
    steps_per_epoch: int


class Observer:
    """Subclass it, and pass it to `ptb.train`."""

    def started(self, plan: Plan) -> None:
        """Before the first step."""

    def stepped(self, step: int, cost: float, gradient_norm: float, perplexity: float) -> None:
        """After each step, counted from 1. The perplexity is that of the epoch so far."""

    def finished_epoch(self, epoch: Epoch) -> None:
        """After an epoch is validated and saved."""
