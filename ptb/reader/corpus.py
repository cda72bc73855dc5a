"""Finding a corpus's files, and which split each belongs to."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ptb.errors import PtbError
from ptb.files import PathLike, sha256_of
from ptb.reader.download import SHA256, SUBFOLDERS, default_folder, download
from ptb.reader.sources import looks_like_text

Data = PathLike | Sequence[PathLike] | None
SPLITS = ("train", "valid", "test")
NAMINGS = ("ptb.{}.txt", "{}.txt", "wiki.{}.tokens")  # these win over all else in their folder

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(train|training)|(valid|validation|val|dev)|(test))(?![a-z])"
)
_BARE_SPLIT = re.compile(rf"{_SPLIT_WORD.pattern}\.(?:txt|jsonl)(?:\.\w+)?")
_ABOUT = re.compile(r"readme|licen[cs]e|copying|sha\d*sums", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(?:zip|tgz|tar(?:\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Corpus:
    paths: list[Path]  # as the user named them
    files: dict[str, list[Path]]  # a split that is not here is held out of the training files
    skipped: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        return " ".join(map(str, self.paths))

    @cached_property
    def hashes(self) -> dict[str, str]:
        own = {split: _sha256(files) for split, files in self.files.items()}
        return {split: own.get(split, own["train"]) for split in SPLITS}

    @property
    def is_ptb(self) -> bool:
        return set(self.hashes.values()) == set(SHA256.values())

    @property
    def location(self) -> list[str] | None:
        """Where to find it again. None for PTB in its default place, which any machine can fill."""
        paths = [path.resolve() for path in self.paths]
        return None if self.is_ptb and paths == [default_folder().resolve()] else [*map(str, paths)]

    @property
    def name(self) -> str:
        """`notes` for `notes.txt.gz`."""
        return self.paths[0].resolve().name.lstrip(".").partition(".")[0] or "text"


def find_corpus(data: Data) -> Corpus:
    """The corpus in some files and folders. With none named, PTB, fetched if need be."""
    named = [data or "."] if isinstance(data, str | os.PathLike) else data or [download()]
    paths = [Path(path).expanduser() for path in named]
    if len(paths) == 1 and (files := _standard_layout(paths[0])):
        return Corpus(paths, files)
    found: dict[Path, tuple[Path, str]] = {}  # by its real place: each file, and its name in `data`
    skipped = []
    for path in paths:
        if path.is_file() and _ARCHIVE.search(path.name):
            raise PtbError(f"{path} is an archive; unpack it, or for PTB: `ptb download --from`")
        if not path.is_file() and not path.is_dir():
            raise PtbError(f"no corpus at {path}; --data takes text files and folders of them")
        for file in _walk(path) if path.is_dir() else [path]:
            if file != path and not looks_like_text(file):
                skipped.append(file)
            else:
                inner = file.relative_to(path if len(paths) == 1 and file != path else path.parent)
                found.setdefault(file.resolve(), (file, inner.as_posix().lower()))
    if not found:
        raise PtbError(f"{paths[0]} holds no UTF-8 text files; name one, or see `ptb download`")
    files = _by_split(dict(found.values()))
    used = {file for group in files.values() for file in group}
    return Corpus(paths, files, skipped + [f for f, _ in found.values() if f not in used])


def _standard_layout(path: Path) -> dict[str, list[Path]] | None:
    for folder in (path / inner for inner in SUBFOLDERS):
        present = {file.name.lower(): file for file in folder.glob("*") if file.is_file()}
        for naming in NAMINGS:
            if all(naming.format(split) in present for split in SPLITS):
                return {split: [present[naming.format(split)]] for split in SPLITS}
    return None


def _walk(folder: Path) -> Iterator[Path]:
    """In the order of their names. Hidden files, linked folders and run folders are left out."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "run.json").exists():
            yield from _walk(path)


def _by_split(names: dict[Path, str]) -> dict[str, list[Path]]:
    """Names give the splits if one says `train` and another says `valid` or `test`."""
    files: dict[str, list[Path]] = {}
    unclear, stems = [], set()
    for file, name in names.items():
        splits = {SPLITS[(word.lastindex or 0) - 1] for word in _SPLIT_WORD.finditer(name)}
        if len(splits) == 1:
            files.setdefault(split := splits.pop(), []).append(file)
            if split == "train" and not _SPLIT_WORD.search(name.rpartition("/")[0]):
                stems.add(re.sub(r"\d+", "", name))  # shards differ by a number alone
        elif not _ABOUT.match(file.name):
            unclear.append(file)
    mend = "name the files that you want after --data, or rename them"
    if "train" not in files or len(files) == 1:
        bare = [
            f for f, name in names.items() if _BARE_SPLIT.fullmatch(name) and "train" not in name
        ]
        if bare and len(names) > 1:
            raise PtbError(f"the splits are ambiguous: {bare[0]} has no file named train; {mend}")
        return {"train": list(names)}
    if unclear:
        raise PtbError(f"the splits are ambiguous: {unclear[0]} is named for no one split; {mend}")
    if len(stems) > 1:
        listed = ", ".join(file.name for file in files["train"][:4])
        raise PtbError(f"the splits are ambiguous: {listed} are all named train; {mend}")
    return files


def _sha256(files: list[Path]) -> str:
    each = [sha256_of(file) for file in files]
    return each[0] if len(each) == 1 else hashlib.sha256("".join(each).encode()).hexdigest()
