"""The few operations that the equations ask of an array library."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ptb.errors import require

type Array = Any  # NumPy's or TensorFlow's
type CellState = Any  # a named tuple of [batch, hidden] arrays, of which the last is h
type Activation = Literal["sigmoid", "tanh"]


def check_activations(names: Sequence[str]) -> None:
    for name in names:
        require("a gate", repr(name), name in ("sigmoid", "tanh"), "'sigmoid' or 'tanh'")


class Dense(NamedTuple):
    """The weights of `x @ kernel + bias`."""

    name: str
    kernel: Array
    bias: Array | None


type Step = Callable[[Ops, dict[str, Array], CellState], CellState]


class Ops(Protocol):
    """Beside these, arrays have `+`, `-`, `*` and `/`. Whatever has an axis acts on the last."""

    def tanh(self, x: Array) -> Array: ...

    def sigmoid(self, x: Array) -> Array: ...

    def relu(self, x: Array) -> Array: ...

    def exp(self, x: Array) -> Array: ...

    def minimum(self, x: Array, y: Array) -> Array: ...

    def maximum(self, x: Array, y: Array) -> Array: ...

    def split(self, x: Array, count: int) -> list[Array]:
        """Into equal parts."""

    def gates(self, x: Array, *activations: Activation) -> list[Array]:
        """Split x into a part for each activation, and apply it."""

    def concat(self, parts: Sequence[Array]) -> Array: ...

    def stack(self, parts: Sequence[Array]) -> Array:
        """Along a new first axis."""

    def zeros_like(self, x: Array) -> Array: ...

    def lookup(self, table: Array, ids: Array) -> Array:
        """The table's row for each id."""

    def dense(self, layer: Dense, x: Array) -> Array:
        """`x @ kernel + bias`."""

    def recur(
        self, step: Step, inputs: dict[str, Array], state: CellState, layers: list[Dense]
    ) -> tuple[Array, CellState]:
        """Loop `state = step(ops, inputs at t, state)`. Gives each step's h, and the last state.

        Each input is `[steps, batch, width]`. The step uses each of `layers` once.
        """

    def fading_sums(self, x: Array, before: Array, decay: float) -> Array:
        """Each step's `total = decay * total + x[t]`, where the total starts as `before`."""

    def drop(self, x: Array, keep_prob: float, same_for: Array | None = None) -> Array:
        """Dropout, in training alone. Vectors with equal ids in `same_for` go or stay as one."""

    def dropout_mask(self, like: Array, keep_prob: float) -> Array | None:
        """What `drop` would multiply by, or None if it would do nothing."""
