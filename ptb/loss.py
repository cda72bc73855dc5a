"""Drop-in replacements for the sequence losses of `tf.contrib`."""

from collections.abc import Callable, Sequence

import tensorflow as tf

LossFunction = Callable[..., tf.Tensor]


def sequence_loss_by_example(
    logits: Sequence[tf.Tensor],
    targets: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    average_across_timesteps: bool = True,
    softmax_loss_function: LossFunction | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross-entropy of each example: its log-perplexity, in nats.

    Args:
        logits: A list over time of `[batch, vocab]` tensors.
        targets: A list as long, of `[batch]` ids. An id outside the vocabulary gives NaN.
        weights: A list as long, of `[batch]` weights.
        average_across_timesteps: Divide each example's sum by its total weight.
        softmax_loss_function: Called with `labels=` and `logits=` in place of cross-entropy.
        name: The name scope of the operations.

    Returns:
        A `[batch]` tensor.
    """
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "logits, weights and targets must be lists of the same length, "
            f"not {len(logits)}, {len(weights)} and {len(targets)}"
        )
    step_loss = softmax_loss_function or _cross_entropy
    with tf.name_scope(name or "sequence_loss_by_example"):
        losses = [step_loss(labels=targets[t], logits=logits[t]) for t in range(len(logits))]
        scales = [tf.cast(weights[t], loss.dtype) for t, loss in enumerate(losses)]
        total = tf.add_n([loss * scale for loss, scale in zip(losses, scales, strict=True)])
        if average_across_timesteps:
            total /= tf.add_n(scales) + 1e-12  # an example with no weight costs 0
        return total


def sequence_loss(
    logits: Sequence[tf.Tensor],
    targets: Sequence[tf.Tensor],
    weights: Sequence[tf.Tensor],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: LossFunction | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """`sequence_loss_by_example`, summed or averaged over the batch to a scalar."""
    with tf.name_scope(name or "sequence_loss"):
        cost = tf.reduce_sum(
            sequence_loss_by_example(
                logits, targets, weights, average_across_timesteps, softmax_loss_function
            )
        )
        if average_across_batch:
            cost /= tf.cast(tf.shape(targets[0])[0], cost.dtype)
        return cost


def seq2seq_sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: LossFunction | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """`tf.contrib.seq2seq.sequence_loss`, of `[batch, steps, vocab]` logits.

    The weighted `[batch, steps]` losses are reduced over the axes that the flags name. An
    average divides by the total weight, and a "sum" by the number of weights that are not 0.
    As in TF1, where one axis is averaged, a sum over the other is ignored.
    """
    logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
    if (logits.shape.rank, targets.shape.rank, weights.shape.rank) != (3, 2, 2):
        raise ValueError("logits must be [batch, steps, vocab]; targets and weights [batch, steps]")
    averaged = [0] * average_across_batch + [1] * average_across_timesteps
    summed = [0] * sum_over_batch + [1] * sum_over_timesteps
    if set(averaged) & set(summed):
        raise ValueError("one axis cannot have average_across and sum_over together")
    with tf.name_scope(name or "sequence_loss"):
        rows = tf.reshape(logits, [-1, logits.shape[2] or tf.shape(logits)[2]])
        step_loss = softmax_loss_function or _cross_entropy
        losses = tf.reshape(
            step_loss(labels=tf.reshape(targets, [-1]), logits=rows), tf.shape(targets)
        )
        weights = tf.cast(weights, losses.dtype)
        if not (axes := averaged or summed):
            return losses * weights
        shares = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        return tf.math.divide_no_nan(
            tf.reduce_sum(losses * weights, axes), tf.reduce_sum(shares, axes)
        )


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """log Σ exp(logits) - logits[label] for each row, whose gradient is softmax - one-hot.

    Under XLA, TensorFlow's fused op makes more passes over the logits than this does.
    """
    logits = tf.convert_to_tensor(logits)
    logits.shape.assert_has_rank(2)
    labels = tf.reshape(labels, [-1])
    if not labels.dtype.is_integer:
        raise TypeError(f"targets must be integer ids, not {labels.dtype.name}")
    labels = tf.ensure_shape(tf.cast(labels, tf.int64), logits.shape[:1])
    words = tf.shape(logits, tf.int64)[1]
    # XLA clamps an index that is out of range, which would pass for a real loss.
    known = (labels >= 0) & (labels < words)
    labels = tf.cast(tf.where(known, labels, tf.zeros_like(labels)), tf.int32)

    @tf.custom_gradient
    def row_losses(logits: tf.Tensor) -> tuple[tf.Tensor, LossFunction]:
        peak = tf.stop_gradient(tf.reduce_max(logits, axis=1))
        log_total = tf.math.log(tf.reduce_sum(tf.exp(logits - peak[:, None]), axis=1))
        chosen = tf.gather(logits, labels, batch_dims=1)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            softmax = tf.exp(logits - (peak + log_total)[:, None])
            is_label = tf.range(tf.shape(logits)[1]) == labels[:, None]
            return tf.where(is_label, softmax - 1, softmax) * upstream[:, None]

        return log_total - (chosen - peak), gradient

    # Half-precision logits are summed in float32, as the fused op does.
    losses = row_losses(logits if logits.dtype == tf.float64 else tf.cast(logits, tf.float32))
    return tf.cast(losses * tf.cast(tf.where(known, 1.0, float("nan")), losses.dtype), logits.dtype)
