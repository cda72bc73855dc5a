import numpy as np
import pytest
import tensorflow as tf

from ptb.config import load_config, make_config
from ptb.model.cost import token_losses
from ptb.model.network import Network, compiled
from ptb.model.noise import Noise
from ptb.model.weights import count_parameters, initial_weights, weight_shapes

VOCAB, BATCH, STEPS, HIDDEN = 23, 3, 6, 10


def plain_formula(network, ids, state, restarts):
    """The textbook LSTM, a step at a time, with TensorFlow's own gradients."""
    w, layers = network.weights, [tf.unstack(layer) for layer in tf.unstack(state)]
    outputs = []
    for t in range(STEPS):
        x, keep = tf.gather(w["embedding"], ids[:, t]), np.float32(~restarts[:, t, None])
        for n, (c, h) in enumerate(layers):
            z = x @ w[f"lstm{n}_input_w"] + (h * keep) @ w[f"lstm{n}_recurrent_w"] + w[f"lstm{n}_b"]
            i, j, f, o = tf.split(z, 4, axis=1)
            c = tf.sigmoid(f) * c * keep + tf.sigmoid(i) * tf.tanh(j)
            x = tf.sigmoid(o) * tf.tanh(c)
            layers[n] = [c, x]
        outputs.append(x)
    return tf.stack(outputs, axis=1), tf.stack(layers)


def plain_logits(network, rows):
    w = network.weights
    if not network.config.tied_size:
        return rows @ w["softmax_w"] + w["softmax_b"]
    narrow = rows @ w["projection_w"] + w["projection_b"]
    return narrow @ tf.transpose(w["embedding"]) + w["softmax_b"]


def results(tied_size, precision=None):
    """Logits, state and all gradients, from a state that is not zero. No precision: the formula."""
    random = np.random.default_rng(0)
    config = make_config({"hidden_size": HIDDEN, "tied_size": tied_size})
    shapes = weight_shapes(config, VOCAB)
    weights = {name: np.float32(random.uniform(-0.6, 0.6, s)) for name, s in shapes.items()}
    network = Network(config, weights).with_precision(precision or "float32")
    ids, targets = random.integers(VOCAB, size=(2, BATCH, STEPS))
    restarts = random.random((BATCH, STEPS)) < 0.15

    def compute(state):
        with tf.GradientTape() as tape:
            tape.watch(state)
            if precision:
                outputs, last = network.outputs(ids, state, restarts=restarts)
                logits = network.logits(tf.reshape(outputs, [-1, HIDDEN]))
                losses = token_losses(logits, targets)
            else:
                outputs, last = plain_formula(network, ids, state, restarts)
                logits = plain_logits(network, tf.reshape(outputs, [-1, HIDDEN]))
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets.ravel(), logits)
            cost = tf.reduce_sum(losses) + tf.reduce_sum(last**2)
        gradients = tape.gradient(cost, [state, *network.weights.values()])
        return [logits, last, *map(tf.convert_to_tensor, gradients)]

    state = tf.constant(random.normal(size=(2, 2, BATCH, HIDDEN)), tf.float32)
    return (compiled(compute) if precision else compute)(state)


@pytest.mark.parametrize("tied_size", [0, 7])
def test_outputs_and_gradients_equal_a_plain_formula(tied_size):
    for fast, plain in zip(results(tied_size, "float32"), results(tied_size), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


def test_bfloat16_gradients_agree_with_float32():
    pairs = zip(results(0, "bfloat16"), results(0), strict=True)
    errors = [np.linalg.norm(half - full) / np.linalg.norm(full) for half, full in pairs]
    assert 1e-4 < max(errors) < 0.02  # the lower bound shows that bfloat16 was used


def test_small_has_the_tutorials_parameters():
    config = load_config("small")
    assert count_parameters(config, 10_000) == 4_651_600
    weights = initial_weights(config, np.ones(10_000))
    assert not np.array_equal(weights["lstm0_recurrent_w"], weights["lstm1_recurrent_w"])
    for name, weight in weights.items():
        reach = 0 if name in ("lstm0_b", "lstm1_b") else 0.1
        assert (weight.min(), weight.max()) == pytest.approx((-reach, reach), abs=1e-3)


def test_dropout_masks_are_fair_repeatable_and_independent():
    def masks(*key):
        noise = Noise(tf.constant(key))
        return [noise.dropout(tf.ones(100_000), 0.35).numpy() for _ in range(2)]

    drawn = [*masks(0, 0), *masks(0, 1), *masks(1, 0)]
    np.testing.assert_equal(masks(0, 0), drawn[:2])
    np.testing.assert_allclose(np.unique(drawn), [0, 1 / 0.35])
    np.testing.assert_allclose(np.mean(drawn, axis=1), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef([*drawn, np.roll(drawn[0], 1)]), np.eye(7), atol=0.015)
