import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import ptb
from ptb.config import make_config
from ptb.model.sampling import WordSampler
from ptb.model.weights import initial_weights
from ptb.training import precision, recorder
from ptb.training.optimizers import AdamW, Rows
from ptb.training.schedule import learning_rate
from ptb.training.slots import running_shapes
from ptb.training.step import Step, Window, estimate_full_losses
from tests.helpers import (
    CORPUS,
    DROPOUT,
    MODERN,
    TINY,
    Command,
    assert_same_run,
    contents,
    counting_stream,
    last_state,
    metrics_without_times,
    train_arguments,
    train_tiny,
    write_words,
)


def test_the_command_reports_what_evaluate_does(cli, trained, tmp_path):
    result = cli(*train_arguments(tmp_path / "run", "--tensorboard", **DROPOUT))
    assert result.err.count("Epoch") == 3
    assert "34 words" in result.err
    assert_same_run(tmp_path / "run", trained)
    evaluation = json.loads(cli("evaluate", trained, "--json").out)
    assert (evaluation["tokens"], evaluation["oov"]) == (208, 0)
    assert f"Test perplexity: {evaluation['perplexity']:.3f}\n" in result.out
    names = {path.name for path in (tmp_path / "run").iterdir()}
    assert names >= {"config.yaml", "vocab.txt", "best.npz", "metrics.jsonl", "curves.png"}
    assert len([name for name in names if name.startswith("state-")]) == 2
    events = [path.read_bytes() for path in (tmp_path / "run/tensorboard").iterdir()]
    assert b"".join(events).count(b"valid_perplexity") == 3

    again = cli(*train_arguments(tmp_path / "run", **DROPOUT))
    assert again.out == result.out
    assert "Epoch" not in again.err


def test_resuming_in_a_new_process_is_exact(stopped, trained, tmp_path):
    assert Command(train_arguments(stopped, **DROPOUT), tmp_path / "log").wait() == 0
    assert_same_run(stopped, trained)


def test_resuming_is_exact_with_every_modern_option(tmp_path):
    settings = MODERN | DROPOUT | {"projection_keep_prob": 0.9, "state_keep_prob": 0.9}
    settings |= {"square_momentum": 0.999, "embedding_damping": 0.5}
    settings |= {"neighbour_init": 0.2, "shuffle_blocks": 50, "epoch_share": 0.9}
    unbroken = train_tiny(tmp_path / "unbroken", **settings)
    assert unbroken.test_perplexity < 10
    assert not train_tiny(tmp_path / "run", max_steps=70, **settings).complete
    assert Command(train_arguments(tmp_path / "run", **settings), tmp_path / "log").wait() == 0
    assert_same_run(tmp_path / "run", unbroken.run)
    with pytest.raises(ptb.PtbError, match="max_max_epoch is 3 there and 4 here\nWith cooldown"):
        train_tiny(tmp_path / "run", max_max_epoch=4, **settings)


def test_raising_the_epochs_goes_on(trained, tmp_path):
    train_tiny(tmp_path / "run", max_max_epoch=2, **DROPOUT)
    train_tiny(tmp_path / "run", max_max_epoch=1200, max_steps=0, **DROPOUT)
    with pytest.raises(ptb.PtbError, match="has reached epoch 2"):
        train_tiny(tmp_path / "run", max_max_epoch=1, **DROPOUT)
    assert_same_run(train_tiny(tmp_path / "run", **DROPOUT).run, trained)


def test_state_is_saved_as_time_passes(tmp_path, monkeypatch):
    class Crash(ptb.Observer):
        def stepped(self, step, *_):
            if step == 4:
                raise ZeroDivisionError

    monkeypatch.setattr(recorder, "SAVE_EVERY_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        train_tiny(tmp_path / "run", observer=Crash())
    assert (tmp_path / "run/state-0000000003.npz").exists()


def test_another_config_or_corpus_is_refused(stopped, tmp_path):
    before = contents(stopped)
    with pytest.raises(ptb.PtbError, match=r"seed is 0 there and 1 here\n.*config\.yaml"):
        train_tiny(stopped, seed=1, **DROPOUT)
    corpus = shutil.copytree(CORPUS, tmp_path / "corpus")
    (corpus / "ptb.train.txt").write_text("changed")
    with pytest.raises(ptb.PtbError, match="the train text differs"):
        train_tiny(stopped, data=corpus, **DROPOUT)
    assert contents(stopped) == before


def test_divergence_keeps_the_last_good_state(cli, tmp_path):
    result = cli(*train_arguments(tmp_path / "run", learning_rate="1e6"))
    assert result.status == 2
    assert "diverged" in result.err
    assert ptb.load(tmp_path / "run").evaluate().perplexity < 50


@pytest.mark.parametrize(
    ("types", "tokens", "vocabulary"), [(50, 8000, 54), (12_000, 40_000, 10_000)]
)
def test_a_preset_trains_on_any_vocabulary(types, tokens, vocabulary, tmp_path):
    data = write_words(tmp_path / "text.txt", types, tokens)
    data.write_text("".join(f"{line} the end\n" for line in data.read_text().splitlines()))
    options = {"max_steps": 40, "learning_rate": 0.3}
    model = ptb.load(ptb.train("small", data=data, out=tmp_path / "run", **options).run)
    assert len(model.vocabulary) == vocabulary
    assert model.evaluate().perplexity < 0.9 * vocabulary  # an untrained model gives the whole


def test_too_short_a_text_names_the_minimum_and_leaves_nothing_in_the_way(tmp_path):
    with pytest.raises(ptb.PtbError, match="minimum of 420"):
        ptb.train("small", data=write_words(tmp_path / "text.txt", 9, 100), out=tmp_path / "run")
    assert contents(tmp_path / "run") == {}


def test_a_model_beyond_memory_is_refused(tmp_path):
    with pytest.raises(ptb.PtbError, match="GB"):
        train_tiny(tmp_path / "run", hidden_size=60_000, num_layers=64)
    assert not (tmp_path / "run").exists()


def test_fine_tuning_keeps_the_ids_and_respells_the_text(trained, model, tmp_path):
    data = tmp_path / "new.txt"
    data.write_text("The fox greets 12 Baker.\n" * 100)
    result = train_tiny(tmp_path / "run", data=data, init_from=trained, max_max_epoch=1)
    tuned = ptb.load(result.run)
    assert tuned.vocabulary.words == model.vocabulary.words
    assert tuned.evaluate().oov == 0
    assert tuned.evaluate().perplexity == pytest.approx(result.test_perplexity)
    assert result.test_perplexity < model.evaluate(text=data).perplexity / 2
    with pytest.raises(ptb.PtbError, match="hidden_size is 12 there and 9 here"):
        train_tiny(tmp_path / "other", init_from=trained, hidden_size=9)


def test_chinese_by_characters(cli, tmp_path):
    data = tmp_path / "zh.txt"
    data.write_text("我们今天走路回家。\n" * 150, encoding="utf-8")
    advice = cli(*train_arguments(tmp_path / "a", "--max-steps", 0, data=data))
    assert "tokenizer=subwords" in advice.err
    assert "held out" in advice.err
    notices = cli("evaluate", tmp_path / "a", "--data", data, "--cache").err
    assert "only the test part" in notices
    assert notices.count("Using only the test") == 1
    run = train_tiny(tmp_path / "b", data=data, tokenizer="characters").run
    assert ptb.load(run).generate("我们", 7, temperature=0) == "今天走路回家。"


def test_bfloat16_trains_and_is_remembered(trained, tmp_path, monkeypatch):
    settings = DROPOUT | {"precision": "auto"}
    monkeypatch.setattr(precision, "_has_native_bfloat16", lambda: True)
    train_tiny(tmp_path / "run", max_steps=0, **settings)
    monkeypatch.setattr(precision, "_has_native_bfloat16", lambda: False)
    train_tiny(tmp_path / "run", **settings)
    gap = last_state(tmp_path / "run")["softmax_w"] - last_state(trained)["softmax_w"]
    assert 1e-5 < np.abs(gap).mean() < 0.05


@pytest.mark.parametrize(
    ("flags", "xla", "expected"),
    [
        ("avx2 avx512f", "", "float32"),
        ("avx2 avx512_bf16", "", "bfloat16"),
        ("avx2 avx512_bf16", "--xla_cpu_max_isa=AVX2", "float32"),
    ],
)
def test_auto_precision(flags, xla, expected, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(f"flags: {flags}")
    monkeypatch.setattr(precision, "CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(precision.os, "environ", {"XLA_FLAGS": xla})
    assert precision.choose_precision(ptb.Config()) == expected


def test_warmup_and_cooldown():
    config = make_config({"warmup_steps": 2, "cooldown": 0.5, "max_max_epoch": 1})
    rates = [learning_rate(config, step, 8) for step in range(8)]
    assert rates == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def first_step(settings, words):
    config = make_config(settings)
    arrays = initial_weights(config, counting_stream(words - 2))
    arrays |= {n: np.zeros(s, np.float32) for n, s in running_shapes(config, words).items()}
    return Step(config, "float32", arrays)


@pytest.mark.parametrize("key", [key for key in ptb.Config.model_fields if "keep_prob" in key])
def test_each_dropout_acts_in_training_alone(key):
    ids = np.random.default_rng(0).integers(30, size=(4, 6))
    window, costs = (ids[:, :-1], ids[:, 1:]), []
    for keep in (1, 0.5):
        settings = TINY | {"tied_size": 8, "init_scale": 1, "input_keep_prob": 1, key: keep}
        step = first_step(settings, 30)
        in_use = tf.reduce_sum(step.network.losses(*window, step.state).losses) / 4
        costs += [float(in_use), float(step(Window.of(*window, None, 0, 0)).cost)]
    assert costs[:3] == pytest.approx([costs[0]] * 3, rel=1e-6)
    assert abs(costs[3] - costs[0]) > 1e-3


@pytest.mark.parametrize("sparse", [{}, {"tied_size": 1, "sparse_from": 1}])
def test_the_sampled_softmax_learns_what_the_full_one_would(sparse):
    """Only the bias can learn, and should reach the log frequencies of the words."""
    frequencies = 1 / np.arange(1, 201) / np.sum(1 / np.arange(1, 201))
    settings = TINY | {"init_scale": 0, "num_steps": 8, "sampled_words": 48} | sparse
    step, random = first_step(settings, 200), np.random.default_rng(0)
    sampler = WordSampler(step.config, 1e6 * frequencies)
    for number in range(1500):
        targets = random.choice(200, (4, 8), p=frequencies).astype(np.int32)
        sample, places = sampler.draw(targets, targets, number)
        step(Window.of(targets, places, sample, number, 1 - number / 1500))
    learnt = tf.nn.softmax(step.network.weights["softmax_b"]).numpy()
    np.testing.assert_allclose(*np.add.reduceat([learnt, frequencies], [0, 5, 50], 1), atol=0.02)


def test_a_sparse_update_equals_a_dense_one_on_the_samples_rows():
    ids = np.random.default_rng(0).integers(200, size=(4, 6), dtype=np.int32)
    dense, sparse = (first_step(TINY | MODERN | {"sparse_from": n}, 200) for n in (0, 200))
    before = dense.arrays()["embedding"].copy()
    sample, places = WordSampler(sparse.config, np.ones(200)).draw(ids[:, :-1], ids[:, 1:], 0)
    figures = [step(Window.of(ids[:, :-1], places, sample, 0, 0.1)) for step in (dense, sparse)]
    np.testing.assert_allclose(*figures, rtol=1e-5)
    before[sample.words] = dense.arrays()["embedding"][sample.words]
    np.testing.assert_allclose(sparse.arrays()["embedding"], before, atol=1e-4)


def test_every_command_works_with_a_gru(cli, tmp_path):
    settings = MODERN | {"cell": "gru", "num_layers": 2}
    train_tiny(run := tmp_path / "run", max_steps=70, **settings)
    assert train_tiny(run, **settings).test_perplexity < 10
    assert_same_run(run, train_tiny(tmp_path / "unbroken", **settings).run)
    for command, *options in (
        ["evaluate", "--cache", "--dynamic"],
        ["score", CORPUS / "ptb.test.txt"],
        ["predict", "the"],
        ["generate"],
    ):
        result = cli(command, run, *options)
        assert (result.status, bool(result.out)) == (0, True)
    assert "the GRU" in cli("explain", run).out
    tuned = train_tiny(tmp_path / "tuned", init_from=run, num_layers=2, max_steps=0).run
    assert ptb.load(tuned).score("the fox") == ptb.load(run).score("the fox")


def test_the_projections_rate_scales_the_steps_of_its_matrices_alone():
    ids, changes = np.random.default_rng(0).integers(30, size=(4, 6)), []
    for factor in (1, 0.25):
        step = first_step(TINY | {"tied_size": 8, "gated_size": 6, "projection_rate": factor}, 30)
        before = {name: weight.numpy() for name, weight in step.network.weights.items()}
        step(Window.of(ids[:, :-1], ids[:, 1:], None, 0, 1))
        changes.append({n: np.linalg.norm(step.arrays()[n] - w) for n, w in before.items()})
    for name, change in changes[0].items():
        factor = 0.25 if name in ("gated_w", "projection_w") else 1
        assert changes[1][name] == pytest.approx(factor * change, rel=1e-3)


def test_adamw_follows_keras():
    config = make_config(MODERN | {"max_grad_norm": 1e9, "square_momentum": 0.9})
    random = np.random.default_rng(0)
    first, *gradients = np.float32(random.normal(size=(6, 3, 4)))
    ours, theirs = tf.Variable(first), tf.Variable(first)
    optimizer = AdamW(config, {"w": ours}, {"mean/w": 0 * first, "square/w": 0 * first})
    keras = tf.keras.optimizers.AdamW(0.02, 0.1, config.momentum, 0.9)
    for step, gradient in enumerate(map(tf.constant, gradients)):
        optimizer.update("w", gradient, tf.constant(0.02), tf.constant(float(step)), Rows())
        keras.apply_gradients([(gradient, theirs)])
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_damping_shortens_the_steps_of_rare_words_in_the_embedding_alone():
    config = make_config({"optimizer": "adamw", "embedding_damping": 2})
    zeros = np.zeros((2, 1), np.float32)
    weights = {name: tf.Variable(zeros) for name in ("embedding", "w")}
    slots = {f"{moment}/{name}": zeros for moment in ("mean", "square") for name in weights}
    for name in weights:
        AdamW(config, weights, slots).update(name, tf.constant([[0.8], [0.06]]), 1.0, 0.0, Rows())
    np.testing.assert_allclose(weights["w"], [[-1], [-1]], atol=1e-4)
    # g / sqrt(g^2 + 2 * mean(g^2))
    np.testing.assert_allclose(weights["embedding"], [[-0.7061], [-0.0746]], atol=1e-4)


def test_sampled_words_come_at_their_stated_chances():
    counts = 1e5 / np.arange(1, 501)
    frequencies = counts / counts.sum()
    config = make_config({"batch_size": 4, "num_steps": 8, "sampled_words": 100})
    sampler, random = WordSampler(config, counts), np.random.default_rng(0)
    inverse_chances, errors = np.zeros(500), []
    for step in range(1000):
        targets = random.choice(500, (4, 8), p=frequencies)
        sample, places = sampler.draw(targets, targets, step)
        np.testing.assert_equal(sample.words[places], targets)
        inverse_chances[sample.words] += np.exp(-sample.log_chances) / 1000
        if step < 50:  # a unigram model, whose full loss is known
            logits = np.log(frequencies[sample.words]) - sample.log_chances
            losses = np.float32(np.logaddexp.reduce(logits) - logits[places])
            errors.append(
                estimate_full_losses(losses, places, sample) + np.log(frequencies[targets])
            )
    np.testing.assert_allclose(inverse_chances.reshape(10, 50).mean(axis=1), 1, atol=0.05)
    assert abs(np.mean(errors)) < 0.03


def test_a_cost_is_read_only_after_the_next_step_has_begun(tmp_path, monkeypatch):
    events, call = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda *given: events.append("begin") or call(*given))

    class Steps(ptb.Observer):
        def stepped(self, step, *_):
            events.append(step)

    train_tiny(tmp_path / "run", max_steps=3, observer=Steps())
    assert events == ["begin", "begin", 1, "begin", 2, 3]


def test_each_replica_has_masks_of_its_own():
    step, ids = first_step(TINY | {"keep_prob": 0.5}, 30), np.arange(20).reshape(4, 5)
    window = Window.of(ids, ids, None, 0, 0)
    costs = [float(step.differentiate(window, step.state, replica)[0]) for replica in (0, 0, 1)]
    assert costs[0] == costs[1] != costs[2]


def test_an_epoch_records_the_rate_of_its_last_step(trained):
    assert [row["learning_rate"] for row in metrics_without_times(trained)] == [1, 0.5, 0.25]
