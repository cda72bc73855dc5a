"""From a window's logits to its per-token losses, as the TF1 tutorial calls the loss."""

import tensorflow as tf

from ptb.loss import sequence_loss_by_example


def token_losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """`[batch, steps]` losses in nats, of `[batch * steps, vocab]` logits.

    The whole window goes in as one time step, so that each token is an example of its own.
    """
    flat_targets = tf.reshape(targets, [-1])
    weights = tf.ones_like(flat_targets, tf.float32)
    losses = sequence_loss_by_example([logits], [flat_targets], [weights])
    return tf.reshape(losses, tf.shape(targets))


def log_probabilities(logits: tf.Tensor) -> tf.Tensor:
    """Minus the loss that each word would have: word 0's, and the others' by their logits."""
    first = token_losses(logits, tf.zeros_like(logits[:, :1], tf.int32))
    return logits - logits[:, :1] - first
