"""A model's weights, grouped as its equations use them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ptb.config import Config
from ptb.model.ops import Array, Dense


class Layer(NamedTuple):
    input: Dense
    recurrent: Dense
    gate: Dense | None
    rounds: list[Dense]


class Trace(NamedTuple):
    write: Dense
    read: Dense


class Parameters(NamedTuple):
    """All but the softmax layer's, of which training may use only some words."""

    embedding: Array
    layers: list[Layer]
    gated: Dense | None
    projection: Dense | None
    trace: Trace | None


def arrange(
    config: Config, weights: Mapping[str, Array], as_kernel: Callable[[Array], Array]
) -> Parameters:
    """`weights` has the names of `weight_shapes`. `as_kernel` readies a matrix for products."""

    def dense(name: str, bias_name: str = "") -> Dense:
        return Dense(name, as_kernel(weights[f"{name}_w"]), weights.get(bias_name or f"{name}_b"))

    def layer(name: str) -> Layer:
        return Layer(
            input=dense(f"{name}_input", bias_name=f"{name}_b"),
            recurrent=dense(f"{name}_recurrent"),
            gate=dense(f"{name}_gate") if config.state_gate else None,
            rounds=[dense(f"{name}_round{n}") for n in range(config.mogrifier_rounds)],
        )

    return Parameters(
        embedding=weights["embedding"],
        layers=[layer(f"{config.cell}{n}") for n in range(config.num_layers)],
        gated=dense("gated") if config.gated_size else None,
        projection=dense("projection") if config.tied_size else None,
        trace=Trace(dense("trace_write"), dense("trace_read")) if config.trace_decay else None,
    )
