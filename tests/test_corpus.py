"""Text as it comes: files, folders, archives, records, wrapped prose and boilerplate."""

import bz2
import gzip
import json
import lzma
import shutil
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.errors import PtbError
from ptb.reader.corpus import SPLITS, find_corpus
from ptb.reader.unwrap import unwrap
from tests.helpers import CORPUS, ROOT, clean_splits, made_up_paragraphs, read_splits, write_book

PARAGRAPHS = made_up_paragraphs(60)
TEXT = "".join(f"{paragraph}\n" for paragraph in PARAGRAPHS)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt.gz": gzip.compress(TEXT.encode())},
        {"a.BZ2": bz2.compress(TEXT.encode())},
        {"a.xz": lzma.compress(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))},
        {"a.jsonl": "\n\n".join(json.dumps({"id": 1, "text": p}) for p in PARAGRAPHS)},
        {"a.json.gz": gzip.compress(json.dumps({"text": TEXT}).encode())},
        {f"part/{n:02}.txt": paragraph for n, paragraph in enumerate(PARAGRAPHS)},
        {"a.txt": TEXT, "a.png": b"\x89PNG\0", ".git/x": "x", "run/run.json": "{}"},
    ],
    ids=lambda files: list(files)[-1],
)
def test_every_form_gives_the_same_text(files, tmp_path):
    plain = clean_splits(write(tmp_path / "plain", {"a.txt": TEXT}) / "a.txt")
    assert clean_splits(write(tmp_path / "other", files)) == plain


@pytest.mark.parametrize(
    "naming", ["{}.txt", "wiki.{}.tokens", "data/PTB.{}.TXT", "ptb.char.{}.txt", "{}/a.txt"]
)
def test_names_give_the_splits(naming, tmp_path):
    write(tmp_path, {naming.format(s): (CORPUS / f"ptb.{s}.txt").read_text() for s in SPLITS})
    write(tmp_path, {"README.md": "About"})
    assert find_corpus(tmp_path).hashes == find_corpus(CORPUS).hashes


def test_a_missing_split_is_held_out_of_the_training_text(tmp_path):
    write(tmp_path, {"train-1.txt": TEXT, "train-2.txt": TEXT, "dev.txt": "mine\n"})
    texts = clean_splits(sorted(tmp_path.iterdir()))
    assert texts["valid"] == "mine\n"
    assert len(texts["train"] + texts["test"]) == 2 * len(TEXT)


def test_held_out_blocks_come_from_all_over_and_nothing_is_lost(tmp_path):
    path = write(tmp_path, {"a.txt": "".join(f"{n:05} é\n" for n in range(20_000))}) / "a.txt"
    numbers = {s: [int(n) for n in t.split()[::2]] for s, t in clean_splits(path).items()}
    assert sorted(n for part in numbers.values() for n in part) == list(range(20_000))
    for split in ("valid", "test"):
        assert len(numbers[split]) == pytest.approx(1000, rel=0.05)
        assert {n // 2000 for n in numbers[split]} == set(range(10))
    assert "".join(clean_splits(path, hold_out="end").values()) == path.read_text("utf-8")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.gz": gzip.compress(TEXT.encode())[:-99]}, r"a\.gz is a damaged archive"),
        ({"a.xz": TEXT}, "damaged archive"),
        ({"a.jsonl": '{"text": "a"}\n{"body": "b"}'}, 'line 2, is not a JSON object.*"text"'),
        ({"a.jsonl": '{"text": null}'}, "line 1"),
        ({"a.txt": b"fine\n" * 30_000 + b"caf\xe9"}, "line 30,001, is not UTF-8"),
        ({"a.png": b"\0"}, "no UTF-8 text files"),
        ({"a.txt": "\n"}, "too short"),
        ({"train.txt": TEXT, "test.txt": TEXT, "more.txt": TEXT}, r"ambiguous.*more\.txt"),
        ({"en.train": TEXT, "de.train": TEXT, "en.test": TEXT}, "ambiguous.*all named train"),
        ({"book.txt": TEXT, "valid.txt": TEXT}, "ambiguous.*no file named train"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(files, cause, tmp_path):
    with pytest.raises(PtbError, match=cause):
        read_splits(write(tmp_path, files))


def test_gutenbergs_boilerplate_is_left_out_of_each_book(tmp_path):
    def book(text):
        mark = "*** {} OF THE PROJECT GUTENBERG EBOOK FOXES ***\n"
        licence = "Terms of use.\n" * 200 + "Visit Project Gutenberg for more.\n"
        return f"A header\n{mark.format('START')}\n{text}\n{mark.format('END')}{licence}"

    write(tmp_path, {"a.txt": book(TEXT) + book(TEXT) + "My own note.\n"})
    assert "".join(clean_splits(tmp_path, hold_out="end").values()) == 2 * TEXT + "My own note.\n"
    assert "Terms" in clean_splits(tmp_path, skip_boilerplate=False)["train"]


@pytest.mark.parametrize("width", [50, 72, 100])
def test_wrapped_prose_reads_as_paragraphs(width, tmp_path):
    wrapped, joined = write_book(tmp_path / "a", width=width), write_book(tmp_path / "b")
    assert clean_splits(wrapped) == clean_splits(joined) != clean_splits(wrapped, join_lines=False)


def test_wrapped_chinese_is_joined_without_spaces():
    paragraph = "我们今天走路回家。天上下着雨，路很长。" * 9
    assert unwrap(textwrap.fill(paragraph, 31))[0] == paragraph


SENTENCES = [sentence for p in PARAGRAPHS for sentence in p.replace(". ", ".\n").split("\n")]
UNWRAPPED = {
    "ptb": (CORPUS / "ptb.train.txt").read_text().splitlines(),
    "tokenized": [sentence.lower().replace(".", " .") for sentence in SENTENCES],
    "verse": [line.capitalize() for line in textwrap.wrap(TEXT, 45)],
    "lower-case verse": [sentence.lower().rstrip(".") for sentence in SENTENCES],
    "code": [x for f in sorted(ROOT.glob("ptb/*/*.py")) for x in f.read_text("utf-8").split("\n")],
}


@given(st.sampled_from(list(UNWRAPPED)), st.integers(0, 9999), st.integers(1, 400))
def test_joining_never_changes_sentence_lines_verse_or_code(kind, start, count):
    text = "\n".join(UNWRAPPED[kind][start % len(UNWRAPPED[kind]) :][:count])
    assert unwrap(text) == (text, 0)


def test_the_cache_folder_may_be_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PTB_CACHE", "~/x")
    monkeypatch.setattr("ptb.reader.encoding.CACHE_FROM_BYTES", 0)
    read_splits(shutil.copytree(CORPUS, tmp_path / "corpus"))
    assert list(tmp_path.glob("x/encoded/*.codes"))
