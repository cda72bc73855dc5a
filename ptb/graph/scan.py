"""A loop over time that keeps a record of each step, written so that XLA runs it fast."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ptb.graph.products import packed
from ptb.model.ops import CellState

type Tensors = dict[str, tf.Tensor]


class Scanned(NamedTuple):
    last: CellState
    states: CellState | None  # after each step, of a forward loop
    records: Any  # nested as a step gives them, with a row for each step, and packed


class _Loop(NamedTuple):
    done: tf.Tensor
    ahead: tf.Tensor  # the widest input, for the coming step
    state: CellState
    states: list[tf.TensorArray]
    records: dict[int, tf.TensorArray]  # by their place among a step's records


def scan(
    step: Callable[[tf.Tensor, Tensors, CellState], tuple[CellState, Any]],
    inputs: Tensors,
    state: CellState,
    dtype: tf.DType,
    backward: bool = False,
) -> Scanned:
    """Loop `state, records = step(t, inputs at t, state)`, and store the records in `dtype`.

    Going backward, the first records are the gradients of the inputs, in the same order.
    """
    # The widest input is fetched a step ahead. Fused into the cell, its lookup would stop XLA from
    # vectorising that.
    widest = max(inputs, key=lambda name: inputs[name].shape[-1])
    steps = inputs[widest].shape[0] or tf.shape(inputs[widest])[0]

    # This step is only traced, to learn what it records. A tensor that it gives twice, as an LSTM
    # does the gradient of its two products, is stored once.
    _, layout = step(0, {name: x[0] for name, x in inputs.items()}, state)
    references = [record.ref() for record in tf.nest.flatten(layout)]
    places = [references.index(reference) for reference in references]
    stored_as = packed(tf.zeros([]), dtype).dtype
    records = {place: tf.TensorArray(stored_as, steps, clear_after_read=False) for place in places}
    states = [] if backward else [tf.TensorArray(tf.float32, steps) for _ in state]
    # Its gradient overwrites the widest input, which saves clearing a large buffer.
    overwritten = places[sorted(inputs).index(widest)] if backward else None
    if overwritten is not None:
        records[overwritten] = records[overwritten].unstack(inputs[widest])

    def time(done: tf.Tensor | int) -> tf.Tensor:
        done = tf.minimum(done, steps - 1)
        return steps - 1 - done if backward else done

    def fetch(records: dict[int, tf.TensorArray], t: tf.Tensor) -> tf.Tensor:
        if overwritten is None:
            return tf.gather(inputs[widest], t)
        return records[overwritten].read(t)

    def body(loop: _Loop) -> tuple[_Loop]:
        t = time(loop.done)
        now = {
            name: loop.ahead if name == widest else tf.gather(x, t) for name, x in inputs.items()
        }
        state, new = step(t, now, loop.state)
        new = tf.nest.flatten(new)
        records = {n: array.write(t, packed(new[n], dtype)) for n, array in loop.records.items()}
        states = [array.write(t, state[part]) for part, array in enumerate(loop.states)]
        return (_Loop(loop.done + 1, fetch(records, time(loop.done + 1)), state, states, records),)

    start = _Loop(tf.constant(0), fetch(records, time(0)), state, states, records)
    (end,) = tf.while_loop(lambda loop: loop.done < steps, body, (start,))
    stacked = {place: array.stack() for place, array in end.records.items()}
    return Scanned(
        last=end.state,
        states=None if backward else state._make(array.stack() for array in end.states),
        records=tf.nest.pack_sequence_as(layout, [stacked[place] for place in places]),
    )
