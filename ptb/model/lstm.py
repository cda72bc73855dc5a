"""The LSTM's recurrence over time, and its gradient.

    i, j, f, o = split(x[t] @ W + b + h @ U)      TF1's gate order
    c = sigmoid(f) * c + sigmoid(i) * tanh(j)
    h = sigmoid(o) * tanh(c)

Only `h @ U` needs the step before, so only it runs inside the loop. The caller computes
`x @ W + b` for all steps at once, and U's gradient is likewise one product after the loop.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ptb.model.products import product, weight_gradients


def recur(
    drive: tf.Tensor,
    kernel: tf.Tensor,
    state: tf.Tensor,
    dtype: tf.DType,
    carry: tf.Tensor | None = None,
    scales: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Run one layer over a window.

    Args:
        drive: `[steps, batch, 4 * hidden]`, the inputs' part of the gates.
        kernel: `[hidden, 4 * hidden]`, U above.
        state: `[2, batch, hidden]`, c and h.
        dtype: That of the products' inputs.
        carry: `[steps, batch, 1]`; 0 where a row starts afresh from a zero state, else 1.
        scales: `[steps, batch, hidden]`, factors on h where it meets U.

    Returns:
        Each step's h, `[steps, batch, hidden]`, and the last state.
    """

    # The scales are an argument, if there are any, only so that they get their gradient.
    @tf.custom_gradient
    def run(drive: tf.Tensor, kernel: tf.Tensor, state: tf.Tensor, *_: tf.Tensor) -> Any:
        kernel = tf.cast(kernel, dtype)

        def forward(t: tf.Tensor, drive_now: tf.Tensor, c: tf.Tensor, h: tf.Tensor) -> Any:
            gates = _activate(drive_now + product(_times(h, t, carry, scales), kernel, dtype))
            i, j, f, o = tf.split(gates, 4, axis=1)
            c = f * _times(c, t, carry) + i * j
            h = o * tf.tanh(c)
            return (c, h), (gates, c, h)

        last, (gates, cells, outputs) = _scan(forward, drive, state, records=3)

        def gradient(d_outputs: tf.Tensor, d_last: tf.Tensor) -> tuple[tf.Tensor, ...]:
            cells_before = tf.concat([state[:1], cells[:-1]], axis=0)
            outputs_before = tf.concat([state[1:], outputs[:-1]], axis=0)
            if carry is not None:
                cells_before, outputs_before = cells_before * carry, outputs_before * carry

            def backward(t: tf.Tensor, gates_now: tf.Tensor, d_c: tf.Tensor, d_h: tf.Tensor) -> Any:
                i, j, f, o = tf.split(gates_now, 4, axis=1)
                squashed = tf.tanh(tf.gather(cells, t))
                d_h += tf.gather(d_outputs, t)
                d_c += d_h * o * (1 - squashed * squashed)
                d_i = d_c * j * i * (1 - i)
                d_j = d_c * i * (1 - j * j)
                d_f = d_c * tf.gather(cells_before, t) * f * (1 - f)
                d_o = d_h * squashed * o * (1 - o)
                d_gates = tf.concat([d_i, d_j, d_f, d_o], axis=1)
                d_h = product(d_gates, kernel, dtype, transpose_b=True)
                record = (d_gates,) if scales is None else (d_gates, d_h)
                return (_times(d_c * f, t, carry), _times(d_h, t, scales, carry)), record

            records = 1 if scales is None else 2
            d_first, (d_drive, *d_scaled) = _scan(backward, gates, d_last, records, reverse=True)
            d_scales = [d_h * outputs_before for d_h in d_scaled]
            if scales is not None:
                outputs_before *= scales
            d_kernel, _ = weight_gradients(rows_of(outputs_before), rows_of(d_drive), dtype)
            return d_drive, d_kernel, d_first, *d_scales

        return (outputs, last), gradient

    arguments = [tf.convert_to_tensor(x) for x in (drive, kernel, state, scales) if x is not None]
    outputs, last_state = run(*arguments)
    return outputs, last_state


def rows_of(values: tf.Tensor) -> tf.Tensor:
    """`[a, b, width]` as `[a * b, width]`."""
    return tf.reshape(values, [-1, values.shape[-1]])


def _times(values: tf.Tensor, t: tf.Tensor, *factors: tf.Tensor | None) -> tf.Tensor:
    """The values times step `t` of each factor that is given."""
    for factor in factors:
        if factor is not None:
            values *= tf.gather(factor, t)
    return values


def _activate(gates: tf.Tensor) -> tf.Tensor:
    """Sigmoid on i, f and o, and tanh on j, as one vectorised pass.

    sigmoid(x) = tanh(x / 2) / 2 + 1 / 2.
    """
    scale = np.repeat(np.array([0.5, 1, 0.5, 0.5], np.float32), gates.shape[1] // 4)
    return tf.tanh(gates * scale) * scale + (1 - scale)


def _scan(
    step: Callable[..., Any],
    inputs: tf.Tensor,
    state: tf.Tensor,
    records: int,
    reverse: bool = False,
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Loop `state, record = step(t, inputs[t], *state)`; give the last state and the records.

    The first record overwrites the inputs, which saves clearing a second large buffer. Each
    input is fetched a step ahead, or XLA would copy that buffer at every step.
    """
    steps = tf.shape(inputs)[0]

    def time(count: tf.Tensor | int) -> tf.Tensor:
        count = tf.minimum(count, steps - 1)
        return steps - 1 - count if reverse else count

    def body(count: tf.Tensor, now: tf.Tensor, state: Any, tapes: list[tf.TensorArray]) -> Any:
        state, record = step(time(count), now, *state)
        tapes = [tape.write(time(count), x) for tape, x in zip(tapes, record, strict=True)]
        return count + 1, tapes[0].read(time(count + 1)), state, tapes

    tapes = [tf.TensorArray(tf.float32, steps, clear_after_read=False) for _ in range(records)]
    tapes[0] = tapes[0].unstack(inputs)
    start = (0, tf.gather(inputs, time(0)), tuple(tf.unstack(state, 2)), tapes)
    _, _, state, tapes = tf.while_loop(lambda count, *_: count < steps, body, start)
    return tf.stack(state), [tape.stack() for tape in tapes]
