import numpy as np
import pytest
import tensorflow as tf

from ptb.config import INHERITED, Config, load_config, make_config
from ptb.graph.kernels import HalvedKernel, Kernel, PaddedKernel, lay_out
from ptb.graph.network import Network, compiled
from ptb.graph.noise import Noise
from ptb.graph.products import dense, rows_of
from ptb.model.state import state_shape
from ptb.model.weights import count_parameters, initial_weights, weight_shapes
from ptb.reader.encoding import Tokens
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary
from tests.helpers import counting_stream

VOCAB, BATCH, STEPS, HIDDEN = 23, 3, 6, 10


def plain_formula(network, ids, state):
    """A step at a time, with TensorFlow's own gradients: the textbook LSTM, or Keras's GRU."""
    config, outputs = network.config, []
    layers = [tf.unstack(layer) for layer in tf.unstack(state[: config.num_layers])]
    if config.trace_decay:
        trace = tf.concat([part for row in state[config.num_layers :] for part in row], axis=1)
        trace, unused = trace[:, : config.tied_size], trace[:, config.tied_size :]
    for t in range(STEPS):
        x = embedded = tf.gather(network.weights["embedding"], ids[:, t])
        for n, parts in enumerate(layers):
            w = {k.removeprefix(f"{config.cell}{n}_"): v for k, v in network.weights.items()}
            if config.cell == "gru":
                keras = tf.keras.layers.GRUCell(HIDDEN)
                keras.build(x.shape)
                weights = w["input_w"], w["recurrent_w"], tf.stack([w["b"], w["recurrent_b"]])
                seeds = keras.non_trainable_variables
                (x, layers[n]), _ = keras.stateless_call(
                    [*map(tf.identity, weights)], seeds, x, parts
                )
                continue
            c, h = parts
            if config.state_gate:
                h *= 2 * tf.sigmoid(x @ w["gate_w"] + w["gate_b"])
            for r in range(config.mogrifier_rounds):
                gate = 2 * tf.sigmoid((x if r % 2 else h) @ w[f"round{r}_w"] + w[f"round{r}_b"])
                x, h = (x, h * gate) if r % 2 else (x * gate, h)
            gates = x @ w["input_w"] + h @ w["recurrent_w"] + w["b"]
            if config.cell == "coupled_lstm":  # sigmoid(-f) is 1 - sigmoid(f)
                gates = tf.concat([-gates[:, HIDDEN : 2 * HIDDEN], gates], axis=1)
            i, j, f, o = tf.split(gates, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(j)
            x = tf.sigmoid(o) * tf.tanh(c)
            layers[n] = [c, x]
        w, h = network.weights, x
        if config.tied_size:
            x = tf.concat([h, embedded], 1) if config.shortcut else h
            if config.gated_size:
                value, gate = tf.split(x @ w["gated_w"] + w["gated_b"], 2, axis=1)
                x = tf.concat([x, value * tf.nn.silu(gate) / 2], 1)
            x = x @ w["projection_w"] + w["projection_b"]
        if decay := config.trace_decay:
            write = 2 * tf.sigmoid(h @ w["trace_write_w"] + w["trace_write_b"])
            trace = decay * trace + (1 - decay**2) ** 0.5 * write * embedded
            x += tf.sigmoid(h @ w["trace_read_w"] + w["trace_read_b"]) * trace
        outputs.append(x)
    if config.trace_decay:
        parts = tf.split(tf.concat([trace, 0 * unused], 1), 2 * (len(state) - len(layers)), axis=1)
        layers += [parts[n : n + 2] for n in range(0, len(parts), 2)]
    return tf.stack(outputs, axis=1), tf.stack(layers)


def plain_logits(network, rows):
    w = network.weights
    kernel = tf.transpose(w["embedding"]) if network.config.tied_size else w["softmax_w"]
    return rows @ kernel + w["softmax_b"]


def results(settings, precision=None):
    """Logits, state and all gradients, from a state that is not zero. No precision: the formula."""
    random = np.random.default_rng(0)
    config = make_config({"hidden_size": HIDDEN} | settings)
    shapes = weight_shapes(config, VOCAB)
    weights = {name: np.float32(random.uniform(-0.6, 0.6, s)) for name, s in shapes.items()}
    network = Network(config, weights).for_training(precision or "float32")
    ids, targets = random.integers(VOCAB, size=(2, BATCH, STEPS))

    def compute(state):
        with tf.GradientTape() as tape:
            tape.watch(state)
            if precision:
                losses, logits, _, last = network.losses(ids, targets, state)
            else:
                outputs, last = plain_formula(network, ids, state)
                logits = plain_logits(network, rows_of(outputs))
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets.ravel(), logits)
            cost = tf.reduce_sum(losses) + tf.reduce_sum(last**2)
        gradients = tape.gradient(cost, [state, *network.weights.values()])
        return [logits, last, *map(tf.convert_to_tensor, gradients)]

    state = tf.constant(random.normal(size=state_shape(config, BATCH)), tf.float32)
    return (compiled(compute) if precision else compute)(state)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell": "gru"},
        {"cell": "coupled_lstm"},
        {"tied_size": 7, "gated_size": 5},
        {"tied_size": 7, "shortcut": True, "state_gate": True, "gated_size": 5},
        {"tied_size": 7, "state_gate": True, "mogrifier_rounds": 3, "trace_decay": 0.8},
        {"tied_size": 25, "num_layers": 1, "trace_decay": 0.5},  # wider than a layer's state
    ],
)
def test_outputs_and_gradients_equal_a_plain_formula(settings):
    for fast, plain in zip(results(settings, "float32"), results(settings), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


@pytest.mark.parametrize("layout", [HalvedKernel, PaddedKernel])
def test_each_layout_of_a_loops_kernels_equals_the_plain_formula(layout, monkeypatch):
    monkeypatch.setattr("ptb.graph.recurrence.lay_out", lambda matrix, rows: layout(matrix))
    settings = {"num_layers": 1, "mogrifier_rounds": 1}
    for fast, plain in zip(results(settings, "float32"), results(settings), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "shape", "layout"),
    [
        (32, (160, 480), HalvedKernel),
        (32, (161, 483), Kernel),  # it has no halves
        (1, (160, 480), Kernel),
        (None, (160, 480), Kernel),
        (20, (200, 800), Kernel),
        (20, (512, 2048), PaddedKernel),
    ],
)
def test_a_kernels_layout_follows_its_size(rows, shape, layout):
    assert type(lay_out(tf.zeros(shape), rows)) is layout


@pytest.mark.parametrize("state_gate", [False, True])
def test_state_dropout_holds_one_mask_for_a_whole_window(state_gate):
    settings = {"num_layers": 1, "hidden_size": 40, "state_gate": state_gate}
    config = make_config(settings | {"state_keep_prob": 0.5})
    weights = initial_weights(config, counting_stream(VOCAB - 2))
    network, ids = Network(config, weights), np.arange(STEPS)[None]
    with tf.GradientTape() as tape:
        dropped, _ = network.outputs(ids, network.zero_state(1), Noise([0]))
    gradient = tape.gradient(dropped, network.weights["lstm0_recurrent_w"])
    kept = np.any(gradient, axis=1, keepdims=True)
    assert 10 < kept.sum() < 30

    # For one row, that is the same as dropping those units' recurrent weights.
    weights["lstm0_recurrent_w"] = weights["lstm0_recurrent_w"] * kept * 2
    expected, _ = Network(config, weights).outputs(ids, network.zero_state(1))
    np.testing.assert_allclose(dropped, expected, atol=1e-6)


def test_the_temperature_divides_the_logits_outside_training():
    config = Config(hidden_size=HIDDEN, softmax_temperature=2)
    network = Network(config, initial_weights(config, counting_stream(VOCAB)))
    window = np.arange(STEPS)[None], network.zero_state(1)
    in_training, _ = network.for_training("float32")(*window)
    np.testing.assert_allclose(network(*window)[0], in_training / 2, atol=1e-7)


def test_bfloat16_gradients_agree_with_float32():
    pairs = zip(results({}, "bfloat16"), results({}), strict=True)
    errors = [np.linalg.norm(half - full) / np.linalg.norm(full) for half, full in pairs]
    assert 1e-4 < max(errors) < 0.02  # the lower bound shows that bfloat16 was used


def test_a_bfloat16_product_keeps_the_digits_of_its_bias():
    """A rare word's bias is near -12, where bfloat16 counts in steps of 1/16."""
    bias = np.float32(np.linspace(-13, -11, VOCAB))
    zeros = tf.zeros([BATCH * STEPS, HIDDEN]), tf.zeros([HIDDEN, VOCAB])
    results = compiled(dense)(*zeros, bias, tf.bfloat16)
    np.testing.assert_allclose(results[0], bias, atol=2e-4)


def test_small_has_the_tutorials_parameters():
    config = load_config("small")
    assert count_parameters(config, 10_000) == 4_651_600
    weights = initial_weights(config, counting_stream(9998))
    assert not np.array_equal(weights["lstm0_recurrent_w"], weights["lstm1_recurrent_w"])
    for name, weight in weights.items():
        reach = 0 if name in ("lstm0_b", "lstm1_b") else 0.1
        assert (weight.min(), weight.max()) == pytest.approx((-reach, reach), abs=1e-3)


def test_every_key_that_shapes_the_weights_is_inherited():
    config = Config(tied_size=5)
    for key, value in config:
        changed = (
            not value
            if isinstance(value, bool)
            else value + 1
            if isinstance(value, int | float)
            else value
        )
        other = config.model_copy(update={key: "gru" if key == "cell" else changed})
        assert key in INHERITED or weight_shapes(other, 9) == weight_shapes(config, 9), key


def test_words_with_like_neighbours_start_close_together():
    kinds = np.arange(9000) % 3  # words 0 to 3, then 4 to 7, then 8 to 11, and round again
    codes = 4 * kinds + np.random.default_rng(0).integers(4, size=9000)
    words = [*"abcdefghijkl", "<eos>", "<unk>"]
    text = Stream(Tokens(words, codes), Vocabulary(words))
    vectors = initial_weights(Config(hidden_size=40, neighbour_init=0.2), text)["embedding"]
    assert vectors.std() == pytest.approx(0.2, rel=0.01)
    same_kind = np.arange(12) // 4 == np.arange(12)[:, None] // 4
    np.testing.assert_equal(np.corrcoef(vectors[:12]) > 0.5, same_kind)


def test_words_of_one_topic_start_close_together_in_their_share_of_the_embedding():
    """Every other word is a stop word, so a word's next neighbours tell nothing of its topic."""
    random, topics = np.random.default_rng(0), np.arange(20_000) // 200 % 4
    content, stop = (
        50 + 25 * topics + random.integers(25, size=20_000),
        random.integers(50, size=20_000),
    )
    words = [*map(str, range(150)), "<eos>", "<unk>"]
    text = Stream(Tokens(words, np.stack([content, stop], 1).ravel()), Vocabulary(words))
    config = Config(hidden_size=40, neighbour_init=0.2, topic_share=0.25)
    vectors = initial_weights(config, text)["embedding"][50:150]
    same_topic = np.arange(100) // 25 == np.arange(100)[:, None] // 25
    adjacent, topical = (np.corrcoef(part) for part in np.split(vectors, [30], axis=1))
    assert topical[same_topic].mean() - topical[~same_topic].mean() > 0.7
    assert adjacent[same_topic].mean() - adjacent[~same_topic].mean() < 0.1


@pytest.mark.parametrize("words_used", [10, 51, 90])
def test_a_text_of_too_few_words_starts_with_no_topics(words_used):
    words = [*map(str, range(300)), "<eos>", "<unk>"]
    ids = np.random.default_rng(0).integers(words_used, size=2000)
    text = Stream(Tokens(words, ids), Vocabulary(words))
    configs = (Config(hidden_size=40, neighbour_init=0.2, topic_share=s) for s in (0.25, 0))
    np.testing.assert_array_equal(*(initial_weights(c, text)["embedding"] for c in configs))


def test_dropout_masks_are_fair_repeatable_and_independent():
    def masks(*key):
        noise = Noise(key)
        return [noise.dropout(tf.ones(100_000), 0.35).numpy() for _ in range(2)]

    drawn = [*masks(0, 0), *masks(0, 1), *masks(1, 0)]
    np.testing.assert_equal(masks(0, 0), drawn[:2])
    np.testing.assert_allclose(np.unique(drawn), [0, 1 / 0.35])
    np.testing.assert_allclose(np.mean(drawn, axis=1), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef([*drawn, np.roll(drawn[0], 1)]), np.eye(7), atol=0.015)
