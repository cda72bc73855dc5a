"""Reading other text than a run's own, for `evaluate --text` and for `score`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ptb.errors import PtbError
from ptb.files import PathLike, sha256_of
from ptb.reader.archives import opened
from ptb.reader.corpus import Corpus, Skipped, Source, check_has_tables, find_files
from ptb.reader.documents import as_lines
from ptb.reader.encoding import Tokens, encode
from ptb.reader.lines import DOCUMENT_END, line_blocks, read_lines
from ptb.reader.markers import unmark
from ptb.reader.notes import describe_known, describe_skips, describe_tally, warn_of
from ptb.reader.reading import read_corpus
from ptb.reader.sources import MARK, Reading, SourceFile, Tally
from ptb.reader.spelling import number_loss
from ptb.reader.splits import Kind, Split
from ptb.reader.stream import Stream
from ptb.reader.tables import format_of
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.typed import bytes_dropped
from ptb.run.saved import SavedRun

FITS_AS_IS = 0.05  # a punctuated text that differs from a model's spelling in fewer tokens


class Fitting(NamedTuple):
    """What fitting a text to a model changed."""

    respelt: int = 0  # tokens or words
    dropped: int = 0  # bytes of words that no token stands for
    number_loss: float = 0.0  # of the digits behind each `N`


class ToScore(NamedTuple):
    texts: Iterator[str]
    are_records: bool  # or else lines, blank ones too
    tokenizer: Tokenizer


def read_text(
    run: SavedRun, path: PathLike, reading: Reading, as_is: bool
) -> tuple[Stream, Fitting]:
    """A file or a folder, as one stream."""
    source, skipped = Source.of(path, reading=reading), Skipped()
    is_own = _is_own(run, source.data[0])
    split = _read_whole(run, source, _files(source, skipped), is_own)
    notes = describe_skips(skipped | split.documents.skipped)
    warn_of(notes + describe_known("given", split, run.seen.trained))
    # As in `score`, the first token counts. A split's own file gives the split's figure.
    as_a_split = run.manifest.config.reader_version == 1 or (is_own and not run.end_token)
    first = None if as_a_split else run.start_token

    tokenizer = _choose_tokenizer(run, split, as_is or is_own)
    tokens, fitting = encode(split, tokenizer, first), Fitting()
    if len(tokens) < 2:
        raise PtbError(f"{path} has no text to score")
    if tokenizer.respeller:
        fitting = _respelling(tokenizer, encode(split, _unmarking(run)))
    changes, removed = _line_changes(tokenizer, split)
    tokens = replace(tokens, size=tokens.size - fitting.dropped - removed)
    return Stream(tokens, run.vocabulary), fitting._replace(respelt=fitting.respelt + changes)


def read_for_scoring(
    run: SavedRun, path: PathLike, reading: Reading, as_is: bool, context: bool
) -> Iterator[ToScore]:
    """Each file's records, or its lines. With `context`, those are as `read_text` has them."""
    source, skipped = Source.of(path, reading=reading), Skipped()
    files = _files(source, skipped)
    warn_of(describe_skips(skipped))
    for file in files:
        if format_of(file):
            yield ToScore(_records(run, file, reading), True, run.tokenizer(as_is))
        elif context:
            is_own = _is_own(run, file)
            split = _read_whole(run, source, [file], is_own)
            warn_of(describe_tally(replace(split.documents.tally, blank=0)))
            tokenizer = _choose_tokenizer(run, split, as_is or is_own)
            yield ToScore(_clean_lines(split), False, tokenizer)
        else:
            yield ToScore(_lines(file, reading), False, run.tokenizer(as_is))


def as_paragraphs(run: SavedRun, lines: list[str]) -> list[str]:
    """Lines from a pipe, cleaned as a file's are. Blank ones at the edges stay."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        return lines
    file = SourceFile(Path(), Reading(), run.manifest.config)
    clean = "".join(file.clean(["\n".join(lines)])).split("\n")[:-1]
    return [*lines[: filled[0]], *clean, *lines[filled[-1] + 1 :]]


def without_marks(line: str) -> list[str]:
    """A mark between documents ends a line, and stands as a blank one."""
    return line.replace(MARK, "\n\n").split("\n")


def _files(source: Source, skipped: Skipped) -> list[Path]:
    path = source.data[0]
    if not path.is_dir():
        path.stat()  # a missing file is named as any other is
    files = list(find_files(source.data, source.reading, skipped))
    check_has_tables(source, files)
    return files


def _read_whole(run: SavedRun, source: Source, files: list[Path], is_own: bool) -> Split:
    config = run.manifest.config if is_own else run.config_for(source)
    if is_own and not source.reading.fields:
        source = replace(source, reading=run.manifest.reading)
    documents = read_corpus(Corpus(source, {"train": files}), config, ("train",))["train"]
    kind: Kind = run.manifest.kind
    if kind == "list":
        return Split.whole(as_lines(documents), kind)
    is_one_passage = len(documents) == 1 and not format_of(files[0])
    return Split.whole(documents, "text" if is_one_passage else kind)


def _is_own(run: SavedRun, path: Path) -> bool:
    """Whether it is a file that the run read without respelling it."""
    manifest = run.manifest
    if manifest.origin == "run" or not path.is_file():
        return False
    return sha256_of(path) in manifest.corpus_sha256.values()


def _unmarking(run: SavedRun) -> Tokenizer:
    return run.make_tokenizer(respell=False, typed=run.typed)


def _choose_tokenizer(run: SavedRun, split: Split, as_is: bool) -> Tokenizer:
    """Text that is tokenized as the model's was, such as WikiText, is not typed text."""
    tokenizer = run.tokenizer(as_is)
    respeller = tokenizer.respeller
    if tokenizer.name != "whitespace" or not respeller or respeller.drops_punctuation:
        return tokenizer
    typed = encode(split, _unmarking(run))
    fits = _respelling(tokenizer, typed).respelt <= FITS_AS_IS * len(typed)
    return _unmarking(run) if fits else tokenizer


def _respelling(tokenizer: Tokenizer, typed: Tokens) -> Fitting:
    assert tokenizer.respeller
    changed, dropped, loss = 0, 0, 0.0
    for word, count in zip(typed.types, typed.type_counts().tolist(), strict=True):
        respelt = tokenizer.respeller.respell([word], ended=False)
        if [each.token for each in respelt] != [word]:
            changed += count
            dropped += count * bytes_dropped([word], respelt)
            loss += count * sum(number_loss(n) for each in respelt if (n := each.hidden_number))
    return Fitting(changed, dropped, loss)


def _line_changes(tokenizer: Tokenizer, split: Split) -> tuple[int, int]:
    """The markers dropped and the words fitted, and the bytes that the text loses by that."""
    changes = removed = 0
    for chunk in split.chunks():
        if "s>" not in chunk and not tokenizer.lossless:
            continue
        for line in chunk.replace(DOCUMENT_END, "").split("\n"):
            text, start, ended = unmark(line, tokenizer.dropped_markers)
            if (fitted := tokenizer.fit(text)) != line:
                pairs = itertools.zip_longest(text.split(" "), fitted.split(" "))
                changes += bool(start) + ended + sum(a != b for a, b in pairs)
                removed += len(line.encode()) - len(fitted.encode())
    return changes, removed


def _records(run: SavedRun, path: Path, reading: Reading) -> Iterator[str]:
    if not reading.fields and _is_own(run, path):
        reading = run.manifest.reading
    file = SourceFile(path, reading, run.manifest.config)
    for text in file.records():
        yield "".join(file.clean_whole(text.replace(MARK, "\n"))).removesuffix("\n")
    warn_of(describe_tally(Tally(replaced=file.tally.replaced, title_rows=file.tally.title_rows)))


def _lines(path: Path, reading: Reading) -> Iterator[str]:
    with opened(path) as file:
        for line in read_lines(file, path, reading.encoding):
            yield from without_marks(line)


def _clean_lines(split: Split) -> Iterator[str]:
    content = split.documents.content
    for block in line_blocks(content, 0, len(content)):
        yield from (
            block.decode()
            .replace(DOCUMENT_END, "" if split.kind == "list" else "\n")
            .split("\n")[:-1]
        )
