import json

import numpy as np
import pytest
import tensorflow as tf

from ptb import loss
from tests.helpers import TF1

REFERENCE = json.loads((TF1 / "loss.json").read_text())
MODES = {
    "eager": lambda function: function,
    "traced": tf.function,
    "xla": tf.function(jit_compile=True),
}


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.mark.parametrize("case", REFERENCE["cases"])
def test_values_and_gradients_match_tf1(case, mode):
    def compute(logits, targets, weights):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            lists = [tf.unstack(part) for part in (logits, targets, weights)]
            value = getattr(loss, case["function"])(*lists, **case["kwargs"])
        return value, tape.gradient(value, logits)

    parts = (tf.constant(REFERENCE[key]) for key in ("logits", "targets", "weights"))
    value, gradient = mode(compute)(*parts)
    np.testing.assert_allclose(value, case["value"], atol=1e-5, rtol=0)
    np.testing.assert_allclose(gradient, case["gradient_of_sum"], atol=1e-5, rtol=0)


def test_targets_and_weights_count():
    chances = [[1 / 2, 1 / 8], [1 / 4, 1 / 2]]  # of the target, as [time, batch]
    logits = [np.log([[1 - p, p] for p in step]) for step in chances]
    arguments = logits, [[1, 1], [1, 1]], [[1, 1], [1, 0]]
    by_example = loss.sequence_loss_by_example(*arguments)
    np.testing.assert_allclose(by_example, [1.039721, 2.079442], atol=1e-6)
    assert float(loss.sequence_loss(*arguments)) == pytest.approx(1.559581, abs=1e-6)


@pytest.mark.parametrize("target", [-1, 3, 2**32 + 1])
def test_target_outside_the_vocabulary_is_nan(target, mode):
    compute = mode(lambda t: loss.sequence_loss_by_example([tf.zeros([2, 3])], [t], [tf.ones(2)]))
    np.testing.assert_allclose(compute(tf.constant([target, 1], tf.int64)), [np.nan, np.log(3)])


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="same length"):
        loss.sequence_loss_by_example([tf.zeros([2, 3])] * 2, [[0, 0]], [[1.0, 1.0]])


def test_one_target_is_not_spread_over_many_rows():
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        loss.sequence_loss_by_example([tf.zeros([2, 3])], [[0]], [[1.0]])


def test_callback_is_called_with_keywords():
    def callback(*, labels, logits):
        return logits[:, 0] + tf.cast(labels, tf.float32)

    value = loss.sequence_loss([tf.ones([2, 3])], [[1, 2]], [[1.0, 1.0]], True, True, callback)
    assert float(value) == 2.5


def test_extreme_logits_and_no_weight():
    logits = [tf.constant([[1e4, -1e4], [0, -np.inf], [1, 2]])]
    value = loss.sequence_loss_by_example(logits, [[1, 0, 0]], [[1.0, 1.0, 0.0]])
    np.testing.assert_allclose(value, [2e4, 0, 0])
