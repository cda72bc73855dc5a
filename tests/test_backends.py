"""NumPy and TensorFlow run the same equations, and both follow a plain formula."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorflow as tf
import threadpoolctl

import ptb
from ptb.backends import tiles
from ptb.backends.backend import make_backend
from ptb.backends.on_numpy import OPS, log_softmax
from ptb.backends.threads import overlapped
from ptb.config import make_config
from ptb.graph.network import Network
from ptb.graph.noise import Noise
from ptb.model import cells
from ptb.model.state import pack, state_shape, unpack
from ptb.model.weights import weight_shapes
from tests.helpers import CORPUS, MODERN, assert_same_run, python, train_tiny
from tests.test_model import BATCH, HIDDEN, STEPS, plain_formula, plain_logits

LINES = (CORPUS / "ptb.train.txt").read_text().splitlines()
ALL_OPTIONS = {
    "tied_size": 7,
    "shortcut": True,
    "gated_size": 5,
    "state_gate": True,
    "mogrifier_rounds": 3,
    "trace_decay": 0.8,
    "softmax_temperature": 1.3,
}


def random_model(settings, vocab=150):
    random, config = np.random.default_rng(0), make_config({"hidden_size": HIDDEN} | settings)
    shapes = weight_shapes(config, vocab)
    weights = {name: np.float32(random.uniform(-0.6, 0.6, shape)) for name, shape in shapes.items()}
    ids, targets = random.integers(vocab, size=(2, BATCH, STEPS))
    state = np.float32(random.normal(size=state_shape(config, BATCH)))
    return config, weights, ids, targets, state


def figures(name, config, weights, ids, targets, state):
    backend = make_backend(name, config, weights)
    found = backend.run(ids.T, unpack(OPS, config, state))
    rows = found.outputs.swapaxes(0, 1).reshape(ids.size, -1)
    logs, losses = log_softmax(backend.logits(rows)), backend.losses(rows, targets.ravel())
    return logs, losses, pack(OPS, config, found.state), np.array(found.hidden)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell": "gru"},
        {"cell": "coupled_lstm"},
        {"tied_size": 7, "state_gate": True},
        {"tied_size": 25, "num_layers": 1, "trace_decay": 0.5},
        ALL_OPTIONS,
        ALL_OPTIONS | {"cell": "gru", "tied_size": 25},
    ],
)
def test_both_backends_agree_and_follow_the_formula(settings):
    config, weights, ids, targets, state = model = random_model(settings)
    ours, theirs = figures("numpy", *model), figures("tensorflow", *model)
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
    if config.cell == "gru" and config.state_gate:
        return  # the formula's GRU is Keras's, which has no gates in front of it
    network = Network(config, weights)
    outputs, last = plain_formula(network, ids, tf.constant(state))
    logits = plain_logits(network, tf.reshape(outputs, [ids.size, -1])) / config.softmax_temperature
    logs = tf.nn.log_softmax(logits).numpy()
    expected = logs, -logs[np.arange(ids.size), targets.ravel()], last
    for a, b in zip(ours, expected, strict=False):
        np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 300), (1, -300), (1e4, 0), (1e25, 0)])
def test_extreme_logits_give_no_overflow_and_no_warning(scale, shift):
    config, weights, *window = random_model({})
    weights["softmax_w"] *= scale
    weights["softmax_b"] += shift
    weights["lstm0_input_w"] *= 1e4
    with warnings.catch_warnings(action="error"):
        logs, losses, *_ = figures("numpy", config, weights, *window)
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(losses, -logs[np.arange(len(logs)), window[1].ravel()], rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 9, 50])
def test_a_tiled_product_is_the_product_however_it_is_divided(rows, monkeypatch):
    for name, value in (("SMALL_PRODUCT", 1), ("WORTH_A_THREAD", 1), ("CACHED_FLOATS", 999)):
        monkeypatch.setattr(tiles, name, value)
    random = np.random.default_rng(0)
    x, matrix = (np.float32(random.normal(size=shape)) for shape in ((rows, 13), (13, 333)))
    found = tiles.TiledMatrix(matrix, matrix[0]).multiply(x)
    np.testing.assert_allclose(found, x @ matrix + matrix[0], atol=1e-5)


def test_losses_over_many_groups_of_words(monkeypatch):
    monkeypatch.setattr("ptb.backends.on_numpy.CACHED_FLOATS", 1)
    monkeypatch.setattr("ptb.backends.on_numpy.MOST_ROWS", 5)
    monkeypatch.setattr(tiles, "WORTH_A_THREAD", 1)
    config, weights, ids, targets, state = random_model({}, vocab=333)
    logs, losses, *_ = figures("numpy", config, weights, ids, targets, state)
    np.testing.assert_allclose(losses, -logs[np.arange(ids.size), targets.ravel()], atol=1e-5)


def test_overlapped_work_keeps_its_order_and_its_errors():
    assert list(overlapped(lambda n: n * n, range(99))) == [n * n for n in range(99)]
    with pytest.raises(ZeroDivisionError):
        list(overlapped(lambda n: 1 / (n - 50), range(99)))


def test_every_use_is_the_same_on_tensorflow(cli, trained, model):
    other = ptb.load(trained, backend="tensorflow")
    for a, b in zip(model.score_words(LINES[:9]), other.score_words(LINES[:9]), strict=True):
        assert (a.surprisal, a.entropy) == pytest.approx((b.surprisal, b.entropy), abs=1e-4)
    assert other.generate("the", 20, seed=0) == model.generate("the", 20, seed=0)
    assert cli("evaluate", trained, "--backend", "tensorflow").out == cli("evaluate", trained).out
    with pytest.raises(ptb.PtbError, match="backend is 'jax'"):
        ptb.load(trained, backend="jax")


def test_a_change_to_the_network_shows_in_the_models_scores(trained):
    model = ptb.load(trained)
    for variable in model.network.weights.values():
        variable.assign(0 * variable)
    assert model.score("the fox").perplexity == pytest.approx(34, rel=1e-5)


def test_blas_has_one_thread_for_all_overlapped_work_and_gets_its_own_back():
    """Or the last digits of a score, and of the next run's first weights, would vary by chance."""
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def threads(_=None):
        return {library.get_num_threads() for library in blas.lib_controllers}

    with blas.limit(limits=2):
        assert set().union(*overlapped(threads, range(50))) <= {1}
        assert threads() <= {2}


def test_eight_threads_give_one_threads_scores_and_leave_blas_as_it_was(model):
    before, expected = threadpoolctl.threadpool_info(), model.score(LINES)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.score, [LINES] * 16)) == [expected] * 16
    assert threadpoolctl.threadpool_info() == before


def test_eight_forked_workers_give_one_processs_scores(trained):
    program = f"""
import multiprocessing, ptb
model = ptb.load({str(trained)!r})
def score(_):
    return model.score({LINES!r})
expected = score(0)  # so the parent has started its threads
with multiprocessing.get_context("fork").Pool(8) as pool:
    assert pool.map(score, range(16)) == [expected] * 16"""
    result = python("-c", program, timeout=120)
    assert result.returncode == 0, result.stderr


def test_what_is_read_from_the_trace_is_dropped_out():
    settings = {"tied_size": 40, "trace_decay": 0.8, "input_keep_prob": 0.5}
    config, weights, ids, _, state = random_model(settings)
    for name in ("projection_w", "projection_b", "lstm0_input_w"):  # only the trace is left
        weights[name] *= 0
    network = Network(config, weights)
    plain, dropped = (network.outputs(ids, state, noise)[0] for noise in (None, Noise([0])))
    np.testing.assert_allclose(np.unique(np.round(dropped / plain, 3)), [0, 2])


class Slow(NamedTuple):
    mean: Any
    peak: Any
    h: Any


def test_a_cell_of_ones_own_trains_resumes_loads_and_exports(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "CELLS", dict(cells.CELLS))

    @ptb.cell(gates=2, state=Slow)
    def leaky(ops, from_input, from_state, state):
        gate, x = ops.split(from_input + from_state, 2)
        mean = ops.sigmoid(gate) * state.mean + ops.minimum(ops.relu(x), ops.exp(-x * x))
        peak = ops.maximum(0.5 * state.peak, ops.tanh(x))
        return Slow(mean, peak, ops.tanh(mean - peak))

    settings = MODERN | {"cell": "leaky"}
    train_tiny(run := tmp_path / "run", max_steps=70, **settings)
    assert train_tiny(run, **settings).test_perplexity < 12
    assert_same_run(run, train_tiny(tmp_path / "unbroken", **settings).run)
    model = ptb.load(run)
    saved = tf.saved_model.load(str(ptb.export(run, tmp_path / "saved")))
    ids = model.vocabulary.encode(["the", "fox", "<eos>"])[None]
    expected = model.score("the fox").log_probabilities
    np.testing.assert_allclose(saved.token_log_probs(ids)["log_probs"][0], expected, atol=1e-5)

    ptb.cell(gates=3, state=Slow)(leaky)
    with pytest.raises(ptb.PtbError, match=r"had gates=2.*now has gates=3"):
        ptb.load(run)
    del cells.CELLS["leaky"]
    with pytest.raises(ptb.PtbError, match="no cell named leaky"):
        ptb.load(run)


def test_a_wrong_cell_is_told_what_it_should_be(monkeypatch):
    monkeypatch.setattr(cells, "CELLS", dict(cells.CELLS))

    def lstm(ops, from_input, from_state, state): ...

    def old(from_input, from_state, state): ...

    def bare(ops, from_input, from_state, state):
        return ops.tanh(from_input)

    for function, cause in ((lstm, "another name"), (old, r"take \(ops,")):
        with pytest.raises(ptb.PtbError, match=cause):
            ptb.cell(gates=1)(function)

    def wide(ops, from_input, from_state, state):
        return state._replace(h=from_input + from_state)

    for function, cause in ((bare, "should return"), (wide, "width 20, not 10")):
        ptb.cell(gates=2)(function)
        for backend in ("numpy", "tensorflow"):
            with pytest.raises(ptb.PtbError, match=cause):
                figures(backend, *random_model({"cell": function.__name__}))


def test_word_dropout_takes_every_use_of_a_word_whole():
    config, weights, *_ = random_model({"num_layers": 1, "word_keep_prob": 0.5})
    network, ids = Network(config, weights), np.tile(np.arange(40)[:, None], (2, 1))
    outputs, _ = network.outputs(ids, network.zero_state(80), Noise([0]))
    first, second = outputs.numpy().reshape(2, 40, -1)
    np.testing.assert_allclose(first, second, atol=1e-6)
    copies = np.unique(first.round(4), axis=0, return_counts=True)[1]
    assert 10 < copies.max() < 30  # the dropped words all read as zeros
