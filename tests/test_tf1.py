"""Agreement with TensorFlow 1.15.5, and importing its checkpoints."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import ptb
from ptb.inference.model import read_weights
from ptb.reader.batches import Batches
from tests.helpers import CORPUS, TF1, last_state, write_words

CELL = "multi_rnn_cell/cell_{}/basic_lstm_cell"
OLDEST_CELL = "MultiRNNCell/Cell{}/BasicLSTMCell/Linear"


class Steps(ptb.Observer):
    def __init__(self):
        self.costs, self.gradient_norms = [], []

    def stepped(self, step, cost, gradient_norm, perplexity):
        self.costs.append(cost)
        self.gradient_norms.append(gradient_norm)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=0)


def weights_of(run):
    return read_weights(ptb.load(run).run)


@pytest.mark.parametrize("cell", ["basic", "block"])
def test_training_follows_tf1(cell, tmp_path):
    expected = json.loads((TF1 / cell / "expected.json").read_text())
    initial = ptb.import_tf1(TF1 / cell / "initial", CORPUS, tmp_path / "initial")
    model = ptb.load(initial)
    assert model.vocabulary.words == expected["vocab"]
    inputs, targets = Batches(model.run.read_split("train"), 4, 5)[0]
    losses, logits, _, _ = model.network.losses(inputs, targets, model.network.zero_state(4))
    assert_close(logits, expected["first_batch_logits"])
    assert_close(losses.numpy().ravel(), expected["first_batch_loss"])

    steps = Steps()
    options = {"data": CORPUS, "init_from": initial, "observer": steps, "precision": "float32"}
    result = ptb.train(TF1 / cell / "config.yaml", out=tmp_path / "run", **options)
    for key in ("costs", "gradient_norms"):
        assert_close(getattr(steps, key), np.ravel([epoch[key] for epoch in expected["epochs"]]))
    for key in ("learning_rate", "train_perplexity"):
        assert_close([getattr(e, key) for e in result.epochs], [e[key] for e in expected["epochs"]])
    assert_close(result.valid_perplexity, expected["valid"]["perplexity"])
    assert_close(result.test_perplexity, expected["test"]["perplexity"])

    theirs = ptb.import_tf1(TF1 / cell / "trained.index", CORPUS, tmp_path / "theirs")
    for name, weight in weights_of(theirs).items():
        assert_close(last_state(result.run)[name], weight)
    evaluation = ptb.load(theirs).evaluate()
    assert evaluation.tokens == expected["test"]["tokens"]
    assert_close(evaluation.perplexity, expected["test"]["perplexity"])


@pytest.mark.parametrize(
    ("scope", "cell", "kernel", "bias"),
    [("Model", CELL, "weights", "biases"), ("model", OLDEST_CELL, "Matrix", "Bias")],
)
def test_older_namings(scope, cell, kernel, bias, tmp_path):
    reader = tf.train.load_checkpoint(str(TF1 / "basic/trained"))
    names = {f"Model/{n}": f"{scope}/{n}" for n in ("embedding", "softmax_w", "softmax_b")}
    for layer in range(2):
        for old, new in (("kernel", kernel), ("bias", bias)):
            names[f"Model/RNN/{CELL.format(layer)}/{old}"] = (
                f"{scope}/RNN/{cell.format(layer)}/{new}"
            )
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "old/model"),
        tensor_names=[*names.values(), "Train/Model/Variable"],
        shape_and_slices=[""] * (len(names) + 1),
        tensors=[*map(reader.get_tensor, names), 1.0],
    )
    np.testing.assert_equal(
        weights_of(ptb.import_tf1(tmp_path / "old", CORPUS, tmp_path / "a")),
        weights_of(ptb.import_tf1(TF1 / "basic/trained", CORPUS, tmp_path / "b")),
    )


def test_text_without_unk_keeps_its_perplexity(tmp_path):
    corpus = shutil.copytree(CORPUS, tmp_path / "corpus")
    for path in corpus.iterdir():
        path.write_text(path.read_text().replace("<unk>", "<unl>"))
    run = ptb.import_tf1(TF1 / "basic/trained", corpus, tmp_path / "run")
    assert_close(ptb.load(run).evaluate().perplexity, 8.484431)


def test_the_training_file_alone_gives_the_same_ids(tmp_path):
    model = ptb.load(ptb.import_tf1(TF1 / "basic/trained", CORPUS / "ptb.train.txt", tmp_path))
    assert model.vocabulary.words == json.loads((TF1 / "basic/expected.json").read_text())["vocab"]
    assert not model.config.keep_blank_lines


def test_refusals(cli, stopped, tmp_path):
    other = write_words(tmp_path / "other.txt", 50, 1000)
    for checkpoint, data, out, cause in [
        (TF1 / "basic/trained", other, tmp_path / "new", "has 34 words"),
        (tmp_path / "nothing", CORPUS, tmp_path / "new", "cannot read"),
        (TF1 / "basic", CORPUS, tmp_path / "new", "name one checkpoint"),
        (TF1 / "basic/trained", CORPUS, stopped, "already holds a run"),
    ]:
        result = cli("import-tf1", checkpoint, "--data", data, "--out", out)
        assert result.status == 2
        assert cause in result.err
    assert not (tmp_path / "new").exists()
