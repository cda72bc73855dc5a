"""The language model, from ids to what the softmax layer reads, and on to logits.

Time is the first axis: ids are `[steps, batch]`, and vectors `[steps, batch, width]`.
"""

import math
from typing import NamedTuple

from ptb.config import Config
from ptb.model.cells import find_cell
from ptb.model.ops import Array, CellState, Dense, Ops
from ptb.model.parameters import Layer, Parameters, Trace
from ptb.model.state import State


class Activations(NamedTuple):
    outputs: Array  # what the softmax layer reads
    hidden: list[Array]  # each layer's h
    state: State  # after the last step


def run_model(
    ops: Ops, config: Config, parameters: Parameters, ids: Array, state: State
) -> Activations:
    words = ops.lookup(parameters.embedding, ids)
    embedded = ops.drop(words, config.word_keep_prob, same_for=ids)
    embedded = ops.drop(embedded, config.embedding_keep_prob)  # the key `input_keep_prob`

    h, hidden, layer_states = embedded, [], []
    for layer, before in zip(parameters.layers, state.layers, strict=True):
        h, after = run_layer(ops, config, layer, h, before)
        h = ops.drop(h, config.keep_prob)
        hidden.append(h)
        layer_states.append(after)

    # The tutorial's model ends here. The rest is for one whose softmax shares the embedding.
    outputs, trace = h, None
    if parameters.projection:
        if config.shortcut:
            outputs = ops.concat([h, embedded])
        if parameters.gated:
            gated = ops.drop(swiglu(ops, parameters.gated, outputs), config.keep_prob)
            outputs = ops.concat([outputs, gated])
        outputs = ops.dense(parameters.projection, outputs)
        outputs = ops.drop(outputs, config.projection_keep_prob)
    if parameters.trace:
        recalled, trace = run_trace(ops, config, parameters.trace, words, h, state.trace)
        outputs = outputs + recalled
    return Activations(outputs, hidden, State(layer_states, trace))


def logits_of(ops: Ops, softmax: Dense, outputs: Array, temperature: float) -> Array:
    """A score for each word, from each row of outputs."""
    logits = ops.dense(softmax, outputs)
    return logits if temperature == 1 else logits / temperature


def run_layer(
    ops: Ops, config: Config, layer: Layer, x: Array, state: CellState
) -> tuple[Array, CellState]:
    """Each step's h, and the last state."""
    cell = find_cell(config.cell)
    kernel = ops.drop(layer.recurrent.kernel, config.recurrent_keep_prob)
    recurrent = layer.recurrent._replace(kernel=kernel)
    mask = ops.dropout_mask(state.h, config.state_keep_prob)  # the same at every step

    # A product that needs no earlier step is taken once, for the whole window.
    if layer.rounds:
        inputs, in_loop = {"x": x}, [recurrent, layer.input, *layer.rounds]
    else:
        inputs, in_loop = {"from_input": ops.dense(layer.input, x)}, [recurrent]
    if layer.gate:
        inputs["gate"] = 2 * ops.sigmoid(ops.dense(layer.gate, x))

    def step(ops: Ops, now: dict[str, Array], state: CellState) -> CellState:
        h = state.h
        if mask is not None:
            h = h * mask
        if layer.gate:
            h = h * now["gate"]
        if layer.rounds:
            x, h = mogrify(ops, layer.rounds, now["x"], h)
            from_input = ops.dense(layer.input, x)
        else:
            from_input = now["from_input"]
        after = cell.advance(ops, from_input, ops.dense(recurrent, h), state)
        cell.check(state, after)
        return after

    return ops.recur(step, inputs, state, in_loop)


def mogrify(ops: Ops, rounds: list[Dense], x: Array, h: Array) -> tuple[Array, Array]:
    """x and h scale each other in turn, before a cell meets them (Melis et al., 2020)."""
    for number, layer in enumerate(rounds):
        if number % 2 == 0:
            x = x * (2 * ops.sigmoid(ops.dense(layer, h)))
        else:
            h = h * (2 * ops.sigmoid(ops.dense(layer, x)))
    return x, h


def swiglu(ops: Ops, layer: Dense, x: Array) -> Array:
    """Half of a dense layer's result gates the other half (Shazeer, 2020)."""
    value, gate = ops.split(ops.dense(layer, x), 2)
    return 0.5 * value * gate * ops.sigmoid(gate)


def run_trace(
    ops: Ops, config: Config, layers: Trace, words: Array, h: Array, before: Array
) -> tuple[Array, Array]:
    """A fading sum of the words read so far. Gives what it adds to the outputs, and its last value.

    The softmax's matrix is the embedding, so adding a word's embedding to the output raises the
    logit of that word, and of words like it. An LSTM has too few units to hold a hundred words so.
    """
    decay = config.trace_decay
    write = 2 * ops.sigmoid(ops.dense(layers.write, h))
    read = ops.sigmoid(ops.dense(layers.read, h))
    traces = ops.fading_sums(math.sqrt(1 - decay**2) * write * words, before, decay)
    return read * ops.drop(traces, config.embedding_keep_prob), traces[-1]
