"""One real batch, worked through from ids to perplexity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ptb.config import load_config, make_config
from ptb.errors import PtbError
from ptb.inference.lesson import format_lesson
from ptb.model.memory import check_fits
from ptb.model.network import Network
from ptb.model.weights import initial_weights
from ptb.perplexity import perplexity
from ptb.reader.batches import Batches
from ptb.reader.corpus import Data, find_corpus
from ptb.reader.stream import Stream
from ptb.reader.texts import learn_vocabulary
from ptb.reader.vocabulary import Vocabulary


@dataclass(frozen=True)
class Explanation:
    # The window
    input_ids: list[list[int]]
    input_words: list[list[str]]
    target_ids: list[int]  # flattened, like the logits' rows
    target_words: list[str]
    cell: str
    hidden_size: int
    tied_size: int  # 0 if the model has no projection
    shortcut: bool
    trace: bool
    logits_shape: tuple[int, int]
    # One row of the logits
    row: int
    sequence: int
    step: int
    target_logit: float
    sum_of_exponentials: float
    target_probability: float
    loss_by_hand: float
    loss_fused: float
    loss_by_example: float
    # All rows
    total_loss: float
    cost: float
    perplexity: float

    def __str__(self) -> str:
        return format_lesson(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """What a notebook shows."""
        printer.text(str(self))


def explain(
    network: Network,
    vocabulary: Vocabulary,
    text: Stream,
    batch_size: int,
    num_steps: int,
    row: int,
) -> Explanation:
    """Take the first window of a text through the network and the loss, without dropout."""
    shape = {"batch_size": batch_size, "num_steps": num_steps}
    config = make_config(network.config.model_dump() | shape, "explain")
    check_fits(config, len(vocabulary), "explain")
    if not 0 <= row < batch_size * num_steps:
        raise PtbError(f"row is {row}, but the logits have rows 0 to {batch_size * num_steps - 1}")
    inputs, targets = Batches(text, batch_size, num_steps)[0]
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
        cell=network.config.cell,
        hidden_size=network.config.hidden_size,
        tied_size=network.config.tied_size,
        shortcut=network.config.shortcut,
        trace=bool(network.config.trace_decay),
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
    vocabulary, texts = learn_vocabulary(find_corpus(data), config)
    stream = Stream(texts["train"], vocabulary)
    network = Network(config, initial_weights(config, stream))
    return explain(network, vocabulary, stream, batch_size, num_steps, row)
