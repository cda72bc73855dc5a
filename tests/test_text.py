"""Tokenizers, and text as people type it."""

import itertools
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.reader.alignment import align
from ptb.reader.spelling import ALPHABET, EDGE, Spelling, number_loss
from ptb.reader.subwords import learn_subwords
from ptb.reader.tokenizer import better_tokenizer
from ptb.reader.vocabulary import Vocabulary
from tests.helpers import made_up_paragraphs, tokenizer

LIKE_PTB = Vocabulary(
    "<eos> <unk> the company did n't earn $ N million rose it 's ' firms mr. u.s. inc. "
    "ca can not said at&t 10-year c$ & i no no. i. inc b b. she so am market".split()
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
        ("the [noise] market", "the [noise] market"),
        ("She said no.", "she said no"),
        ("“So am I.”", "so am i"),
        ("Said no. So it rose, plan B.", "said no so it rose plan b"),
        ("It's the U.S.", "it 's the u.s."),
        ("No. 1 Inc. said", "no. N inc. said"),
        ("she said no.", "she said no."),
        ("Zed's 1/2 3:30 1989.", "Zed 's N N N"),
    ],
)
def test_respelt_for_ptb(typed, read):
    assert tokenizer("whitespace", LIKE_PTB).split(typed) == read.split()


@pytest.mark.parametrize("name", ["whitespace", "words"])
def test_a_cased_model_keeps_case_numbers_and_punctuation(name):
    tokens = tokenizer(name, CASED).split("“The Bill didn’t, the bill ROSE 5%.”")
    assert " ".join(tokens) == '" The Bill didn\'t , the bill rose 5 % . "'


def test_words_and_characters():
    words, characters = tokenizer("words"), tokenizer("characters")
    line = "Well, it’s $3.50 (café-style) हिन्दी."
    assert words.split(line) == "Well , it's $ 3.50 ( café-style ) हिन्दी .".split()
    assert words.join(words.split(line)) == "Well, it's $3.50 (café-style) हिन्दी."
    assert characters.split(" 我爱  東京。\n") == [*"▁我爱▁▁東京。", "<0x0A>"]
    assert tokenizer("characters", tokenizer_version=1).split(" 我爱  東京。") == list(
        "我爱▁東京。"
    )
    for typed in ('"wait -- not yet"', "He said 'no', then \"yes.", "سلام، خوبی؟ (بله)"):
        assert words.join(words.split(typed)) == typed


def test_a_mark_that_joins_what_follows_does_not_take_a_space():
    assert tokenizer("words").split("a \u06dd b") == ["a", "\u06dd", "b"]


def test_advice():
    assert "no spaces" in better_tokenizer(
        "words", "私は家に帰ります 。 雨が降っています 。".split()
    )
    assert "no spaces" in better_tokenizer("whitespace", ["我们走路回家。", "<eos>"])
    assert "attached" in better_tokenizer("whitespace", "Well, we walk home.".split())
    assert better_tokenizer("whitespace", LIKE_PTB.words) is None
    assert better_tokenizer("whitespace", "我们 走路 回家 。".split()) is None


@given(st.lists(st.sampled_from(LIKE_PTB.words)))
def test_known_words_never_change(words):
    assert tokenizer("whitespace", LIKE_PTB).split(" ".join(words)) == words


def test_case_follows_the_vocabulary():
    capitals = Vocabulary("<eos> <unk> THE CAT Mr Darcy".split())
    assert tokenizer("whitespace", capitals).split("The cat, MR DARCY.") == capitals.words[2:]


SUBWORDS = learn_subwords("\n".join([*made_up_paragraphs(50), "  if x:\t<unk> <eos> ▁"] * 3), 330)
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.lists(
    st.sampled_from(
        [
            *" \t\n▁é\u0301\xa0a東",
            "<unk>",
            "<eos>",
            "<eod>",
            "\u200b",
            "<0x41>",
            "<s>",
            " the",
            "$1.",
        ]
    )
).map("".join)


@given(ANY_TEXT, st.sampled_from(["characters", "subwords"]))
def test_lossless_tokenizers_give_any_text_back(text, name):
    cutter = tokenizer(name, SUBWORDS if name == "subwords" else None)
    tokens = cutter.split_text(text)
    assert cutter.join(tokens) == text
    assert " ".join(tokens).split() == tokens
    assert name == "characters" or ("<unk>" not in tokens and set(tokens) <= set(SUBWORDS.words))


@given(ANY_TEXT, st.sampled_from(["whitespace", "words", "characters", "subwords"]), st.booleans())
def test_offsets_lie_in_the_line_and_in_order(text, name, old):
    vocabulary, version = (SUBWORDS, 2) if name == "subwords" else (LIKE_PTB, 2 - old)
    read = align(tokenizer(name, vocabulary, True, tokenizer_version=version), text)
    assert len(read.tokens) == len(read.offsets)
    assert all(0 <= start <= stop <= len(text) for start, stop in read.offsets)
    starts = [start for start, _ in read.offsets]
    assert starts == sorted(starts)


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("whitespace", "It|’s|$|5|Cafe\u0301"),
        ("words", "It|’s|$|5|Cafe\u0301"),
        ("characters", "“|I|t|’|s| |$|5|,|”| | |C|a|f|e\u0301"),
    ],
)
def test_offsets_point_at_what_was_typed(name, sources):
    typed = "<s> “It’s $5,”  Cafe\u0301 </s>"
    offsets = align(tokenizer(name, LIKE_PTB, typed=True), typed).offsets[:-1]
    assert "|".join(typed[start:stop] for start, stop in offsets) == sources


def test_flags_take_linear_time():
    began = time.process_time()
    assert len(tokenizer("characters").split("🇫🇷" * 200_000)) == 200_000
    assert time.process_time() - began < 60  # counting back over the flags would take 500 s


def test_spelling_probabilities_sum_to_one():
    spelling = Spelling(["ab", "abba", "b", "a"])
    for before in ("\n\n\n", "\nab", "bba", "zzz"):
        seen = sum(spelling.probability(character, before) for character in f"ab{EDGE}")
        assert seen + (ALPHABET - 3) * spelling.probability("z", before) == pytest.approx(1)
    words = ("".join(w) for n in range(13) for w in itertools.product("ab", repeat=n))
    assert 0.8 < sum(math.exp(-spelling.loss(word)) for word in words) <= 1
    assert spelling.loss("“ABBA,”") == spelling.loss("abba") < spelling.loss("bbbb")


@given(
    st.text() | st.text("aS5.'’$%-,¨\u06dd "),
    st.sampled_from(["whitespace", "words", "characters"]),
)
def test_any_text_gives_tokens_without_spaces(line, name):
    for vocabulary in (None, LIKE_PTB, CASED):
        tokens = tokenizer(name, vocabulary).split(line)
        assert " ".join(tokens).split() == tokens


def test_spelling_weighs_its_orders_as_witten_and_bell_do():
    spelling = Spelling(["ab", "ab", "ac"])
    # Nine characters were seen, of four kinds, and two were b. After a came b twice and c once.
    alone = (2 + 4 / ALPHABET) / (9 + 4)
    assert spelling.probability("b", "zzz") == pytest.approx(alone)
    assert spelling.probability("b", "zza") == pytest.approx((2 + 2 * alone) / (3 + 2))


def test_the_chances_of_all_numbers_sum_to_one():
    empty = math.exp(-number_loss(""))
    each = sum(math.exp(-number_loss(character)) for character in "0123456789.,%:/-") / empty
    assert empty / (1 - each) == pytest.approx(1)
