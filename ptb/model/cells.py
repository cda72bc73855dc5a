"""Recurrent cells, as their textbook equations.

A cell gives its next state from `from_input = x @ W + b`, `from_state = h @ U`, and the state
before. The first two are `[batch, gates * hidden]`, and each part of a state is `[batch, hidden]`.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ptb.config import CELL_NAME
from ptb.errors import PtbError
from ptb.model.ops import Array, CellState, Ops

type Equations = Callable[[Ops, Array, Array, Any], CellState]


class Hidden(NamedTuple):
    h: Array


class LstmState(NamedTuple):
    c: Array
    h: Array


class Cell(NamedTuple):
    advance: Equations
    gates: int
    state: type[Any]
    recurrent_bias: bool

    @property
    def parts(self) -> int:
        return len(self.state._fields)

    def describe(self) -> str:
        """All that the shapes of its weights and its state depend on."""
        return (
            f"gates={self.gates}, {self.parts} parts of state, recurrent_bias={self.recurrent_bias}"
        )

    def check(self, before: CellState, after: Any) -> None:
        name, width = self.advance.__name__, before.h.shape[-1]
        if not isinstance(after, self.state):
            raise PtbError(f"the cell {name} should return a state, as `state._replace(h=...)` is")
        for part in after:
            if part.shape[-1] != width:
                raise PtbError(
                    f"the cell {name} gave a state of width {part.shape[-1]}, not {width}; "
                    f"its two inputs are {self.gates} times as wide, so split them"
                )


CELLS: dict[str, Cell] = {}
BUILT_IN = ("lstm", "coupled_lstm", "gru")


def cell(
    gates: int, state: type[Any] = Hidden, recurrent_bias: bool = False
) -> Callable[[Equations], Equations]:
    """Make a function the cell of its name, for the config key `cell`.

    Args:
        gates: How many times wider than h the two products are.
        state: A named tuple of the state's parts. The last is `h`, the cell's output.
        recurrent_bias: Give `from_state` a bias of its own.
    """
    if not isinstance(gates, int):
        raise PtbError("give the cell's gates, as in `@ptb.cell(gates=1)`")
    if gates < 1 or getattr(state, "_fields", ())[-1:] != ("h",):
        raise PtbError("a cell needs a gate or more, and as its state a NamedTuple that ends in h")

    def register(advance: Equations) -> Equations:
        name = advance.__name__
        if name in BUILT_IN and name in CELLS:
            raise PtbError(f"{name} is a cell of ptb-lm's own; give yours another name")
        if not re.fullmatch(CELL_NAME, name):
            raise PtbError(f"name the cell {name} in lower-case letters, digits and underscores")
        if len(inspect.signature(advance).parameters) != 4:
            raise PtbError(f"the cell {name} should take (ops, from_input, from_state, state)")
        CELLS[name] = Cell(advance, gates, state, recurrent_bias)
        return advance

    return register


def find_cell(name: str) -> Cell:
    if name not in CELLS:
        raise PtbError(
            f"there is no cell named {name}, only {', '.join(CELLS)}; a cell of your own works "
            "from Python, once its `@ptb.cell` definition has run (docs/code.md)"
        )
    return CELLS[name]


@cell(gates=4, state=LstmState)
def lstm(ops: Ops, from_input: Array, from_state: Array, state: LstmState) -> LstmState:
    """The gates are in TF1's order: input, candidate, forget, output."""
    i, j, f, o = ops.gates(from_input + from_state, "sigmoid", "tanh", "sigmoid", "sigmoid")
    c = f * state.c + i * j
    h = o * ops.tanh(c)
    return LstmState(c, h)


@cell(gates=3, state=LstmState)
def coupled_lstm(ops: Ops, from_input: Array, from_state: Array, state: LstmState) -> LstmState:
    """It writes as much as it forgets, so it needs no input gate (Greff et al., 2017)."""
    j, f, o = ops.gates(from_input + from_state, "tanh", "sigmoid", "sigmoid")
    c = f * state.c + (1 - f) * j
    h = o * ops.tanh(c)
    return LstmState(c, h)


@cell(gates=3, recurrent_bias=True)
def gru(ops: Ops, from_input: Array, from_state: Array, state: Hidden) -> Hidden:
    """As in cuDNN, PyTorch and Keras, the reset gate acts after the recurrent product."""
    x_z, x_r, x_n = ops.split(from_input, 3)
    h_z, h_r, h_n = ops.split(from_state, 3)
    update = ops.sigmoid(x_z + h_z)
    reset = ops.sigmoid(x_r + h_r)
    candidate = ops.tanh(x_n + reset * h_n)
    return Hidden(update * state.h + (1 - update) * candidate)
