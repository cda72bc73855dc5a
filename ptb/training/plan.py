"""The settings for a text, when the user gives no config.

The rule spends a budget of seconds on a reference machine: two cores without bfloat16. It was
fitted on validation text, and `docs/own-text.md` gives its results.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ptb.config import INHERITED, NEEDS_TYING, Config, make_config
from ptb.model.cells import find_cell
from ptb.reader.reading import Splits
from ptb.reader.splits import Split

type Settings = dict[str, Any]

BASE: Settings = {
    "tokenizer": "subwords",
    "num_layers": 1,
    "cell": "coupled_lstm",
    "tied_size": 96,
    "shortcut": True,
    "state_gate": True,
    "trace_decay": 0.98,
    "unigram_bias": True,
    "neighbour_init": 0.15,
    "topic_share": 0.35,
    "optimizer": "adamw",
    "square_momentum": 0.999,
    "embedding_damping": 0.5,
    "max_grad_norm": 16,
    "warmup_steps": 30,
    "cooldown": 1,
    "lr_decay": 1,
}
SECONDS_PER_BYTE, LEAST_SECONDS, MOST_SECONDS = 60e-6, 25, 3600
LIST_SECONDS = 60  # at the least, for one that is read by characters
LEAST_ROWS = 8  # every planned batch is a multiple of it
MOST_PASSES, MOST_EPOCHS = 24, 12
# Keys that a config may have only with `optimizer: adamw`.
NEEDS_ADAMW = ("square_momentum", "embedding_damping", "weight_decay", "learning_rate")


class Machine(NamedTuple):
    """For a run that is sized to the time at hand."""

    deadline: float  # by `time.monotonic`
    precision: str
    seconds_per_token: Callable[[Config], float]


class TextSize(NamedTuple):
    tokens: int  # of the training text
    size: int  # its bytes
    valid_tokens: int
    distinct: float = 1.0  # the share of it that is no repeat
    line_tokens: float = math.inf  # in a list, the mean

    @classmethod
    def of(cls, splits: Splits, tokens: int, valid_tokens: int) -> TextSize:
        size, found = splits["train"].size, splits.held_out
        distinct = 1 - (found.repeats - found.copies) / max(size, 1)
        line_tokens = tokens / len(splits["train"].ranges) if splits.kind == "list" else math.inf
        return cls(tokens, size, valid_tokens, min(max(distinct, 1 / MOST_PASSES), 1), line_tokens)


def with_base(given: Settings) -> Config:
    """The user's settings, over those that every plan shares."""
    sgd, untied = str(given.get("optimizer")).lower() == "sgd", str(given.get("tied_size")) == "0"
    return make_config(_allowed(BASE, sgd, untied) | given, "--set")


def for_a_list(config: Config, given: frozenset[str], short_lines: bool) -> Config:
    """One line says nothing of the next, so there is no trace, and no topic."""
    settings: Settings = {"trace_decay": 0, "topic_share": 0}
    if short_lines:
        settings["tokenizer"] = "characters"
    return _choose(config, given, settings)


def vocabulary_size(config: Config, text: Split) -> int:
    """Subwords get room for the script's characters, and more for a longer text."""
    if config.tokenizer != "subwords":
        return config.vocab_size
    characters = (len(set(text.sample(200_000))) + 32) // 128 * 128
    return min(_multiple(4 * math.sqrt(text.size), 128), 16_384) + 256 + characters


def plan(
    config: Config,
    given: frozenset[str],
    text: TextSize,
    fine_tuning: bool,
    machine: Machine | None = None,
    budget: float | None = None,
) -> Config:
    """The rest of the settings, but for those given. `budget` is in the reference's seconds."""
    fixed = given | set(INHERITED) if fine_tuning else given
    if machine:
        config, passes = _for_a_machine(config, fixed, text, fine_tuning, machine)
    else:
        budget = budget or _usual_budget(config, text)
        config = _sized(config, fixed, text, fine_tuning, budget)
        passes = max(_passes(config, text, budget), 1)
    if "max_max_epoch" in given:
        passes = config.max_max_epoch * config.epoch_share
    else:
        epochs = _epochs(passes / text.distinct)
        share = config.epoch_share if "epoch_share" in given else passes / epochs
        length = {
            "max_max_epoch": max(round(passes / share), 1),
            "epoch_share": float(f"{share:.3g}"),
        }
        config = _choose(config, fixed, length)
    return _choose(config, fixed, _regularisation(config, text, passes))


def _usual_budget(config: Config, text: TextSize) -> float:
    least = LIST_SECONDS if _spells_a_list(config) else LEAST_SECONDS
    return min(max(SECONDS_PER_BYTE * text.size, least), MOST_SECONDS)


def _for_a_machine(
    config: Config, fixed: frozenset[str], text: TextSize, fine_tuning: bool, machine: Machine
) -> tuple[Config, float]:
    """The sizes and the passes that fit the time, by trials of a few steps."""
    speed = 1.7 if machine.precision == "bfloat16" else 1  # beside the reference's; a first guess
    for _ in range(3):
        budget = max(machine.deadline - time.monotonic(), 1) * speed
        sized = _sized(config, fixed, text, fine_tuning, budget)
        passes = _passes(sized, text, budget)
        pace = machine.seconds_per_token(
            _choose(sized, fixed, _regularisation(sized, text, passes))
        )
        guess, speed = speed, _reference_seconds(sized) / pace
        width = _sized(config, fixed, text, fine_tuning, budget * speed / guess).hidden_size
        if 0.85 < width / sized.hidden_size < 1.2 or machine.deadline - time.monotonic() < 30:
            break
    # Each epoch validates, and the end scores both held-out texts, in float32.
    scoring = text.valid_tokens * (_epochs(passes) + 3) * pace
    left = machine.deadline - time.monotonic() - scoring - 4  # to compile, and to save
    return sized, min(max(left, 1) / (text.tokens * pace), 4 * MOST_PASSES * text.distinct)


def _sized(
    config: Config, fixed: frozenset[str], text: TextSize, fine_tuning: bool, budget: float
) -> Config:
    config = _choose(config, fixed, _sizes(config, text, budget))
    if fine_tuning:
        rate = round(config.learning_rate / 3, 4)
        config = _choose(config, fixed, {"learning_rate": rate, "neighbour_init": 0})
    # In a shorter run, more passes gain as much as the rounds do.
    if budget > MOST_PASSES * text.distinct * text.tokens * _reference_seconds(config):
        config = _choose(config, fixed, {"mogrifier_rounds": 3})
    return config


def _passes(config: Config, text: TextSize, budget: float) -> float:
    return min(budget / (text.tokens * _reference_seconds(config)), MOST_PASSES * text.distinct)


def _choose(config: Config, fixed: frozenset[str], settings: Settings) -> Config:
    settings = _allowed(settings, config.optimizer == "sgd", not config.tied_size)
    chosen = {key: value for key, value in settings.items() if key not in fixed}
    return make_config(config.model_dump() | chosen)


def describe(config: Config) -> str:
    passes = config.max_max_epoch * config.epoch_share
    return (
        f"planned: {config.tokenizer}, {config.hidden_size} units, {passes:.3g} passes in "
        f"{config.max_max_epoch} epochs (--minutes, or --set any key of the run's config.yaml)"
    )


def _allowed(settings: Settings, sgd: bool, untied: bool) -> Settings:
    barred: set[str] = set()
    if sgd:
        barred.update(NEEDS_ADAMW)
    if untied:
        barred.update(NEEDS_TYING, ["tied_size"])
    return {key: value for key, value in settings.items() if key not in barred}


def _sizes(config: Config, text: TextSize, budget: float) -> Settings:
    """More time buys width, as far as the text can fill it, and larger windows."""
    tokens = text.tokens
    # Time beyond the usual brings no new text, so less of it goes to width, and more to passes.
    surplus = max(budget / _usual_budget(config, text), 1)
    wanted = 192 * (budget / 60) ** 0.3 / surplus**0.06
    hidden = _multiple(min(wanted, 4 * (tokens * text.distinct) ** 0.4), 32)
    if budget > 240 and tokens > 30_000:
        rows, steps = 32, 32
    elif tokens > 30_000:
        rows, steps = 16, 32
    else:  # a few lines still fill a window
        rows = LEAST_ROWS if tokens >= 2 * LEAST_ROWS else 1
        steps = min(16, tokens // rows - 1)
    sizes: Settings = {
        "hidden_size": hidden,
        "tied_size": _multiple(0.75 * hidden / surplus**0.1, 8),
        "gated_size": _multiple(hidden / 3, 16),
        "projection_rate": 0.5,
        "batch_size": rows,
        "num_steps": steps,
        "sampled_words": max(rows * steps, 512),
        "learning_rate": round(min(0.012 * (192 / hidden) ** 0.5, 0.012), 4),
        "shuffle_blocks": 0 if config.lines_are_documents else min(max(tokens // 100, 100), 2000),
    }
    if _spells_a_list(config):  # an alphabet needs a narrow embedding, and bears a higher rate
        hidden = _multiple(1.15 * hidden, 32)
        rate = round(1.7 * sizes["learning_rate"], 4)
        sizes |= {
            "hidden_size": hidden,
            "tied_size": _multiple(0.3 * hidden, 16),
            "learning_rate": rate,
        }
        if text.line_tokens <= 16 and steps == 32:  # a short line needs no long window
            sizes |= {"batch_size": 2 * rows, "num_steps": 16}
    return sizes


def _spells_a_list(config: Config) -> bool:
    return config.lines_are_documents and config.tokenizer == "characters"


def _regularisation(config: Config, text: TextSize, passes: float) -> Settings:
    """The more often the text is seen, the more is dropped, and the sooner weights forget."""
    tokens, passes = text.tokens * text.distinct, passes / text.distinct
    dropped = min(max(0.11 * math.log2(passes / 1.5), 0), 0.5)
    longer = min(max(math.log2(passes / 12), 0), 2.5)  # a long run needs more kinds of dropout
    steps_per_pass = tokens / (config.batch_size * config.num_steps)
    memory = 0.65 * steps_per_pass * math.sqrt(passes)  # in steps
    settings: Settings = {
        "input_keep_prob": round(1 - dropped, 2),
        "keep_prob": round(1 - dropped**2 * 1.2, 2),
        "projection_keep_prob": round(1 - dropped / 2, 2),
        "state_keep_prob": round(1 - 0.12 * longer, 2),
        "word_keep_prob": round(1 - 0.03 * longer, 2),
        "softmax_temperature": round(1 + 0.1 * dropped, 3),
        "weight_decay": round(min(1 / (max(config.learning_rate, 1e-6) * memory), 0.2), 3),
    }
    if _spells_a_list(config):  # each letter counts, so it is h that is dropped
        settings["keep_prob"] = round(1 - 0.5 * dropped, 2)
        settings["state_keep_prob"] = round(1 - 0.35 * dropped, 2)
        settings["input_keep_prob"] = settings["projection_keep_prob"] = round(1 - 0.1 * longer, 2)
    return settings


def _epochs(passes: float) -> int:
    """Validation needs only a few points to draw a curve."""
    return min(max(round(passes), 4), MOST_EPOCHS)


def _reference_seconds(config: Config) -> float:
    """What a token costs in training: a fixed part, and the weights that it is multiplied by."""
    hidden, width = config.hidden_size, config.embedding_size
    gates = find_cell(config.cell).gates
    first_layer = ((gates + 1) * width + gates * hidden) * hidden
    other_layers = (config.num_layers - 1) * (2 * gates + 1) * hidden**2
    gated = (2 * hidden + 3 * width) * config.gated_size
    output = (hidden + width + config.sampled_words) * width
    seconds = 16e-6 + 34e-12 * (first_layer + other_layers + gated + output)
    return seconds * (1 + 0.13 * config.mogrifier_rounds)


def _multiple(value: float, unit: int) -> int:
    return max(round(value / unit), 1) * unit
