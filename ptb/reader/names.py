"""Which split a file belongs to, by its name. `docs/data.md` states the rule."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ptb.errors import PtbError
from ptb.reader.archives import inner_name

SPLITS = ("train", "valid", "test")
_SPLIT_OF = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "eval", "evaluation"), "valid"),
    **dict.fromkeys(("test", "testing", "heldout", "holdout"), "test"),
}
# Source code and notes. A file with any other suffix, such as `test.en`, may be a split.
_NOT_DATA = re.compile(
    r"\.(?:py[iw]?|ipynb|[cm]?[jt]sx?|[ch](?:pp|xx)?|cc|cs|java|kt|scala|go|rs|rb|php|lua|r|jl|m"
    r"|swift|hs|exs?|erl|clj|sql|(?:ba|z)?sh|bat|ps1|html?|s?css|ya?ml|toml|cfg|ini|log|md|rst|tex)"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # `TestData` is two words
_GLUED = re.compile(r"(?<=[a-z]{3})(?=(?:data|set)$)")  # and so is `testset`
_FILLERS = {"data", "set", "split", "of", "part"}
_ABOUT = re.compile(
    r"(?:readme|licen[cs]e|copying|sha\d*sums|dataset_infos?)(?:[.-]|$)", re.IGNORECASE
)


class _Label(NamedTuple):
    split: str | None
    rest: tuple[str, ...]  # the name's other words; none, if a folder alone names the split


def is_about_the_data(path: Path) -> bool:
    return bool(_ABOUT.match(path.name))


def by_name(names: dict[Path, str]) -> dict[str, list[Path]]:
    """`names` has each file's name inside its corpus. A README beside splits is in none."""
    texts = {file: name for file, name in names.items() if not is_about_the_data(file)}
    labels = {file: _Label(_split_of_folder(name), ()) for file, name in texts.items()}
    if not all(label.split for label in labels.values()):  # or else folders decide, for any file
        labels = {file: _label(name) for file, name in texts.items()}
    held = [file for file, label in labels.items() if label.split in ("valid", "test")]
    if not held or len(held) == len(labels) == 1:
        return {"train": list(names)}
    splits = {label.split for label in labels.values()}
    if None not in splits and "train" in splits:
        files = {split: [f for f in labels if labels[f].split == split] for split in SPLITS}
        return {split: group for split, group in files.items() if group}

    others = [label for file, label in labels.items() if file not in held]
    rests = {label.rest for label in others}
    for file in held:
        if not labels[file].rest or labels[file].rest in rests or _Label("train", ()) in others:
            raise PtbError(
                f"the splits are ambiguous: {file} looks like one, and others name none\n"
                "Name the splits with --valid and --test, or `--set split_by_name=false` "
                "to read every file as one corpus."
            )
    return {"train": list(names)}


def _label(name: str) -> _Label:
    """A title with spaces in it, or a file of source code, names no split."""
    path = PurePosixPath(inner_name(Path(name)).as_posix())
    suffix = path.suffix.lower()
    if _NOT_DATA.fullmatch(suffix):
        return _Label(None, (name,))
    if split := _split_of_folder(name):
        return _Label(split, ())
    stem = path.name if suffix[1:] in _SPLIT_OF else path.stem
    words = _words(stem)
    rest = tuple(word for word in words if word not in _SPLIT_OF and word not in _FILLERS)
    said = {_SPLIT_OF[word] for word in words if word in _SPLIT_OF}
    if len(said) == 1 and not (" " in stem and rest):
        return _Label(said.pop(), rest)
    return _Label(None, rest or (name,))


def _split_of_folder(name: str) -> str | None:
    for folder in reversed(PurePosixPath(name).parent.parts):
        words = [word for word in _words(folder) if word not in _FILLERS]
        if len(words) == 1 and words[0] in _SPLIT_OF:
            return _SPLIT_OF[words[0]]
    return None


def _words(name: str) -> list[str]:
    return [part for word in _WORD.findall(name) for part in _GLUED.split(word.lower())]
