"""Tokenizers, and text as people type it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.reader.tokenizer import Tokenizer, better_tokenizer
from ptb.reader.vocabulary import Vocabulary

LIKE_PTB = Vocabulary(
    "<eos> <unk> the company did n't earn $ N million rose it 's ' firms mr. u.s. inc. "
    "ca can not said at&t 10-year c$ & i".split()
)
CASED = Vocabulary("<eos> <unk> The the Bill bill rose , . \" 5 % didn't".split())


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("The company didn't earn $3.5 million.", "the company did n't earn $ N million"),
        ("THE COMPANY DIDN’T EARN $3,500 MILLION!", "the company did n't earn $ N million"),
        ("“It rose 5%,” Mr. Zed said.", "it rose N N mr. Zed said"),
        ("'It rose .5%' (I said)", "it rose N N i said"),
        ("It's the firms' 10-year…", "it 's the firms ' 10-year"),
        ("AT&T Inc., U.S.—C$4", "at&t inc. u.s. c$ N"),
        ("The U.S.'s firms", "the u.s. 's firms"),
        ("Said 'yes' the firms' 'it'", "said yes the firms ' it"),
        ("can't, cannot", "ca n't can not"),
        ("N <unk> <UNK> ' & w_1 x-ray", "N <unk> <unk> ' & w_1 x-ray"),
        ("Zed's 1/2 3:30 1989.", "Zed 's N N N"),
    ],
)
def test_respelt_for_ptb(typed, read):
    assert Tokenizer("whitespace", LIKE_PTB).split(typed) == read.split()


@pytest.mark.parametrize("name", ["whitespace", "words"])
def test_a_cased_model_keeps_case_numbers_and_punctuation(name):
    tokens = Tokenizer(name, CASED).split("“The Bill didn’t, the bill ROSE 5%.”")
    assert " ".join(tokens) == '" The Bill didn\'t , the bill rose 5 % . "'


def test_words_and_characters():
    words, characters = Tokenizer("words"), Tokenizer("characters")
    line = "Well, it’s $3.50 (cafe\u0301-style) हिन्दी."
    assert words.split(line) == "Well , it's $ 3.50 ( café-style ) हिन्दी .".split()
    assert words.join(words.split(line)) == "Well, it's $3.50 (café-style) हिन्दी."
    assert characters.split(" 我爱  東京。\n") == list("我爱▁東京。")


def test_a_mark_that_joins_what_follows_does_not_take_a_space():
    assert Tokenizer("words").split("a \u06dd b") == ["a", "\u06dd", "b"]


def test_advice():
    assert "characters" in better_tokenizer("whitespace", ["我们走路回家。", "<eos>"])
    assert "words" in better_tokenizer("whitespace", "Well, we walk home.".split())
    assert better_tokenizer("whitespace", LIKE_PTB.words) is None
    assert better_tokenizer("whitespace", "我们 走路 回家 。".split()) is None


@given(st.lists(st.sampled_from(LIKE_PTB.words)))
def test_known_words_never_change(words):
    assert Tokenizer("whitespace", LIKE_PTB).split(" ".join(words)) == words


@given(st.text("ab 東京,é"))
def test_characters_round_trip(line):
    tokenizer = Tokenizer("characters")
    assert tokenizer.join(tokenizer.split(line)) == " ".join(line.split())


@given(
    st.text() | st.text("aS5.'’$%-,¨\u06dd "),
    st.sampled_from(["whitespace", "words", "characters"]),
)
def test_any_text_gives_tokens_without_spaces(line, name):
    for vocabulary in (None, LIKE_PTB, CASED):
        tokens = Tokenizer(name, vocabulary).split(line)
        assert " ".join(tokens).split() == tokens
