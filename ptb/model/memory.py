"""Refusing a model that cannot fit in memory, before anything is allocated."""

import os
from pathlib import Path
from typing import Literal

import psutil

from ptb.config import Config
from ptb.errors import PtbError
from ptb.model.cells import find_cell
from ptb.model.weights import count_parameters
from ptb.runtime import POOL_LIMIT

type Work = Literal["train", "use", "explain"]
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def estimate_bytes(config: Config, vocab_size: int, work: Work) -> int:
    """Beyond TensorFlow's own: copies of the weights, and a window's logits and gates."""
    tokens = config.batch_size * config.num_steps
    gates = find_cell(config.cell).gates * config.hidden_size * config.num_layers
    words = (
        min(max(config.sampled_words, tokens), vocab_size) if config.sampled_words else vocab_size
    )
    copies, floats = {
        "use": (2, 2 * 128 * vocab_size),
        "explain": (2, tokens * (4 * vocab_size + 3 * gates)),
        "train": (7 if config.optimizer == "adamw" else 4, tokens * (2 * words + 3 * gates)),
    }[work]
    if config.trace_decay and work != "use":
        floats += 4 * config.num_steps**2
    return 4 * (copies * count_parameters(config, vocab_size) + floats)


def check_fits(config: Config, vocab_size: int, work: Work = "train") -> None:
    needed = estimate_bytes(config, vocab_size, work)
    present, owner = _memory_bytes(), "the machine has"
    # XLA may crash, and not raise an error, when TensorFlow's pool of memory runs dry.
    pool = os.environ.get(POOL_LIMIT, "")
    if work != "use" and pool.isdigit() and int(pool) * 2**20 < present:
        present, owner = int(pool) * 2**20, f"{POOL_LIMIT} allows"
    if needed > present:
        raise PtbError(
            f"out of memory: this model of {count_parameters(config, vocab_size):,} parameters "
            f"needs about {needed / 1e9:,.1f} GB, and {owner} {present / 1e9:,.1f} GB; lower "
            "hidden_size, num_layers, vocab_size, batch_size or num_steps"
        )


def _memory_bytes() -> int:
    limits = (path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.is_file())
    return min([int(psutil.virtual_memory().total), *(int(n) for n in limits if n.isdigit())])
