import numpy as np
import pytest
import tensorflow as tf

from ptb.config import load_config, make_config
from ptb.model.cost import token_losses
from ptb.model.lstm import rows_of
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
        embedded = x
        for n, (c, h) in enumerate(layers):
            if network.config.state_gate:
                h *= 2 * tf.sigmoid(x @ w[f"lstm{n}_gate_w"] + w[f"lstm{n}_gate_b"])
            z = x @ w[f"lstm{n}_input_w"] + (h * keep) @ w[f"lstm{n}_recurrent_w"] + w[f"lstm{n}_b"]
            i, j, f, o = tf.split(z, 4, axis=1)
            c = tf.sigmoid(f) * c * keep + tf.sigmoid(i) * tf.tanh(j)
            x = tf.sigmoid(o) * tf.tanh(c)
            layers[n] = [c, x]
        outputs.append(tf.concat([x, embedded], 1) if network.config.shortcut else x)
    return tf.stack(outputs, axis=1), tf.stack(layers)


def plain_logits(network, rows):
    w = network.weights
    if not network.config.tied_size:
        return rows @ w["softmax_w"] + w["softmax_b"]
    narrow = rows @ w["projection_w"] + w["projection_b"]
    return narrow @ tf.transpose(w["embedding"]) + w["softmax_b"]


def results(settings, precision=None):
    """Logits, state and all gradients, from a state that is not zero. No precision: the formula."""
    random = np.random.default_rng(0)
    config = make_config({"hidden_size": HIDDEN} | settings)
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
                logits = network.logits(rows_of(outputs))
                losses = token_losses(logits, targets)
            else:
                outputs, last = plain_formula(network, ids, state, restarts)
                logits = plain_logits(network, rows_of(outputs))
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets.ravel(), logits)
            cost = tf.reduce_sum(losses) + tf.reduce_sum(last**2)
        gradients = tape.gradient(cost, [state, *network.weights.values()])
        return [logits, last, *map(tf.convert_to_tensor, gradients)]

    state = tf.constant(random.normal(size=(2, 2, BATCH, HIDDEN)), tf.float32)
    return (compiled(compute) if precision else compute)(state)


@pytest.mark.parametrize(
    "settings", [{}, {"tied_size": 7}, {"tied_size": 7, "shortcut": True, "state_gate": True}]
)
def test_outputs_and_gradients_equal_a_plain_formula(settings):
    for fast, plain in zip(results(settings, "float32"), results(settings), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


@pytest.mark.parametrize("state_gate", [False, True])
def test_state_dropout_holds_one_mask_for_a_whole_window(state_gate):
    settings = {"num_layers": 1, "hidden_size": 40, "state_gate": state_gate}
    config = make_config(settings | {"state_keep_prob": 0.5})
    weights = initial_weights(config, np.ones(VOCAB))
    network, ids = Network(config, weights), np.arange(STEPS)[None]
    with tf.GradientTape() as tape:
        dropped, _ = network.outputs(ids, network.zero_state(1), Noise(tf.constant([0])))
    gradient = tape.gradient(dropped, network.weights["lstm0_recurrent_w"])
    kept = np.any(gradient, axis=1, keepdims=True)
    assert 10 < kept.sum() < 30

    # For one row, that is the same as dropping those units' recurrent weights.
    weights["lstm0_recurrent_w"] = weights["lstm0_recurrent_w"] * kept * 2
    expected, _ = Network(config, weights).outputs(ids, network.zero_state(1))
    np.testing.assert_allclose(dropped, expected, atol=1e-6)


def test_bfloat16_gradients_agree_with_float32():
    pairs = zip(results({}, "bfloat16"), results({}), strict=True)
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
