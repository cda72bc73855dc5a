"""Timing a model's steps on this machine, for `--minutes`."""

import time

from ptb.config import Config
from ptb.model.memory import check_fits
from ptb.model.sampling import WordSampler
from ptb.model.weights import initial_weights
from ptb.reader.batches import TrainingBatches
from ptb.reader.stream import Stream
from ptb.training.slots import first_arrays
from ptb.training.step import Step, Window


def seconds_per_token(text: Stream, precision: str, run_seconds: float, config: Config) -> float:
    """From a short trial, on weights that are then thrown away."""
    check_fits(config, len(text.word_counts()))
    weights = initial_weights(config.model_copy(update={"neighbour_init": 0}), text)
    step = Step(config, precision, first_arrays(config, weights))
    batches, sampler = TrainingBatches(text, config), WordSampler(config, text.word_counts())
    ends: list[float] = []
    while len(ends) < 5 or ends[-1] - ends[1] < min(max(run_seconds / 50, 1.5), 20):
        inputs, targets = batches[len(ends)]
        sample, targets = sampler.draw(inputs, targets, len(ends))
        step(Window.of(inputs, targets, sample, len(ends), 0.0)).cost.numpy()
        ends.append(time.monotonic())
    return (ends[-1] - ends[1]) / (len(ends) - 2) / (config.batch_size * config.num_steps)
