"""Recurrent cells, as their textbook equations.

A cell gives the next state from three things: `from_input = x @ W + b`, `from_state = h @ U`,
and the state before. The first two are `[batch, gates * hidden]`. The state is a list of
`[batch, hidden]` parts, of which the last is h, the cell's output.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

State = list[tf.Tensor]
Dense = Callable[[str, tf.Tensor], tf.Tensor]  # the dense layer of that name
Equations = Callable[[tf.Tensor, tf.Tensor, State], State]


class Cell(NamedTuple):
    advance: Equations
    gates: int
    state_parts: int
    recurrent_bias: bool  # whether `from_state` has a bias of its own


CELLS: dict[str, Cell] = {}


def cell(gates: int, state_parts: int, recurrent_bias: bool = False) -> Callable[[Equations], Cell]:
    """Make a function the cell of its name."""
    return lambda f: CELLS.setdefault(f.__name__, Cell(f, gates, state_parts, recurrent_bias))


def sigmoid(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x / 2) / 2 + 0.5  # under XLA, this is faster than `tf.sigmoid`


@cell(gates=4, state_parts=2)
def lstm(from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
    """The gates are in TF1's order: input, candidate, forget, output."""
    c, _ = state
    i, j, f, o = tf.split(from_input + from_state, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * tf.tanh(j)
    h = sigmoid(o) * tf.tanh(c)
    return [c, h]


@cell(gates=3, state_parts=1, recurrent_bias=True)
def gru(from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
    """As in cuDNN, PyTorch and Keras, the reset gate acts after the recurrent product."""
    (h,) = state
    x_z, x_r, x_n = tf.split(from_input, 3, axis=1)
    h_z, h_r, h_n = tf.split(from_state, 3, axis=1)
    update = sigmoid(x_z + h_z)
    reset = sigmoid(x_r + h_r)
    candidate = tf.tanh(x_n + reset * h_n)
    return [update * h + (1 - update) * candidate]


def mogrify(dense: Dense, x: tf.Tensor, h: tf.Tensor, rounds: int) -> tuple[tf.Tensor, tf.Tensor]:
    """x and h scale each other in turn, before a cell meets them (Melis et al., 2020)."""
    for n in range(rounds):
        if n % 2 == 0:
            x *= 2 * sigmoid(dense(f"round{n}", h))
        else:
            h *= 2 * sigmoid(dense(f"round{n}", x))
    return x, h
