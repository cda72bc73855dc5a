"""Reading ids, for a caller who holds the state or wants to see inside it."""

from collections.abc import Iterator

import numpy as np

from ptb.backends.backend import Backend
from ptb.backends.on_numpy import OPS, log_softmax
from ptb.errors import PtbError
from ptb.model.equations import Activations
from ptb.model.state import pack, state_shape, unpack, zero_state

WINDOW = 256  # steps


def read_through(backend: Backend, ids: np.ndarray) -> Iterator[Activations]:
    """One sequence, from a zero state, a window at a time."""
    state = zero_state(backend.config, 1)
    for start in range(0, len(ids), WINDOW):
        found = backend.run(ids[start : start + WINDOW, None], state)
        state = found.state
        yield found


def initial_states(backend: Backend, rows: int) -> np.ndarray:
    layers, parts, _, hidden = state_shape(backend.config, rows)
    return np.zeros((rows, layers, parts, hidden), np.float32)


def step(backend: Backend, states: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """States have rows first, `[rows, layers, parts, hidden]`, so that indexing reorders them."""
    config, rows = backend.config, ids.size
    layers, parts, _, hidden = state_shape(config, rows)
    if not rows or ids.ndim != 1 or states.shape != (rows, layers, parts, hidden):
        raise PtbError(
            f"there should be a word for each state of {(layers, parts, hidden)}, "
            f"not words of {ids.shape} for states of {states.shape}"
        )
    if ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < backend.vocab_size:
        raise PtbError(f"ids should be whole numbers from 0 to {backend.vocab_size - 1}")
    found = backend.run(ids[None], unpack(OPS, config, states.transpose(1, 2, 0, 3)))
    after = pack(OPS, config, found.state).transpose(2, 0, 1, 3)
    return log_softmax(backend.logits(found.outputs[0])), np.ascontiguousarray(after)
