import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader import encoding, lines
from ptb.reader.batches import NO_TARGET, Batches, TrainingBatches, covering_windows
from ptb.reader.corpus import Source
from ptb.reader.documents import read_documents
from ptb.reader.splits import Split
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary
from tests.helpers import counting_stream, tokenizer, write_words

PLAIN = tokenizer()


def words_of(text):
    return [text.types[code] for code in text.codes]


def read(content, cutter=PLAIN):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "mine.txt")).write_bytes(content)
        return encode_file(path, cutter)


def encode_file(path, cutter=PLAIN):
    return encoding.encode(Split.whole(read_documents([path], Source([path]), Config())), cutter)


def vocabulary_of(text, cap=10_000):
    return Vocabulary.from_counts(text.types, text.type_counts(), cap)


@pytest.mark.parametrize(
    "content",
    [
        "we walk home\ndo you",
        "we walk home\r\ndo you\r\n",
        "we walk home\u2028do you\x85",
        "we walk home\rdo you\r",
        "\ufeff we  walk\thome \n\n \n\ufeffdo\xa0you\n\n",
    ],
)
def test_each_line_ends_in_its_own_eos(content):
    assert " ".join(words_of(read(content.encode()))) == "we walk home <eos> do you <eos>"


def test_blank_lines_can_be_kept():
    text = read(b"a\n\nb\n", tokenizer(keep_blank_lines=True))
    assert words_of(text) == ["a", "<eos>", "<eos>", "b", "<eos>"]


@pytest.mark.parametrize("codec", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(codec):
    with pytest.raises(PtbError, match=r"mine\.txt.*UTF-8"):
        read("cafe au lait\ncafé".encode(codec))


@pytest.mark.parametrize("name", ["whitespace", "characters"])
def test_a_long_line_is_read_in_parts(name, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK", 100)
    line, cutter, sizes = "  ".join(f"é{n % 977}" for n in range(3000)), tokenizer(name), []
    expected, cut = [*cutter.split(line), "<eos>"], cutter.cut
    cutter.cut = lambda part, continued: sizes.append(len(part)) or cut(part, continued)
    assert words_of(read(line.encode(), cutter)) == expected
    assert max(sizes) < 300


def test_vocabulary_order_cap_and_rare_words():
    text = read(b"b a c b a c c once")
    assert vocabulary_of(text).words == ["c", "a", "b", "<eos>", "<unk>"]
    assert vocabulary_of(text, cap=3).words == ["<unk>", "c", "<eos>"]
    assert "once" in vocabulary_of(read(b"<unk> <unk> once"))
    assert "once" not in vocabulary_of(read(b"<unk>\nonce single lone"))  # not replaced yet
    assert words_of(read(b"<UNK> <Unk> <unk>"))[:3] == ["<unk>"] * 3


def test_unk_is_a_target_even_without_rare_words():
    text = read(b"a b c\n" * 20 + b"d d\n")
    stream = Stream(text, vocabulary := vocabulary_of(text))
    stream.read_as_unk(stream.rare_place(len(stream) - 1))
    words = vocabulary.decode(stream[np.arange(len(stream))])
    assert words[-3:] == ["<unk>", "d", "<eos>"]
    assert words.count("<unk>") == 1


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 60))
def test_windows_are_the_tutorials(batch, steps, extra):
    length = batch * (steps + 1) + extra
    windows = list(Batches(counting_stream(length), batch, steps))
    assert len(windows) == (length // batch - 1) // steps
    inputs, targets = np.concatenate(windows, axis=2)
    rows = np.arange(length // batch * batch).reshape(batch, -1)
    np.testing.assert_equal(inputs, rows[:, : inputs.shape[1]])
    np.testing.assert_equal(targets, inputs + 1)


@given(st.integers(1, 70), st.integers(0, 5))
def test_shuffled_blocks_give_each_token_once_a_pass_in_a_new_order(size, seed):
    config = Config(batch_size=1, num_steps=10, shuffle_blocks=size, seed=seed, epoch_share=0.3)
    batches = TrainingBatches(counting_stream(201), config)
    assert batches.steps_per_epoch == 6
    first, second = np.reshape([batches[step][0] for step in range(40)], (2, 200))
    assert len(set(first)) == len(set(second)) == 200
    assert np.sum(np.diff(first) % 201 != 1) <= 201 // size
    assert not np.array_equal(first, second)


@given(st.integers(2, 90), st.integers(1, 9), st.integers(1, 9))
def test_every_token_after_the_first_is_scored_once(length, rows, steps):
    inputs, targets = np.concatenate(
        list(covering_windows(counting_stream(length), rows, steps)), 2
    )
    real = targets != NO_TARGET
    assert targets[real].tolist() == list(range(1, length))
    np.testing.assert_equal(inputs[real], targets[real] - 1)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.booleans())
def test_any_text_gives_a_vocabulary_that_survives_its_file(text, by_words):
    cutter = tokenizer("words" if by_words else "characters")
    vocabulary = vocabulary_of(read(f"a a {text}\n{text}".encode(), cutter))
    assert "a" in vocabulary
    assert vocabulary.to_text().split() == vocabulary.words


@given(st.binary(), st.sampled_from([b"\xff", b"\0"]))
def test_bytes_that_are_no_text_are_refused(content, fault):
    with pytest.raises(PtbError, match=r"mine\.txt, line"):
        read(content + fault)


def test_a_list_is_read_in_a_new_order_on_each_pass():
    lines = [[f"w{n}"] * (1 + n % 3) + ["<eos>"] for n in range(30)]
    tokens = encoding.encode_tokens([["<eos>"], *lines])
    vocabulary = Vocabulary([*tokens.types, "<unk>"])
    config = Config(batch_size=1, num_steps=9, lines_are_documents=True)
    batches = TrainingBatches(Stream(tokens, vocabulary), config)
    passes = np.reshape([batches[step][1] for step in range(20)], (2, 90))
    first, second = (" ".join(vocabulary.decode(ids)).split("<eos>") for ids in passes)
    assert first != second
    for order in (first, second):
        assert sorted(line.split() for line in order[:-1]) == sorted(line[:-1] for line in lines)


def test_cache_goes_by_content_and_mends_itself(tmp_path, monkeypatch):
    path = write_words(tmp_path / "big.txt", 50, 2000)
    expected = words_of(encode_file(path))
    monkeypatch.setattr(encoding, "CACHE_FROM_BYTES", 0)
    assert words_of(encode_file(path)) == expected
    (codes,) = (tmp_path / "cache").rglob("*.codes")
    written = codes.stat().st_mtime_ns
    again = encode_file(shutil.copy(path, tmp_path / "copy.txt"))
    assert isinstance(again.codes, np.memmap)
    assert codes.stat().st_mtime_ns == written

    codes.write_bytes(codes.read_bytes()[::-1])
    assert words_of(encode_file(path)) == expected
    assert len(encode_file(path, tokenizer("characters"))) == path.stat().st_size
    path.write_text("changed")
    assert words_of(encode_file(path)) == ["changed", "<eos>"]


def test_too_many_word_types(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_WORD_TYPES", 3)
    with pytest.raises(PtbError, match="distinct tokens"):
        read(b"a b c d")
