"""The first stage, files: which a corpus has, and which split each belongs to."""

import hashlib
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ptb.errors import PtbError
from ptb.files import PathLike, sha256_of
from ptb.reader.download import SHA256, SUBFOLDERS, default_folder, download
from ptb.reader.names import SPLITS, by_name, is_about_the_data
from ptb.reader.sources import Reading, check_readable
from ptb.reader.tables import format_of

type Data = PathLike | Sequence[PathLike] | None
type Files = dict[str, list[Path]]  # by split. One that is absent is held out of "train"
Skipped = dict[Path, str]  # each with its reason

NAMINGS = ("ptb.{}.txt", "{}.txt", "wiki.{}.tokens")  # these win over all else in their folder
_BUNDLE = re.compile(r"\.(?:zip|tgz|tar(?:\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A corpus as the user named it."""

    data: list[Path]
    valid: list[Path] = field(default_factory=list)
    test: list[Path] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading)

    @classmethod
    def of(
        cls, data: Data, valid: Data = None, test: Data = None, reading: Reading | None = None
    ) -> Self:
        """With no data named, it is PTB, fetched if need be."""
        return cls(_paths(data) or [download()], _paths(valid), _paths(test), reading or Reading())

    def __str__(self) -> str:
        return " ".join(map(str, self.data))

    @property
    def roots(self) -> list[Path]:
        return [*self.data, *self.valid, *self.test]

    @property
    def name(self) -> str:
        """`notes` for `notes.txt.gz`."""
        return self.data[0].resolve().name.lstrip(".").partition(".")[0] or "text"


@dataclass(frozen=True)
class Corpus:
    source: Source
    files: Files
    skipped: Skipped = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.source)

    @property
    def paths(self) -> list[Path]:
        return self.source.data

    @cached_property
    def hashes(self) -> dict[str, str]:
        own = {split: _sha256(files) for split, files in self.files.items()}
        return {split: own.get(split, own["train"]) for split in SPLITS}

    @property
    def is_ptb(self) -> bool:
        return len(self.files) == 3 and set(self.hashes.values()) == set(SHA256.values())

    @property
    def location(self) -> list[str] | None:
        """Where to find it again. None for PTB in its default place, which any machine can fill."""
        paths = [path.resolve() for path in self.paths]
        return None if self.is_ptb and paths == [default_folder().resolve()] else [*map(str, paths)]

    def listing(self) -> dict[str, list[tuple[int, str]]]:
        """Each file as the number of a root and a name inside it, so that the corpus may move."""
        numbers = {root: number for number, root in enumerate(self.source.roots)}

        def place(file: Path) -> tuple[int, str]:
            root = next(path for path in (file, *file.parents) if path in numbers)
            return numbers[root], file.relative_to(root).as_posix()

        return {split: [place(file) for file in files] for split, files in self.files.items()}


def find_corpus(source: Source, split_by_name: bool = True) -> Corpus:
    skipped: Skipped = {}
    given = {
        split: list(find_files(paths, source.reading, skipped))
        for split, paths in (("valid", source.valid), ("test", source.test))
        if paths
    }
    taken = {file.resolve() for files in given.values() for file in files}
    if len(source.data) == 1 and split_by_name and (files := standard_layout(source.data[0])):
        files = {split: group for split, group in files.items() if group[0].resolve() not in taken}
        found = [file for file in walk(source.data[0]) if not is_about_the_data(file)]
    else:
        names = find_files(source.data, source.reading, skipped, taken)
        files, found = by_name(names) if split_by_name else {"train": list(names)}, list(names)
    if "train" not in files:
        raise PtbError(f"the training text in {source} is also given as --valid or --test")
    files |= given
    used = {file for group in files.values() for file in group}
    unused = (file for file in found if file not in used and file.resolve() not in taken)
    return Corpus(source, files, skipped | dict.fromkeys(unused, "it is in no split"))


def holds_ptb(source: Source) -> bool:
    try:
        return find_corpus(source).is_ptb
    except PtbError:
        return False  # reading it in earnest will say why


def from_listing(source: Source, listing: dict[str, list[tuple[int, str]]]) -> Corpus | None:
    """The files that a run began with, if each is there."""
    roots = source.roots
    files = {split: [roots[n] / name for n, name in places] for split, places in listing.items()}
    if all(file.is_file() for group in files.values() for file in group):
        return Corpus(source, files)
    return None


def find_files(
    paths: list[Path], reading: Reading, skipped: Skipped, taken: Iterable[Path] = ()
) -> dict[Path, str]:
    """The files to read, each with its name inside the corpus. `skipped` gains the others."""
    names: dict[Path, str] = {}
    unreadable: Skipped = {}
    seen = set(taken)
    for path in paths:
        check_exists(path)
        for file in walk(path) if path.is_dir() else [path]:
            if file.resolve() in seen:
                continue
            seen.add(file.resolve())
            try:
                if file != path:  # one that the user named is read, or is an error
                    check_readable(file, reading)
            except (PtbError, OSError) as error:
                unreadable[file] = str(error)
                continue
            top = path if len(paths) == 1 and file != path else path.parent
            names[file] = file.relative_to(top).as_posix()

    # Beside nothing but tables, a README is not the text.
    about = [file for file in names if is_about_the_data(file) and file not in paths]
    others = [
        file
        for file in (*names, *unreadable)
        if file not in about and (file in names or not _is_media(file))
    ]
    if others and all(file in unreadable or format_of(file) for file in others):
        for file in about:
            del names[file]
            skipped[file] = "it is about the data"
    check_skips(list(names), unreadable)
    if not names and any(path.resolve() in taken for path in paths):
        raise PtbError(
            f"{paths[0]} is also given as --valid or --test; give other text to train on"
        )
    if not names:
        raise PtbError(f"{paths[0]} holds no text to read; name a file, or see `ptb download`")
    skipped |= unreadable
    return names


def check_has_tables(source: Source, files: Iterable[Path]) -> None:
    if source.reading.fields and not any(map(format_of, files)):
        raise PtbError(f"--field is for CSV, TSV, JSON and Parquet, and {source} has none")


def check_exists(path: Path) -> None:
    if path.is_file() and _BUNDLE.search(path.name):
        raise PtbError(f"{path} is an archive; unpack it, or for PTB: `ptb download --from`")
    if not path.is_file() and not path.is_dir():
        raise PtbError(f"no corpus at {path}; name text files, tables or folders of them")


def check_skips(read: list[Path], unreadable: Skipped) -> None:
    """Refuse to skip more than is read, in files or in bytes. Pictures and sound do not count."""
    lost = [file for file in unreadable if not _is_media(file)]
    if lost and (len(lost) > len(read) or _size(lost) > _size(read)):
        reason = unreadable[max(lost, key=lambda file: file.stat().st_size)]
        if not read and len(lost) == 1:
            raise PtbError(reason)
        raise PtbError(f"{reason}\nMore would be skipped than read; name the files that you want.")


def standard_layout(path: Path) -> Files | None:
    """The three files of PTB or WikiText, or three named for nothing but their splits."""
    for inner in SUBFOLDERS:
        present = {file.name.lower(): file for file in (path / inner).glob("*") if file.is_file()}
        for naming in NAMINGS if inner == "." else NAMINGS[:1]:
            if all(naming.format(split) in present for split in SPLITS):
                return {split: [present[naming.format(split)]] for split in SPLITS}
    return None


def walk(folder: Path) -> Iterator[Path]:
    """In the order of their names.

    Left out are hidden and empty files, this command's own output, linked folders and runs.
    """
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_file():
            if path.stat().st_size and not _is_our_output(path):
                yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "run.json").exists():
            yield from walk(path)


def _is_our_output(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


def _is_media(path: Path) -> bool:
    kind = mimetypes.guess_file_type(path)[0] or ""
    return kind.startswith(("image/", "audio/", "video/", "font/"))


def _paths(data: Data) -> list[Path]:
    named = [data or "."] if isinstance(data, str | os.PathLike) else data or []
    return [Path(path).expanduser() for path in named]


def _size(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _sha256(files: list[Path]) -> str:
    each = [sha256_of(file) for file in files]
    return each[0] if len(each) == 1 else hashlib.sha256("".join(each).encode()).hexdigest()
