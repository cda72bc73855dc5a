"""One recurrent layer: a cell, its weights, and what may scale its input and its state."""

import math

import tensorflow as tf

from ptb.config import Config
from ptb.model.cells import CELLS, Dense, State, mogrify
from ptb.model.noise import Noise, drop
from ptb.model.products import dense_at_each_step
from ptb.model.recurrence import recur


def run_layer(
    config: Config,
    weights: dict[str, tf.Tensor],  # the layer's own, without its name in front
    inputs: tf.Tensor,  # [steps, batch, width]
    state: tf.Tensor,  # [parts, batch, hidden]
    noise: Noise | None,
    dtype: tf.DType,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each step's h, and the last state."""
    cell, rounds = CELLS[config.cell], config.mogrifier_rounds
    kernel = drop(weights["recurrent_w"], config.recurrent_keep_prob, noise)
    mask = drop(tf.ones_like(state[-1]), config.state_keep_prob, noise)
    in_loop = {"recurrent": [kernel, weights["recurrent_b"]] if cell.recurrent_bias else [kernel]}
    if rounds:
        given = [inputs]
        in_loop["input"] = [weights["input_w"], weights["b"]]
        for name in (f"round{n}" for n in range(rounds)):
            in_loop[name] = [weights[f"{name}_w"], weights[f"{name}_b"]]
    else:  # the input's product needs no earlier step, so one serves the whole window
        given = [dense_at_each_step(inputs, weights["input_w"], weights["b"], dtype)]
    if config.state_gate:  # a Mogrifier's round that needs no earlier step either
        gate = dense_at_each_step(inputs, weights["gate_w"], weights["gate_b"], dtype)
        given.append(2 * tf.sigmoid(gate))

    def step(dense: Dense, given: list[tf.Tensor], state: State) -> State:
        x, *gates = given
        x, h = mogrify(dense, x, math.prod(gates, start=state[-1] * mask), rounds)
        return cell.advance(dense("input", x) if rounds else x, dense("recurrent", h), state)

    outputs, last = recur(step, given, tf.unstack(state, cell.state_parts), in_loop, dtype)
    return drop(outputs, config.keep_prob, noise), tf.stack(last)
