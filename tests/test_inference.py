import collections
import itertools
import math
import shutil

import numpy as np
import pytest
import tensorflow as tf

import ptb
from ptb.inference import cache, dynamic, scorer
from ptb.inference.scorer import Span, spans_of
from ptb.reader.batches import Batches
from ptb.reader.encoding import encode_tokens
from ptb.reader.stream import Stream
from tests.helpers import CORPUS, MODERN, contents, network_of, train_tiny

LINES = (CORPUS / "ptb.train.txt").read_text().splitlines()


def losses_of(spans):
    return np.concatenate([span.losses for span in spans])


def stream_of(model, lines):
    return Stream(encode_tokens([[*line.split(), "<eos>"] for line in lines]), model.vocabulary)


def plain_log_probabilities(model, words):
    ids = model.vocabulary.encode(["<eos>", *words, "<eos>"])
    network = network_of(model)
    logits, _ = network(ids[None, :-1], network.zero_state(1))
    logits = np.float64(logits)
    return logits[np.arange(len(logits)), ids[1:]] - np.logaddexp.reduce(logits, axis=1)


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    return ptb.load(train_tiny(tmp_path_factory.mktemp("tied"), **MODERN).run)


@pytest.mark.parametrize("steps", [1, 7, 35])
def test_state_is_carried_across_windows_of_any_length(steps, model, monkeypatch):
    expected = model.evaluate()
    monkeypatch.setattr(scorer, "WINDOW_TOKENS", steps)
    assert model.evaluate().loss == pytest.approx(expected.loss, rel=1e-6)


@pytest.mark.parametrize(("row_tokens", "held_steps"), [(4, 4), (130, 8), (250, 200)])
def test_one_stream_as_many_rows_is_exact(row_tokens, held_steps, tied, monkeypatch):
    stream, run, widths = stream_of(tied, LINES * 2), tied.backend.run, set()
    expected = losses_of(spans_of(tied.backend, stream)).sum()
    monkeypatch.setattr(scorer, "WINDOW_TOKENS", 32)
    monkeypatch.setattr(scorer, "LEAST_ROW_TOKENS", row_tokens)
    monkeypatch.setattr(scorer, "HELD_STEPS", held_steps)
    monkeypatch.setattr(tied.backend, "run", lambda x, y: widths.add(x.shape[1]) or run(x, y))
    assert scorer.total_loss(tied.backend, stream) == pytest.approx(expected, rel=1e-6)
    assert (1 in widths) == (row_tokens == 4)  # with no room to meet, it falls back on one row


def test_zero_model_has_perplexity_v_and_counts_oov(zero, tmp_path):
    (tmp_path / "text.txt").write_text("unseen w1 <unk> unseen\nw2\n")
    result = ptb.load(zero).evaluate(text=tmp_path / "text.txt")
    assert result.perplexity == pytest.approx(10_000, rel=1e-6)
    assert (result.tokens, result.oov) == (7, 2)


@pytest.mark.parametrize("others", [0, 80, 800])
def test_a_sentence_scores_as_if_alone(others, model):
    words = " ".join(LINES).split()
    sentences = [words[:1], words[:5], words[5:65], words[:5], [], words[:1]]
    scores = model.score([*map(" ".join, sentences), *(LINES * 10)[:others]])
    for sentence, score in zip(sentences, scores, strict=False):
        expected = plain_log_probabilities(model, sentence)
        np.testing.assert_allclose(score.log_probabilities, expected, atol=1e-5)
    assert [score.text for score in scores[6:]] == [line.strip() for line in (LINES * 10)[:others]]


def test_a_score_is_the_sum_of_predictions(tied):
    words = " ".join(LINES).split()[:35]
    total = 0
    for place, word in enumerate([*words, "<eos>"]):
        predictions = tied.predict(" ".join(words[:place]), top=99)
        assert sum(p.probability for p in predictions) == pytest.approx(1, abs=1e-5)
        total += next(p.log_probability for p in predictions if p.word == word)
    assert tied.score(" ".join(words)).log_probability == pytest.approx(total, abs=1e-4)
    assert tied.predict("The", top=3) == tied.predict("the", top=99)[:3]


def test_respelling_can_be_turned_off(model):
    assert model.score("The FOX, 12.").tokens == ["the", "fox", "N", "<eos>"]
    assert model.score("The FOX, 12.", as_is=True).oov == 3


def test_greedy_generation(tmp_path):
    (tmp_path / "text.txt").write_text("a b c d\n" * 200)
    model = ptb.load(train_tiny(tmp_path / "run", data=tmp_path / "text.txt").run)
    for temperature in (0, 1e-6):
        assert model.generate("a", 3, temperature=temperature) == "b c d"
        assert model.generate("a", 3, temperature=temperature, top_p=0.5) == "b c d"
    assert model.generate("a", 3, top_p=1e-50, top_k=10**400) == "b c d"
    assert model.generate("a b c d\na", 299, temperature=0) == "b c d\n" + "a b c d\n" * 59


def test_one_seed_one_text_and_no_unk(model):
    texts = model.generate(words=300, samples=7, seed=1)
    assert texts == model.generate(words=300, samples=7, seed=1)
    assert len({*texts, *model.generate(words=300, samples=7, seed=2)}) == 14
    assert "<unk>" not in "".join(texts)
    assert "<unk>" in "".join(model.generate(words=300, samples=7, seed=1, allow_unk=True))


@pytest.mark.parametrize(
    "options",
    [{"temperature": 1}, {"temperature": 2, "top_k": 3}, {"temperature": 1, "top_p": 0.6}],
)
def test_samples_follow_the_predictions(options, tied):
    predictions = tied.predict("the", top=options.get("top_k", 99))
    chances = np.array([p.probability for p in predictions]) ** (1 / options["temperature"])
    chances[np.cumsum(chances) - chances >= options.get("top_p", 9) * chances.sum()] = 0
    drawn = collections.Counter(
        text.strip() or "<eos>"
        for seed in range(5)
        for text in tied.generate("the", 1, samples=1000, seed=seed, allow_unk=True, **options)
    )
    assert set(drawn) <= {p.word for p, chance in zip(predictions, chances, strict=True) if chance}
    shares = [drawn[p.word] / 5000 for p in predictions]
    np.testing.assert_allclose(shares, chances / chances.sum(), atol=0.025)


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"temperature": math.nan}, {"top_p": 0}, {"samples": 0}]
)
def test_bad_sampling_options(options, model):
    with pytest.raises(ptb.PtbError, match=next(iter(options))):
        model.generate(**options)


def test_an_ensemble_averages_probabilities(model, tied, zero):
    stream = model.run.read_split("test")
    mean = np.mean([np.exp(-losses_of(spans_of(m.backend, stream))) for m in (model, tied)], axis=0)
    assert ptb.evaluate([model, tied]).loss == pytest.approx(-np.log(mean).mean())
    assert ptb.evaluate(tied) == ptb.evaluate([tied])
    with pytest.raises(ptb.PtbError, match="different vocabularies"):
        ptb.evaluate([model, ptb.load(zero)])


@pytest.mark.parametrize("history", [0, 1, 30])
def test_the_caches_distribution_sums_to_one(history, monkeypatch):
    monkeypatch.setattr(cache, "POSITIONS", 8)
    random = np.random.default_rng(0)
    outputs = np.float32(random.normal(size=(history + 1, 4)))
    words = random.integers(5, size=history)
    total = 0
    for word in range(5):
        run = Span(np.append(words, word), np.full(history + 1, np.log(5)), outputs)
        total += np.exp(-losses_of(cache.with_cache([run], cache.CacheSettings(1, 0.3)))[-1])
    assert total == pytest.approx(1)


def test_the_cache_remembers_across_blocks_and_forgets_past_its_size(monkeypatch):
    monkeypatch.setattr(cache, "BLOCK", 4)
    monkeypatch.setattr(cache, "POSITIONS", 6)
    random = np.random.default_rng(0)
    run = Span(
        random.integers(3, size=30), np.full(30, 2.0), np.float32(random.normal(size=(30, 4)))
    )
    found = losses_of(cache.with_cache([run], cache.CacheSettings(theta=2, strength=0.3)))
    keys = run.outputs / np.linalg.norm(run.outputs, axis=1, keepdims=True)
    for now in range(1, 30):
        then = np.arange(max(now - 6, 0), now)
        weights = np.exp(2 * keys[then] @ keys[now] - (now - then) / cache.FADE)
        votes = weights[run.targets[then] == run.targets[now]].sum() / weights.sum()
        assert math.exp(-found[now]) == pytest.approx(0.7 * math.exp(-2) + 0.3 * votes, rel=1e-5)


def test_the_cache_weighs_votes_by_direction_and_age():
    outputs = np.float32([[3, 0], [0, 0.1], [7, 0]])
    run = Span(np.array([4, 5, 4]), np.full(3, -np.log(0.1)), outputs)
    same, other = math.exp(2 - 2 / cache.FADE), math.exp(0 - 1 / cache.FADE)
    last = losses_of(cache.with_cache([run], cache.CacheSettings(theta=2, strength=0.3)))[-1]
    assert math.exp(-last) == pytest.approx(0.7 * 0.1 + 0.3 * same / (same + other), rel=1e-5)


@pytest.mark.parametrize("kind", ["cache", "dynamic"])
def test_adaptation_looks_only_backward_and_can_be_switched_off(kind, tied):
    if kind == "dynamic":
        learner = dynamic.DynamicScorer(
            tied.config, tied.backend.weights(), tied.run.read_split("train")
        )

    def adapted(stream, strength):
        if kind == "dynamic":
            return losses_of(learner.stream(stream, dynamic.DynamicSettings(strength / 50, 0.01)))
        runs = spans_of(tied.backend, stream)
        return losses_of(cache.with_cache(runs, cache.CacheSettings(1, strength)))

    first, second = (stream_of(tied, [*LINES[:8], last, *LINES[:3]]) for last in ("fox", "the"))
    shared = len(stream_of(tied, LINES[:8])) - 1
    np.testing.assert_equal(adapted(first, 0.2)[:shared], adapted(second, 0.2)[:shared])
    plain = losses_of(spans_of(tied.backend, first))
    np.testing.assert_allclose(adapted(first, 0), plain, atol=1e-5)
    assert np.abs(adapted(first, 0.2) - plain).max() > 0.1


def test_dynamic_evaluation_follows_its_formula(tied):
    text, stream = tied.run.read_split("train"), stream_of(tied, LINES[:20])
    network = network_of(tied)

    def gradients(inputs, targets, state):
        with tf.GradientTape() as tape:
            losses, _, _, state = network.losses(inputs, targets, state)
            cost = tf.reduce_mean(losses)
        found = tape.gradient(cost, dict(network.weights))
        return {n: tf.convert_to_tensor(g).numpy() for n, g in found.items()}, losses, state

    (window,) = Batches(text, 32, 32)
    rms = {n: np.abs(g) for n, g in gradients(*window, network.zero_state(32))[0].items()}
    mean = np.concatenate([r.ravel() for r in rms.values()]).mean()
    rate, decay, state, expected = 0.01, 0.2, network.zero_state(1), []
    for window in itertools.islice(Batches(stream, 1, 32), 3):
        found, losses, state = gradients(*window, state)
        expected += losses.numpy()[0].tolist()
        for name, w in network.weights.items():
            pull = np.minimum(decay * rms[name] / mean, 1) * (tied.backend.weights()[name] - w)
            w.assign_add(pull - rate * found[name] / (rms[name] + mean))
    learner = dynamic.DynamicScorer(tied.config, tied.backend.weights(), text)
    actual = losses_of(learner.stream(stream, dynamic.DynamicSettings(rate, decay)))
    np.testing.assert_allclose(actual[:96], expected, atol=1e-4)


def test_adaptation_is_tuned_on_the_validation_text_alone(model, tmp_path):
    def settings(changed):
        corpus = shutil.copytree(CORPUS, tmp_path / changed)
        (corpus / f"ptb.{changed}.txt").write_text("fox fox the the\n" * 50)
        return model.evaluate(data=corpus, cache=True, dynamic=True).adaptation[0]

    plain, other_valid = settings("nothing"), settings("valid")
    assert settings("test") == plain
    assert all(other_valid[key] != plain[key] for key in ("dynamic_rate", "cache_strength"))


def test_adapted_results_are_labelled_and_leave_the_run_alone(cli, trained, tmp_path):
    (tmp_path / "repeats.txt").write_text("fox fox the the\n" * 50)
    arguments = "evaluate", trained, "--data", tmp_path / "repeats.txt", "--split", "valid"
    before = contents(trained)
    plain, adapted = cli(*arguments).out, cli(*arguments, "--cache", "--dynamic").out
    assert "adapted" not in plain
    assert all(word in adapted for word in ("adapted", "cache_theta", "dynamic_rate"))
    figures = [float(out.split("perplexity: ")[1].split()[0]) for out in (plain, adapted)]
    assert figures[1] < figures[0] / 2
    assert contents(trained) == before


def test_the_three_losses_of_an_explanation_agree(model):
    lesson = model.explain(batch_size=3, num_steps=4, row=6)
    assert (lesson.logits_shape, lesson.sequence, lesson.step) == ((12, 34), 1, 2)
    assert lesson.target_ids[6] == lesson.input_ids[1][3]
    losses = [lesson.loss_by_hand, lesson.loss_fused, lesson.loss_by_example]
    assert losses == pytest.approx([-math.log(lesson.target_probability)] * 3, abs=1e-5)
    assert lesson.perplexity == pytest.approx(math.exp(lesson.cost / 4))
