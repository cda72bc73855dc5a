"""What training reports as it goes."""

from dataclasses import dataclass
from pathlib import Path

from ptb.config import Config
from ptb.reader.corpus import Corpus
from ptb.run.records import Epoch


@dataclass(frozen=True)
class Overview:
    """What is about to be trained, and on what."""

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


class Observer:
    """Subclass it, and pass it to `ptb.train`."""

    def started(self, overview: Overview) -> None:
        """Before the first step."""

    def stepped(self, step: int, cost: float, gradient_norm: float, perplexity: float) -> None:
        """After each step, counted from 1. The perplexity is that of the epoch so far."""

    def finished_epoch(self, epoch: Epoch) -> None:
        """After an epoch is validated and saved."""
