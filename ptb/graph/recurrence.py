"""Running any recurrent step over a window, and backpropagation through time.

TensorFlow differentiates the step. It could differentiate the loop too, but would add up each
kernel's gradient step by step, where one product after the loop is much faster.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ptb.graph.kernels import Kernel, lay_out
from ptb.graph.products import rows_of, unpacked, weight_gradients
from ptb.graph.scan import scan
from ptb.model.ops import CellState, Dense

type Tensors = dict[str, tf.Tensor]
type DenseFunction = Callable[[Dense, tf.Tensor], tf.Tensor]
type Advance = Callable[[DenseFunction, Tensors, CellState], CellState]


class Record(NamedTuple):
    """What the forward pass leaves for the backward pass. Each tensor has a row for each step."""

    operands: Tensors  # of each dense layer, by its name; packed
    results: Tensors  # the same
    states: CellState  # after each step


class Gradients(NamedTuple):
    inputs: Tensors
    state: CellState
    weights: dict[str, list[tf.Tensor]]  # of each dense layer: its kernel's, and any bias's


class Recurrence:
    def __init__(
        self,
        advance: Advance,
        inputs: Tensors,  # each [steps, batch, width]
        state: CellState,
        layers: list[Dense],
        dtype: tf.DType,  # of the products' inputs
    ) -> None:
        self.advance, self.inputs, self.state, self.dtype = advance, inputs, state, dtype
        self.weights = {layer.name: _weights_of(layer) for layer in layers}
        self.steps, rows, _ = next(iter(inputs.values())).shape
        self.kernels: dict[str, Kernel] = {}
        for name, (kernel, *_) in self.weights.items():
            matrix = tf.cast(kernel, dtype)
            # A layout may copy the matrix, which one step does not repay.
            self.kernels[name] = Kernel(matrix) if self.steps == 1 else lay_out(matrix, rows)

    def run(self) -> tuple[tf.Tensor, CellState]:
        """Each step's h, `[steps, batch, hidden]`, and the last state."""
        if self.steps == 1:
            # With no loop, an exported step converts to other runtimes.
            now = {name: sequence[0] for name, sequence in self.inputs.items()}
            last = self.advance(self._dense, now, self.state)
            return last.h[None], last

        @tf.custom_gradient
        def differentiable(*_sources: tf.Tensor) -> Any:
            last, record = self.forward()

            def gradient(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> Any:
                return tf.nest.flatten(self.backward(record, d_outputs, last._make(d_last)))

            return (record.states.h, *last), gradient

        outputs, *last = differentiable(*tf.nest.flatten((self.inputs, self.state, self.weights)))
        return outputs, self.state._make(last)

    def forward(self) -> tuple[CellState, Record]:
        def step(_t: tf.Tensor, now: Tensors, before: CellState) -> tuple[CellState, Any]:
            operands, results = {}, {}

            def recording(layer: Dense, x: tf.Tensor) -> tf.Tensor:
                operands[layer.name], results[layer.name] = x, self._dense(layer, x)
                return results[layer.name]

            after = self.advance(recording, now, before)
            return after, (operands, results)

        scanned = scan(step, self.inputs, self.state, self.dtype)
        operands, results = scanned.records
        return scanned.last, Record(operands, results, scanned.states)

    def backward(self, record: Record, d_outputs: tf.Tensor, d_last: CellState) -> Gradients:
        """Each step is run again under a tape, from the last. Its products are only looked up."""
        befores = tf.nest.map_structure(
            lambda first, afters: tf.concat([first[None], afters[:-1]], axis=0),
            self.state,
            record.states,
        )

        def step(t: tf.Tensor, results: Tensors, d_after: CellState) -> tuple[CellState, Any]:
            now, before = tf.nest.map_structure(lambda x: tf.gather(x, t), (self.inputs, befores))
            replay = _Replay(results, self.kernels)
            with tf.GradientTape() as tape:
                tape.watch((now, before))
                after = self.advance(replay.dense, now, before)
            d_after = d_after._replace(h=d_after.h + tf.gather(d_outputs, t))
            d_now, d_before = tape.gradient(after, (now, before), d_after, "zero")
            return d_before, (replay.d_results(), d_now)

        scanned = scan(step, record.results, d_last, self.dtype, backward=True)
        operands, (d_results, d_inputs) = tf.nest.map_structure(
            lambda x: unpacked(x, self.dtype), (record.operands, scanned.records)
        )
        d_weights = {}
        for name, weights in self.weights.items():
            both = weight_gradients(rows_of(operands[name]), rows_of(d_results[name]), self.dtype)
            d_weights[name] = list(both[: len(weights)])
        return Gradients(d_inputs, scanned.last, d_weights)

    def _dense(self, layer: Dense, x: tf.Tensor) -> tf.Tensor:
        result = self.kernels[layer.name].forward(x)
        return result if layer.bias is None else result + self.weights[layer.name][1]


class _Replay:
    """Dense layers that give their recorded results, and keep those results' gradients."""

    def __init__(self, results: Tensors, kernels: dict[str, Kernel]) -> None:
        self._results, self._kernels = results, kernels
        self._d_results: Tensors = {}

    def dense(self, layer: Dense, operand: tf.Tensor) -> tf.Tensor:
        kernel = self._kernels[layer.name]
        result = unpacked(self._results[layer.name], kernel.dtype)

        def gradient(d_result: tf.Tensor) -> tf.Tensor:
            self._d_results[layer.name] = d_result
            return kernel.backward(d_result)

        return tf.custom_gradient(lambda _: (result, gradient))(operand)

    def d_results(self) -> Tensors:
        """Zeros, for a product that the cell does not use."""
        zeros = {name: tf.zeros_like(result, tf.float32) for name, result in self._results.items()}
        return zeros | self._d_results


def _weights_of(layer: Dense) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(w) for w in (layer.kernel, layer.bias) if w is not None]
