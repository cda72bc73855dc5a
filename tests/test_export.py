"""Other runtimes give `score`'s figures, each in a process without this package."""

import json
import os
import re
import sys

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import ptb
from tests.helpers import CORPUS, MODERN, ROOT, python, train_tiny, write_words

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


def test_onnx_is_quiet_holds_a_tied_embedding_once_and_has_a_limit(tmp_path, monkeypatch):
    data = write_words(tmp_path / "a.txt", 5000, 20_000)
    run = train_tiny(tmp_path / "run", data=data, max_steps=0, tied_size=64).run
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("TF_", "CUDA"))
    }
    result = python("-m", "ptb", "export", run, "out", "--format", "onnx", cwd=tmp_path, env=env)
    assert result.stderr == "Wrote out\n"
    assert (tmp_path / "out/model.onnx").stat().st_size < 1.2 * ptb.load(run).embeddings.nbytes
    monkeypatch.setattr(sys.modules[ptb.export.__module__], "MAX_ONNX_BYTES", 999)
    with pytest.raises(ptb.PtbError, match="under 2 GB"):
        ptb.export(run, tmp_path / "large", "onnx")


def test_the_manuals_tokenizer_gives_our_ids_and_the_text_back(subwords, monkeypatch):
    page = (ROOT / "docs/interop.md").read_text("utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def decode" in x)
    monkeypatch.chdir(subwords.run.folder.path)
    exec(code.replace("book-onnx/", ""), manual := {})
    ids = manual["encode"]("She sees\n\n  Cafe\u0301 ▁a▁\u2028東\r\n<eos>")
    text = "She sees\n\n  Café ▁a▁\n東\n<eos>\n"
    assert ids == subwords.vocabulary.encode(subwords.score(text, as_is=True).tokens).tolist()
    assert manual["decode"](ids) == text
    assert subwords.run.manifest.packages["sentencepiece"] == sentencepiece.__version__
