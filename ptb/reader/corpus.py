"""Finding a corpus's training, validation and test text."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.files import PathLike, sha256_of
from ptb.reader.download import SHA256, SUBFOLDERS, default_folder, download
from ptb.reader.encoding import EOS_CODE, Encoder, Text
from ptb.reader.tokenizer import Tokenizer, better_tokenizer
from ptb.reader.vocabulary import Vocabulary

SPLITS = ("train", "valid", "test")
NAMINGS = ("ptb.{}.txt", "{}.txt", "wiki.{}.tokens")
HELD_OUT_SHARE = 0.05  # of a single file, for validation and again for test
MAX_HELD_OUT = 250_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    """Three files, or one file whose end is held out."""

    path: Path
    files: dict[str, Path]

    @property
    def is_one_file(self) -> bool:
        return self.files["train"] == self.files["test"]

    @cached_property
    def hashes(self) -> dict[str, str]:
        by_file = {path: sha256_of(path) for path in set(self.files.values())}
        return {split: by_file[path] for split, path in self.files.items()}

    @property
    def location(self) -> str | None:
        """Where to find it again. None for PTB in its default place, which any machine can fill."""
        path = self.path.resolve()
        is_ptb = set(self.hashes.values()) == set(SHA256.values())
        return None if is_ptb and path == default_folder().resolve() else str(path)

    def read(self, encoder: Encoder, splits: tuple[str, ...] = SPLITS) -> dict[str, Text]:
        if self.is_one_file:
            texts = _hold_out(encoder.encode_file(self.files["train"]))
        else:
            texts = {split: encoder.encode_file(self.files[split]) for split in splits}
        for split in splits:
            if len(texts[split]) < 2:
                raise PtbError(f"{self.files[split]} is empty or too short to give a {split} text")
        return texts


def find_corpus(data: PathLike | None) -> Corpus:
    """The corpus in a folder or file. With none named, PTB, fetched if need be."""
    path = download() if data is None else Path(data).expanduser()
    if path.is_file():
        if path.suffix.lower() in (".tgz", ".gz", ".zip"):
            raise PtbError(f"{path} is an archive; unpack it, or for PTB: `ptb download --from`")
        return Corpus(path, dict.fromkeys(SPLITS, path))
    if not path.is_dir():
        raise PtbError(f"no corpus at {path}; --data takes a folder or a text file")
    for folder in (path / inner for inner in SUBFOLDERS):
        present = {file.name.lower(): file for file in folder.glob("*") if file.is_file()}
        for naming in NAMINGS:
            names = {split: naming.format(split) for split in SPLITS}
            if names["train"] not in present:
                continue
            if missing := [name for name in names.values() if name not in present]:
                raise PtbError(
                    f"{folder} has no {' or '.join(missing)}; add what is missing, or give "
                    f"--data {present[names['train']]} to hold out part of that file"
                )
            return Corpus(path, {split: present[name] for split, name in names.items()})
    expected = ", ".join(naming.format("train") for naming in NAMINGS)
    raise PtbError(f"{path} has none of {expected}; name a text file, or see `ptb download`")


def learn_vocabulary(
    corpus: Corpus, config: Config, show_progress: bool = False
) -> tuple[Vocabulary, dict[str, Text]]:
    """The training text's vocabulary, and the splits, which had to be read for it."""
    texts = corpus.read(
        Encoder(Tokenizer(config.tokenizer), config.keep_blank_lines, show_progress)
    )
    text = texts["train"]
    if advice := better_tokenizer(config.tokenizer, [text.types[c] for c in text.codes[:20_000]]):
        log.warning("It looks as if %s", advice)
    return Vocabulary.from_counts(text.types, text.type_counts(), config.vocab_size), texts


def _hold_out(text: Text) -> dict[str, Text]:
    """Test is the end of the text, and validation the part before it."""
    size = min(max(int(len(text) * HELD_OUT_SHARE), 2), MAX_HELD_OUT)

    def cut_before(stop: int) -> int:
        """`size` tokens back, and on to the start of that line if it is near."""
        cut = max(stop - size, 0)
        line_ends = np.flatnonzero(text.codes[max(cut - size, 0) : cut][::-1] == EOS_CODE)
        return cut - int(line_ends[0]) if len(line_ends) else cut

    test_start = cut_before(len(text))
    cuts = (0, cut_before(test_start), test_start, len(text))
    return {split: text.part(cuts[i], cuts[i + 1]) for i, split in enumerate(SPLITS)}
