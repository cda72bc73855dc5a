"""A text as numbers, in one streaming pass. Large files are cached by content and memory-mapped.

The numbers index the text's own word types, so the cache does not depend on a vocabulary.
"""

import hashlib
import io
import itertools
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from ptb.errors import PtbError
from ptb.files import atomic_write, cache_folder, sha256_of, write_bytes
from ptb.reader.lines import is_blank, read_lines
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import EOS

CACHE_FROM_BYTES = 16 * 2**20  # a smaller file is encoded in about the time of a cache lookup
CACHE_FORMAT = 1  # raise it when any tokenizer's output changes
MAX_WORD_TYPES = 5_000_000
CHUNK = 2**18  # tokens, or characters, handled at a time
EOS_CODE = 0

_LINE_PART = re.compile(rf".{{1,{CHUNK}}}\S*", re.DOTALL)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Text:
    types: list[str]
    codes: np.ndarray  # [tokens] places in `types`

    def part(self, start: int, stop: int) -> "Text":
        return Text(self.types, self.codes[start:stop])

    def chunks(self) -> Iterator[np.ndarray]:
        return (self.codes[start : start + 16 * CHUNK] for start in range(0, len(self), 16 * CHUNK))

    def type_counts(self) -> np.ndarray:
        counts = np.zeros(len(self.types), np.int64)
        for chunk in self.chunks():
            counts += np.bincount(chunk, minlength=len(counts))
        return counts

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True)
class Encoder:
    tokenizer: Tokenizer
    keep_blank_lines: bool = False
    show_progress: bool = False

    def encode_lines(self, lines: Iterable[str]) -> Text:
        buffer = io.BytesIO()
        types = self._write_codes(lines, buffer)
        return Text(types, np.frombuffer(buffer.getbuffer(), np.int32))

    def encode_file(self, path: Path) -> Text:
        if path.stat().st_size >= CACHE_FROM_BYTES:
            return self._through_cache(path)
        with path.open("rb") as file:
            return self.encode_lines(read_lines(file, path))

    def _through_cache(self, path: Path) -> Text:
        recipe = (CACHE_FORMAT, sha256_of(path), self.tokenizer.identity(), self.keep_blank_lines)
        stem = cache_folder() / "encoded" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]
        codes, types, sums = (stem.with_suffix(end) for end in (".codes", ".types", ".sha256"))

        def checksums() -> bytes:
            return f"{sha256_of(codes)}\n{sha256_of(types)}\n".encode()

        if not all(map(Path.exists, (codes, types, sums))) or sums.read_bytes() != checksums():
            log.info("Encoding %s, once, into %s", path, stem.parent)
            with path.open("rb") as source, atomic_write(codes) as sink:
                lines = self._with_progress(read_lines(source, path), source, path.stat().st_size)
                write_bytes(types, json.dumps(self._write_codes(lines, sink)).encode())
            write_bytes(sums, checksums())
        mapped = np.memmap(codes, np.int32, "r") if codes.stat().st_size else np.zeros(0, np.int32)
        return Text(json.loads(types.read_bytes()), mapped)

    def _with_progress(self, lines: Iterator[str], file: BinaryIO, size: int) -> Iterator[str]:
        hidden = None if self.show_progress else True  # None: hidden unless on a terminal
        with tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=hidden) as bar:
            for number, line in enumerate(lines):
                if number % 1024 == 0:
                    bar.update(file.tell() - bar.n)
                yield line

    def _write_codes(self, lines: Iterable[str], sink: BinaryIO) -> list[str]:
        code_of = defaultdict(itertools.count(EOS_CODE + 1).__next__, {EOS: EOS_CODE})
        for tokens in self._token_chunks(lines):
            sink.write(np.fromiter(map(code_of.__getitem__, tokens), np.int32, len(tokens)).data)
            if len(code_of) > MAX_WORD_TYPES:
                raise PtbError(
                    f"the text has more than {MAX_WORD_TYPES:,} distinct tokens; "
                    "try `--set tokenizer=words` or `characters`"
                )
        return list(code_of)

    def _token_chunks(self, lines: Iterable[str]) -> Iterator[list[str]]:
        tokens: list[str] = []
        for line in lines:
            if not self.keep_blank_lines and is_blank(line):
                continue
            if len(line) > CHUNK and self.tokenizer.name != "characters":
                # Some corpora are one line, whose tokens would take ten times its size.
                for part in _LINE_PART.finditer(line):
                    yield tokens + self.tokenizer.split(part[0])
                    tokens = []
            else:
                tokens += self.tokenizer.split(line)
            tokens.append(EOS)
            if len(tokens) > CHUNK:
                yield tokens
                tokens = []
        yield tokens
