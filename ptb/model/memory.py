"""Refusing a model that cannot fit in memory, before anything is allocated."""

from pathlib import Path

import psutil

from ptb.config import Config
from ptb.errors import PtbError
from ptb.model.cells import CELLS
from ptb.model.weights import count_parameters

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_fits(config: Config, vocab_size: int, training: bool = True) -> None:
    parameters = count_parameters(config, vocab_size)
    floats = 2 * parameters  # the weights, and a copy on its way to or from disk
    if training:
        floats += parameters * (5 if config.optimizer == "adamw" else 1)
        per_token = (
            2 * vocab_size + 3 * CELLS[config.cell].gates * config.hidden_size * config.num_layers
        )
        floats += config.batch_size * config.num_steps * per_token
    needed, present = 4 * floats, _memory_bytes()
    if needed > present:
        raise PtbError(
            f"this model of {parameters:,} parameters needs about {needed / 1e9:,.0f} GB, and the "
            f"machine has {present / 1e9:,.0f} GB; lower hidden_size, num_layers, vocab_size, "
            "batch_size or num_steps"
        )


def _memory_bytes() -> int:
    total = int(psutil.virtual_memory().total)
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.is_file() else ""
    return min(total, int(limit)) if limit.isdigit() else total
