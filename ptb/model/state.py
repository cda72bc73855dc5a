"""What a model carries from one window to the next, and that as the one array that users hold."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptb.config import Config
from ptb.model.cells import find_cell
from ptb.model.ops import Array, CellState, Ops


class State(NamedTuple):
    layers: list[CellState]
    trace: Array | None  # [batch, tied_size]

    def arrays(self) -> list[Array]:
        arrays = [part for layer in self.layers for part in layer]
        if self.trace is not None:
            arrays.append(self.trace)
        return arrays

    def take(self, rows: np.ndarray | slice) -> State:
        return map_states(lambda part: part[rows], self)


def map_states(function: Callable[..., Array], *states: State) -> State:
    """The state whose every part is a function of the given states' same part."""
    layers = [
        type(same_layer[0])(*map(function, *same_layer, strict=True))
        for same_layer in zip(*(state.layers for state in states), strict=True)
    ]
    if states[0].trace is None:
        return State(layers, None)
    return State(layers, function(*(state.trace for state in states)))


def zero_state(config: Config, batch_size: int) -> State:
    cell, zeros = find_cell(config.cell), np.zeros((batch_size, config.hidden_size), np.float32)
    layers = [cell.state(*[zeros] * cell.parts)] * config.num_layers
    trace = np.zeros((batch_size, config.tied_size), np.float32) if config.trace_decay else None
    return State(layers, trace)


def state_shape(config: Config, batch_size: Any) -> tuple[Any, ...]:
    """`[layers, parts, batch, hidden]`. A trace, padded with zeros, takes further layers."""
    parts, layers = find_cell(config.cell).parts, config.num_layers
    if config.trace_decay:
        layers += math.ceil(config.tied_size / (parts * config.hidden_size))
    return layers, parts, batch_size, config.hidden_size


def unpack(ops: Ops, config: Config, array: Array) -> State:
    """From an array of `state_shape`."""
    cell, depth = find_cell(config.cell), state_shape(config, None)[0]
    layers = [cell.state(*(array[n, part] for part in range(cell.parts))) for n in range(depth)]
    if not config.trace_decay:
        return State(layers, None)
    padded = ops.concat([part for layer in layers[config.num_layers :] for part in layer])
    return State(layers[: config.num_layers], padded[:, : config.tied_size])


def pack(ops: Ops, config: Config, state: State) -> Array:
    """To an array of `state_shape`."""
    depth, parts, _, hidden = state_shape(config, None)
    slots = [part for layer in state.layers for part in layer]
    if state.trace is not None:
        spare = depth * parts - len(slots)
        padded = ops.concat([state.trace, *[ops.zeros_like(slots[0])] * spare])
        slots += ops.split(padded[:, : spare * hidden], spare)
    return ops.stack([ops.stack(slots[n : n + parts]) for n in range(0, len(slots), parts)])
