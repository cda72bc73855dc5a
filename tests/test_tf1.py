"""Agreement with TensorFlow 1.15.5, and importing its checkpoints."""

import json
import re
import shutil
import unicodedata

import numpy as np
import pytest
import tensorflow as tf

import ptb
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
    return ptb.load(run).run.read_weights()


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


@pytest.mark.parametrize("name", ["save-path", "one-cell", "spare-rows", "decomposed", "unpadded"])
def test_checkpoints_as_the_tutorial_left_them(name, cli, tmp_path):
    case = TF1 / "history" / name
    expected = json.loads((case / "expected.json").read_text())
    result = cli("import-tf1", case / "model", "--data", case / "corpus", "--out", tmp_path)
    assert re.search(r"Reading .*model-\d{3}\n", result.err)
    assert "word frequencies give" in result.err
    assert "no better" not in result.err
    assert ("2 layers of it" in result.err) == (name == "one-cell")
    assert ("glued words" in result.err) == (name == "unpadded")
    model = ptb.load(tmp_path)
    assert model.vocabulary.words[: len(expected["words"])] == expected["words"]
    assert_close(model.evaluate().perplexity, expected["test_perplexity"])
    typed = [unicodedata.normalize("NFC", word) for word in expected["words"] if word != "<unk>"]
    assert model.score(" ".join(typed)).oov == 0


def test_an_import_says_what_is_wrong(cli, tmp_path):
    def run(name, checkpoint, *options):
        case = TF1 / "history" / name
        out = tmp_path / name
        return cli(
            "import-tf1", case / checkpoint, "--data", case / "corpus", "--out", out, *options
        )

    assert "no better than word frequencies" in run("save-path", "model/model.ckpt-0").err
    assert run("one-cell", "model", "--num-layers", 3).status == 0
    assert ptb.load(tmp_path / "one-cell").config.num_layers == 3


def test_a_folder_with_a_single_file_checkpoint(tmp_path):
    reader = tf.train.load_checkpoint(str(TF1 / "basic/trained"))
    names = list(reader.get_variable_to_shape_map())
    (tmp_path / "old").mkdir()
    tensors = [*map(reader.get_tensor, names)]
    tf.raw_ops.Save(filename=str(tmp_path / "old/model.ckpt-165"), tensor_names=names, data=tensors)
    run = ptb.import_tf1(tmp_path / "old", CORPUS, tmp_path / "run")
    assert_close(ptb.load(run).evaluate().perplexity, 8.484431)


def test_the_tutorials_reader():
    expected = json.loads((TF1 / "basic/expected.json").read_text())
    train, _, test, size = ptb.reader.ptb_raw_data(CORPUS)
    assert (len(test) - 1, size) == (expected["test"]["tokens"], len(expected["vocab"]))
    words = (CORPUS / "ptb.train.txt").read_text().split()[:3]
    assert [expected["vocab"][n] for n in train[:3]] == words
    inputs, targets = np.stack(list(ptb.reader.ptb_producer(range(11), 2, 2)), axis=1)
    assert inputs.tolist() == [[[0, 1], [5, 6]], [[2, 3], [7, 8]]]
    np.testing.assert_equal(targets, inputs + 1)


def test_seq2seq_sequence_loss():
    recorded = json.loads((TF1 / "seq2seq_loss.json").read_text())
    arguments = [recorded[name] for name in ("logits", "targets", "weights")]
    for case in recorded["cases"]:
        if "raises" in case:
            with pytest.raises(ValueError, match="together"):
                ptb.loss.seq2seq_sequence_loss(*arguments, **case["kwargs"])
        else:
            value = ptb.loss.seq2seq_sequence_loss(*arguments, **case["kwargs"])
            np.testing.assert_allclose(value, case["value"], atol=1e-5, rtol=0)


def test_the_tutorials_command_line(cli, tmp_path):
    flags = f"--data_path={CORPUS}", f"--save_path={tmp_path}", "--num_gpus=2", "--rnn_mode=BLOCK"
    result = cli("train", *flags, "--use_fp16=True", "--max-steps=0")
    assert all(
        line in result.err for line in ("2 x 200", "1 of 1 devices", "--rnn_mode", "CPU, bf")
    )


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
