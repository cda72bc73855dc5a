"""Running any recurrent step over a window, and backpropagation through time.

TensorFlow differentiates the step. It could differentiate the loop too, but would add up each
kernel's gradient step by step, where one product after the loop is much faster.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ptb.model.cells import Dense, State
from ptb.model.products import packed, product, rows_of, unpacked, weight_gradients

Tensors = list[tf.Tensor]
Step = Callable[[Dense, Tensors, State], State]


def recur(
    step: Step,  # calls each dense layer once, by name
    inputs: Tensors,  # each [steps, batch, width]
    state: State,
    layers: dict[str, Tensors],  # each one's kernel, and its bias if it has one
    dtype: tf.DType,  # of the products' inputs
) -> tuple[tf.Tensor, State]:
    """Each step's h, `[steps, batch, hidden]`, and the last state."""
    layers = {name: [*map(tf.convert_to_tensor, weights)] for name, weights in layers.items()}
    kernels = {name: tf.cast(weights[0], dtype) for name, weights in layers.items()}

    def forward(t: tf.Tensor, first_input: tf.Tensor, before: State) -> tuple[State, Any]:
        operands, results = {}, {}

        def dense(name: str, x: tf.Tensor) -> tf.Tensor:
            y = sum(layers[name][1:], start=product(x, kernels[name], dtype))
            operands[name], results[name] = packed(x, dtype), packed(y, dtype)
            return y

        after = step(dense, [first_input, *_at(t, inputs[1:])], before)
        return after, ([results[name] for name in layers], operands, after)

    if inputs[0].shape[0] == 1:  # no loop, so an exported step converts to other runtimes
        after, _ = forward(0, inputs[0][0], state)
        return after[-1][None], after

    @tf.custom_gradient
    def run(*_differentiable: tf.Tensor) -> Any:
        last, (results, operands, afters) = _scan(forward, inputs[0], state)

        def gradient(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> Tensors:
            befores = [tf.concat([a[None], b[:-1]], 0) for a, b in zip(state, afters, strict=True)]

            def backward(t: tf.Tensor, first_result: tf.Tensor, d_after: State) -> Any:
                recorded = dict(zip(layers, [first_result, *_at(t, results[1:])], strict=True))
                given, replay = [_at(t, inputs), _at(t, befores)], _Replay(recorded, kernels)
                with tf.GradientTape() as tape:
                    tape.watch(given)
                    after = step(replay, *given)
                d_after = [*d_after[:-1], d_after[-1] + tf.gather(d_outputs, t)]
                d_inputs, d_before = tape.gradient(after, given, d_after, "zero")
                wanted = [*(replay.d_results[name] for name in layers), *d_inputs]
                once = {id(d): packed(d, dtype) for d in wanted}  # an LSTM's two are one tensor
                return d_before, [once[id(d)] for d in wanted]

            d_state, records = _scan(backward, results[0], list(d_last), reverse=True)
            records = [unpacked(record, dtype) for record in records]
            d_results, d_inputs = records[: len(layers)], records[len(layers) :]
            gradients = [*d_inputs, *d_state]
            for name, d_result in zip(layers, d_results, strict=True):
                rows = rows_of(unpacked(operands[name], dtype)), rows_of(d_result)
                gradients += weight_gradients(*rows, dtype)[: len(layers[name])]
            return gradients

        return (afters[-1], *last), gradient

    outputs, *last = run(*inputs, *state, *(w for weights in layers.values() for w in weights))
    return outputs, last


class _Replay:
    """Dense layers that give their recorded results, and keep those results' gradients."""

    def __init__(self, recorded: dict[str, tf.Tensor], kernels: dict[str, tf.Tensor]) -> None:
        self._recorded, self._kernels = recorded, kernels
        self.d_results: dict[str, tf.Tensor] = {}

    def __call__(self, name: str, operand: tf.Tensor) -> tf.Tensor:
        kernel = self._kernels[name]

        def gradient(d_result: tf.Tensor) -> tf.Tensor:
            self.d_results[name] = d_result
            return product(d_result, kernel, kernel.dtype, transpose_b=True)

        result = unpacked(self._recorded[name], kernel.dtype)
        return tf.custom_gradient(lambda _: (result, gradient))(operand)


def _at(t: tf.Tensor, sequences: Tensors) -> Tensors:
    return [tf.gather(sequence, t) for sequence in sequences]


def _scan(
    step: Callable[..., tuple[State, Any]],
    inputs: tf.Tensor,
    state: State,
    reverse: bool = False,
) -> tuple[State, Any]:
    """Loop `state, records = step(t, inputs[t], state)`. Gives the last state, and all records."""
    steps = tf.shape(inputs)[0]
    _, layout = step(0, inputs[0], state)  # only traced: nothing uses its values
    examples = tf.nest.flatten(layout)
    # A tensor that is recorded twice is stored once.
    places = [next(n for n, x in enumerate(examples) if x is record) for record in examples]

    def time(count: tf.Tensor | int) -> tf.Tensor:
        count = tf.minimum(count, steps - 1)
        return steps - 1 - count if reverse else count

    def fetch(arrays: Any, count: tf.Tensor | int) -> tf.Tensor:
        return arrays[0].read(time(count)) if reverse else tf.gather(inputs, time(count))

    def body(count: tf.Tensor, now: tf.Tensor, state: State, arrays: Any) -> Any:
        state, records = step(time(count), now, state)
        records = tf.nest.flatten(records)
        arrays = {n: array.write(time(count), records[n]) for n, array in arrays.items()}
        # Fetched a step ahead: fused into the cell, the lookup would stop XLA from vectorising it.
        return count + 1, fetch(arrays, count + 1), state, arrays

    arrays = {n: tf.TensorArray(examples[n].dtype, steps, clear_after_read=False) for n in places}
    if reverse:  # the first record overwrites the inputs, which saves clearing a large buffer
        arrays[0] = arrays[0].unstack(inputs)
    start = 0, fetch(arrays, 0), state, arrays
    *_, state, arrays = tf.while_loop(lambda count, *_: count < steps, body, start)
    stacked = {n: array.stack() for n, array in arrays.items()}
    return state, tf.nest.pack_sequence_as(layout, [stacked[n] for n in places])
