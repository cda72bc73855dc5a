"""Running any cell over a window, and backpropagation through time.

TensorFlow differentiates the cell. It could differentiate the loop too, but would add up the
kernel's gradient step by step, where one product after the loop is much faster.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ptb.model.cells import Cell, State
from ptb.model.products import packed, product, rows_of, unpacked, weight_gradients

Records = list[tf.Tensor]


def recur(
    cell: Cell,
    from_inputs: tf.Tensor,  # [steps, batch, gates * hidden]
    state: tf.Tensor,  # [parts, batch, hidden]
    kernel: tf.Tensor,  # [hidden, gates * hidden]
    bias: tf.Tensor | None,  # [gates * hidden]
    scales: tf.Tensor | None,  # [steps, batch, hidden], on h where it meets the kernel
    dtype: tf.DType,  # of the products' inputs
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each step's h, `[steps, batch, hidden]`, and the last state."""
    first, narrow_kernel = (
        tf.unstack(state, cell.state_parts),
        tf.cast(tf.convert_to_tensor(kernel), dtype),
    )
    bias = None if bias is None else tf.convert_to_tensor(bias)

    def scaled(h: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
        return h if scales is None else h * tf.gather(scales, t)

    def forward(t: tf.Tensor, from_input: tf.Tensor, before: State) -> tuple[State, Records]:
        from_state = product(scaled(before[-1], t), narrow_kernel, dtype)
        if bias is not None:
            from_state += bias
        after = cell.advance(from_input, from_state, before)
        return after, [packed(from_state, dtype), *after]

    if from_inputs.shape[0] == 1:  # no loop, so an exported step converts to other runtimes
        after, _ = forward(0, from_inputs[0], first)
        return after[-1][None], tf.stack(after)

    @tf.custom_gradient
    def run(*_differentiable: tf.Tensor) -> Any:
        last, (from_states, *afters) = _scan(forward, from_inputs, first)

        def gradient(d_outputs: tf.Tensor, d_last: tf.Tensor) -> list[tf.Tensor]:
            befores = [tf.concat([a[None], b[:-1]], 0) for a, b in zip(first, afters, strict=True)]

            def backward(t: tf.Tensor, from_state: tf.Tensor, d_after: State) -> Any:
                d_after = [*d_after[:-1], d_after[-1] + tf.gather(d_outputs, t)]
                before = [tf.gather(parts, t) for parts in befores]
                given = [tf.gather(from_inputs, t), unpacked(from_state, dtype), before]
                with tf.GradientTape() as tape:
                    tape.watch(given)
                    after = cell.advance(*given)
                d_input, d_state, d_before = tape.gradient(after, given, d_after, "zero")
                d_h = product(d_state, narrow_kernel, dtype, transpose_b=True)
                kept = packed(d_state, dtype)  # an LSTM's two gradients are one tensor
                records = [kept, kept if d_input is d_state else packed(d_input, dtype), d_h]
                return [*d_before[:-1], d_before[-1] + scaled(d_h, t)], records

            d_first, (*d_gates, d_h) = _scan(backward, from_states, tf.unstack(d_last), True)
            d_states, d_inputs = (unpacked(record, dtype) for record in d_gates)
            met = befores[-1] if scales is None else befores[-1] * scales
            d_kernel, d_bias = weight_gradients(rows_of(met), rows_of(d_states), dtype)
            gradients = d_inputs, tf.stack(d_first), d_kernel, d_bias, d_h * befores[-1]
            return [d for d, x in zip(gradients, arguments, strict=True) if x is not None]

        return (afters[-1], tf.stack(last)), gradient

    arguments = from_inputs, state, kernel, bias, scales
    outputs, last_state = run(*(tf.convert_to_tensor(x) for x in arguments if x is not None))
    return outputs, last_state


def _scan(
    step: Callable[..., tuple[State, Records]],
    inputs: tf.Tensor,
    state: State,
    reverse: bool = False,
) -> tuple[State, Records]:
    """Loop `state, records = step(t, inputs[t], state)`. Gives the last state, and all records."""
    steps = tf.shape(inputs)[0]
    _, examples = step(0, inputs[0], state)  # only traced: nothing uses its values
    # A tensor that is recorded twice is stored once.
    places = [next(n for n, x in enumerate(examples) if x is record) for record in examples]

    def time(count: tf.Tensor | int) -> tf.Tensor:
        count = tf.minimum(count, steps - 1)
        return steps - 1 - count if reverse else count

    def fetch(arrays: Any, count: tf.Tensor | int) -> tf.Tensor:
        return arrays[0].read(time(count)) if reverse else tf.gather(inputs, time(count))

    def body(count: tf.Tensor, now: tf.Tensor, state: State, arrays: Any) -> Any:
        state, records = step(time(count), now, state)
        arrays = {n: array.write(time(count), records[n]) for n, array in arrays.items()}
        # Fetched a step ahead: fused into the cell, the lookup would stop XLA from vectorising it.
        return count + 1, fetch(arrays, count + 1), state, arrays

    arrays = {n: tf.TensorArray(examples[n].dtype, steps, clear_after_read=False) for n in places}
    if reverse:  # the first record overwrites the inputs, which saves clearing a large buffer
        arrays[0] = arrays[0].unstack(inputs)
    start = 0, fetch(arrays, 0), state, arrays
    *_, state, arrays = tf.while_loop(lambda count, *_: count < steps, body, start)
    stacked = {n: array.stack() for n, array in arrays.items()}
    return state, [stacked[n] for n in places]
