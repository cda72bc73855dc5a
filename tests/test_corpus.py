"""Text as it comes: files, folders, archives, records, wrapped prose and boilerplate."""

import bz2
import gzip
import json
import lzma
import random
import shutil
import textwrap
import tracemalloc
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.errors import PtbError
from ptb.reader import archives
from ptb.reader.names import SPLITS
from ptb.reader.unwrap import Unwrapper, unwrap
from tests.helpers import (
    CORPUS,
    ROOT,
    clean_splits,
    corpus_at,
    made_up_paragraphs,
    read_splits,
    splits_of,
    write_book,
    write_files,
)

PARAGRAPHS = made_up_paragraphs(60)
TEXT = "".join(f"{paragraph}\n" for paragraph in PARAGRAPHS)


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt.gz": gzip.compress(TEXT.encode())},
        {"a.BZ2": bz2.compress(TEXT.encode())},
        {"a.xz": lzma.compress(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))},
        {"a.zst": zstd.compress(TEXT[:99].encode()) + zstd.compress(TEXT[99:].encode())},
        {"b.xz": lzma.compress(TEXT[:99].encode()) + bytes(8) + lzma.compress(TEXT[99:].encode())},
        {"a.json.gz": gzip.compress(json.dumps({"text": TEXT}).encode())},
        {"a.txt": TEXT, "a.png": b"\x89PNG\0", ".git/x": "x", "run/run.json": "{}"},
    ],
    ids=lambda files: list(files)[-1],
)
def test_every_form_gives_the_same_text(files, tmp_path):
    plain = clean_splits(write_files(tmp_path / "plain", {"a.txt": TEXT}) / "a.txt")
    assert clean_splits(write_files(tmp_path / "other", files)) == plain


@pytest.mark.parametrize(
    "naming", ["{}.txt", "wiki.{}.tokens", "data/PTB.{}.TXT", "ptb.char.{}.txt", "{}/a.txt"]
)
def test_names_give_the_splits(naming, tmp_path):
    write_files(tmp_path, {naming.format(s): (CORPUS / f"ptb.{s}.txt").read_text() for s in SPLITS})
    write_files(tmp_path, {"README.md": "About"})
    assert corpus_at(tmp_path).hashes == corpus_at(CORPUS).hashes


def test_a_missing_split_is_held_out_of_the_training_text(tmp_path):
    halves = "\n".join(PARAGRAPHS[:30]), "\n".join(PARAGRAPHS[30:])
    write_files(tmp_path, {"train-1.txt": halves[0], "train-2.txt": halves[1], "dev.txt": "mine\n"})
    texts = clean_splits(sorted(tmp_path.iterdir()))
    assert texts["valid"] == "mine\n"
    assert len(texts["train"] + texts["test"]) == len(TEXT)


def test_held_out_blocks_come_from_all_over_and_nothing_is_lost(tmp_path):
    path = write_files(tmp_path, {"a.txt": "".join(f"{n:05} é\n" for n in range(20_000))}) / "a.txt"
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
        ({"a.bz2": bz2.compress(b"a") + b"X" + bz2.compress(b"b")[1:]}, "damaged archive"),
        ({"a.xz": lzma.compress(b"a") + b"X" + lzma.compress(b"b")[1:]}, "damaged archive"),
        ({"a.zst": zstd.compress(TEXT.encode())[:-9]}, "damaged archive"),
        ({"a.txt": TEXT, "b.doc": b"\0", "c.doc": b"\0"}, "More would be skipped than read"),
        ({"a.txt": b"fine\n" * 30_000 + b"caf\xe9"}, "line 30,001, is not UTF-8"),
        ({"a.png": b"\0"}, "no text to read"),
        ({"a.txt": "a\n"}, "too short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(files, cause, tmp_path):
    with pytest.raises(PtbError, match=cause):
        read_splits(write_files(tmp_path, files))


def splits_by_name(tmp_path, names, **options):
    write_files(tmp_path, dict.fromkeys(names, TEXT))
    files = splits_of(tmp_path, **options).corpus.files
    return {
        split: [f.relative_to(tmp_path).as_posix() for f in group] for split, group in files.items()
    }


@pytest.mark.parametrize(
    ("name", "split"),
    [("eval.txt", "valid"), ("testing.txt", "test"), ("TestData.txt", "test"), ("testset", "test")],
)
def test_other_names_for_a_split(name, split, tmp_path):
    assert splits_by_name(tmp_path, ["train.txt", name]) == {"train": ["train.txt"], split: [name]}


@pytest.mark.parametrize(
    "names",
    [
        ["corpus.test.txt", "corpus.txt"],
        ["book.txt", "valid.txt"],
        ["more.txt", "my-test-lines.txt", "train.txt"],
        ["book.txt", "data/test.txt", "data/train.txt", "data/valid.txt"],
    ],
)
def test_ambiguous_names_stop_the_command(names, tmp_path):
    with pytest.raises(PtbError, match=r"ambiguous.*\n.*--valid and --test"):
        splits_by_name(tmp_path, names)
    assert splits_by_name(tmp_path, names, split_by_name=False) == {"train": names}


@pytest.mark.parametrize(
    "names",
    [
        ["Emma.txt", "The Night Train.txt", "The Test of Time.txt"],
        ["a.txt", "test-results.txt", "training-notes.txt"],
        ["README.md", "test/test_foo.py", "test.py", "train.py"],
    ],
)
def test_other_names_are_all_text(names, tmp_path):
    assert splits_by_name(tmp_path, names) == {"train": names}


def test_valid_and_test_win_over_names_and_are_never_trained_on(tmp_path):
    names = ["a.txt", "b.txt", "c.txt"]
    found = splits_by_name(tmp_path / "1", names, test=tmp_path / "1/b.txt")
    assert found == {"train": ["a.txt", "c.txt"], "test": ["b.txt"]}
    splits = splits_of(CORPUS, test=tmp_path / "1/b.txt")
    assert splits.corpus.files["test"] == [tmp_path / "1/b.txt"]
    assert list(splits.corpus.skipped) == [CORPUS / "ptb.test.txt"]


def test_split_folders_win_over_names_and_suffixes(tmp_path):
    found = splits_by_name(
        tmp_path, ["test/a.md", "train/license_to_kill.txt", "train/test_drive.txt"]
    )
    assert found == {
        "train": ["train/license_to_kill.txt", "train/test_drive.txt"],
        "test": ["test/a.md"],
    }


def test_a_given_file_is_known_by_any_path_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"a.txt": TEXT, "b.txt": "Mine"}))
    assert splits_of(tmp_path, valid="b.txt").corpus.files["train"] == [tmp_path / "a.txt"]


def test_no_file_is_in_two_splits():
    assert set(splits_of(CORPUS, valid=CORPUS / "ptb.test.txt").corpus.files) == {"train", "valid"}
    for data in (CORPUS, CORPUS / "ptb.train.txt"):
        with pytest.raises(PtbError, match="also given as --valid"):
            splits_of(data, valid=CORPUS / "ptb.train.txt")


def test_text_beside_a_standard_layout_is_named(tmp_path):
    shutil.copytree(CORPUS, tmp_path / "data")
    assert list(corpus_at(write_files(tmp_path, {"a.txt": TEXT})).skipped) == [tmp_path / "a.txt"]


def test_held_out_text_has_a_cap(tmp_path):
    lines = random.Random(0).randbytes(12_000_000).hex("\n", 50)
    splits = splits_of(write_files(tmp_path, {"a.txt": lines}))
    assert splits["valid"].size == pytest.approx(10**6, rel=0.01)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_is_read_when_it_is_named(encoding, tmp_path):
    write_files(tmp_path, {"a/a.txt": TEXT, "b/a.txt": TEXT.encode(encoding)})
    assert clean_splits(tmp_path / "b", encoding=encoding) == clean_splits(tmp_path / "a")
    with pytest.raises(PtbError, match=r"a\.txt, line 1,.*--encoding"):
        clean_splits(tmp_path / "b")


def test_an_archive_that_never_ends_is_refused_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2**22)
    write_files(tmp_path, {"a.bz2": bz2.compress(b"a b\n" * 2**20) * 1000})
    monkeypatch.setattr(archives, "MOST_GROWTH", 20)
    tracemalloc.start()
    with pytest.raises(PtbError, match=r"a\.bz2 unpacks to more than 20 times"):
        splits_of(tmp_path / "a.bz2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


TITLE = "The Project Gutenberg EBook of Foxes, by A. Baker\n\nThis eBook is for anyone.\n\n"
LICENCE = "\nTerms of use.\n" * 200 + "Subscribe to hear about new eBooks.\n"
SMALL_PRINT = (
    "***START**THE SMALL PRINT!**FOR ETEXTS**START***\nTerms.\n*END*THE SMALL PRINT! *END*\n"
)


@pytest.mark.parametrize(
    ("header", "footer"),
    [
        (
            TITLE + "*** START OF THE PROJECT GUTENBERG EBOOK FOXES ***\n",
            "*** END OF THE PROJECT GUTENBERG EBOOK FOXES ***\n" + LICENCE,
        ),
        (
            TITLE + "***START OF THIS PROJECT GUTENBERG EBOOK THE FOXES OF\nTHE NORTH***\n",
            "End of Project Gutenberg's Foxes\n\nVisit www.gutenberg.org for more.\n",
        ),
        (
            "**The Project Gutenberg Etext of Foxes**\n\nCopyright laws.\n" + SMALL_PRINT,
            "End of The Project Gutenberg Etext of Foxes\n",
        ),
    ],
)
def test_only_gutenbergs_own_text_is_left_out(header, footer, tmp_path):
    mine = "My chapter, which mentions Gutenberg.\n", "End of Project Gutenberg, say I.\n"
    books = [
        f"{header}{half}\n{footer}"
        for half in ("\n".join(PARAGRAPHS[:30]), "\n".join(PARAGRAPHS[30:]))
    ]
    write_files(tmp_path, {"a.txt": "".join([mine[0], *books, mine[1]])})
    assert "".join(clean_splits(tmp_path, hold_out="end").values()) == mine[0] + TEXT + mine[1]
    assert "Foxes" in clean_splits(tmp_path, skip_boilerplate=False)["train"]


WRAPPED = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in PARAGRAPHS)
FULL = "She sees the old fox and then she follows the tired goat and"  # as wide as those lines


@pytest.mark.parametrize(
    ("lines", "joined"),
    [
        (f"{FULL}\nthe baker", f"{FULL} the baker"),
        (f"{FULL[:-3]}low-\nlying", f"{FULL[:-3]}low-lying"),
        (f"{FULL[:45]}\nthe baker", f"{FULL[:45]} the baker"),
        (f"{FULL[:45]}\nThe baker", None),
        (f"{FULL[:30]}\nthe baker", None),
        (f"{FULL}\n- the baker", None),
        (f"{FULL}\n    the baker", None),
        (f"- {FULL}\n  the baker", f"- {FULL} the baker"),
        (f"# {FULL}\nthe baker", None),
        (f"```\n{FULL}\nthe baker\n```", None),
    ],
)
def test_which_lines_of_wrapped_prose_are_joined(lines, joined):
    assert Unwrapper().unwrap(f"{WRAPPED}\n\n{lines}")[0].endswith(f"\n\n{joined or lines}")


def test_a_fence_stays_open_from_chunk_to_chunk():
    unwrapper = Unwrapper()
    unwrapper.unwrap("```\n")
    assert unwrapper.unwrap(WRAPPED) == (WRAPPED, 0)


@pytest.mark.parametrize(
    "lines",
    [
        [f"jan 5 12:{n:02}:07 {line}" for n, line in enumerate(textwrap.wrap(TEXT, 60)[:60])],
        [*WRAPPED.split("\n")[:99], "x = 1", "y = 2"],  # code
        textwrap.wrap(TEXT, 30),  # too narrow
        textwrap.wrap(TEXT, 150),  # too wide
        textwrap.wrap(TEXT.replace(".", ",").replace("?", ","), 60),  # no sentence ends inside
        [
            line[: 35 + n % 3 * 15].strip() for n, line in enumerate(textwrap.wrap(TEXT, 70))
        ],  # ragged
        textwrap.wrap(TEXT, 60)[:4],  # too few
    ],
    ids=lambda _: "",
)
def test_lines_that_were_not_wrapped_are_kept(lines):
    assert Unwrapper().unwrap("\n".join(lines))[1] == 0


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
