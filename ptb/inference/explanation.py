"""One real batch, worked through from ids to perplexity."""

import math

import numpy as np
import tensorflow as tf

from ptb.config import Config, load_config, make_config
from ptb.errors import PtbError
from ptb.graph.network import Network
from ptb.inference.lesson import Explanation
from ptb.model.memory import check_fits
from ptb.model.weights import Weights, initial_weights
from ptb.perplexity import perplexity
from ptb.reader.batches import Batches
from ptb.reader.corpus import Data, Source
from ptb.reader.reading import learn_vocabulary, read_splits
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary


def explain(
    config: Config,
    weights: Weights,
    vocabulary: Vocabulary,
    text: Stream,
    batch_size: int,
    num_steps: int,
    row: int,
) -> Explanation:
    """Take the first window of a text through the network and the loss, without dropout."""
    shape = {"batch_size": batch_size, "num_steps": num_steps}
    config = make_config(config.model_dump() | shape, "explain")
    check_fits(config, len(vocabulary), "explain")
    if not 0 <= row < batch_size * num_steps:
        raise PtbError(f"row is {row}, but the logits have rows 0 to {batch_size * num_steps - 1}")
    inputs, targets = Batches(text, batch_size, num_steps)[0]
    network = Network(config, weights)
    losses, logits, _, _ = network.losses(inputs, targets, network.zero_state(batch_size))
    losses, flat_targets = losses.numpy().ravel(), targets.ravel()

    scores = logits.numpy()[row].astype(np.float64)
    one_hot = np.arange(len(vocabulary)) == flat_targets[row]
    log_total = np.logaddexp.reduce(scores)
    log_softmax = scores - log_total
    fused = tf.nn.sparse_softmax_cross_entropy_with_logits(flat_targets, logits)

    total = float(losses.sum(dtype=np.float64))
    return Explanation(
        input_ids=inputs.tolist(),
        input_words=[vocabulary.decode(ids) for ids in inputs],
        target_ids=flat_targets.tolist(),
        target_words=vocabulary.decode(flat_targets),
        cell=config.cell,
        hidden_size=config.hidden_size,
        tied_size=config.tied_size,
        shortcut=config.shortcut,
        gated_size=config.gated_size,
        trace=bool(config.trace_decay),
        logits_shape=(logits.shape[0], logits.shape[1]),
        row=row,
        sequence=row // num_steps,
        step=row % num_steps,
        target_logit=float(scores[flat_targets[row]]),
        sum_of_exponentials=float(np.exp(log_total)),
        target_probability=math.exp(log_softmax[flat_targets[row]]),
        loss_by_hand=float(-(one_hot * log_softmax).sum()),
        loss_fused=float(fused[row]),
        loss_by_example=float(losses[row]),
        total_loss=total,
        cost=total / batch_size,
        perplexity=perplexity(total, len(losses)),
    )


def explain_untrained(
    batch_size: int = 4, num_steps: int = 5, row: int = 0, data: Data = None
) -> Explanation:
    """The same, for the small preset before its first step."""
    config = load_config("small")
    vocabulary, tokens = learn_vocabulary(read_splits(Source.of(data), config), config)
    stream = Stream(tokens["train"], vocabulary)
    weights = initial_weights(config, stream)
    return explain(config, weights, vocabulary, stream, batch_size, num_steps, row)
