"""`score` and `evaluate --text` read what `train` reads, and charge for what they count."""

import gzip
import io
import json
import math
import random
import statistics
import textwrap
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import ptb
from ptb.cli.main import main
from tests.helpers import (
    DROPOUT,
    made_up_paragraphs,
    python,
    train_tiny,
    write_book,
    write_files,
    write_zero_run,
)

PARAGRAPHS = made_up_paragraphs(12, seed=5)


def table_of(result):
    return pd.read_csv(io.StringIO(result.out), sep="\t", keep_default_na=False)


@pytest.fixture(scope="module")
def models(model, subwords, tunes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    options = {"data": write_book(folder / "book.txt", 20), "max_steps": 60}
    names = ("words", "characters", "whitespace")
    found = {
        name: ptb.load(train_tiny(folder / name, tokenizer=name, **options).run) for name in names
    }
    return found | {"ptb": model, "subwords": subwords, "documents": tunes}


@pytest.mark.parametrize("width", [60, 9999])
@pytest.mark.parametrize(
    "name", ["ptb", "whitespace", "words", "characters", "subwords", "documents"]
)
def test_scores_in_context_sum_to_evaluates_figure(name, width, models, cli, tmp_path):
    lines = [textwrap.fill(f"{text} It\xa0cost 12.", width) for text in PARAGRAPHS]
    (path := tmp_path / "a.txt").write_text("\n".join([*lines, "SHE SEES THE OLD FOX"]), "utf-8")
    model = models[name]
    expected, result = (
        model.evaluate(text=path),
        cli("score", model.run.folder.path, path, "--context"),
    )
    assert table_of(result).tokens.sum() == expected.tokens
    bits = -table_of(result).ln_probability.sum() / math.log(2)
    assert bits == pytest.approx(expected.bits_per_byte * expected.bytes, rel=1e-5)
    assert f"Bits per byte:\t{expected.bits_per_byte:.4f}" in result.err
    closed = model.score_file(path, context=True, closed_vocabulary=True)
    assert -sum(x.log_probability for x in closed) == pytest.approx(
        expected.loss * expected.tokens, 1e-5
    )
    assert len(list(model.score_file(path))) == path.read_text("utf-8").count("\n") + 1


def test_a_pipe_is_joined_in_context_as_a_file_is(subwords, cli, tmp_path):
    path, run = write_book(tmp_path / "a.txt", 9, width=60), subwords.run.folder.path
    piped = python("-m", "ptb", "score", run, "--context", input=path.read_text("utf-8"))
    assert piped.stdout == cli("score", run, path, "--context").out
    assert piped.stdout.count("\n") == 1 + 9


@pytest.mark.parametrize("name", ["ptb", "documents"])
def test_a_record_gets_one_row_in_order(name, models, cli, tmp_path):
    texts, model = ["the fox", "", "the\n\nbaker", "the fox"], models[name]
    records = "\n".join(json.dumps({"who": "Ann", "what": text}) for text in texts)
    write_files(tmp_path, {"a.jsonl.gz": gzip.compress(records.encode("utf-16"))})
    options = "--field", "what", "--encoding", "utf-16"
    result = cli("score", model.run.folder.path, tmp_path / "a.jsonl.gz", *options)
    expected = model.score(texts, documents=True)
    assert result.out.count("\n") == 5
    assert cli("score", model.run.folder.path, tmp_path, *options, "--context").out == result.out
    np.testing.assert_allclose(
        table_of(result).ln_probability, [x.log_probability for x in expected], atol=1e-3
    )
    assert (expected[0].tokens[-1] == "<eod>") == (name == "documents")
    words = table_of(cli("score", model.run.folder.path, tmp_path, *options, "--format", "words"))
    assert words.sentence_id.tolist() == [1, 1, 3, 3, 4, 4]


@pytest.mark.parametrize("name", ["ptb", "characters", "subwords"])
def test_a_line_end_inside_a_text_is_an_eos(name, models):
    model, lines = models[name], ["She sees", "the fox"]
    score, apart = model.score("\n".join(lines)), model.score(lines, context=True)
    assert score.tokens == apart[0].tokens + apart[1].tokens
    assert score.log_probability == pytest.approx(sum(x.log_probability for x in apart), abs=1e-4)
    rows = model.score_words("\n".join(lines)), model.score_words(lines, context=True)
    np.testing.assert_allclose(*([row.surprisal for row in each] for each in rows), atol=1e-4)


@pytest.mark.parametrize("name", ["characters", "subwords"])
def test_capitals_and_odd_spaces_are_fitted_and_reported(name, models, cli, tmp_path):
    model, clean = models[name], "She sees the old fox today"
    for typed in (clean.upper(), clean.replace(" ", "\xa0", 1)):
        score = model.score(typed)
        assert score.tokens == model.score(clean).tokens != model.score(typed, as_is=True).tokens
        assert score.offsets == model.score(clean).offsets
        (path := tmp_path / "a.txt").write_text(typed, "utf-8")
        assert "Lines respelt to fit:\t1" in cli("score", model.run.folder.path, path).err
        assert model.evaluate(text=path).respelt


@pytest.mark.parametrize("name", ["characters", "subwords"])
def test_a_model_keeps_the_capitals_and_spaces_that_it_was_trained_on(name, tmp_path):
    text = "\n".join(made_up_paragraphs(50)).upper().replace("?", "\xa0?")
    write_files(tmp_path, {"a.txt": text})
    options = {"tokenizer": name, "vocab_size": 400, "max_steps": 0}
    model = ptb.load(train_tiny(tmp_path / "run", data=tmp_path / "a.txt", **options).run)
    assert not model.score("WHO SEES THE OLD FOX\xa0?").fitted


def test_the_digits_behind_n_are_charged(model, cli, tmp_path):
    chance = random.Random(0)
    lines = [" ".join(str(chance.randrange(10**11, 10**12)) for _ in range(9)) for _ in range(30)]
    score = model.score(lines[0])
    assert score.tokens == ["N"] * 9 + ["<eos>"]
    assert score.perplexity > model.score("the baker fox fox the").perplexity
    closed = model.score(lines[0], closed_vocabulary=True)
    assert closed.log_probability == pytest.approx(model.score("N " * 9).log_probability)
    (path := tmp_path / "a.txt").write_text("\n".join(lines))
    assert model.evaluate(text=path).bits_per_byte > 3.055  # their entropy

    path.write_text("the fox!!!!!!!!\n")
    assert (
        "over the 8 of 16 bytes that were charged"
        in cli("evaluate", model.run.folder.path, "--text", path).out
    )


@pytest.mark.parametrize("form", ["sentences", "words", "tokens"])
def test_a_formula_stays_text(form, cli, tmp_path):
    run = write_zero_run(tmp_path / "run", ["<eos>", "<unk>", "=1+1", "@a"])
    (path := tmp_path / "a.txt").write_text("=1+1 @a\n")
    out = cli("score", run, path, "--format", form).out
    assert "\t =1+1" in out
    assert "\t@" not in out


def test_a_long_line_needs_few_bytes_a_token(subwords, tmp_path, capsys):
    (path := tmp_path / "a.txt").write_text("She sees the old fox. " * 2000)
    tracemalloc.start()
    assert main(["score", str(subwords.run.folder.path), str(path)]) == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    tokens = int(capsys.readouterr().out.splitlines()[1].split("\t")[2])
    assert peak < 4e6 + 150 * tokens


def test_plot_groups_seeds_and_shows_the_keys_that_differ(cli, trained, stopped, tmp_path):
    again = train_tiny(tmp_path / "again", seed=1, **DROPOUT)
    wider = train_tiny(tmp_path / "wider", hidden_size=13, **DROPOUT)
    runs = trained, wider.run, again.run, stopped
    both, other, unfinished = json.loads(cli("plot", *runs, "--json").out)
    figures = [ptb.load(trained).evaluate().perplexity, again.test_perplexity]
    spread = {"mean": statistics.mean(figures), "std": statistics.stdev(figures)}
    assert (both["seeds"], both["test_perplexity"]) == ([0, 1], pytest.approx(spread))
    assert other["settings"] == {"hidden_size": 13, "stopped_after": None}
    assert other["test_perplexity"] == {"mean": wider.test_perplexity, "std": None}
    assert unfinished["settings"] == {"hidden_size": 12, "stopped_after": 1}
    heading, first, *_ = cli("plot", *runs).out.splitlines()
    assert heading.split()[-3:] == ["seeds", "hidden_size", "stopped_after"]
    assert f"{spread['mean']:.2f} ± {spread['std']:.2f}" in first
    assert len(ptb.plot([trained, trained]).groups) == 2


def test_an_empty_row_of_a_table_keeps_its_place(model, tmp_path):
    write_files(
        tmp_path, {"a.csv": 'text\nthe\n""\nfox\n', "b.csv": "id,text\n1,the\n,\n\n3,fox\n"}
    )
    assert [score.text for score in model.score_file(tmp_path)] == ["the", "", "fox"] * 2
