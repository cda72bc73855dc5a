"""Whole samples, stops, new ones, streams, and prompts that end anywhere."""

import collections
import itertools
import json
import logging
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptb
from ptb.inference.drawing import draw
from ptb.inference.prompts import Prompter
from ptb.inference.writing import Writer
from ptb.reader.joining import Joiner, bytes_of
from tests.helpers import ROOT, made_up_names, write_files

TRAINED_NAMES = set(made_up_names(1500))


def test_a_lists_samples_are_whole_lines_one_a_line(cli, names):
    samples = cli("generate", names.run.folder.path, "--samples", 300, "--seed", 0).out.splitlines()
    assert samples == names.generate(samples=300, seed=0)
    assert all(sample.isalpha() for sample in samples)
    assert np.mean([len(sample) for sample in samples]) == pytest.approx(7.8, abs=1)
    assert len(set(samples) & TRAINED_NAMES) > 10
    assert all(x.startswith("kal") for x in names.generate("kal", samples=9, seed=0))
    assert all(len(x) <= 3 for x in names.generate(words=3, samples=9, seed=0))


def test_novel_samples_are_no_copies_and_the_count_is_told(names, caplog):
    caplog.set_level(logging.INFO, "ptb")
    samples = names.generate(samples=300, novel=True, seed=0)
    assert len(samples) == 300
    assert not set(samples) & TRAINED_NAMES
    assert int(caplog.messages[0].split()[-1]) > 10
    respelt = names.generate("KA", samples=99, novel=True, seed=0)
    assert not {name.lower() for name in respelt} & TRAINED_NAMES


def test_novel_gives_what_it_finds_and_says_so(names, caplog):
    copy = next(x for x in TRAINED_NAMES if names.generate(x, temperature=0) == x)
    assert names.generate(copy, samples=3, novel=True, top_k=1) == []
    assert "Found only 0 new in 500 draws" in caplog.text


def test_novel_needs_fingerprints():
    with pytest.raises(ptb.PtbError, match="no fingerprints"):
        ptb.load(ROOT / "tests/data/run-format-3").generate(novel=True)


def test_a_sample_is_one_whole_document(tunes):
    samples = tunes.generate(samples=40, seed=0, temperature=0.5)
    whole = [x.startswith("X: 1\n") and x.endswith("\n|]") and x.count("X:") == 1 for x in samples]
    assert np.mean(whole) > 0.9
    assert tunes.generate("X: 1", stop="\n|", seed=0, temperature=0.5).endswith(".")


def test_a_model_that_never_ends_a_document_is_cut_off_and_says_so(names, tmp_path, caplog):
    model = ptb.load(shutil.copytree(names.run.folder.path, tmp_path / "run"))
    weights = model.run.read_weights()
    weights["softmax_b"][model.vocabulary.eos] = -1e4
    model.run.folder.write_best(weights, 0, 1)
    assert len(ptb.load(tmp_path / "run").generate()) == 2 * (12 + 2) + 50
    assert "1 of 1 samples had not ended after 78 tokens" in caplog.text


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(0, 150), st.integers(1, 9))
def test_a_stop_ends_a_sample_whichever_tokens_spell_it(subwords, seed, start, size):
    text = subwords.generate("She", 150, seed=seed)
    stops = [text[start : start + size], "never"]
    assert subwords.generate("She", 150, seed=seed, stop=stops) == text[: text.find(stops[0])]


def test_a_stop_lifts_the_usual_limit(subwords):
    assert len(subwords.generate(stop="never", seed=0)) > 10_000


@pytest.mark.parametrize("name", ["model", "subwords", "names", "tunes"])
def test_streamed_text_is_the_whole_text(name, request):
    model = request.getfixturevalue(name)
    options = {"seed": 3, "temperature": 1.5, "stop": "zzz"}
    pieces = list(model.stream("the", 200, **options))
    assert "".join(pieces) == model.generate("the", 200, **options)
    assert len(pieces) > 1


def test_a_character_of_several_tokens_comes_whole_and_counts_once():
    writer = Writer(Joiner("subwords"), 0, [], None, 2)
    tokens = ["▁", *(f"<0x{byte:02X}>" for byte in "東".encode()), "a"]
    assert [writer.add(token) for token in tokens] == ["", "", "", "東", "a"]
    assert writer.ended


def test_one_word_is_never_empty(subwords):
    for prompt in ("", "She sees", "She sees ", "She sees the old baker"):
        assert all(subwords.generate(prompt, 1, samples=300, seed=0))


def test_the_command_streams_and_a_closed_pipe_ends_it_quietly(trained):
    command = [sys.executable, "-m", "ptb", "generate", trained, "--words", "10000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert len(process.stdout.read(100)) == 100
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("word", ["baker", "follows", "greets", "slowly", "quiet"])
def test_a_prompt_may_end_at_any_letter(word, subwords):
    start = {"baker": "She sees the old", "slowly": "She sees the old fox", "quiet": "She sees the"}
    for size in range(2, len(word)):
        prompt = f"{start.get(word, 'She')} {word[:size]}"
        assert subwords.generate(prompt, 6, temperature=0).startswith(word[size:])
        predictions = subwords.predict(prompt, 999)
        assert sum(p.probability for p in predictions) == pytest.approx(1)


def test_an_unknown_start_of_a_known_word_is_finished(model):
    assert model.generate("the bak", 1, temperature=0) == "er"
    assert [p.word for p in model.predict("The BAK")] == ["baker"]
    assert len(model.predict("the bak ")) == len(model.predict("the baker")) == 10


def draw_freely(model, start, rows, steps):
    """Texts from `model.step` alone, with no prompt and no backing up."""
    random, states = np.random.default_rng(0), model.initial_state(rows)
    for token in ["<eos>", *start]:
        logs, states = model.step(states, [token] * rows)
    texts = [b""] * rows
    for _ in range(steps):
        ids = (logs + random.gumbel(size=logs.shape)).argmax(axis=1)
        words = model.vocabulary.decode(ids)
        texts = [
            text + bytes_of(word.replace("<eos>", "\n"))
            for text, word in zip(texts, words, strict=True)
        ]
        logs, states = model.step(states, ids)
    return [text.decode(errors="replace") for text in texts]


def test_samples_after_half_a_word_follow_the_models_own_chances(subwords):
    start = subwords.run.tokenizer(True).split("She sees the old fox")
    free = [text[2:5] for text in draw_freely(subwords, start, 20_000, 6) if text.startswith(" t")]
    drawn = [
        text[:3]
        for seed in range(5)
        for text in subwords.generate("She sees the old fox t", 4, samples=1000, seed=seed)
    ]
    expected, found = collections.Counter(free), collections.Counter(drawn)
    assert len(free) > 4000
    assert expected.most_common(2)[1][1] > len(free) / 5  # there is a real choice
    for text, count in expected.most_common(5):
        assert found[text] / len(drawn) == pytest.approx(count / len(free), abs=0.03)


def test_a_lists_samples_follow_its_scores(names):
    drawn = collections.Counter(
        x for n in range(9) for x in names.generate("ka", samples=1000, seed=n)
    )
    scores = names.score([name for name, _ in drawn.most_common(8)])
    for score in scores:
        chance = np.exp(sum(score.log_probabilities[2:]))
        assert drawn[score.text] == pytest.approx(9000 * chance, abs=4 * (9000 * chance) ** 0.5)


@pytest.mark.parametrize("width", [1, 2, 10, 17])
def test_each_column_is_drawn_at_its_own_chance(width):
    masses = np.float32(np.arange(width) % 3 != 1) * np.arange(1, width + 1)
    drawn = draw(np.tile(masses, (40_000, 1)), np.random.default_rng(0))
    assert masses[drawn].all()
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=width) / 40_000, masses / masses.sum(), atol=0.01
    )


def test_json_gives_samples_apart(cli, tunes, tmp_path):
    arguments = "generate", tunes.run.folder.path, "--samples", 2, "--seed", 1
    samples = json.loads(cli(*arguments, "--json").out)
    assert cli(*arguments).out == "\n\n".join(samples) + "\n"


def test_a_model_that_is_tuned_on_one_text_draws_no_eod(tunes, tmp_path):
    write_files(tmp_path, {"a.txt": "\n".join(f"Line {n}, which is new." for n in range(99))})
    options = {"data": tmp_path / "a.txt", "init_from": tunes.run.folder.path, "max_steps": 0}
    text = ptb.load(ptb.train(out=tmp_path / "run", **options).run).generate(words=400, seed=0)
    assert "|]" in text
    assert "<eod>" not in text


def test_the_earliest_stop_wins():
    assert Writer(Joiner("subwords"), 0, ["c", "b"], None, 9).add("abcd") == "a"


def test_a_way_past_a_prompt_has_the_chance_of_its_whole_path(subwords):
    prompter, words = Prompter(subwords.run), subwords.vocabulary.words
    opening = prompter.open(subwords.backend, prompter.tokens("She sees Kalomi", False), "")
    assert max(map(len, opening.paths)) > 1
    gaps = []
    for way in np.unique(opening.path_numbers, return_index=True)[1]:
        path = [
            words[token] for token in (*opening.paths[opening.path_numbers[way]], opening.ids[way])
        ]
        states, total = subwords.initial_state(), 0
        for token, following in itertools.pairwise([*opening.kept, *path]):
            logs, states = subwords.step(states, [token])
            total += logs[0, subwords.vocabulary.ids[following]]
        gaps.append(total - opening.log_probabilities[way])
    assert np.ptp(gaps) < 1e-3
