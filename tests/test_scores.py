"""Unknown words, written words, context and explicit state."""

import io
import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptb
from ptb.inference import sentences
from ptb.inference.prefixes import PrefixTree
from tests.helpers import CORPUS, made_up_paragraphs, train_tiny, write_book, write_zero_run

LINES = [line.strip() for line in (CORPUS / "ptb.train.txt").read_text().splitlines()]


@pytest.fixture(scope="module")
def models(model, subwords, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    options = {"data": write_book(folder / "book.txt", 20), "max_steps": 30}
    runs = {n: train_tiny(folder / n, tokenizer=n, **options).run for n in ("words", "characters")}
    return {"whitespace": model, "subwords": subwords} | {n: ptb.load(r) for n, r in runs.items()}


def test_an_unknown_word_costs_its_spelling(model):
    real, nonsense = model.score([LINES[1], "XQZ " * len(LINES[1].split())])
    assert real.log_probability > nonsense.log_probability
    likely, unlikely, literal = model.score(["the BAKERS", "the BAKERZ", "the <unk>"])
    assert literal.log_probability > likely.log_probability > unlikely.log_probability
    closed = model.score("the BAKERZ", closed_vocabulary=True)
    assert closed.log_probability == pytest.approx(literal.log_probability, abs=1e-5)
    assert literal.oov == closed.oov == 1


@pytest.mark.parametrize("name", ["whitespace", "words", "characters", "subwords"])
def test_every_command_drops_sentence_markers(name, models, cli, tmp_path):
    def results(start, end):
        model, line = models[name], f"{start}the fox{end}"
        (path := tmp_path / "text").write_text(f"{line}\n{line}\n")
        return (
            model.score(line).surprisals,
            model.predict(f"{start}the"),
            model.generate(f"{line}\n{start}the", 5, seed=0),
            model.hidden_states(line if end else f"{line}\n").tokens,
            model.evaluate(text=path).bits_per_byte,
            cli("score", model.run.folder.path, path).err.splitlines()[5],
        )

    assert results("<s> ", " </s>") == results("", "")


@pytest.mark.parametrize("name", ["whitespace", "characters"])
def test_a_model_keeps_the_markers_that_it_was_trained_on(name, tmp_path):
    (data := tmp_path / "text.txt").write_text("the fox </s>\n" * 300)
    model = ptb.load(train_tiny(tmp_path / "run", data=data, tokenizer=name, max_steps=0).run)
    assert model.run.tokenizer(False).join(model.score("<s> the </s>").tokens) == "the </s>\n"


def test_a_tag_is_unknown(model):
    assert model.score("the [fox] fox").tokens == ["the", "<unk>", "fox", "<eos>"]
    assert [score.text for score in model.score_lazily("the fox")] == ["the fox"]


@pytest.mark.parametrize("name", ["whitespace", "words"])
def test_words_and_eos_sum_to_the_sentence(name, models):
    line = "“The fox’s Zed” -- sees $12, twice."
    score, rows = models[name].score(line), models[name].score_words(line)
    total = sum(row.surprisal for row in rows) + score.surprisals[-1]
    assert total == pytest.approx(-score.log_probability / math.log(2), abs=1e-3)
    assert rows[2].oov
    assert name == "words" or rows[3].surprisal == 0
    chances = np.array([p.probability for p in models[name].predict("", 999)])
    assert rows[0].entropy == pytest.approx(-(chances * np.log2(chances)).sum(), abs=1e-3)


def test_a_words_entropy_is_that_before_it(model):
    words = LINES[0].split()
    for place, row in enumerate(model.score_words(LINES[0])):
        chances = np.array([p.probability for p in model.predict(" ".join(words[:place]), 99)])
        assert row.entropy == pytest.approx(-(chances * np.log2(chances)).sum(), abs=1e-4)


@settings(max_examples=25)
@given(line=st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=7))
@pytest.mark.parametrize("name", ["whitespace", "words", "characters", "subwords"])
def test_any_line_gives_one_row_a_word(name, line, models):
    rows = models[name].score_words(f"the {line} fox")
    assert [row.word for row in rows] == f"the {line} fox".split()
    assert all(0 <= row.surprisal < math.inf for row in rows)


def test_next_word_probabilities_of_subwords_sum_to_nearly_one(subwords):
    def total(words):
        rows = subwords.score_words([f"She sees the old {word}" for word in words])
        return sum(2**-row.surprisal for row in rows if row.word_id == 5)

    # Beginnings of words too: they must not be paid again for the words that they begin.
    words = {word for paragraph in made_up_paragraphs(9) for word in paragraph.split()}
    starts = {word[:length] for word in words for length in range(1, len(word) + 1)}
    assert total(["fox", "goat"]) < 0.9 < total(words) < total(starts) <= 1


@pytest.mark.parametrize("name", ["whitespace", "subwords"])
def test_stepping_context_and_hidden_states_agree(name, models, monkeypatch):
    model, lines = models[name], [*LINES[:9], "", *LINES[:2], "", LINES[0], LINES[1]]
    monkeypatch.setattr(sentences, "BLOCK_TOKENS", 50)
    scores = model.score(lines, context=True)
    for again in (10, 13):
        np.testing.assert_allclose(scores[again + 1].surprisals, scores[1].surprisals, atol=1e-4)
    tokens = [token for score in scores[:9] for token in score.tokens]
    states, stepped, hidden = model.initial_state(3), [], []
    for before, token in itertools.pairwise(["<eos>", *tokens]):
        log_probabilities, states = model.step(states[[2, 0, 1]], [before] * 3)
        stepped.append(log_probabilities[1, model.vocabulary.ids[token]])
        hidden.append(states[1, : model.config.num_layers, -1])
    expected = [value for score in scores[:9] for value in score.log_probabilities]
    np.testing.assert_allclose(stepped, expected, atol=1e-4)
    np.testing.assert_allclose(model.score(LINES[0]).surprisals, scores[0].surprisals, atol=1e-4)
    found = model.hidden_states("\n".join(LINES[:9]))
    assert found.tokens == tokens[:-1]
    np.testing.assert_allclose(found.states, hidden[1:], atol=1e-5)
    assert model.embeddings.shape == (len(model.vocabulary), model.config.embedding_size)
    for bad in ([0], [0, 0, 10**6]):
        with pytest.raises(ptb.PtbError, match="should be"):
            model.step(states, bad)


def test_shared_beginnings_are_scored_once(trained, monkeypatch):
    model, rows = ptb.load(trained), []
    lines = [f"{' '.join(LINES[:5])} {word}" for word in model.vocabulary.words[1:30]] * 9
    alone, losses = model.score(lines[40]), model.backend.losses
    monkeypatch.setattr(model.backend, "losses", lambda x, y: rows.append(len(y)) or losses(x, y))
    scores = model.score(lines)
    np.testing.assert_allclose(scores[40].surprisals, alone.surprisals, atol=1e-4)
    assert sum(rows) == len(alone.tokens) - 2 + 2 * 29


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1))
def test_each_prefix_is_one_node_of_the_tree(sequences):
    tree, read, prefixes = PrefixTree([*map(np.array, sequences)]), [()], []
    while len(tree.places):
        level = tree.grow()
        read = [(*read[p], token) for p, token in zip(level.parents, level.inputs, strict=True)]
        prefixes += [(*read[b], t) for b, t in zip(level.branches, level.targets, strict=True)]
    expected = [tuple(ids[:stop]) for ids in sequences for stop in range(2, len(ids) + 1)]
    assert [prefixes[node] for node in tree.nodes if node >= 0] == expected
    assert len(prefixes) == len(set(expected))


def test_the_words_format_and_offsets(cli, trained, model, tmp_path):
    (path := tmp_path / "text.txt").write_text('The "fox", Zed.\nsees\n\n\nnull\n')
    result = cli("score", trained, path, "--format", "words", "--context")
    table = pd.read_csv(io.StringIO(result.out), sep="\t", keep_default_na=False)
    expected = pd.DataFrame(model.score_words(path.read_text().splitlines(), context=True))
    assert table.sentence_id.tolist() == [1, 1, 1, 2, 3]
    pd.testing.assert_frame_equal(table, expected.astype({"oov": int}), atol=1e-4)
    record = json.loads(cli("score", trained, path, "--json").out.splitlines()[0])
    assert [record["text"][a:b] for a, b in record["offsets"]] == ["The", "fox", "Zed", ""]


def test_rows_before_a_bad_byte_come_out_and_its_line_is_named(cli, trained, tmp_path):
    (path := tmp_path / "text.txt").write_bytes(b"the fox\n" * 1500 + b"caf\xe9\n")
    result = cli("score", trained, path)
    assert (result.status, result.out.count("\n")) == (2, 1501)
    assert "line 1,501" in result.err


def test_text_in_the_models_own_spelling_is_not_respelt(cli, trained, tmp_path):
    run = write_zero_run(tmp_path / "run", "<eos> <unk> the fox , .".split())
    (path := tmp_path / "text.txt").write_text("the fox , the fox .\n" * 9 + "the Fox .\n")
    assert "1 out of vocabulary)" in cli("evaluate", run, "--text", path).out
    path.write_text("The fox, the Fox.\n")
    assert "0 out of vocabulary, 3 respelt" in cli("evaluate", run, "--text", path).out
