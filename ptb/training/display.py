"""Training's progress on standard error: a bar for a person, a few plain lines for a log."""

import sys
import time
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from ptb.bars import is_watched
from ptb.run.records import Epoch
from ptb.training.observer import Observer, Overview

BAR_SECONDS = 0.25
LOG_SECONDS = 60


class ProgressDisplay(Observer):
    def __init__(self) -> None:
        self.so_far = ""  # the latest training perplexity, in words
        self._bar: tqdm[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def started(self, overview: Overview) -> None:
        self._overview = overview
        config, corpus = overview.config, overview.corpus
        tokens = " / ".join(f"{overview.tokens[split]:,}" for split in ("train", "valid", "test"))
        here = Path.cwd()
        places = [path.relative_to(here) if here in path.parents else path for path in corpus.paths]
        place = f"{places[0]} and {len(places) - 1:,} more" if places[1:] else places[0]
        kind = "words" if config.tokenizer == "whitespace" else config.tokenizer
        _say(f"Data    {place}: {tokens} tokens, {overview.vocab_size:,} {kind}")
        self._unit = "words/s" if kind == "words" else "tokens/s"
        shape = f"{config.num_layers} x {config.hidden_size}"
        for note in overview.notes:
            _say(f"        {note}")
        if overview.valid_oov:
            share = overview.valid_oov / overview.tokens["valid"]
            _say(f"        {share:.1%} of valid tokens are outside the vocabulary, read as <unk>")
        _say(f"Model   {shape}, {overview.parameters:,} parameters")
        _say(f"Device  {overview.device}, {overview.precision}")
        resumed = f", from step {overview.first_step:,}" if overview.first_step else ""
        _say(f"Run     {overview.folder}{resumed}")
        if is_watched() and overview.first_step < overview.last_step:
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(
                total=overview.last_step, bar_format=layout, leave=False, mininterval=0
            )
            self._bar.update(overview.first_step)

    def stepped(self, step: int, cost: float, gradient_norm: float, perplexity: float) -> None:
        overview, now = self._overview, time.monotonic()
        self.so_far = f", train perplexity {_figure(perplexity)}"
        if step == overview.first_step + 1:  # that step compiled, so speed is counted from here
            self._began = self._shown = now
        elif now - self._shown >= (LOG_SECONDS if self._bar is None else BAR_SECONDS):
            self._shown = now
            steps_per_second = (step - overview.first_step - 1) / (now - self._began)
            words = steps_per_second * overview.config.batch_size * overview.config.num_steps
            left = tqdm.format_interval((overview.last_step - step) / steps_per_second)
            epoch = f"{(step - 1) // overview.steps_per_epoch + 1}/{overview.config.max_max_epoch}"
            status = f"epoch {epoch}, perplexity {_figure(perplexity)}, {words:,.0f} {self._unit}"
            if self._bar is None:
                _say(f"  step {step:,}: {status}, {left} left")
            else:
                self._bar.set_description_str(f"{status}, {left} left", refresh=False)
                self._bar.update(step - self._bar.n)

    def finished_epoch(self, epoch: Epoch) -> None:
        _say(
            f"Epoch {epoch.epoch:>2}  rate {epoch.learning_rate:<8.3g}  "
            f"train {_figure(epoch.train_perplexity):>7}  "
            f"valid {_figure(epoch.valid_perplexity):>7}  "
            f"{epoch.words_per_second:,.0f} {self._unit}  {epoch.seconds:,.0f} s"
        )
        self._shown = time.monotonic()
        if epoch.step == self._overview.last_step:
            self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _figure(perplexity: float) -> str:
    return f"{perplexity:.2f}" if perplexity < 1e6 else f"{perplexity:.2g}"


def _say(line: str) -> None:
    tqdm.write(line, file=sys.stderr)
