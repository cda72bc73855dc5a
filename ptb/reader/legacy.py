"""How runs of formats 1 to 3 read their text, so that they open and resume as they began.

They have `reader_version: 1`, and format 1 has `tokenizer_version: 1` as well.
"""

import bz2
import codecs
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import regex

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.corpus import NAMINGS, Corpus, Files, Source, check_exists
from ptb.reader.documents import Documents
from ptb.reader.download import SUBFOLDERS
from ptb.reader.encoding import EOS_CODE, Tokens, encode
from ptb.reader.holding import HELD_OUT_SHARE, MAX_HELD_OUT, HeldOut, blocks
from ptb.reader.lines import canonical, raw_lines, read_chunks, recut, unify_line_ends
from ptb.reader.names import SPLITS
from ptb.reader.ranges import ranges_of, without
from ptb.reader.sources import Reading
from ptb.reader.splits import Split
from ptb.reader.tokenizer import GRAPHEME, WORD, Tokenizer, Typed
from ptb.reader.typed import Respeller, Respelt, straighten
from ptb.reader.unwrap import unwrap
from ptb.reader.vocabulary import SPACE, Vocabulary

# Files

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(train|training)|(valid|validation|val|dev)|(test))(?![a-z])"
)
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def find_corpus(source: Source) -> Corpus:
    """Ambiguous names are not looked for: a corpus that had them never began a run."""
    paths = source.data
    if len(paths) == 1 and (files := _standard_layout(paths[0])):
        return Corpus(source, files)
    found: dict[Path, tuple[Path, str]] = {}  # by its real place: each file, and its name
    for path in paths:
        check_exists(path)
        for file in _walk(path) if path.is_dir() else [path]:
            if file == path or _looks_like_text(file):
                inner = file.relative_to(path if len(paths) == 1 and file != path else path.parent)
                found.setdefault(file.resolve(), (file, inner.as_posix().lower()))
    if not found:
        raise PtbError(f"{paths[0]} holds no UTF-8 text files")
    files = {}
    for file, name in found.values():
        said = {SPLITS[(word.lastindex or 0) - 1] for word in _SPLIT_WORD.finditer(name)}
        if len(said) == 1:
            files.setdefault(said.pop(), []).append(file)
    if "train" not in files or len(files) == 1:
        files = {"train": [file for file, _ in found.values()]}
    return Corpus(source, files)


def can_read(source: Source) -> bool:
    """Whether format 3 knew these kinds of file."""
    files = (file for path in source.data for file in (_walk(path) if path.is_dir() else [path]))
    suffixes = {suffix.lower() for file in files for suffix in file.suffixes}
    return source.reading == Reading() and not suffixes & {
        ".csv",
        ".tsv",
        ".json",
        ".parquet",
        ".zst",
    }


def _standard_layout(path: Path) -> Files | None:
    for folder in (path / inner for inner in SUBFOLDERS):
        present = {file.name.lower(): file for file in folder.glob("*") if file.is_file()}
        for naming in NAMINGS:
            if all(naming.format(split) in present for split in SPLITS):
                return {split: [present[naming.format(split)]] for split in SPLITS}
    return None


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "run.json").exists():
            yield from _walk(path)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        try:
            opener = _OPENERS.get(path.suffix.lower())
            yield opener(file) if opener else file
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            raise PtbError(f"{path} is a damaged archive ({error})") from None


def _looks_like_text(path: Path) -> bool:
    with _opened(path) as file:
        start = file.read(2**16)
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False


# Text, as one document

_REACH = 50_000
_BOOK_START = re.compile(r"^\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,300}\*+\s*\n", re.M)
_BOOK_END = re.compile(
    r"^(?:\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG|End of (?:th(?:e|is) )?Project Gutenberg)",
    re.M,
)
_LICENCE_LINE = re.compile(r"(?:Gutenberg|GUTENBERG|eBooks).*\n?")


def read_documents(files: list[Path], _source: Source, config: Config) -> Documents:
    documents = Documents()

    def clean(path: Path) -> Iterator[str]:
        parts = _read_file(path, records=config.tokenizer_version > 1)
        if config.tokenizer_version > 1:
            parts = map(unify_line_ends, parts)
        chunks: Iterable[str] = map(canonical, recut(parts))
        for chunk in _without_boilerplate(chunks) if config.skip_boilerplate else chunks:
            yield unwrap(chunk)[0] if config.join_lines else chunk

    try:
        documents.add(chunk for path in files for chunk in clean(path))
    finally:
        documents.close()
    for path in files:  # together they are one document
        documents.note_file(path, "text", first=0)
    return documents


def _read_file(path: Path, records: bool) -> Iterator[str]:
    last = "\n"
    with _opened(path) as file:
        read = _read_records if records and _holds_records(path) else read_chunks
        for last in read(file, path):
            yield last
    if not last.endswith("\n"):
        yield "\n"


def _holds_records(path: Path) -> bool:
    suffix = (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()
    if suffix != ".json":
        return suffix in (".jsonl", ".ndjson")
    with _opened(path) as file:
        return bool(re.search(rb'"text" *:', file.read(2**16)))


def _read_records(file: IO[bytes], path: Path) -> Iterator[str]:
    for number, line in enumerate(raw_lines(file, path, longest=-1), 1):
        if line.strip():
            try:
                text = re.sub("\r\n?", "\n", json.loads(line)["text"])
            except ValueError, KeyError, TypeError, RecursionError:
                raise PtbError(f'{path}, line {number:,}, is no JSON with a "text"') from None
            yield text.removesuffix("\n") + "\n"


def _without_boilerplate(chunks: Iterable[str]) -> Iterator[str]:
    chunks, in_book = iter(chunks), False
    for number, text in enumerate(chunks):
        if number == 0 and (start := _BOOK_START.search(text, 0, _REACH)):
            text, in_book = text[start.end() :], True
        while in_book and (end := _BOOK_END.search(text)):
            yield text[: end.start()].rstrip("\n") + "\n"
            text = text[end.start() :]
            if len(text) < _REACH:
                text += next(chunks, "")
            start = _BOOK_START.search(text, 0, _REACH)
            last = start or max(_LICENCE_LINE.finditer(text, 0, _REACH), key=re.Match.end)
            text = text[last.end() :].lstrip("\n")
        yield text


# Splits


def hold_out(documents: Documents, held: list[str], config: Config) -> HeldOut:
    """Blocks, with no look for repeats."""
    everything = ranges_of((0, max(len(documents.content) - 1, 0)))
    size = min(int(everything[0, 1] * HELD_OUT_SHARE), MAX_HELD_OUT)
    taken = blocks(documents, everything, held, size, config)
    taken["train"] = without(everything, *taken.values())
    return HeldOut({split: Split(documents, ranges) for split, ranges in taken.items()})


def holds_out_tokens(corpus: Corpus, config: Config) -> bool:
    format_1 = config.reader_version == config.tokenizer_version == 1
    return format_1 and config.hold_out == "end" and len(corpus.files) == 1


def hold_out_tokens(documents: Documents, tokenizer: Tokenizer) -> dict[str, Tokens]:
    """Format 1: test is the last tokens, and validation those before them."""
    whole = encode(Split.whole(documents), tokenizer)
    size = min(max(int(len(whole) * HELD_OUT_SHARE), 2), 250_000)

    def cut_before(stop: int) -> int:
        """`size` tokens back, and on to the start of that line if it is near."""
        cut = max(stop - size, 0)
        line_ends = np.flatnonzero(whole.codes[max(cut - size, 0) : cut][::-1] == EOS_CODE)
        return cut - int(line_ends[0]) if len(line_ends) else cut

    test_start = cut_before(len(whole))
    train, *held = np.split(whole.codes, [cut_before(test_start), test_start])
    sizes = [len(tokenizer.join([whole.types[c] for c in codes]).encode()) for codes in held]
    parts = zip(SPLITS, [train, *held], [whole.size - sum(sizes), *sizes], strict=True)
    return {split: Tokens(whole.types, codes, size) for split, codes, size in parts}


def unk_place(tokens: Tokens, config: Config) -> int | None:
    """Format 1: the token that is read as `<unk>`, if none is, is the whole text's rarest."""
    if config.tokenizer_version > 1:
        return None
    counts = tokens.type_counts()
    rarest = np.where(counts > 0, counts, len(tokens)).argmin()
    places = np.flatnonzero(tokens.codes[1:] == rarest)  # place 0 is never a target
    return 1 + int(places[0]) if len(places) else -1


# Tokens

_FORMAT_1_WORDS = regex.compile(rf"<unk>|<eos>|{WORD}|{GRAPHEME}")
_FORMAT_1_CHARACTERS = regex.compile(rf"<unk>|<eos>|{GRAPHEME}")


class Format1Tokenizer(Tokenizer):
    """For `tokenizer_version: 1`. Its characters are not lossless, and its `<UNK>` is a word."""

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary | None = None,
        respell: bool = False,
        typed: Typed | None = None,
    ) -> None:
        super().__init__(config, vocabulary, respell, typed)
        self.lossless, self.keeps_blank_lines = False, config.keep_blank_lines
        self.canonical = canonical
        if vocabulary and respell and not typed:  # the text that it was fine-tuned on
            self.respeller = Format1Respeller(vocabulary, self.whole_words)

    def cut(self, line: str, continued: bool = False) -> list[str]:
        if self.name == "whitespace":
            return line.split()
        if self.name == "words":
            parts = straighten(line).split()
            return [token for part in parts for token in _FORMAT_1_WORDS.findall(part)]
        lead = SPACE if continued and line[:1].isspace() and not line.isspace() else ""
        return list(_FORMAT_1_CHARACTERS.findall(lead + SPACE.join(line.split())))

    def split(self, line: str, continued: bool = False, ended: bool = True) -> list[str]:
        tokens = super().split(line, continued, ended)
        if tokens and not ended and not self.whole_words and line[-1].isspace():
            tokens.append(SPACE)  # a space at the end of a line is dropped, but this one goes on
        return tokens


class Format1Respeller(Respeller):
    """It knows no tags, no full stops at the ends of sentences, and only lower case."""

    def _is_tag(self, token: str) -> bool:
        return False

    def _drop_full_stops(self, respelt: list[Respelt], ended: bool) -> None:
        pass

    def _spelling(self, text: str) -> str | None:
        return next((form for form in (text, text.lower()) if form in self._known), None)


def tokenizer_class(config: Config) -> type[Tokenizer]:
    return Format1Tokenizer if config.tokenizer_version == 1 else Tokenizer
