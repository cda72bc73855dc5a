"""Training on a text with no config, and what is reported of it."""

import json
import math
import sys
import time

import pytest

import ptb
from ptb.reader.batches import TrainingBatches
from ptb.reader.corpus import Corpus
from ptb.training import plan, start
from tests.helpers import (
    CORPUS,
    assert_same_run,
    clean_splits,
    read_splits,
    train_arguments,
    train_tiny,
    write_book,
)


def test_one_command_plans_reports_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    write_book(tmp_path / "notes/book.txt", width=70)
    (tmp_path / "notes/cover.png").write_bytes(b"\0")
    arguments = "train", "--data", "notes", "--set", "hidden_size=16", "--set", "max_max_epoch=2"
    first = cli(*arguments, "--max-steps", 9)
    for note in ("cover.png", "hard-wrapped", "in blocks", "planned: subwords, 16 units"):
        assert note in first.err
    result = cli("train", "--data", "notes")
    run = tmp_path / "runs/notes"
    evaluation = json.loads(cli("evaluate", run, "--json").out)
    size = len(clean_splits("notes")["test"].encode())
    bits = evaluation["loss"] * evaluation["tokens"] / math.log(2) / size
    assert evaluation["bits_per_byte"] == pytest.approx(bits)
    assert f"{bits:.4f} test (0.0% of test tokens unknown)" in result.out

    assert_same_run(ptb.train(run / "config.yaml", data="notes", out="again").run, run)
    heading, row = cli("plot", run).out.splitlines()
    assert heading.split()[:3] == ["run", "parameters", "minutes"]
    assert f"{row.split()[1]} parameters" in first.err
    assert row.split()[-2:] == [f"{bits:.3f}", "0"]
    assert "--minutes is unset there" in cli("train", "--data", "notes", "--minutes", 1).err


def planned(size, machine=None, fine_tuning=False, distinct=1):
    text = plan.TextSize(size // 4, size, 250, distinct)
    return plan.plan(plan.with_base({}), frozenset(), text, fine_tuning, machine)


def passes(config):
    return config.max_max_epoch * config.epoch_share


def test_more_text_gets_more_width_and_less_dropout():
    small, large = planned(20_000), planned(100_000_000)
    assert small.hidden_size < large.hidden_size
    assert small.input_keep_prob < large.input_keep_prob
    assert small.mogrifier_rounds > large.mogrifier_rounds == 0
    assert passes(large) >= 1


@pytest.mark.parametrize(("size", "seconds"), [(300_000, 25), (10**6, 60), (10**7, 600)])
def test_the_plan_spends_a_minute_a_megabyte(size, seconds):
    config = planned(size)
    assert passes(config) * size / 4 * plan._reference_seconds(config) == pytest.approx(
        seconds, 0.01
    )


def test_the_plans_weight_decay_has_its_stated_time_constant():
    config = planned(3_000_000)
    steps_per_pass = 750_000 / (config.batch_size * config.num_steps)
    in_passes = 1 / (config.learning_rate * config.weight_decay) / steps_per_pass
    assert in_passes == pytest.approx(0.65 * math.sqrt(passes(config)), rel=0.02)


def test_fine_tuning_takes_a_third_of_the_rate():
    rates = [planned(10**6, fine_tuning=tuning).learning_rate for tuning in (False, True)]
    assert rates[1] == pytest.approx(rates[0] / 3, rel=0.02)


def test_a_text_that_says_everything_twice_gets_the_plan_of_one_copy():
    once, twice = planned(20_000), planned(40_000, distinct=0.5)
    assert passes(twice) == pytest.approx(passes(once) / 2)
    assert (twice.hidden_size, twice.keep_prob) == (once.hidden_size, once.keep_prob)


@pytest.mark.parametrize("size", [10**6, 10**8])
def test_minutes_size_the_run_to_the_measured_pace(size):
    config = planned(size, plan.Machine(time.monotonic() + 600, "float32", lambda _: 1e-4))
    assert size / 4 * passes(config) * 1e-4 == pytest.approx(600, 0.05)


def test_minutes_give_a_faster_machine_a_wider_model():
    def width(speed):
        def pace(config):
            return plan._reference_seconds(config) / speed

        return planned(10**7, plan.Machine(time.monotonic() + 600, "float32", pace)).hidden_size

    assert (width(1), width(30)) == (384, 864)


def test_time_beyond_the_usual_buys_less_width_than_more_text_does():
    text = plan.TextSize(250_000, 10**6, 250)
    longer = plan.plan(plan.with_base({}), frozenset(), text, False, budget=600)
    larger = planned(10**7)  # its usual time is the same 600 seconds
    assert (longer.hidden_size, longer.tied_size) == (320, 192)
    assert (larger.hidden_size, larger.tied_size) == (384, 288)


def test_five_short_lines_are_enough_to_fine_tune_on(subwords, tmp_path):
    (data := tmp_path / "new.txt").write_text("\n".join(f"She sees goat {n}." for n in range(5)))
    assert ptb.train(data=data, init_from=subwords.run.folder.path, out=tmp_path / "run").complete


def test_minutes_and_fine_tuning_a_subword_model(subwords, tmp_path):
    (data := tmp_path / "new.txt").write_text("The goat sees Zoë.\n" * 400, "utf-8")
    options = {"init_from": subwords.run.folder.path, "minutes": 0.05}
    result = ptb.train(data=data, out=tmp_path / "run", **options)
    assert ptb.load(result.run).vocabulary.files() == subwords.vocabulary.files()
    assert result.test_bits_per_byte < subwords.evaluate(text=data).bits_per_byte / 2


def test_wrapped_and_joined_text_score_alike(subwords, model, tmp_path):
    wrapped, joined = write_book(tmp_path / "a", 9, width=60), write_book(tmp_path / "b", 9)
    for each in (subwords, model):
        assert each.evaluate(text=wrapped) == each.evaluate(text=joined)


def test_a_smaller_vocabulary_does_not_look_better(tmp_path):
    options = {"data": write_book(tmp_path / "book.txt"), "tokenizer": "words", "max_max_epoch": 2}
    small, full = (train_tiny(tmp_path / str(n), vocab_size=n, **options) for n in (6, 999))
    assert small.test_perplexity < full.test_perplexity
    assert small.test_bits_per_byte > full.test_bits_per_byte
    assert small.test_oov_share > 0.5 > full.test_oov_share


def test_a_run_whose_best_epoch_came_early_says_so(cli, tmp_path):
    (data := tmp_path / "text.txt").write_text("a b c\n" * 90 + "c b a\n" * 10)
    settings = {"hold_out": "end", "learning_rate": 0.1, "max_epoch": 3}
    assert (
        "best after epoch 1 of 3"
        in cli(*train_arguments(tmp_path / "run", data=data, **settings)).err
    )


def test_one_line_trains_unk_and_warns_of_eos(tmp_path, caplog):
    (data := tmp_path / "line.txt").write_text("a b c " * 200)
    model = ptb.load(train_tiny(tmp_path / "run", data=data, max_steps=0).run)
    assert "one line" in model.run.manifest.notes[-1]
    stream = start._streams(read_splits(data)[1], model.vocabulary, model.config)["train"]
    batches = TrainingBatches(stream, model.config)
    assert any(model.vocabulary.unk in batches[n][1] for n in range(batches.steps_per_epoch))
    model.score("a b")
    assert "trained on one line" in caplog.text


def test_characters_keep_indents_and_a_prompts_last_space(tmp_path):
    (data := tmp_path / "code.txt").write_text("if x:\n    y\na\tb\n\n" * 150)
    model = ptb.load(train_tiny(tmp_path / "run", data=data, tokenizer="characters").run)
    assert model.generate("if", 15, temperature=0) == " x:\n    y\na\tb\n\n"
    assert model.generate("if ", 2, temperature=0) == "x:"


def test_a_subword_prompt_may_end_in_a_space_or_in_mid_word(subwords):
    for prompt, ends in (("She sees the old ba", ("ker",)), ("She sees ", ("the",))):
        assert subwords.generate(prompt, 4, temperature=0).startswith(ends)
    assert subwords.predict("She sees ", 1)[0].word.startswith("▁t")
    assert subwords.generate(words=5, temperature=0)[0] != " "


def test_progress_shows_in_a_notebook(subwords, tmp_path, monkeypatch, capsys):
    train_tiny(tmp_path / "quiet", max_steps=0)
    assert not capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    train_tiny(tmp_path / "shown", max_steps=0)
    assert "parameters" in capsys.readouterr().err
    page = ptb.plot(subwords.run.folder.path)._repr_html_()
    assert "image/png" in page
    assert "bits per byte" in page
    assert str(subwords.explain()).startswith("1. The reader")


def test_fine_tuning_on_ptb_takes_the_old_runs_model(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Corpus, "is_ptb", True)
    result = ptb.train(data=CORPUS, init_from=trained, out=tmp_path / "run", max_steps=0)
    assert ptb.load(result.run).config.hidden_size == 12
