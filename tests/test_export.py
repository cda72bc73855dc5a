"""Other runtimes give `score`'s figures, each in a process without this package."""

import json

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import ptb
from tests.helpers import CORPUS, MODERN, python, train_tiny

SENTENCE = "the zzz fox"
SAVED_MODEL = """
import json, sys
sys.modules["ptb"] = None
import tensorflow as tf
call = tf.saved_model.load("out").signatures
ids = call["encode"](tokens=tf.constant([["the", "zzz", "fox", "<eos>"]] * 7))["ids"]
state = call["initial_state"](batch_size=tf.constant(7))["state"]
stepped = []
for t, name in enumerate(["step", "serving_default"] * 2):
    result = call[name](ids=ids[:, t - 1], state=state)
    state = result["state"]
    stepped.append(float(result["log_probs"][6, ids[6, t]]))
print(json.dumps([stepped, call["token_log_probs"](ids=ids)["log_probs"][6].numpy().tolist()]))
"""
STEPPING = """
import json, sys
sys.modules["ptb"] = sys.modules["tensorflow"] = None
import numpy as np
{}
words = open(vocabulary, encoding="utf-8").read().split()
ids = np.int32([[words.index(word)] * 3 for word in "<eos> the <unk> fox <eos>".split()])
state, stepped = np.zeros([layers, parts, 3, hidden], np.float32), []
for now, following in zip(ids, ids[1:]):
    log_probs, state = step(now, state)
    stepped.append(float(log_probs[2, following[2]]))
print(json.dumps([stepped]))
"""
ONNX = """
import onnxruntime
vocabulary, session = "out/vocab.txt", onnxruntime.InferenceSession("out/model.onnx")
layers, parts, _, hidden = session.get_inputs()[1].shape
free = [sum(not isinstance(n, int) for n in x.shape) for x in session.get_outputs()]
assert free == [1, 1], free
step = lambda ids, state: session.run(["log_probs", "next_state"], dict(ids=ids, state=state))
"""
LITERT = """
from ai_edge_litert.interpreter import Interpreter
vocabulary, run = "out/assets/vocab.txt", Interpreter("model.tflite").get_signature_runner("step")
layers, parts, _, hidden = run.get_input_details()["state"]["shape"]
step = lambda ids, state: map(run(ids=ids, state=state).get, ["log_probs", "state"])
"""


def assert_scores_alike(program, run, folder):
    result = python("-c", program, cwd=folder)
    assert result.returncode == 0, result.stderr
    for values in json.loads(result.stdout):
        expected = ptb.load(run).score(SENTENCE, closed_vocabulary=True).log_probabilities
        np.testing.assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize("modern", [False, True])
def test_a_saved_model_runs_on_tensorflow_and_on_litert(modern, cli, trained, tmp_path):
    if modern:
        trained = train_tiny(tmp_path / "run", max_steps=9, **MODERN).run
    assert cli("export", trained, tmp_path / "out").status == 0
    assert "not empty" in cli("export", trained, tmp_path / "out").err
    assert_scores_alike(SAVED_MODEL, trained, tmp_path)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "out"))
    (tmp_path / "model.tflite").write_bytes(converter.convert())
    assert_scores_alike(STEPPING.format(LITERT), trained, tmp_path)


def test_both_exports_carry_the_subword_model(subwords, tmp_path):
    for kind, place in (("onnx", "tokenizer.model"), ("savedmodel", "assets/tokenizer.model")):
        pieces = sentencepiece.SentencePieceProcessor(
            str(ptb.export(subwords, tmp_path / kind, kind) / place)
        )
        assert subwords.vocabulary.encode(
            subwords.score("She sees 東").tokens[:-1]
        ).tolist() == pieces.encode(" She sees 東")


@pytest.mark.parametrize("kind", ["lstm", "gru", "best"])
def test_onnx(kind, cli, tmp_path):
    run = tmp_path / "run"
    if kind == "best":
        ptb.train("best", data=CORPUS, out=run, max_steps=1, batch_size=4, precision="float32")
    else:
        train_tiny(run, max_steps=9, cell=kind, num_layers=2, **MODERN if kind == "gru" else {})
    assert cli("export", run, tmp_path / "out", "--format", "onnx").status == 0
    assert_scores_alike(STEPPING.format(ONNX), run, tmp_path)
