import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ptb
from ptb.figures.curves import draw_curves
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch
from tests.helpers import CORPUS, MODERN, ROOT, python, train_tiny, write_zero_run


@pytest.fixture
def score(cli, tmp_path):
    def run(model, content, *options):
        (tmp_path / "input.txt").write_bytes(content.encode())
        return cli("score", model, tmp_path / "input.txt", *options)

    return run


def test_surprisals_load_in_pandas(score, zero):
    out = score(
        zero, '\ufeff" null unseen\r\n\r\nw1', "--format", "tokens", "--closed-vocabulary"
    ).out
    table = pd.read_csv(io.StringIO(out), sep="\t", keep_default_na=False)
    assert table.to_dict("list") == {
        "sentence_id": [1, 1, 1, 1, 2, 2],
        "token_id": [1, 2, 3, 4, 1, 2],
        "token": ['"', "null", "<unk>", "<eos>", "w1", "<eos>"],
        "surprisal": [13.2877] * 6,
    }


def test_nbest_keeps_order_and_empty_hypotheses(score, zero):
    out = score(zero, "utt-2 w1 w2\nutt-1\nutt-2\tw1\n", "--format", "nbest").out
    assert out == "utt-2 27.6310\nutt-1 9.2103\nutt-2 18.4207\n"


def test_sentences_json_and_summary(score, trained, model):
    lines = ["the fox zzz", "one quiet baker greets the fox today"]
    scores, closed = model.score(lines), model.score(lines, closed_vocabulary=True)
    result = score(trained, "\n".join(lines))
    table = pd.read_csv(io.StringIO(result.out), sep="\t")
    records = pd.read_json(io.StringIO(score(trained, "\n".join(lines), "--json").out), lines=True)
    for found in (table, records):
        np.testing.assert_allclose(found.ln_probability, [s.log_probability for s in scores], 1e-4)
        assert (found.tokens.tolist(), found.oov.tolist()) == ([4, 8], [1, 0])
    values = np.concatenate([s.log_probabilities for s in closed])
    bits = sum(sum(s.surprisals) for s in scores)
    assert result.err.splitlines() == [
        f"Perplexity including OOVs:\t{np.exp(-values.mean()):.3f}",
        f"Perplexity excluding OOVs:\t{np.exp(-np.delete(values, 2).mean()):.3f}",
        "OOVs:\t1",
        "Tokens:\t12",
        "Share of OOVs:\t8.33%",
        f"Bits per byte:\t{bits / 49:.4f}",
        f"Perplexity with the spelling of OOVs and numbers:\t{2 ** (bits / 12):.3f}",
    ]


def test_an_overflowing_perplexity_is_null_in_json(score, cli, tmp_path):
    run = write_zero_run(tmp_path / "run", ["<eos>", "<unk>", "fox"])
    weights = ptb.load(run).run.read_weights() | {"softmax_b": np.float32([0, 1e4, 0])}
    RunFolder(run).write_best(weights, 0, 1)
    assert json.loads(score(run, "fox fox", "--json").out)["perplexity"] is None
    evaluation = cli("evaluate", run, "--text", tmp_path / "input.txt", "--json")
    assert json.loads(evaluation.out)["perplexity"] is None


def test_score_answers_a_pipe_line_by_line_and_ends_quietly_when_it_closes(zero):
    command = [sys.executable, "-m", "ptb", "score", zero]
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    del env["TF_CPP_MIN_LOG_LEVEL"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=env, bufsize=0, **pipes) as process:
        process.stdin.write("café 東京\n".encode())
        process.stdout.readline()
        assert process.stdout.readline().decode().endswith("\t3\t0\t10000.000\tcafé 東京\n")
        process.stdout.close()
        process.stdin.write(b"w1\n")
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


def test_predict_and_generate_print_what_python_returns(cli, trained, model):
    printed = json.loads(cli("predict", trained, "--top", 2, "--json", "the").out)
    assert printed == [prediction._asdict() for prediction in model.predict("the", 2)]
    printed = json.loads(cli("generate", trained, "--seed", 3, "--samples", 2, "--json").out)
    assert printed == model.generate(seed=3, samples=2)


def test_explain_fits_a_screen_and_draws(cli, tmp_path):
    options = "--batch-size", 20, "--num-steps", 15, "--figure", tmp_path / "rows.svg"
    out = cli("explain", "--data", CORPUS, *options).out
    assert "logits of 300 x 34" in out
    assert len(out.splitlines()) < 36
    assert "projection" not in out
    assert "(300, 34)" in (tmp_path / "rows.svg").read_text()


@pytest.mark.parametrize("shortcut", [False, True])
def test_explain_shows_a_tied_models_projection(shortcut, cli, tmp_path):
    train_tiny(tmp_path / "run", max_steps=0, **MODERN | {"shortcut": shortcut})
    out = cli("explain", tmp_path / "run").out
    assert "to width 8" in out
    assert "gated layer of 6 units" in out
    assert ("its input's embedding" in out) == shortcut


def test_plot_keeps_names_as_text(cli, stopped, trained, tmp_path):
    odd = stopped.rename(tmp_path / r"_$\frac$")
    assert cli("plot", odd, trained, "--out", tmp_path / "curves.svg").status == 0
    assert r"_$\frac$ (best" in (tmp_path / "curves.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --config nothing", "presets"),
        ("train --model small --set hiden_size=3", "did you mean hidden_size"),
        ("train --config small --set seed", "KEY=VALUE"),
        ("train --config small --data_path nothing", "no corpus at nothing"),
        ("train --config small --minutes 1", "no --config"),
        ("train --data bad.txt --set patience=3", "lists the keys"),
        ("predict {run} caf\udce9", "not UTF-8"),
        ("evaluate .", "not a run folder"),
        ("evaluate {run} --text nothing.txt", "nothing.txt: No such file"),
        ("score {run} bad.txt", "bad.txt, line 1, is not UTF-8"),
        ("score {run} nothing.txt", "nothing.txt: No such file"),
        ("score {run} --field a", "needs a file"),
        ("evaluate {run} --field a", "go with --text"),
        ("train --data bad.txt --encoding klingon", "not an encoding"),
        ("train --data bad.txt --field a", "has none"),
        ("train --config small --set cell=elman", "no cell named elman"),
        ("generate {run} --stop=", "stop text is empty"),
        ("predict {run} the --top 0", "at least 1"),
        ("explain {run} --row 20", "rows 0 to 19"),
        ("plot {run} --out curves.doc", ".png"),
    ],
)
def test_mistakes_get_a_line(arguments, cause, cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ptb.reader.corpus.download", lambda: pytest.fail("PTB was fetched first"))
    (tmp_path / "bad.txt").write_bytes(b"caf\xe9 au lait")
    result = cli(*arguments.format(run=trained).split())
    assert result.status == 2
    assert cause in result.err
    assert len(result.err.splitlines()) == 1


@pytest.mark.parametrize("arguments", ["--help", "--config small --set hidden_size=2000000"])
def test_help_and_config_errors_do_not_import_tensorflow(arguments):
    result = python("-X", "importtime", ROOT / "train.py", *arguments.split())
    assert "ptb.cli.main" in result.stderr
    assert "tensorflow" not in result.stderr


def test_commands_that_only_read_do_not_import_tensorflow(trained):
    text = str(CORPUS / "ptb.test.txt")
    commands = [
        ["evaluate", str(trained), str(trained), "--cache"],
        ["score", str(trained), text, "--format", "words", "--context"],
        ["predict", str(trained), "the"],
        ["generate", str(trained)],
        ["plot", str(trained)],
        ["train", "--data", text, "--dry-run"],
    ]
    program = f"""
import sys
sys.modules["tensorflow"] = None
from ptb.cli.main import main
sys.exit(max(map(main, {commands})))"""
    result = python("-c", program)
    assert result.returncode == 0, result.stderr


def test_importing_the_library_changes_nothing():
    program = """
import logging, os, signal, tensorflow
def snapshot():
    return dict(os.environ), signal.getsignal(signal.SIGINT), list(logging.root.handlers)
before = snapshot()
from ptb import *
assert snapshot() == before
tensorflow.config.threading.set_intra_op_parallelism_threads(1)  # fails once TensorFlow has started
"""
    result = python("-c", program, cwd=ROOT)
    assert result.returncode == 0, result.stderr


def test_a_curves_legend_gives_its_best_perplexity(tmp_path):
    figures = {
        "step": 1,
        "learning_rate": 1,
        "train_perplexity": 9,
        "words_per_second": 1,
        "seconds": 1,
    }
    epochs = [Epoch(epoch=n, valid_perplexity=x, **figures) for n, x in enumerate((9, 5, 7), 1)]
    draw_curves({"run": epochs}, tmp_path / "a.svg")
    assert "run (best 5.0)" in (tmp_path / "a.svg").read_text()
