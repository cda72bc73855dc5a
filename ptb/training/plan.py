"""The settings for a text, when the user gives no config.

The rule spends a budget of seconds on a reference machine: two cores without bfloat16. It was
fitted on validation text, and `docs/own-text.md` gives its results.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ptb.config import INHERITED, Config, make_config
from ptb.reader.splits import Passage
from ptb.reader.texts import Texts

Settings = dict[str, Any]

BASE: Settings = {
    "tokenizer": "subwords",
    "num_layers": 1,
    "tied_size": 96,
    "shortcut": True,
    "state_gate": True,
    "trace_decay": 0.98,
    "unigram_bias": True,
    "neighbour_init": 0.15,
    "optimizer": "adamw",
    "square_momentum": 0.999,
    "embedding_damping": 0.5,
    "max_grad_norm": 16,
    "warmup_steps": 30,
    "cooldown": 0.7,
    "lr_decay": 1,
}
SECONDS_PER_BYTE, LEAST_SECONDS, MOST_SECONDS = 60e-6, 25, 3600
LEAST_ROWS = 8  # every planned batch is a multiple of it
MOST_PASSES, MOST_EPOCHS = 24, 12
# Keys that a config may have only together with another.
NEEDS_ADAMW = ("square_momentum", "embedding_damping", "weight_decay", "learning_rate")
NEEDS_TYING = ("shortcut", "trace_decay", "projection_keep_prob", "tied_size")


class Machine(NamedTuple):
    """For a run that is sized to the time at hand."""

    deadline: float  # by `time.monotonic`
    precision: str
    seconds_per_token: Callable[[Config], float]


def with_base(given: Settings) -> Config:
    """The user's settings, over those that every plan shares."""
    sgd, untied = str(given.get("optimizer")).lower() == "sgd", str(given.get("tied_size")) == "0"
    return make_config(_allowed(BASE, sgd, untied) | given, "--set")


def vocabulary_size(config: Config, text: Passage) -> int:
    """Subwords get room for the script's characters, and more for a longer text."""
    if config.tokenizer != "subwords":
        return config.vocab_size
    characters = (len(set(text.sample(200_000))) + 32) // 128 * 128
    return min(_multiple(4 * math.sqrt(text.size), 128), 16_384) + 256 + characters


def plan(
    config: Config, given: frozenset[str], texts: Texts, machine: Machine | None, fine_tuning: bool
) -> Config:
    """The rest of the settings, but for those given."""
    fixed, tokens = given | set(INHERITED * fine_tuning), len(texts["train"])

    def choose(settings: Settings) -> Config:
        settings = _allowed(settings, config.optimizer == "sgd", not config.tied_size)
        chosen = {key: value for key, value in settings.items() if key not in fixed}
        return make_config(config.model_dump() | chosen)

    budget = min(max(SECONDS_PER_BYTE * texts["train"].size, LEAST_SECONDS), MOST_SECONDS)
    if machine:
        speed = 1.7 if machine.precision == "bfloat16" else 1
        budget = max(machine.deadline - time.monotonic(), 1) * speed
    config = choose(_sizes(tokens, budget))
    if fine_tuning:
        config = choose({"learning_rate": round(config.learning_rate / 3, 4), "neighbour_init": 0})
    if budget > MOST_PASSES * tokens * _reference_seconds(config):
        config = choose({"mogrifier_rounds": 3})  # in a shorter run, more passes gain as much
    passes = min(budget / (tokens * _reference_seconds(config)), MOST_PASSES)
    if machine:
        pace = machine.seconds_per_token(choose(_regularisation(config, tokens, passes)))
        # Each epoch validates, and the end scores both held-out texts, in float32 and in one row.
        scoring = len(texts["valid"]) * (0.5 * _epochs(passes) + 3) * pace * speed
        left = machine.deadline - time.monotonic() - scoring - 4  # to compile, and to save
        passes = min(max(left, 1) / (tokens * pace), 4 * MOST_PASSES)
    else:
        passes = max(passes, 1)
    if "max_max_epoch" in given:
        passes = config.max_max_epoch * config.epoch_share
    else:
        share = config.epoch_share if "epoch_share" in given else passes / _epochs(passes)
        epochs = max(round(passes / share), 1)
        config = choose({"max_max_epoch": epochs, "epoch_share": float(f"{share:.3g}")})
    return choose(_regularisation(config, tokens, passes))


def describe(config: Config) -> str:
    passes = config.max_max_epoch * config.epoch_share
    return (
        f"planned: {config.tokenizer}, {config.hidden_size} units, {passes:.3g} passes in "
        f"{config.max_max_epoch} epochs (--minutes, or --set any key of the run's config.yaml)"
    )


def _allowed(settings: Settings, sgd: bool, untied: bool) -> Settings:
    barred = NEEDS_ADAMW * sgd + NEEDS_TYING * untied
    return {key: value for key, value in settings.items() if key not in barred}


def _sizes(tokens: int, budget: float) -> Settings:
    """More time buys width, as far as the text can fill it, and larger windows."""
    hidden = _multiple(min(192 * (budget / 60) ** 0.3, 4 * tokens**0.4), 32)
    rows, steps = (32, 32) if budget > 240 else (16, 32) if tokens > 30_000 else (LEAST_ROWS, 16)
    return {
        "hidden_size": hidden,
        "tied_size": hidden // 2,
        "batch_size": rows,
        "num_steps": steps,
        "sampled_words": max(rows * steps, 512),
        "learning_rate": round(min(0.012 * (192 / hidden) ** 0.5, 0.012), 4),
        "shuffle_blocks": min(max(tokens // 100, 100), 2000),
    }


def _regularisation(config: Config, tokens: int, passes: float) -> Settings:
    """The more often the text is seen, the more is dropped, and the sooner weights forget."""
    dropped = min(max(0.11 * math.log2(passes / 1.5), 0), 0.5)
    longer = min(max(math.log2(passes / 12), 0), 2.5)  # a long run needs more kinds of dropout
    steps_per_pass = tokens / (config.batch_size * config.num_steps)
    memory = 0.65 * steps_per_pass * math.sqrt(passes)  # in steps
    return {
        "input_keep_prob": round(1 - dropped, 2),
        "keep_prob": round(1 - dropped**2 * 1.2, 2),
        "projection_keep_prob": round(1 - dropped / 2, 2),
        "state_keep_prob": round(1 - 0.12 * longer, 2),
        "word_keep_prob": round(1 - 0.03 * longer, 2),
        "softmax_temperature": round(1 + 0.015 * longer, 3),
        "weight_decay": round(min(1 / (max(config.learning_rate, 1e-6) * memory), 0.2), 3),
    }


def _epochs(passes: float) -> int:
    """Validation needs only a few points to draw a curve."""
    return min(max(round(passes), 4), MOST_EPOCHS)


def _reference_seconds(config: Config) -> float:
    """What a token costs in training: a fixed part, and the weights that it is multiplied by."""
    hidden, width = config.hidden_size, config.embedding_size
    layers = (5 * width + 4 * hidden) * hidden + (config.num_layers - 1) * 9 * hidden**2
    seconds = 20e-6 + 40e-12 * (layers + (hidden + width + config.sampled_words) * width)
    return seconds * (1 + 0.13 * config.mogrifier_rounds)


def _multiple(value: float, unit: int) -> int:
    return max(round(value / unit), 1) * unit
