"""The names, shapes and first values of a model's weights, and the shape of its state."""

import hashlib
import math

import numpy as np

from ptb.config import Config
from ptb.model.cells import find_cell
from ptb.model.neighbours import neighbour_vectors
from ptb.reader.stream import Stream

type Weights = dict[str, np.ndarray]


def weight_shapes(config: Config, vocab_size: int) -> dict[str, tuple[int, ...]]:
    cell, hidden, width = find_cell(config.cell), config.hidden_size, config.embedding_size
    shapes: dict[str, tuple[int, ...]] = {"embedding": (vocab_size, width)}
    for layer in range(config.num_layers):
        name, inputs = f"{config.cell}{layer}", hidden if layer else width
        gates = cell.gates * hidden
        shapes[f"{name}_input_w"] = (inputs, gates)
        shapes[f"{name}_recurrent_w"] = (hidden, gates)
        shapes[f"{name}_b"] = (gates,)
        if cell.recurrent_bias:
            shapes[f"{name}_recurrent_b"] = (gates,)
        if config.state_gate:
            shapes |= {f"{name}_gate_w": (inputs, hidden), f"{name}_gate_b": (hidden,)}
        for n in range(config.mogrifier_rounds):
            shape = (inputs, hidden) if n % 2 else (hidden, inputs)
            shapes |= {f"{name}_round{n}_w": shape, f"{name}_round{n}_b": shape[1:]}
    if config.trace_decay:
        shapes |= {"trace_write_w": (hidden, 1), "trace_write_b": (1,)}
        shapes |= {"trace_read_w": (hidden, width), "trace_read_b": (width,)}
    if config.tied_size:
        inputs, gated = hidden + width if config.shortcut else hidden, config.gated_size
        if gated:
            shapes |= {"gated_w": (inputs, 2 * gated), "gated_b": (2 * gated,)}
        shapes |= {"projection_w": (inputs + gated, width), "projection_b": (width,)}
    else:
        shapes["softmax_w"] = (hidden, vocab_size)
    return shapes | {"softmax_b": (vocab_size,)}


def count_parameters(config: Config, vocab_size: int) -> int:
    return sum(math.prod(shape) for shape in weight_shapes(config, vocab_size).values())


def initial_weights(config: Config, text: Stream) -> Weights:
    """Uniform in ±`init_scale`, but for the inner biases, which are zero."""
    random, word_counts = np.random.default_rng(config.seed), text.word_counts()
    weights: Weights = {}
    for name, shape in weight_shapes(config, len(word_counts)).items():
        if len(shape) == 1 and name != "softmax_b":
            weights[name] = np.zeros(shape, np.float32)
        else:
            weights[name] = random.random(shape, np.float32)
            weights[name] -= 0.5  # in place, since a large model's copies would set its peak memory
            weights[name] *= 2 * config.init_scale
    if config.unigram_bias:
        smoothed = word_counts + 1
        weights["softmax_b"] = np.log(smoothed / smoothed.sum()).astype(np.float32)
    if config.neighbour_init:
        words, vectors = neighbour_vectors(
            text, config.embedding_size, config.seed, config.topic_share
        )
        weights["embedding"][words] = config.neighbour_init * vectors
    return weights


def weights_sha256(weights: Weights) -> str:
    digest = hashlib.sha256()
    for array in weights.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
